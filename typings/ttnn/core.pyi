# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names under `ttnn.core`."""

from opreg.ttnn.core import BufferType as BufferType
from opreg.ttnn.core import DEVICE_STORAGE_TYPE as DEVICE_STORAGE_TYPE
from opreg.ttnn.core import MemoryConfig as MemoryConfig
from opreg.ttnn.core import ShardOrientation as ShardOrientation
from opreg.ttnn.core import ShardStrategy as ShardStrategy
from opreg.ttnn.core import TensorMemoryLayout as TensorMemoryLayout
from opreg.ttnn.core import create_sharded_memory_config as create_sharded_memory_config
from opreg.ttnn.core import create_sharded_memory_config_ as create_sharded_memory_config_
from opreg.ttnn.core import divup as divup
from opreg.ttnn.core import get_current_command_queue_id_for_thread as get_current_command_queue_id_for_thread
from opreg.ttnn.core import get_memory_config as get_memory_config
from opreg.ttnn.core import grid_to_cores as grid_to_cores
from opreg.ttnn.core import has_storage_type_of as has_storage_type_of
from opreg.ttnn.core import has_tile_padding as has_tile_padding
from opreg.ttnn.core import is_sharded as is_sharded
from opreg.ttnn.core import is_tensor_storage_on_device as is_tensor_storage_on_device
from opreg.ttnn.core import num_cores_to_corerangeset as num_cores_to_corerangeset
from opreg.ttnn.core import num_cores_to_corerangeset_in_subcoregrids as num_cores_to_corerangeset_in_subcoregrids
from opreg.ttnn.core import roundup as roundup
from opreg.ttnn.core import set_printoptions as set_printoptions
from opreg.ttnn.core import split_work_to_cores as split_work_to_cores
from opreg.ttnn.core import ttnn_dtype_to_torch_dtype as ttnn_dtype_to_torch_dtype
