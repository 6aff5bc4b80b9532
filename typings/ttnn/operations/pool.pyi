# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for pooling that TT-NN also keeps at this path."""

from collections.abc import Sequence
from opreg.ttnn import DataType
from opreg.ttnn import MemoryConfig
from opreg.ttnn import Tensor

def global_avg_pool2d(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """The mean of each channel of each NHWC image, as `[N, 1, 1, C]` in tiles.

    Block floats whose images do not fill whole tiles give bfloat16, sharded in L1.
    """

def prepare_grid_sample_grid(
    grid: Tensor,
    input_shape: Sequence[int],
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    output_dtype: DataType | None = None,
) -> Tensor:
    """On the host, the precomputed form of a float32 `[N, H, W, 2]` grid, for NHWC images of `input_shape`.

    A point becomes a row and a column, each an int16 in the bits of a bfloat16, and for "bilinear" four weights.
    """
