"""Between arrays, files, host tensors and device tensors."""

from opreg.ops.host import padding as _padding
from opreg.ops.host.conversion import construct_tensor as _construct_tensor
from opreg.ops.host.conversion import from_numpy, from_torch, to_numpy, to_torch, ttnn_dtype_to_torch_dtype
from opreg.ops.host.files import DumpTensorMode, as_tensor, dump_tensor, load_tensor
from opreg.ops.host.files import host_buffer as _host_buffer
from opreg.ops.host.padding import element_size, pad_to_tile_shape, tile_size
from opreg.ops.host.printing import describe_tensor as _describe_tensor
from opreg.ops.host.printing import set_printoptions
from opreg.ops.host.transfer import (
    DEVICE_STORAGE_TYPE,
    allocate_tensor_on_device,
    allocate_tensor_on_host,
    copy_device_to_host_tensor,
    copy_host_to_device_tensor,
    copy_host_to_device_tensor_partial,
    deallocate,
    from_device,
    has_storage_type_of,
    has_tile_padding,
    is_tensor_storage_on_device,
    to_device,
)
from opreg.ops.host.transfer import update_topology as _update_topology

__all__ = [
    "DEVICE_STORAGE_TYPE",
    "DumpTensorMode",
    "_construct_tensor",
    "_describe_tensor",
    "_host_buffer",
    "_padding",
    "_update_topology",
    "allocate_tensor_on_device",
    "allocate_tensor_on_host",
    "as_tensor",
    "copy_device_to_host_tensor",
    "copy_host_to_device_tensor",
    "copy_host_to_device_tensor_partial",
    "deallocate",
    "dump_tensor",
    "element_size",
    "from_device",
    "from_numpy",
    "from_torch",
    "has_storage_type_of",
    "has_tile_padding",
    "is_tensor_storage_on_device",
    "load_tensor",
    "pad_to_tile_shape",
    "set_printoptions",
    "tile_size",
    "to_device",
    "to_numpy",
    "to_torch",
    "ttnn_dtype_to_torch_dtype",
]
