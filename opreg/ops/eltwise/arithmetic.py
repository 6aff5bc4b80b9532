"""Addition, subtraction, multiplication, division and powers."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from opreg.api import cached_rule, card_warning
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.builders import FAST, with_activations
from opreg.ops.eltwise.card_binary import Approximable, CardBinary, InPlace
from opreg.ops.eltwise.interface import Eltwise, EndsInWhere, eltwise
from opreg.ops.eltwise.kernels import Twofold
from opreg.ops.eltwise.keywords import OutputKeywords
from opreg.ops.eltwise.operands import require_tiles_first, tensors
from opreg.ops.rules import card_elementwise, card_functions, checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import ActivationLike, fused_activation, with_parameters
from opreg.ops.rules.checks import number
from opreg.ops.rules.engine import pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.members import typed_as
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, CoreRangeSet, DataType, MemoryConfig, Tensor, TensorSpec


class Arithmetic(Approximable):
    """An op whose first operand may be the number, as in `2 - x`."""

    takes_number_first = True


class Add(CardBinary):
    """`alpha`, `fused_activations` and `output_dtype` are from other releases of TT-NN."""

    takes_number_first = _has_plain_call = True

    def call(
        self,
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        dtype: DataType | None = None,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        activations: ActivationLike = None,
        input_tensor_a_activations: ActivationLike = None,
        input_tensor_b_activations: ActivationLike = None,
        use_legacy: bool | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        sub_device_id: SubDeviceId | None = None,
        alpha: float = 1,
        fused_activations: ActivationLike = None,
        output_dtype: DataType | None = None,
        fast_and_approximate_mode: bool = False,
    ) -> Tensor:
        """`fast_and_approximate_mode`, `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints."""
        if fast_and_approximate_mode is not False:
            checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        return self.combine(
            input_tensor_a, input_tensor_b, dtype or output_dtype, memory_config, output_tensor,
            (input_tensor_a_activations, input_tensor_b_activations, activations or fused_activations),
            (use_legacy, sub_core_grids, sub_device_id),
            None if alpha == 1 else _scaled_sum(number(alpha, "alpha")),
        )  # fmt: skip

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...


def _add_scaled(alpha: float, a: Array, b: Array) -> Any:
    return a + alpha * np.asarray(b, np.int64) if f.are_integers(a, b, alpha) else f.multiply_add(b, alpha, a)


@cached_rule
def _scaled_sum(alpha: float) -> f.Formula:
    """The same function each time, since a binary op's plan is looked up by it."""
    return functools.partial(_add_scaled, alpha)


class Divide(CardBinary):
    """`accurate_mode` is from another release of TT-NN."""

    takes_number_first = True

    def chain_of(self, function: f.Formula, a: TensorSpec, b: TensorSpec | None) -> str | None:
        return _rounded(a, b) if function in (f.floor_quotient, f.truncated_quotient) else None

    def call(
        self,
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        rounding_mode: str | None = None,  # first, since the golden takes it by position
        fast_and_approximate_mode: bool = False,
        dtype: DataType | None = None,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        activations: ActivationLike = None,
        input_tensor_a_activations: ActivationLike = None,
        input_tensor_b_activations: ActivationLike = None,
        use_legacy: bool | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        sub_device_id: SubDeviceId | None = None,
        accurate_mode: bool | None = None,
    ) -> Tensor:
        """`fast_and_approximate_mode` counts only under card arithmetic.

        `accurate_mode`, `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
        """
        checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        checks.hint("accurate_mode", accurate_mode, bool)
        if fast_and_approximate_mode and quotient_dtype(input_tensor_a, input_tensor_b):
            card_warning("fast_and_approximate_mode is True; the card divides int32 only without it")
        fast = FAST if fast_and_approximate_mode and not rounding_mode else ()
        if rounding_mode is None and dtype is None and output_tensor is None:
            dtype = quotient_dtype(input_tensor_a, input_tensor_b)
        return self.combine(
            input_tensor_a, input_tensor_b, dtype, memory_config, output_tensor,
            (input_tensor_a_activations, input_tensor_b_activations, activations),
            (use_legacy, sub_core_grids, sub_device_id, *fast),
            division(rounding_mode),
        )  # fmt: skip

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...


def quotient_dtype(*operands: Tensor | float) -> DataType | None:
    """True division of int32 gives float32."""
    dtypes = {each.dtype for each in operands if isinstance(each, Tensor)}
    return DataType.FLOAT32 if dtypes == {DataType.INT32} else None


def _rounded(a: TensorSpec, b: TensorSpec | None) -> str:
    """The card rounds a quotient of int32 as it divides, and any other afterwards."""
    return "f(a, b)" if a.dtype is (b or a).dtype is DataType.INT32 else "floor(early(f(a, b)))"


def division(rounding_mode: str | None) -> f.Formula:
    if rounding_mode not in (None, "floor", "trunc"):
        raise OpError(f'rounding_mode must be None, "floor" or "trunc", got {rounding_mode!r}')
    return {"floor": f.floor_quotient, "trunc": f.truncated_quotient}[rounding_mode] if rounding_mode else np.divide


add = Add("ttnn.add", np.add, golden=lambda a, b, alpha=1: a + b * alpha, doc="a + alpha * b.")
subtract = sub = Arithmetic("ttnn.subtract", np.subtract, golden=lambda a, b: a - b, doc="a - b.")
rsub = Approximable("ttnn.rsub", f.swapped(np.subtract), golden=lambda a, b: b - a, doc="b - a.")
multiply = mul = Arithmetic("ttnn.multiply", np.multiply, golden=lambda a, b: a * b, doc="a * b.")
div = divide = Divide(
    "ttnn.div", np.divide, golden=ref.divide, doc='a / b, or a whole number by `rounding_mode` "floor" or "trunc".'
)

add_ = InPlace("ttnn.add_", add)
subtract_ = sub_ = InPlace("ttnn.subtract_", subtract)
rsub_ = InPlace("ttnn.rsub_", rsub)
multiply_ = mul_ = InPlace("ttnn.multiply_", multiply)
divide_ = div_ = InPlace("ttnn.divide_", divide)


def _launch_scaled(op: Eltwise, alpha: float, a: Tensor, b: Tensor, **output: Any) -> Tensor:
    a_dtype, b_dtype = a.dtype, b.dtype

    def on_card(dtype: DataType, x: Array, y: Array) -> Array:
        activations = Activation(), Activation.of(np.multiply, alpha), Activation()
        return card_elementwise.binary("add", x, a_dtype, y, b_dtype, dtype, activations)

    return op.launch(Twofold(functools.partial(_add_scaled, alpha), on_card), [a, b], **output)


@eltwise("ttnn.addalpha", golden=lambda a, b, alpha: a + ref.exact(b) * alpha)
def addalpha(
    op: Eltwise, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float, **output: Unpack[OutputKeywords]
) -> Tensor:
    """a + alpha * b."""
    return _launch_scaled(op, number(alpha, "alpha"), *tensors(input_tensor_a, input_tensor_b), **output)


@eltwise("ttnn.subalpha", golden=lambda a, b, alpha: a - ref.exact(b) * alpha)
def subalpha(
    op: Eltwise, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float, **output: Unpack[OutputKeywords]
) -> Tensor:
    """a - alpha * b."""
    return _launch_scaled(op, -number(alpha, "alpha"), *tensors(input_tensor_a, input_tensor_b), **output)


def _is_zero(operand: Tensor | float) -> bool:
    return isinstance(operand, int | float) and operand == 0


def _floor_div_on_card(a: TensorSpec, b: TensorSpec | None) -> str:
    if b is None:
        return "floor(a * b)"
    return f"q = a / b; r = {_rounded(a, b)}; where(plain((q == nan) | ((q == inf) | (q == -inf))), q, r)"


@eltwise(
    "ttnn.floor_div", EndsInWhere, golden=lambda a, b: ref.divide(a, b, "floor"), writes=(), on_card=_floor_div_on_card
)
def floor_div(
    op: Eltwise, input_tensor_a: Tensor, input_tensor_b: Tensor | float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """floor(a / b)."""
    dtype = None
    if isinstance(input_tensor_b, Tensor):
        require_tiles_first(input_tensor_a.spec)
        dtype = quotient_dtype(input_tensor_a, input_tensor_b)
    chain = "where(eqz(a), nan, sign(a) * inf)" if _is_zero(input_tensor_b) else None
    operands = [*tensors(input_tensor_a), input_tensor_b]
    return op.launch(f.floor_quotient, operands, memory_config, dtype=dtype, on_card=chain)


def _quotient_or_zero(a: Array, b: Array) -> Any:
    return np.where(b == 0, 0, a / b)


def _div_no_nan_on_card(a: TensorSpec, b: TensorSpec | None) -> str:
    if b is None:
        return "a * b"
    quotient = "a * plain(reciprocal(b))" if a.dtype is b.dtype is DataType.FLOAT32 else "a / b"
    return f"q = {quotient}; where(eqz(b), 0, q)"


@eltwise(
    "ttnn.div_no_nan",
    golden=lambda a, b: np.select([np.not_equal(b, 0)], [ref.divide(a, b)]),
    writes=(),
    on_card=_div_no_nan_on_card,
)
def div_no_nan(
    op: Eltwise, input_tensor_a: Tensor, input_tensor_b: Tensor | float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """a / b, or 0 where b is 0."""
    dtype = quotient_dtype(input_tensor_a, input_tensor_b) if isinstance(input_tensor_b, Tensor) else None
    operands = [*tensors(input_tensor_a), input_tensor_b]
    chain = "full(a)" if _is_zero(input_tensor_b) else None
    return op.launch(_quotient_or_zero, operands, memory_config, dtype=dtype, on_card=chain)


def _activated_power(on_a: Activation, on_b: Activation, after: Activation, base: Array, power: Array) -> Any:
    return after.unrounded(f.power(on_a.unrounded(base), on_b.unrounded(power)))


def _power_on_card(dtype: DataType, base: Array, power: Array) -> Array:
    return pack(card_functions.power(base, power, dtype is DataType.FLOAT32), dtype)


@eltwise(
    "ttnn.pow",
    golden=with_activations(ref.power),
    on_card=lambda a, b=None: "f(a)" if not b else "f(a, b)" if a else "f(plain(full(b)), b)",
)
def pow(
    op: Eltwise,
    input_tensor: Tensor | float,
    exponent: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
) -> Tensor:
    """`input_tensor ** exponent`. Either may be a number. `use_legacy` is a speed hint."""
    checks.hint("use_legacy", use_legacy, bool)
    on_a, on_b, after = map(fused_activation, (input_tensor_a_activations, input_tensor_b_activations, activations))
    if isinstance(input_tensor, Tensor) and not isinstance(exponent, Tensor) and not on_b:
        chain = Activation(on_a + with_parameters(f.power, exponent=exponent) + after)
        return op.map(chain, input_tensor, memory_config, output_tensor, dtype=dtype)

    formula: f.Formula = functools.partial(_activated_power, on_a, on_b, after)
    if not (on_a or on_b or after):
        formula = Twofold(formula, _power_on_card)
    operands, approximate = [input_tensor, exponent], Activation(on_a + on_b + after).is_approximate
    return op.launch(formula, operands, memory_config, output_tensor, dtype=dtype, approximate=approximate)


alias_keywords(pow, input="input_tensor")
alias_keywords(multiply, multiply_, rsub, div, divide_, div_no_nan, floor_div, value="input_tensor_b")
alias_keywords(rsub, input_b="input_tensor_b")
