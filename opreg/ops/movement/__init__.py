"""Ops that rearrange elements."""

from opreg.ops.movement.copies import assign, clone, copy, to_dtype, to_memory_config
from opreg.ops.movement.joining import concat, pad, stack
from opreg.ops.movement.layouts import (
    fill_implicit_tile_padding,
    pad_to_tile_shape,
    tilize,
    tilize_with_val_padding,
    tilize_with_zero_padding,
    to_layout,
    untilize,
    untilize_with_unpadding,
)
from opreg.ops.movement.permuting import permute, transpose
from opreg.ops.movement.reshaping import (
    TileReshapeMapMode,
    reshape,
    reshape_on_device,
    squeeze,
    unsqueeze,
    unsqueeze_to_4D,
    view,
)
from opreg.ops.movement.slicing import chunk, slice, split

__all__ = [
    "TileReshapeMapMode",
    "assign",
    "chunk",
    "clone",
    "concat",
    "copy",
    "fill_implicit_tile_padding",
    "pad",
    "pad_to_tile_shape",
    "permute",
    "reshape",
    "reshape_on_device",
    "slice",
    "split",
    "squeeze",
    "stack",
    "tilize",
    "tilize_with_val_padding",
    "tilize_with_zero_padding",
    "to_dtype",
    "to_layout",
    "to_memory_config",
    "transpose",
    "unsqueeze",
    "unsqueeze_to_4D",
    "untilize",
    "untilize_with_unpadding",
    "view",
]
