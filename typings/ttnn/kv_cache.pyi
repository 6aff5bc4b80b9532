# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The ops under `ttnn.kv_cache`."""

from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import Tensor

def fill_cache_for_user_(cache: Tensor, input: Tensor, batch_index: int, *, update_idx: int = 0) -> Tensor:
    """`ttnn.fill_cache`, with other names for its arguments."""

def update_cache_for_token_(
    cache: Tensor,
    input: Tensor,
    update_index: int,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`ttnn.update_cache`, with other names for its arguments."""

def zero_cache_range(cache: Tensor, start_token: int, end_token: int) -> Tensor:
    """Zero the tokens from `start_token` up to `end_token`, widened to whole tiles."""
