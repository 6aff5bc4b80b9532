"""Applying a function of one element to an array: directly, or from a table of every bfloat16."""

from __future__ import annotations

import enum
import functools
import operator
from typing import Any, NamedTuple, cast

import numpy as np

from opreg import tuned
from opreg.calls import thread
from opreg.ops.rules import formulas as f
from opreg.ops.rules.formulas import Formula
from opreg.ops.rules.fusion import Symbol, as_array, fused, is_large
from opreg.tensor import Array, DataType, Held, quantize
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.packed import dense, widened

NARROW = frozenset(NARROW_FLOATS)
_FLOAT32 = DataType.FLOAT32
_ENTRIES = 1 << 16
_SAMPLE = slice(0xC080, 0x3E00, -515)  # some ordinary values, and a few extreme ones
_QUICK = frozenset([f.identity, f.relu, f.relu6, np.abs, np.negative, np.square])  # quicker computed than looked up


class Mode(enum.IntEnum):
    """Which of the card's forms of a function is meant. Only card arithmetic tells them apart."""

    ACCURATE = 0
    FAST = 1
    FAST_EXP = 2  # a sigmoid that is accurate but for its exponential
    FAST_UNASKED = 3  # no flag was given, and the card's default is the fast form


class Step(NamedTuple):
    """One function of an `Activation`."""

    formula: Formula
    parameters: tuple[float, ...]
    spelling: str  # tells 1 from 1.0, and 0.0 from -0.0
    mode: Mode


_formula_of = operator.attrgetter("formula")


class Activation(tuple[Step, ...]):
    """Functions of one element, applied in turn. It is hashable, and false when there is none."""

    __slots__ = ()

    @staticmethod
    def of(formula: Formula, *parameters: float, mode: Mode = Mode.ACCURATE) -> Activation:
        return Activation([Step(formula, parameters, repr(parameters), mode)])

    @property
    def is_approximate(self) -> bool:
        """Whether it stands for another function, and so has other values even without card arithmetic."""
        return f.gelu_tanh in map(_formula_of, self)

    @property
    def in_matmul(self) -> Activation:
        """As a matmul program reads it: to that, a missing flag means accurate."""
        return Activation(
            step._replace(mode=Mode.ACCURATE) if step.mode is Mode.FAST_UNASKED else step for step in self
        )

    @property
    def _is_quick(self) -> bool:
        return _QUICK.issuperset(map(_formula_of, self))

    def __call__(self, x: Array, dtype: DataType = _FLOAT32) -> Array:
        """The result for `x`, to be stored as `dtype`.

        For bfloat16 and the block floats, `x` is first rounded to bfloat16, as the card's registers round it, and so
        is the result. That is many times faster, and gives the bits that a separate op would.
        """
        result: Array = as_array(self._applied(x, dtype, _FLOAT32))
        return result

    def packed(self, x: Held, dtype: DataType) -> Held:
        """The same, for a kernel that takes and gives packed values."""
        result: Held = self._applied(x, dtype, dtype if dtype in NARROW else _FLOAT32)
        return result

    def _applied(self, x: Any, dtype: DataType, stored: DataType) -> Any:
        if not self:
            return x
        if thread.is_ideal:
            dtype = _FLOAT32
            thread.skipped.append(self)
        if type(x) is Symbol:
            return self._traced(x, dtype)
        pays = is_large(x.size)
        if dtype in NARROW:
            x = dense(x)
        if dtype in NARROW and not (pays and self._is_quick):
            table = _table_of(self).after(x.size)
            if table is not None and not pays and type(x) is np.ndarray:
                tuned.small.look_up(table, x, out := np.empty(x.shape, np.float32))
                return out
            pays = table is not None
        if pays and (result := fused(Activation._traced, (self, x, dtype), None, stored)) is not None:
            return result
        if dtype in NARROW:
            return self.rounded_once(quantize(x, DataType.BFLOAT16))
        wide = self.unrounded(widened(x))
        return wide.astype(np.float32, copy=False) if x.dtype == np.float32 else wide

    def _traced(self, x: Any, dtype: DataType) -> Any:
        if dtype not in NARROW:
            return self.unrounded(x)
        if self._is_quick:
            return cast(Symbol, self.unrounded(x.rounded())).rounded()
        return x.looked_up(_table_of(self).after(_ENTRIES))

    def unrounded(self, x: Array, wide: bool = False) -> Array:
        """The result, in whatever NumPy type the functions give. With `wide`, those that can do so work in float64."""
        for formula, parameters, _, _ in self:
            if parameters and x.dtype.kind in "iu":
                x = x.astype(np.int64)  # a parameter may be negative, or too large for the dtype
            result = as_array((getattr(formula, "wide", formula) if wide else formula)(x, *parameters))
            x = result.astype(x.dtype) if result.dtype == bool else result
        return x

    def rounded_once(self, x: Array) -> Array:
        """The nearest bfloat16 to the result."""
        return to_bfloat16(self.unrounded(x, wide=True))


class _Table:
    """An activation's result for every bfloat16, made once as many elements as that have been asked for."""

    def __init__(self, activation: Activation) -> None:
        self.activation = activation
        self.asked, self.is_tried = 0, False
        self.entries: Array | None = None

    def after(self, count: int) -> Array | None:
        self.asked += count
        if self.asked >= _ENTRIES and not self.is_tried:
            self.entries, self.is_tried = self._tabulate(), True
        return self.entries

    def _tabulate(self) -> Array | None:
        """A user's function goes without a table if it refuses some values, or looks at more than one at a time."""
        every = (np.arange(_ENTRIES, dtype=np.uint32) << 16).view(np.float32)
        every.setflags(write=False)
        try:
            entries, sample = (self.activation.rounded_once(x) for x in (every, every[_SAMPLE].copy()))
        except Exception:
            return None
        return entries if entries.shape == every.shape and np.array_equal(entries[_SAMPLE], sample, True) else None


_table_of = functools.lru_cache(maxsize=64)(_Table)  # 256 KiB each


def to_bfloat16(values: Any) -> Array:
    """The nearest bfloat16 to each value, as float32."""
    values = np.asarray(values)
    if values.dtype != np.float64 or thread.is_ideal:
        return quantize(values, DataType.BFLOAT16)
    out = np.empty(values.shape, np.float32)
    tuned.rounding.narrow(values.ravel(), out.ravel())
    return out
