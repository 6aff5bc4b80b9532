"""The rules of elementwise ops, against PyTorch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opreg
from opreg import OpError, ttir, ttnn
from tests.gradients.cases import between, case, chosen, compare, fixed, in_each_form

KINKS = [[-6, -3, -2, -1, -0.5, -0.25, 0], [0.25, 0.5, 1, 2, 3, 6, 7]]
ANY, UNIT, POSITIVE = between(-3, 3, 3, 5), between(-0.9, 0.9, 3, 5), between(1.6, 4, 3, 5)
TIES = [[1, 2, 3], [0, -1, 2]], [1, -1, 2.5]
Op, Fused = ttnn.UnaryOpType, ttnn.UnaryWithParam


def namesakes(names, *operands, homes=(torch, torch.special, F)):
    twins = {name: next(getattr(home, name) for home in homes if hasattr(home, name)) for name in names.split()}
    return [case(name, getattr(ttnn, name), twin, *operands) for name, twin in twins.items()]


def with_options(name, theirs, operand, *args, **kwargs):
    return case(f"{name}{args or ''}{kwargs or ''}", lambda x: getattr(ttnn, name)(x, *args, **kwargs), theirs, operand)


UNARY = [
    *namesakes("neg square exp exp2 expm1 sin cos sinh cosh tanh atan asinh erf erfc i0 sigmoid deg2rad rad2deg", ANY),
    *namesakes("gelu silu mish softsign tanhshrink softplus i1 frac floor ceil round trunc", ANY),
    *namesakes("sqrt rsqrt reciprocal log log2 log10 log1p acosh lgamma digamma", POSITIVE),
    *namesakes("asin acos atanh erfinv tan", UNIT),
    *namesakes("abs sign relu relu6 hardtanh hardshrink softshrink hardswish elu celu", KINKS),
    case("hardsigmoid", ttnn.hardsigmoid, lambda x: F.hardtanh(x / 6 + 0.5, 0, 1), KINKS),
    case("identity", ttnn.identity, torch.clone, ANY),
    case("swish", ttnn.swish, F.silu, ANY),
    case("sigmoid_accurate", ttnn.sigmoid_accurate, torch.sigmoid, ANY),
    case("log_sigmoid", ttnn.log_sigmoid, F.logsigmoid, ANY),
    case("cbrt", ttnn.cbrt, lambda x: x.sign() * x.abs() ** (1 / 3), ANY),
    case("multigammaln", ttnn.multigammaln, lambda x: torch.mvlgamma(x, 4), POSITIVE),
    case("hardmish", ttnn.hardmish, lambda x: x * F.hardtanh(x / 2 + 1, 0, 1), KINKS),
    case("xielu", ttnn.xielu, lambda x: x / 2 + 0.8 * torch.where(x > 0, x * x, x.expm1() - x), ANY),
    case("logit", ttnn.logit, torch.logit, between(0.1, 0.9, 3, 5)),
    with_options("logit", lambda x: torch.logit(x, 0.25), UNIT, eps=0.25),
    with_options("gelu", lambda x: F.gelu(x, approximate="tanh"), ANY, variant=ttnn.GeluVariant.Tanh),
    with_options("leaky_relu", lambda x: F.leaky_relu(x, 0.1), KINKS, 0.1),
    with_options("elu", lambda x: F.elu(x, 0.3), KINKS, alpha=0.3),
    with_options("celu", lambda x: F.celu(x, 0.3), ANY, alpha=0.3),
    with_options("selu", lambda x: 1.1 * F.elu(x, 2.0), KINKS, scale=1.1, alpha=2.0),
    with_options("softplus", lambda x: F.softplus(x, 2, 3), ANY, beta=2, threshold=3),
    with_options("hardtanh", lambda x: F.hardtanh(x, -2, 0.5), KINKS, min_val=-2, max_val=0.5),
    with_options("softshrink", lambda x: F.softshrink(x, 2), KINKS, lambd=2),
    with_options("threshold", lambda x: F.threshold(x, 0.5, 9), KINKS, 0.5, 9),
    with_options("relu_max", lambda x: F.hardtanh(x, 0, 2), KINKS, 2),
    with_options("relu_min", lambda x: F.threshold(x, -1, -1), KINKS, -1),
    with_options("softcap", lambda x: 1.7 * torch.tanh(x / 1.7), ANY, 1.7),
    with_options("polygamma", lambda x: torch.polygamma(2, x), POSITIVE, 2),
    with_options("polyval", lambda x: 2 * x**3 - x + 0.3, ANY, [2, 0, -1, 0.3]),
    with_options("rpow", lambda x: 1.7**x, ANY, 1.7),
    with_options("rdiv", lambda x: (5 / x).floor(), POSITIVE, 5, rounding_mode="floor"),
    with_options("clamp", lambda x: x.clamp(-1, 2), KINKS, -1, 2),
    with_options("clip", lambda x: x.clamp(max=0.5), KINKS, max=0.5),
    with_options("maximum", lambda x: x.maximum(torch.tensor(0.5)), KINKS, 0.5),
    with_options("fmod", lambda x: x.fmod(1.25), KINKS, 1.25),
    with_options("prelu", lambda x: F.leaky_relu(x, 0.2), KINKS, 0.2),
    *(with_options("pow", lambda x, n=n: x**n, KINKS, n) for n in (0, 1, 2, 3)),
    *(with_options("pow", lambda x, n=n: x**n, POSITIVE, n) for n in (-2, 0.3)),
    case("operators", lambda x: (2 - x) * 3 + 1 / x - x / 4 + abs(-x) ** 2 + (x - 1), None, POSITIVE),
    case("a number first", lambda x: ttnn.div(3, x) + ttnn.subtract(2, x), lambda x: 3 / x + 2 - x, POSITIVE),
    case("a number first in a product", lambda x: ttnn.multiply(3, x), lambda x: 3 * x, ANY),
    case("comparisons", lambda x: x * (x > 0) + (x == 1) + (x <= 2), None, KINKS),
    case("ttir", lambda x: ttir.multiply(ttir.gelu(x), ttir.exp(x)), lambda x: F.gelu(x) * x.exp(), ANY),
]

SHAPES = [(2, 1, 3, 5), (4, 1, 5)]
BOTH_POSITIVE = [between(0.5, 3, *shape) for shape in SHAPES]
MASK = fixed([1, 0, 0, 2, 0])
BINARY = [
    *namesakes("add subtract multiply rsub logaddexp logaddexp2 atan2 hypot ldexp", *SHAPES),
    *namesakes("div pow xlogy fmod remainder", *BOTH_POSITIVE),
    *namesakes("maximum minimum", *TIES),
    case("scalars", lambda a, b: a * b + a, None, (), ()),
    case("a scalar and a vector", lambda a, b: a * b + a, None, (), (33,)),
    case("a column and a row", lambda a, b: a * b - b, None, (33, 1), (1, 35)),
    case("rank 6", lambda a, b: a * b, None, (2, 1, 2, 1, 3, 1), (2, 1, 2, 1, 2)),
    case("empty", lambda a, b: a * b, None, (0, 3), (3,)),
    case("pow at zero", ttnn.pow, torch.pow, [0, 0, 2, 0], [2, 1, 0, 0]),
    case("alpha", lambda a, b: ttnn.add(a, b, alpha=0.3), lambda a, b: a + 0.3 * b, *SHAPES),
    case("addalpha", lambda a, b: ttnn.addalpha(a, b, 0.3), lambda a, b: a + 0.3 * b, *SHAPES),
    case("subalpha", lambda a, b: ttnn.subalpha(a, b, 0.3), lambda a, b: a - 0.3 * b, *SHAPES),
    case("squared_difference", ttnn.squared_difference, lambda a, b: (a - b) ** 2, *SHAPES),
    case("bias_gelu", ttnn.bias_gelu, lambda a, b: F.gelu(a + b), *SHAPES),
    case("div_no_nan", ttnn.div_no_nan, lambda a, b: a / torch.where(b == 0, math.inf, b), (2, 3), [2, 0, -1]),
    case("floor", lambda a, b: ttnn.div(a, b, rounding_mode="floor"), lambda a, b: (a / b).floor(), *TIES),
    case("where", ttnn.where, lambda c, a, b: torch.where(c != 0, a, b), MASK, *SHAPES),
    case("where a number", lambda a: ttnn.where(a > 0, a, 2.0), lambda a: torch.where(a > 0, a, 2.0), KINKS),
    case("clamp", ttnn.clamp, torch.clamp, KINKS, [[-2], [0.5]], [-1, -1, 5, 5, 5, 0.75, 6]),
    case("lerp", ttnn.lerp, torch.lerp, *SHAPES, (5,)),
    case("lerp by a number", lambda a, b: ttnn.lerp(a, b, 0.3), lambda a, b: torch.lerp(a, b, 0.3), *SHAPES),
    case(
        "integers",
        lambda a, b: ttnn.lerp(a, b, 0.25),
        lambda a, b: a * 0.75 + b / 4,
        (3,),
        fixed([1, 2, 7], ttnn.int32),
    ),
    case("in place", lambda a, b: ttnn.divide_(ttnn.rsub_(a * 2, b), 4), lambda a, b: (b - a * 2) / 4, (3, 5), (5,)),
    case(
        "more in place",
        lambda a, b: ttnn.bias_gelu_(
            ttnn.ldexp_(ttnn.logaddexp2_(ttnn.logaddexp_(ttnn.squared_difference_(a * 1, b), b), b), b), b
        ),
        lambda a, b: F.gelu(((a - b) ** 2).logaddexp(b).logaddexp2(b) * 2**b + b),
        (3, 5),
        (5,),
    ),
    case("mac", ttnn.mac, lambda a, b, c: a * b + c, *SHAPES, (5,)),
    case("mac with a value", lambda a, c: ttnn.mac(a, input_tensor_c=c, value=0.3), lambda a, c: a * 0.3 + c, *SHAPES),
    case("addcmul", lambda *x: ttnn.addcmul(*x, value=0.3), lambda *x: torch.addcmul(*x, value=0.3), (5,), *SHAPES),
    case("addcdiv", lambda *x: ttnn.addcdiv(*x, value=3), lambda *x: torch.addcdiv(*x, value=3), (5,), *BOTH_POSITIVE),
    case("snake_beta", ttnn.snake_beta, lambda x, a, b: x + (a * x).sin() ** 2 / b, ANY, (5,), between(1, 2, 5)),
    case(
        "bcast",
        lambda a, b: ttnn.bcast(a, b, ttnn.BcastOpMath.MUL, ttnn.BcastOpDim.H),
        lambda a, b: a * b[:, :, :1],
        (2, 1, 3, 5),
        (2, 1, 2, 5),
    ),
    case("prelu", ttnn.prelu, F.prelu, (2, 3, 4, 5), (3,)),
    case(
        "fused activations",
        lambda a, b: ttnn.multiply(
            a, b, input_tensor_a_activations=[Op.SILU], input_tensor_b_activations="tanh", activations=[Op.NEG, Op.GELU]
        ),
        lambda a, b: F.gelu(-F.silu(a) * b.tanh()),
        *SHAPES,
    ),
    case(
        "fused with numbers",
        lambda a: ttnn.add(a, 2, alpha=2, input_tensor_b_activations="square", fused_activations=[(Op.ELU, 0.5)]),
        lambda a: F.elu(a + 8, 0.5),
        between(-11, -5, 3, 5),
    ),
    case("glu", ttnn.glu, F.glu, (1, 2, 3, 64)),
    *(
        case(name, getattr(ttnn, name), lambda x, gate=gate: x[..., :32] * gate(x[..., 32:]), (1, 2, 3, 64))
        for name, gate in {"reglu": F.relu, "geglu": F.gelu, "swiglu": F.silu}.items()
    ),
    case(
        "situ_glu",
        lambda a, b: ttnn.situ_glu(a, b, 2, 3),
        lambda a, b: 6 * (a / 2).tanh() * a.sigmoid() * (b / 3).tanh(),
        *SHAPES,
    ),
    case(
        "clamped_silu_glu",
        lambda a, b: ttnn.clamped_silu_glu(a, b, 0.5),
        lambda a, b: F.silu(a.clamp(max=0.5)) * b.clamp(-0.5, 0.5),
        *SHAPES,
    ),
]
ONCE = {"multigammaln", "polygamma(2,)", "logit", "logit{'eps': 0.25}", "pow at zero"}


@pytest.mark.parametrize("case", UNARY + BINARY, ids=lambda case: case.name)
def test_two_orders_of_gradient_are_pytorchs(device, case):
    compare(device, case, order=1 if case.name in ONCE else 2)


@in_each_form
@chosen(UNARY + BINARY, "gelu", "tanh", "log2", "clamp(-1, 2)", "operators", "maximum", "fused with numbers", "alpha")
def test_in_other_forms(device, case, form):
    compare(device, case, **form)


NUMBERS = {Op.POLYGAMMA: [2], Op.ROUND: [1], Op.TYPECAST: [ttnn.float32.value] * 2}
ON_BITS = {Op.BITWISE_AND, Op.BITWISE_NOT, Op.BITWISE_OR, Op.BITWISE_XOR, Op.LEFT_SHIFT, Op.RIGHT_SHIFT}


@pytest.mark.parametrize("kind", [each for each in Op if each.formula and each not in ON_BITS], ids=lambda x: x.name)
def test_every_fused_activation_has_the_slope_of_its_formula(device, kind):
    numbers = NUMBERS.get(kind) or [0.55, 1.3][: opreg.ops.rules.formulas.parameters_of(kind.formula)[1]]
    values = np.array([[-2.3, -0.7, -0.2, 0.3, 0.72, 1.4, 2.6]])
    x = ttnn.from_torch(values, ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device)
    found = opreg.grad(lambda x: ttnn.sum(ttnn.unary_chain(x, [Fused(kind, *numbers)])))(x).to_numpy()
    with np.errstate(all="ignore"):
        above, below = (np.asarray(kind.formula(values + step, *numbers), float) for step in (2**-10, -(2**-10)))
    slopes = (above - below) * 2**9
    np.testing.assert_allclose(found[np.isfinite(slopes)], slopes[np.isfinite(slopes)], 1e-3, 1e-3)


def test_an_activation_on_bits_is_refused_by_name(device):
    x = ttnn.ones([2, 2], ttnn.float32, ttnn.TILE_LAYOUT, device)
    with pytest.raises(OpError, match=r"ttnn\.add .*BITWISE_NOT has no gradient"):
        opreg.grad(lambda x: ttnn.sum(ttnn.add(x, x, activations=[Op.BITWISE_NOT])))(x)


def test_dropout_drops_the_same_elements_of_the_cotangent(device):
    x = ttnn.full([32, 32], 3.0, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    result, pull_back = opreg.vjp(lambda x: ttnn.experimental.dropout(x, 0.5, 2.0, 7), x)
    assert set(result.to_numpy().ravel()) == {0, 6}
    np.testing.assert_array_equal(pull_back(x * 2)[0].to_numpy(), result.to_numpy() * 2)
