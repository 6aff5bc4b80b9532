"""The names under `ttnn.core`."""

from opreg.ops.devices.settings import get_current_command_queue_id_for_thread
from opreg.ops.host.printing import set_printoptions
from opreg.ops.host.transfer import (
    DEVICE_STORAGE_TYPE,
    has_storage_type_of,
    has_tile_padding,
    is_tensor_storage_on_device,
)
from opreg.tensor import BufferType, MemoryConfig, ShardOrientation, TensorMemoryLayout

__all__ = [
    "DEVICE_STORAGE_TYPE",
    "BufferType",
    "MemoryConfig",
    "ShardOrientation",
    "TensorMemoryLayout",
    "get_current_command_queue_id_for_thread",
    "has_storage_type_of",
    "has_tile_padding",
    "is_tensor_storage_on_device",
    "set_printoptions",
]
