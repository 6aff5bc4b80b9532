"""Comparisons, logical and bitwise ops, and the other functions of two operands."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.card_binary import Approximable, CardBinary, InPlace
from opreg.ops.eltwise.chains import Chain, reshaped
from opreg.ops.eltwise.interface import Eltwise, EndsInWhere, eltwise
from opreg.ops.eltwise.kernels import evaluate, evaluate_fused, is_worth_fusing
from opreg.ops.eltwise.operands import require_one_dtype, require_tiles_first, tensors
from opreg.ops.eltwise.parametric import leaky_relu
from opreg.ops.eltwise.references import exact, widened
from opreg.ops.rules import formulas as f
from opreg.ops.rules import placement
from opreg.ops.rules.checks import number
from opreg.ops.rules.mapping import NARROW
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import FLOATS, Array, DataType, MemoryConfig, Tensor, TensorSpec

_INT32, _UINT32 = DataType.INT32, DataType.UINT32
_WHOLE = (_INT32, _UINT32, DataType.UINT16)


class OfTensors(CardBinary):
    """An op whose second operand cannot be a number."""

    def combine(self, a: Tensor, b: Any, *arguments: Any, **keywords: Any) -> Tensor:
        return super().combine(a, tensors(b)[0], *arguments, **keywords)


class WithExactScalar(CardBinary):
    """An op that the card runs as a unary one when it is given a number, which then keeps every bit."""

    packs_scalar = False

    def chain_for(self, *operands: TensorSpec | None) -> str:
        return "f(a, b)" if all(operands) else "f(a)"


eq = CardBinary("ttnn.eq", np.equal, golden=ref.comparison(operator.eq), doc="a == b, as 1 or 0.")
ne = CardBinary("ttnn.ne", np.not_equal, golden=ref.comparison(operator.ne), doc="a != b, as 1 or 0.")
gt = CardBinary("ttnn.gt", np.greater, golden=ref.comparison(operator.gt), doc="a > b, as 1 or 0.")
ge = CardBinary("ttnn.ge", np.greater_equal, golden=ref.comparison(operator.ge), doc="a >= b, as 1 or 0.")
lt = CardBinary("ttnn.lt", np.less, golden=ref.comparison(operator.lt), doc="a < b, as 1 or 0.")
le = CardBinary("ttnn.le", np.less_equal, golden=ref.comparison(operator.le), doc="a <= b, as 1 or 0.")
maximum = WithExactScalar(
    "ttnn.maximum", np.maximum, golden=lambda a, b: np.clip(widened(a), b, None), doc="The larger."
)
minimum = WithExactScalar(
    "ttnn.minimum", np.minimum, golden=lambda a, b: np.clip(widened(a), None, b), doc="The smaller."
)

logical_and = CardBinary("ttnn.logical_and", np.logical_and, golden=lambda a, b: (a != 0) & (b != 0), doc="a and b.")
logical_or = CardBinary("ttnn.logical_or", np.logical_or, golden=lambda a, b: (a != 0) | (b != 0), doc="a or b.")
logical_xor = CardBinary("ttnn.logical_xor", np.logical_xor, golden=lambda a, b: (a != 0) ^ (b != 0), doc="a xor b.")

squared_difference = CardBinary(
    "ttnn.squared_difference",
    lambda a, b: np.square(a - b),
    golden=lambda a, b: (widened(a) - b) ** 2,
    doc="(a - b) ** 2.",
)
bias_gelu = Approximable(
    "ttnn.bias_gelu",
    f.single(lambda a, b: f.gelu(a + b)),
    golden=lambda a, b: ref.gelu(exact(a) + b),
    doc="gelu(a + b).",
    on_card=lambda a, b: "f(a, b)" if b else "gelu(early(a + b))",
)
ldexp = CardBinary("ttnn.ldexp", lambda a, b: a * f.exp2(b), golden=lambda a, b: a * 2 ** exact(b), doc="a * 2 ** b.")
logaddexp = CardBinary("ttnn.logaddexp", f.logaddexp, golden=np.logaddexp, doc="log(e ** a + e ** b).")
logaddexp2 = CardBinary(
    "ttnn.logaddexp2",
    f.wide(np.logaddexp2),
    golden=lambda a, b: np.logaddexp(exact(a) * np.log(2), exact(b) * np.log(2)) / np.log(2),
    doc="log2(2 ** a + 2 ** b).",
)
xlogy = CardBinary(
    "ttnn.xlogy",
    lambda a, b: np.where((a == 0) & (b == b), 0, a * f.log(b)),
    golden=lambda a, b: a * np.log(np.where((a == 0) & ~np.isnan(b), 1, exact(b))),
    doc="a * log(b), or 0 where a is 0.",
)
atan2 = OfTensors("ttnn.atan2", f.atan2, golden=np.arctan2, doc="The angle of the point (x=b, y=a).")
hypot = OfTensors("ttnn.hypot", f.hypot, golden=np.hypot, doc="sqrt(a * a + b * b).")
fmod = WithExactScalar(
    "ttnn.fmod", np.fmod, golden=ref.fmod, doc="What is left of a after dividing by b, with the sign of a."
)


def _signed_if_tensors(a: TensorSpec, b: TensorSpec) -> None:
    if b.dims and a.dtype not in (*FLOATS, _INT32):
        card_limit(f"the operands have dtype {a.dtype.label}; the card divides two tensors of a float dtype or int32")


remainder = WithExactScalar(
    "ttnn.remainder",
    np.remainder,
    golden=ref.remainder,
    verify=_signed_if_tensors,
    doc="What is left of a after dividing by b, with the sign of b.",
)


class OnBits(CardBinary):
    """An op on whole numbers."""

    def combine(self, a: Tensor, b: Tensor | float, *arguments: Any, **keywords: Any) -> Tensor:
        if not isinstance(b, Tensor) and not isinstance(number(b, "input_tensor_b"), int):
            raise ArgumentTypeError(f"input_tensor_b must be a ttnn.Tensor or an int, got {b!r}")
        return super().combine(a, b, *arguments, **keywords)


def _on_bits(
    name: str, function: f.Formula, golden: f.Formula, doc: str, *dtypes: DataType, verify: Any = require_one_dtype
) -> OnBits:
    formula = f.on_bits(function)
    return OnBits(name, formula, dtypes=dtypes or _WHOLE, verify=verify, golden=ref.in_int64(golden), doc=doc)


_shift = functools.partial(_on_bits, verify=None)  # the counts may have another dtype than the values


def _shift_in_zeros(a: Array, b: Array) -> Any:
    return ((a.astype(np.int64) & 0xFFFFFFFF) >> b).astype(a.dtype)


def _doubled(a: Array, b: Array) -> Any:
    return a * ref.place_value(b)


def _halved(a: Array, b: Array) -> Any:
    return a // ref.place_value(b)


bitwise_and = _on_bits("ttnn.bitwise_and", np.bitwise_and, lambda a, b: a + b - (a | b), "a & b.")
bitwise_or = _on_bits("ttnn.bitwise_or", np.bitwise_or, lambda a, b: a + b - (a & b), "a | b.")
bitwise_xor = _on_bits("ttnn.bitwise_xor", np.bitwise_xor, lambda a, b: (a | b) - (a & b), "a ^ b.")
bitwise_left_shift = _shift("ttnn.bitwise_left_shift", np.left_shift, _doubled, "a << b.")
bitwise_right_shift = _shift("ttnn.bitwise_right_shift", np.right_shift, _halved, "a >> b, keeping the sign.")
logical_left_shift = _shift("ttnn.logical_left_shift", np.left_shift, _doubled, "a << b.")
logical_right_shift = _shift(
    "ttnn.logical_right_shift", _shift_in_zeros, lambda a, b: _halved(a % 2**32, b), "a >> b, with zeros.", *_WHOLE[:2]
)
gcd = _on_bits("ttnn.gcd", np.gcd, ref.gcd, "The greatest common divisor.", _INT32)
lcm = _on_bits("ttnn.lcm", np.lcm, lambda a, b: abs(a * b) // ref.gcd(a, b), "The least common multiple.", _INT32)

alias_keywords(fmod, remainder, scalar="input_tensor_b", input_b="input_tensor_b")
alias_keywords(fmod, remainder, input_tensor="input_tensor_a", input_a="input_tensor_a")
alias_keywords(bitwise_left_shift, bitwise_right_shift, shift_bits="input_tensor_b")
alias_keywords(
    maximum, minimum, bitwise_and, bitwise_or, bitwise_xor,
    bitwise_left_shift, bitwise_right_shift, logical_left_shift, logical_right_shift,
    input_b="input_tensor_b",
)  # fmt: skip

eq_ = InPlace("ttnn.eq_", eq)
ne_ = InPlace("ttnn.ne_", ne)
gt_ = InPlace("ttnn.gt_", gt)
ge_ = InPlace("ttnn.ge_", ge)
lt_ = InPlace("ttnn.lt_", lt)
le_ = InPlace("ttnn.le_", le)
logical_and_ = InPlace("ttnn.logical_and_", logical_and)
logical_or_ = InPlace("ttnn.logical_or_", logical_or)
logical_xor_ = InPlace("ttnn.logical_xor_", logical_xor)
squared_difference_ = InPlace("ttnn.squared_difference_", squared_difference)
bias_gelu_ = InPlace("ttnn.bias_gelu_", bias_gelu)
ldexp_ = InPlace("ttnn.ldexp_", ldexp)
logaddexp_ = InPlace("ttnn.logaddexp_", logaddexp)
logaddexp2_ = InPlace("ttnn.logaddexp2_", logaddexp2)


_NEXTAFTER = "t = where(a > b, a + eps, a); where(a < b, a - eps, t)"


@eltwise("ttnn.nextafter", EndsInWhere, verify=require_tiles_first, golden=np.nextafter, writes=(), on_card=_NEXTAFTER)
def nextafter(
    op: Eltwise, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The value of the dtype that is next to a, towards b."""
    formula = _next_bfloat16 if input_tensor_a.dtype in NARROW else np.nextafter
    if not input_tensor_a.dtype.is_float:
        formula = _next_integer
    return op.launch(formula, tensors(input_tensor_a, input_tensor_b), memory_config)


