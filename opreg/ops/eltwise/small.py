"""Arithmetic on small tensors, where all that counts is the cost of the call."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import empty

from opreg import tuned
from opreg.api import Plan
from opreg.config import CONFIG
from opreg.ops.rules import formulas as f
from opreg.ops.rules.mapping import NARROW
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import Array, TensorSpec

_SMALL = 1 << 16  # elements, which take a few microseconds
_FLOAT32 = np.dtype(np.float32)
_OPERATORS = (np.add, np.subtract, np.multiply, np.divide, f.card_product, f.card_quotient)  # in `tuned.small`'s order


def small_plan(formula: f.Formula, a: TensorSpec, b: TensorSpec | None, spec: TensorSpec, steps: Any) -> Plan | None:
    """The plan of plain arithmetic, if `b` is like `a`, or a row, or `None` for a scalar that comes in the `args`."""
    row = () if b is None else without_leading_ones(b.dims)
    is_even = 0 < a.volume == spec.volume < _SMALL and a.dims[len(a.dims) - len(row) :] == row
    if not (
        is_even and formula in _OPERATORS and spec.dtype in NARROW and a.dtype.is_float and (b or a).dtype.is_float
    ):
        return None
    operator, dims = _OPERATORS.index(formula), spec.dims

    def kernel(x: Array, y: Array) -> Array:
        out = empty(dims, _FLOAT32)
        tuned.small.combine(operator, x, y, out)
        return out

    def with_scalar(y: np.floating, x: Array) -> Array:
        return kernel(x, np.array(y, _FLOAT32))

    is_brief = CONFIG.compute and not spec.dtype.is_block_float  # which must be rounded further
    return Plan(spec, kernel if b else with_scalar, steps, rounded=True, brief=is_brief)
