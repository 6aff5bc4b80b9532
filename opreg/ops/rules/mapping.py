"""Applying a function of one element to an array: directly, or from a table of every bfloat16."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from opreg import tuned
from opreg.ops.rules.formulas import Formula, gelu_tanh
from opreg.tensor import Array, DataType, Held, quantize
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.packed import dense, new, rows_alike, widened

NARROW = frozenset(NARROW_FLOATS)
WORTH_SHARING = 1 << 17  # elements, among the host's cores
_FLOAT32 = DataType.FLOAT32
_ENTRIES = 1 << 16
_SAMPLE = slice(0xC080, 0x3E00, -515)  # some ordinary values, and a few extreme ones


class _Step(NamedTuple):
    formula: Formula
    parameters: tuple[float, ...]
    spelling: str  # tells 1 from 1.0, and 0.0 from -0.0


_formula_of = operator.attrgetter("formula")


class Activation(tuple[_Step, ...]):
    """Functions of one element, applied in turn. It is hashable, and false when there is none."""

    __slots__ = ()

    @staticmethod
    def of(formula: Formula, *parameters: float) -> Activation:
        return Activation([_Step(formula, parameters, repr(parameters))])

    @property
    def is_approximate(self) -> bool:
        """Whether it stands for another function and has other values. The card's other rough modes are exact here."""
        return gelu_tanh in map(_formula_of, self)

    def __call__(self, x: Array, dtype: DataType = _FLOAT32) -> Array:
        """The result for `x`, to be stored as `dtype`.

        For bfloat16 and the block floats, `x` is first rounded to bfloat16, as the card's registers round it, and so
        is the result. That is many times faster, and gives the bits that a separate op would.
        """
        return np.asarray(self._applied(x, dtype, False))

    def packed(self, x: Held, dtype: DataType) -> Held:
        """The same, for a kernel that takes and gives packed values."""
        return self._applied(x, dtype, True)

    def _applied(self, x: Held, dtype: DataType, may_pack: bool) -> Held:
        if not self:
            return x
        if dtype not in NARROW:
            result = self.unrounded(widened(x))
            return result.astype(np.float32, copy=False) if x.dtype == np.float32 else result
        table = _table_of(self).after(x.size)
        if table is None or not x.size or not x.ndim:
            return to_bfloat16(self.unrounded(quantize(x, DataType.BFLOAT16)))
        x, out = dense(x), new(x.shape, dtype if may_pack else _FLOAT32)
        (source, target), count = rows_alike(x, out)
        tuned.elementwise.look_up(table, source, target, 0, count, tuned.threads.team_for(2 * x.size))
        return out

    def unrounded(self, x: Array) -> Array:
        """The result, in whatever NumPy type the functions give."""
        for formula, parameters, _ in self:
            if parameters and x.dtype.kind in "iu":
                x = x.astype(np.int64)  # a parameter may be negative, or too large for the dtype
            result = np.asarray(formula(x, *parameters))
            x = result.astype(x.dtype) if result.dtype == bool else result
        return x


class _Table:
    """An activation's result for every bfloat16, made once as many elements as that have been asked for."""

    def __init__(self, activation: Activation) -> None:
        self.activation = activation
        self.asked = 0
        self.entries: Array | None = None

    def after(self, count: int) -> Array | None:
        before, self.asked = self.asked, self.asked + count
        if before < _ENTRIES <= self.asked:
            self.entries = self._tabulate()
        return self.entries

    def _tabulate(self) -> Array | None:
        """A user's function goes without a table if it refuses some values, or looks at more than one at a time."""
        every = (np.arange(_ENTRIES, dtype=np.uint32) << 16).view(np.float32)
        every.setflags(write=False)
        try:
            entries, sample = (to_bfloat16(self.activation.unrounded(x)) for x in (every, every[_SAMPLE].copy()))
        except Exception:
            return None
        return entries if entries.shape == every.shape and np.array_equal(entries[_SAMPLE], sample, True) else None


_table_of = functools.lru_cache(maxsize=64)(_Table)  # 256 KiB each


def to_bfloat16(values: Any) -> Array:
    """The nearest bfloat16 to each value, as float32."""
    values = np.asarray(values)
    if values.dtype != np.float64:
        return quantize(values, DataType.BFLOAT16)
    out = np.empty(values.shape, np.float32)
    tuned.elementwise.narrow(values.ravel(), out.ravel())
    return out
