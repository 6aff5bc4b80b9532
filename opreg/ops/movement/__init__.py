"""Ops that rearrange elements."""

from opreg.ops.host.anywhere import to_dtype
from opreg.ops.movement.copies import assign, clone, copy, move, reallocate, to_memory_config
from opreg.ops.movement.folding import fold
from opreg.ops.movement.gathering import gather, indexed_fill, nonzero, scatter, scatter_add, tosa_gather, tosa_scatter
from opreg.ops.movement.joining import concat, pad, stack
from opreg.ops.movement.layouts import *
from opreg.ops.movement.permuting import permute, transpose
from opreg.ops.movement.repeating import expand, repeat, repeat_interleave, roll
from opreg.ops.movement.reshaping import *
from opreg.ops.movement.slicing import chunk, narrow, slice, split

__all__ = [
    "TileReshapeMapMode",
    "assign",
    "chunk",
    "clone",
    "concat",
    "copy",
    "expand",
    "fill_implicit_tile_padding",
    "fold",
    "gather",
    "indexed_fill",
    "move",
    "narrow",
    "nonzero",
    "pad",
    "permute",
    "reallocate",
    "repeat",
    "repeat_interleave",
    "reshape",
    "reshape_on_device",
    "roll",
    "scatter",
    "scatter_add",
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
    "tosa_gather",
    "tosa_scatter",
    "transpose",
    "unsqueeze",
    "unsqueeze_to_4D",
    "untilize",
    "untilize_with_unpadding",
    "view",
]
