"""Vectors of 16 float64s, in which a long sum of float32s loses nothing that its result could show."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import models, register_model

from opreg.tuned.jit import primitive, teach
from opreg.tuned.lanes import FLOAT_VECTOR, FLOATS, LANES, WORD_VECTOR, pointer


class _Doubles(numba.types.Type):  # type: ignore[misc]
    pass


DOUBLES, _VECTOR, _LANE = _Doubles(f"double x {LANES}"), ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
register_model(_Doubles)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@primitive(DOUBLES)
def wide(builder: Any, value: Any) -> Any:
    """A vector of floats, or one float64 in every lane."""
    if isinstance(value.type, ir.VectorType):
        return builder.fpext(value, _VECTOR)
    first = builder.insert_element(_VECTOR(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, WORD_VECTOR(None))


@primitive(FLOATS)
def narrow(builder: Any, values: Any) -> Any:
    return builder.fptrunc(values, FLOAT_VECTOR)


def _define(operation: Any, name: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name)(a, b, flags=["contract"])

    teach(operation, lambda a, b: DOUBLES if a == b == DOUBLES else None, emit, _Doubles, _Doubles)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@primitive(DOUBLES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@primitive(DOUBLES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@primitive(DOUBLES)
def nan_or(builder: Any, a: Any, b: Any) -> Any:
    """`a` where that is NaN, and elsewhere `b`."""
    return builder.select(builder.fcmp_unordered("uno", a, a), a, b)


@primitive(DOUBLES)
def load(builder: Any, address: Any) -> Any:
    return builder.load(pointer(builder, address, _VECTOR), align=8)


@primitive(numba.void)
def store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, pointer(builder, address, _VECTOR), align=8)


@primitive(numba.float64)
def lane(builder: Any, values: Any, number: Any) -> Any:
    return builder.extract_element(values, number)


def _shuffled(builder: Any, values: Any, sources: Iterable[int]) -> Any:
    """A source that is no lane gives -0.0, which changes no sum."""
    places = [each if 0 <= each < LANES else LANES for each in sources]
    return builder.shuffle_vector(values, _VECTOR([-0.0] * LANES), WORD_VECTOR(places))


def _of_all_lanes(combine: Callable[..., Any]) -> Any:
    """The lanes combined by halves."""

    def emit(builder: Any, values: Any) -> Any:
        for half in (8, 4, 2, 1):
            values = combine(builder, values, _shuffled(builder, values, (each ^ half for each in range(LANES))))
        return builder.extract_element(values, _LANE(0))

    return primitive(numba.float64)(emit)


total, product, highest, lowest = map(_of_all_lanes, (ir.IRBuilder.fadd, ir.IRBuilder.fmul, larger, smaller))


def _running_sums(direction: int) -> Any:
    def emit(builder: Any, values: Any) -> Any:
        for distance in (1, 2, 4, 8):
            sources = (each - direction * distance for each in range(LANES))
            values = builder.fadd(values, _shuffled(builder, values, sources))
        return values

    return primitive(DOUBLES)(emit)


sums_from_first, sums_from_last = map(_running_sums, (1, -1))
