"""Working out, while importing, the values that no input affects: a loop's counter, and indices made from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from opreg.graph.stablehlo.program import OTHER, Op
from opreg.limits import check_fits_host
from opreg.tensor import Array

LARGEST = 4096  # elements: a larger value is left to the card, if that has its type
_COMPARISONS = {
    "EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal, "GT": np.greater, "GE": np.greater_equal,
}  # fmt: skip


def _whole(op: Op, x: Array) -> Array:
    return np.broadcast_to(x, op.operands[0].kind.dims)


def _iota(op: Op) -> Array:
    dims, axis = op.results[0].kind.dims, op.attributes["iota_dimension"]
    check_fits_host(8 * dims[axis])
    return np.arange(dims[axis]).reshape([size if each == axis else 1 for each, size in enumerate(dims)])


def _broadcast_in_dim(op: Op, x: Array) -> Array:
    places, rank = op.attributes["broadcast_dimensions"], len(op.results[0].kind.dims)
    return np.expand_dims(x.transpose(np.argsort(places)), [axis for axis in range(rank) if axis not in places])


def _slice(op: Op, x: Array) -> Any:
    bounds = (op.attributes[name] for name in ("start_indices", "limit_indices", "strides"))
    return x[tuple(slice(*each) if size != 1 else slice(None) for size, *each in zip(x.shape, *bounds, strict=True))]


def _dynamic_slice(op: Op, x: Array, *starts: Array) -> Any:
    x, sizes = _whole(op, x), op.attributes["slice_sizes"]
    firsts = (min(max(int(start), 0), room - size) for start, room, size in zip(starts, x.shape, sizes, strict=True))
    return x[tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))]


def _concatenate(op: Op, *parts: Array) -> Array:
    whole = [np.broadcast_to(part, var.kind.dims) for part, var in zip(parts, op.operands, strict=True)]
    return np.concatenate(whole, op.attributes["dimension"])


def _convert(op: Op, x: Array) -> Array | None:
    source, target = op.operands[0].kind.element, op.results[0].kind.element
    if source.is_float and not target.is_float and target.bits > 1:
        return None if target.bits > 32 else np.clip(np.nan_to_num(x.astype(float)), *target.bounds).astype(int)
    return x.astype(int) if source.bits == 4 else x


def _compare(op: Op, a: Array, b: Array) -> Any:
    is_total = op.attributes.get("compare_type") == "TOTALORDER"
    return None if is_total else _COMPARISONS[op.attributes["comparison_direction"]](a, b)


def _divide(op: Op, a: Array, b: Array) -> Any:
    return a / b if op.results[0].kind.element.is_float else np.where(b == 0, ~b, (a - np.fmod(a, b)) // b)


def _remainder(op: Op, a: Array, b: Array) -> Any:
    return np.where((b == 0) & (not op.results[0].kind.element.is_float), a, np.fmod(a, b))


def _shift_right(letter: str) -> Callable[..., Any]:
    def shift(op: Op, a: Array, b: Array) -> Any:
        kind = f"{letter}{a.itemsize}"
        return None if op.results[0].kind.element.bits == 4 else a.view(kind) >> b.view(kind)

    return shift


def _reduce(op: Op, x: Array, start: Array, *others: Array) -> Any:
    """Only of integers and booleans, whose result does not depend on the order."""
    element, block = op.results[0].kind.element, op.regions[0]
    name = None if others else block.formula("ab").removesuffix("(a, b)")
    is_exact = not element.is_float and element.bits != 4 and element is op.operands[0].kind.element
    if not is_exact or name not in ("add", "and", "maximum", "minimum", "or"):
        return None
    return cast(Any, _PLAIN[name]).reduce(_whole(op, x), tuple(op.attributes["dimensions"]), initial=start)


_PLAIN: dict[str, Callable[..., Any]] = {
    "abs": np.abs, "add": np.add, "and": np.bitwise_and, "maximum": np.maximum, "minimum": np.minimum,
    "multiply": np.multiply, "negate": np.negative, "not": np.invert, "or": np.bitwise_or, "select": np.where,
    "shift_left": np.left_shift, "subtract": np.subtract, "xor": np.bitwise_xor,
    "ceil": np.ceil, "floor": np.floor, "sqrt": np.sqrt,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
}  # fmt: skip
_BY_ELEMENT: dict[str, Callable[..., Any]] = {
    **{name: lambda op, *values, function=function: function(*values) for name, function in _PLAIN.items()},
    "compare": _compare,
    "convert": _convert,
    "divide": _divide,
    "remainder": _remainder,
    "shift_right_arithmetic": _shift_right("i"),
    "shift_right_logical": _shift_right("u"),
}
_COPYING: dict[str, Callable[..., Any]] = {
    "concatenate": _concatenate,
    "dynamic_slice": _dynamic_slice,
    "reduce": _reduce,
    "reshape": lambda op, x: _whole(op, x).reshape(op.results[0].kind.dims),
}
_FREE: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "constant": lambda op: op.attributes["value"],
    "iota": _iota,
    "slice": _slice,
    "transpose": lambda op, x: x.transpose(op.attributes["permutation"]),
}
_FOLDS = _BY_ELEMENT | _COPYING | _FREE


def known_term(op: Op) -> bool | None:
    """The known side of a logical `and` or `or`, as in a loop's condition `i < n and ...`."""
    terms = op.operands if op.name in ("stablehlo.and", "stablehlo.or") else ()
    return next((each.number for each in terms if isinstance(each.number, bool)), None)


def fold(op: Op) -> Array | None:
    """The result of `op`, in the form of `Var.known`, if it can be worked out cheaply."""
    (dialect, _, name), values = op.name.partition("."), list[Any](each.known for each in op.operands)
    if dialect != "stablehlo" or name not in _FOLDS or (kind := op.results[0].kind).element is OTHER:
        return None
    if any(each is None for each in values):
        return np.full((1,) * len(kind.dims), name == "or") if known_term(op) is (name == "or") else None
    if name not in _FREE:
        whole = op.operands[0].kind.dims if name == "reduce" else kind.dims
        size = math.prod(whole if name in _COPYING else np.broadcast_shapes(*(each.shape for each in values)))
        if size > LARGEST and all(each.kind.is_supported for each in (*op.operands, *op.results)):
            return None
        check_fits_host(size * kind.element.numpy.itemsize)
    with np.errstate(all="ignore"):
        result = _FOLDS[name](op, *values)
        return None if result is None else np.asarray(result).astype(kind.element.numpy, copy=False)
