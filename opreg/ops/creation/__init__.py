"""Ops that make tensors."""

from opreg.ops.creation.constants import (
    empty,
    empty_like,
    full,
    full_like,
    moreh_full,
    moreh_full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from opreg.ops.creation.sequences import arange, from_buffer, moreh_arange

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "from_buffer",
    "full",
    "full_like",
    "moreh_arange",
    "moreh_full",
    "moreh_full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]
