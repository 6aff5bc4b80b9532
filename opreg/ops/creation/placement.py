"""Where a new tensor goes, and in what form."""

from __future__ import annotations

from collections.abc import Callable

from opreg.api import launch_op
from opreg.config import CONFIG
from opreg.device import MeshDevice
from opreg.launch import host_tensor
from opreg.launch.queue import check_fits_host
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, Tensor, TensorSpec, quantize


def create(
    kernel: Callable[[], Array], spec: TensorSpec, device: MeshDevice | None, *, rounded: bool = False
) -> Tensor:
    """The tensor that `kernel` makes: launched on `device`, or with no device made on the host at once."""
    if device is not None:
        return launch_op(kernel, [], spec, device=device, rounded=rounded)
    spec = spec.replace(memory_config=DRAM_MEMORY_CONFIG)
    if not CONFIG.compute:
        return host_tensor(spec, None)
    check_fits_host(spec.host_bytes)
    return host_tensor(spec, quantize(kernel(), spec.dtype))
