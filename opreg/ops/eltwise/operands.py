"""The operands of an elementwise op: which may be numbers, and the limits that several of the card's programs share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.api import card_limit
from opreg.device import Chip
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.rules import checks
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import DataType, Layout, Tensor, TensorSpec

_OVERFLOW = 2.0**128 - 2.0**103  # the least that float32 rounds to infinity, which NumPy would warn of


def tensors(*operands: Tensor) -> list[Tensor]:
    """Operands of which none may be a number."""
    for operand in operands:
        if not isinstance(operand, Tensor):
            raise ArgumentTypeError(f"an operand must be a ttnn.Tensor, got {type_name(operand)}")
    return list(operands)


def chip_of(tensor: Tensor) -> Chip | None:
    device = tensor.device()
    return None if device is None else device.chip


def scalar(value: object, dtype: DataType) -> Any:
    """A scalar operand as the NumPy number that meets a tensor of `dtype` without loss."""
    value = checks.number(value, "an operand that is no ttnn.Tensor")
    if dtype.is_float:
        return np.float32(math.inf * (1 if value > 0 else -1) if abs(value) >= _OVERFLOW else value)
    return np.int64(value) if abs(value) < 2**63 and value == int(value) else np.float64(value)


def nearest_bfloat16(value: float) -> float:
    fraction, exponent = math.frexp(value)
    return round(fraction * 256) * 2.0 ** (exponent - 8) if abs(value) < 2.0**128 else value


def require_low_rank_broadcast(*operands: TensorSpec) -> None:
    if len({without_leading_ones(each.dims[:-6]) for each in operands if each.dims}) > 1:
        shapes = " and ".join(str(list(each.dims)) for each in operands if each.dims)
        card_limit(f"shapes {shapes} differ before their last six dimensions; the card broadcasts only those six")


def require_tiles_first(first: TensorSpec, *_: TensorSpec) -> None:
    """The card's program for three tensors, which some ops of two are built on, looks only at the first's layout."""
    if not first.memory_config.is_sharded():
        checks.require_layout("the first operand", first, Layout.TILE)


def require_one_dtype(*operands: TensorSpec) -> None:
    *others, last = (each.dtype.label for each in operands)
    if set(others) != {last}:
        card_limit(f"the dtypes are {', '.join(others)} and {last}; the card takes just one")
