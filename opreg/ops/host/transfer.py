"""Moving tensors to and from a device, and freeing them."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.decorators import register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError
from opreg.launch import allocate, device_of, download, release, upload
from opreg.tensor import DRAM_MEMORY_CONFIG, DataType, Layout, MemoryConfig, Tensor, TensorSpec


@register_operation("ttnn.to_device", golden=lambda tensor: tensor)
def to_device(tensor: Tensor, device: MeshDevice, memory_config: MemoryConfig | None = None) -> Tensor:
    """Copy a host tensor to `device`. A tensor that is there already is returned as it is."""
    if tensor.device() is not None:
        device_of([tensor], device)
        return tensor
    return upload(tensor, device, tensor.spec.replace(memory_config=memory_config or DRAM_MEMORY_CONFIG))


@register_operation("ttnn.from_device", golden=lambda tensor: tensor)
def from_device(tensor: Tensor, blocking: bool = True) -> Tensor:
    """Copy a tensor to the host. This always waits; `blocking` is a speed hint."""
    return tensor if tensor.device() is None else download(tensor)


@register_operation("ttnn.deallocate")
def deallocate(tensor: Tensor, force: bool = True) -> None:
    """Free a tensor's device memory. Without `force`, memory shared with another tensor is left alone."""
    release(tensor, force)


@register_operation("ttnn.allocate_tensor_on_device")
def allocate_tensor_on_device(
    shape: TensorSpec | Sequence[int],
    dtype: DataType | MeshDevice | None = None,
    layout: Layout | None = None,
    mesh_device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """An unwritten device tensor, from `(spec, mesh_device)` or from a spec's parts. It reads as zeros."""
    if isinstance(shape, TensorSpec):
        return allocate(shape, device_of([], dtype if isinstance(dtype, MeshDevice) else mesh_device))
    if not isinstance(dtype, DataType) or layout is None:
        raise ArgumentTypeError("a shape must be followed by a dtype, a layout and a device")
    return allocate(TensorSpec(shape, dtype, layout, memory_config=memory_config), device_of([], mesh_device))
