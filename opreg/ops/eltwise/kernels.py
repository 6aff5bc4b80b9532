"""How the host computes a function of elements: fused or from a table where that pays, or else by NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from opreg.api import Plan, Run
from opreg.device import Kernel
from opreg.ops.rules import card_elementwise
from opreg.ops.rules import formulas as f
from opreg.ops.rules.fusion import fused, is_large
from opreg.ops.rules.mapping import NARROW, Activation, to_bfloat16
from opreg.ops.rules.vector_unit import store
from opreg.tensor import Array, Held, TensorSpec
from opreg.tensor.packed import widened


@attrs.frozen
class Twofold:
    """A formula, with another that takes the card's own steps for floats. That is given the result's dtype first."""

    plain: f.Formula
    on_card: f.Formula

    def __call__(self, *operands: Any) -> Any:
        return self.plain(*operands)


def evaluate(formula: f.Formula, spec: TensorSpec, *operands: Any) -> Any:
    """The kernel that serves any formula."""
    result = formula(*operands)
    if type(result) is not np.ndarray and not isinstance(result, np.generic):
        return result
    if result.dtype == np.float64 and spec.dtype in NARROW:
        result = to_bfloat16(result)
    if result.ndim != len(spec.dims) and result.size == spec.volume:  # an `output_tensor` with other leading ones
        result = result.reshape(spec.dims)
    return result


def with_scalars(formula: f.Formula, scalars: Sequence[Any], *arrays: Array) -> Any:
    """`formula` of `scalars`, with one of `arrays` in place of each `None`."""
    remaining = iter(arrays)
    return formula(*[next(remaining) if each is None else each for each in scalars])


def is_worth_fusing(spec: TensorSpec, *operands: TensorSpec | None) -> bool:
    return is_large(spec.volume) and all(each.dtype.is_float for each in (spec, *operands) if each)


def evaluate_narrow(formula: f.Formula, spec: TensorSpec, *operands: Any) -> Array:
    return to_bfloat16(evaluate(formula, spec, *operands))


def evaluate_fused(formula: f.Formula, spec: TensorSpec, *operands: Any, narrow: bool = False) -> Any:
    """`evaluate` for a plan that says `packed=True`. With `narrow`, a block float is first rounded to bfloat16."""
    result = fused(formula, operands, spec.dims, spec.dtype, narrow)
    if result is None:
        return (evaluate_narrow if narrow else evaluate)(formula, spec, *map(widened, operands))
    return result


def kernel_for(formula: f.Formula, operands: Sequence[TensorSpec | None], spec: TensorSpec, fuses: bool) -> Plan:
    """The host's side of `eltwise_plan`, whose `formula` is `Activation.unrounded` or `with_scalars`."""
    a = operands[0]
    if formula is Activation.unrounded and a and {a.dtype, spec.dtype} <= NARROW and a.dims == spec.dims:
        return Plan(spec, lambda activation, x: activation.packed(x, spec.dtype), rounded=True, packed=True)
    if not (fuses and is_worth_fusing(spec, *operands)):
        return Plan(spec, functools.partial(evaluate, formula, spec))

    def spread(given: f.Formula, scalars: Sequence[Any], *arrays: Array) -> Any:
        return with_scalars(functools.partial(evaluate_fused, given, spec), scalars, *arrays)

    kernel: Kernel = spread if formula is with_scalars else functools.partial(evaluate_fused, formula, spec)
    return Plan(spec, kernel, packed=True)


def card_kernel_for(formula: f.Formula, operands: Sequence[TensorSpec | None], spec: TensorSpec) -> Kernel | None:
    """The same under card arithmetic, if the result is of floats."""
    dtypes = [each.dtype for each in operands if each]
    is_of_floats = all(each.is_float for each in dtypes)

    def unary(runs: Sequence[Run], activation: Activation, x: Held) -> Any:
        return evaluate(card_elementwise.unary, spec, activation, x, dtypes[0], spec.dtype)

    def any_other(runs: Sequence[Run], given: Any, *rest: Any) -> Any:
        if is_of_floats and type(given) is Twofold:
            return evaluate(formula, spec, functools.partial(given.on_card, spec.dtype), *rest)
        if len(operands) == 3 and NARROW.issuperset((spec.dtype, *dtypes)):  # a register cuts a number short
            rest = ([each if each is None else store(each, False) for each in rest[0]], *rest[1:])
        return card_elementwise.finished(evaluate(formula, spec, given, *map(widened, rest)), spec.dtype, *dtypes)

    if not spec.dtype.is_float:
        return None
    return unary if formula is Activation.unrounded and is_of_floats else any_other
