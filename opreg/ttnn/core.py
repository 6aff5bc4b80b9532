"""The names under `ttnn.core`."""

from opreg.ops.devices.settings import get_current_command_queue_id_for_thread
from opreg.ops.host.conversion import ttnn_dtype_to_torch_dtype
from opreg.ops.host.padding import divup, roundup
from opreg.ops.host.printing import set_printoptions
from opreg.ops.host.transfer import *
from opreg.ops.sharding import *
from opreg.tensor import BufferType, MemoryConfig, ShardOrientation, TensorMemoryLayout

__all__ = [
    "DEVICE_STORAGE_TYPE",
    "BufferType",
    "MemoryConfig",
    "ShardOrientation",
    "ShardStrategy",
    "TensorMemoryLayout",
    "create_sharded_memory_config",
    "create_sharded_memory_config_",
    "divup",
    "get_current_command_queue_id_for_thread",
    "get_memory_config",
    "grid_to_cores",
    "has_storage_type_of",
    "has_tile_padding",
    "is_sharded",
    "is_tensor_storage_on_device",
    "num_cores_to_corerangeset",
    "num_cores_to_corerangeset_in_subcoregrids",
    "roundup",
    "set_printoptions",
    "split_work_to_cores",
    "ttnn_dtype_to_torch_dtype",
]