def _next_bfloat16(a: Array, b: Array) -> Any:
    near = np.asarray(np.nextafter(a, b.astype(np.float32)))
    bits = near.view(np.uint32) + np.where(np.abs(near) > np.abs(a), np.uint32(0xFFFF), np.uint32(0))
    return np.asarray(bits & np.uint32(0xFFFF0000)).view(np.float32)


def _next_integer(a: Array, b: Array) -> Any:
    return a.astype(np.int64) + (b > a) - (b < a)


@eltwise(
    "ttnn.isclose", golden=lambda a, b, rtol, atol, equal_nan: np.isclose(exact(a), b, rtol, atol, equal_nan), writes=()
)
def isclose(
    op: Eltwise,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """1 where `|a - b| <= atol + rtol * |b|`, and 0 elsewhere."""
    rtol, atol, equal_nan = number(rtol, "rtol"), number(atol, "atol"), bool(equal_nan)

    def formula(a: Array, b: Array) -> Any:
        near = np.isfinite(b) & (np.abs(exact(a) - b) <= atol + rtol * np.abs(exact(b)))
        return near | (a == b) | (equal_nan & np.isnan(a) & np.isnan(b))

    dtype = DataType.FLOAT32 if input_tensor_a.dtype in (_INT32, _UINT32) else None
    chain = (
        ""
        if equal_nan
        else "n = isnan(a); a = plain(where(n, 1, a)); del n; n = isnan(b); b = plain(where(n, 0, b)); del n; "
    )
    chain += "gap = abs(a - b); t = abs(b) * rtol; room = t + atol; del t; where(gap <= room, 1, 0)"
    return op.launch(formula, tensors(input_tensor_a, input_tensor_b), memory_config, dtype=dtype, on_card=chain)


@cached_rule
def prelu_plan(x: TensorSpec, weight: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    if len(x.dims) < 2 or weight.volume != x.dims[1]:
        raise OpError(f"weight needs one value per index of dimension 1 of {list(x.dims)}, got {list(weight.dims)}")
    require_tiles_first(x)
    channels = (weight.volume,) + (1,) * (len(x.dims) - 2)
    spec = placement.output_spec(x, memory_config)
    upright = functools.partial(reshaped, dims=(1, *channels) if len(x.dims) > 2 else weight.dims)
    chain = "b = upright(b); where(ltz(a), plain(a * b), a)"
    steps = Chain(chain, "ab", [spec], memory_config, others={"upright": upright})
    is_fused = is_worth_fusing(spec, x, weight)
    compute = functools.partial(evaluate_fused if is_fused else evaluate, f.leaky_relu, spec)
    return Plan(spec, lambda values, slopes: compute(values, slopes.reshape(channels)), steps, packed=is_fused)


def _prelu_golden(x: Array, weight: Any) -> Any:
    slopes = np.reshape(weight, (-1,) + (1,) * (x.ndim - 2)) if np.size(weight) > 1 else np.ravel(weight)[0]
    return exact(x) * np.where(x < 0, slopes, 1)


@register_operation("ttnn.prelu", golden=_prelu_golden, pure=True, writes=())
def prelu(
    input_tensor_a: Tensor, weight: Tensor | float | Sequence[float], *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """x, or `weight * x` where x is negative. A tensor of weights has one for each index of dimension 1."""
    if isinstance(weight, Sequence):
        if len(weight) != 1:
            raise OpError(f"a list of weights must hold one number, got {len(weight)}")
        weight = weight[0]
    if not isinstance(weight, Tensor):
        return leaky_relu(input_tensor_a, weight, memory_config=memory_config)
    return launch_plan(prelu_plan(input_tensor_a.spec, weight.spec, memory_config), [input_tensor_a, weight])
