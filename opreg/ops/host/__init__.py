"""Between arrays, host tensors and device tensors."""

from opreg.ops.host.conversion import from_numpy, from_torch, to_numpy, to_torch
from opreg.ops.host.transfer import allocate_tensor_on_device, deallocate, from_device, to_device

__all__ = [
    "allocate_tensor_on_device",
    "deallocate",
    "from_device",
    "from_numpy",
    "from_torch",
    "to_device",
    "to_numpy",
    "to_torch",
]
