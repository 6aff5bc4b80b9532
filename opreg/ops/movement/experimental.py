"""The movement ops under `ttnn.experimental`."""

from opreg.ops.movement.gathering import isin
from opreg.ops.movement.images import convert_to_chw, convert_to_hwc, padded_slice, slice_write
from opreg.ops.movement.layouts import deepseek_moe_post_combine_tilize
from opreg.ops.movement.repeating import broadcast_to
from opreg.ops.movement.reshaping import experimental_view as view

__all__ = [
    "broadcast_to",
    "convert_to_chw",
    "convert_to_hwc",
    "deepseek_moe_post_combine_tilize",
    "isin",
    "padded_slice",
    "slice_write",
    "view",
]
