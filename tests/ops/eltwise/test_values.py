"""Every op against PyTorch or literal numbers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import ttnn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes

from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker

INF, NAN = float("inf"), float("nan")
ORDINARY = torch.cat([torch.linspace(-9, 9, 145), torch.linspace(-1, 1, 78), torch.tensor([1e-6, -1e-4, 30, -40.3])])
EDGES = torch.tensor([0.0, -0.0, INF, -INF, NAN])
SAME_NAME = """abs neg sign signbit square reciprocal sqrt rsqrt floor ceil trunc frac exp exp2 expm1 log log2 log10
log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg erf erfc erfinv lgamma digamma relu
sigmoid isnan isinf isfinite isposinf isneginf logical_not logit round i0"""
UNARY = {
    **{name: getattr(torch, name) for name in SAME_NAME.split()},
    **{
        name: getattr(F, name)
        for name in """relu6 gelu silu mish softsign tanhshrink hardsigmoid hardswish hardtanh hardshrink softshrink elu
        celu softplus""".split()  # noqa: SIM905
    },
    "i1": torch.special.i1,
    "log_sigmoid": F.logsigmoid,
    "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
}


def put(t, x, dtype=ttnn.float32):
    return ttnn.from_torch(x, dtype, layout=ttnn.TILE_LAYOUT, device=t.device)


@pytest.mark.parametrize("name", UNARY)
def test_a_unary_op_agrees_with_pytorch(t, name):
    # PyTorch makes NaN of these two at infinity, and 0 of the sign of NaN.
    x = ORDINARY if name in ("i0", "i1", "sign") else torch.cat([ORDINARY, EDGES])
    assert_close(getattr(ttnn, name)(put(t, x)), UNARY[name](x.double()), rtol=2e-6, atol=1e-12)


@pytest.mark.parametrize("k", [1, 2, 5, 10])
def test_polygamma_agrees_with_pytorch(t, k):
    x = torch.tensor([-3.3, -0.7, 0.1, 0.9, 1.0, 7.5, 300.0])
    assert_close(ttnn.polygamma(put(t, x), k), torch.polygamma(k, x.double()), rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: ttnn.leaky_relu(x, 0.1), lambda x: F.leaky_relu(x, 0.1)),
        (ttnn.selu, F.selu),
        (lambda x: ttnn.celu(x, alpha=0.3), lambda x: F.celu(x, 0.3)),
        (lambda x: ttnn.softplus(x, beta=3, threshold=2), lambda x: F.softplus(x, 3, 2)),
        (lambda x: ttnn.threshold(x, 1, 7), lambda x: F.threshold(x, 1, 7)),
        (lambda x: ttnn.logit(x, eps=0.2), lambda x: torch.logit(x, 0.2)),
        (lambda x: ttnn.clamp(x, 2, 1), lambda x: x.clamp(2, 1)),
        (lambda x: ttnn.clamp(x, max=1), lambda x: x.clamp(max=1)),
        (lambda x: ttnn.multigammaln(abs(x) + 2), lambda x: torch.mvlgamma(x.abs() + 2, 4)),
        (lambda x: ttnn.polyval(x, [2, 0, 1]), lambda x: 2 * x * x + 1),
        (lambda x: ttnn.add(x, x, alpha=3), lambda x: 4 * x),
        (lambda x: ttnn.gelu(x, variant=ttnn.GeluVariant.Tanh), lambda x: F.gelu(x, approximate="tanh")),
        (lambda x: ttnn.softcap(x, 3), lambda x: 3 * (x / 3).tanh()),
        (lambda x: ttnn.situ_glu(x, -x, 2, 3), lambda x: -6 * (x / 2).tanh() * x.sigmoid() * (x / 3).tanh()),
        (lambda x: ttnn.clamped_silu_glu(x, -x, 2), lambda x: -F.silu(x.clamp(max=2)) * x.clamp(-2, 2)),
        (
            lambda x: ttnn.snake_beta(x.reshape(1, -1), x, abs(x) + 1)[0],
            lambda x: x + (x * x).sin() ** 2 / (x.abs() + 1),
        ),
        (lambda x: ttnn.mac(x, value=2.0, input_tensor_c=x), lambda x: 3 * x),
        (lambda x: ttnn.mac(x, x, value=2.0), lambda x: x * x + 2),
        (lambda x: ttnn.experimental.where(x > 1, x, -x), lambda x: torch.where(x > 1, x, -x)),
        (lambda x: ttnn.rpow(x, 1.5), lambda x: 1.5**x),
        (lambda x: (3 - x) ** 3 + 2 / abs(x), lambda x: (3 - x) ** 3 + 2 / abs(x)),
        (lambda x: ttnn.lerp(x, -x, 0.25), lambda x: torch.lerp(x, -x, 0.25)),
        (lambda x: ttnn.addcmul(x, x, x * x, value=2), lambda x: torch.addcmul(x, x, x * x, value=2)),
        (lambda x: ttnn.where(x > 1, -INF, x), lambda x: torch.where(x > 1, -INF, x)),
    ],
)
def test_an_op_with_parameters_agrees_with_pytorch(t, ours, theirs):
    assert_close(ours(put(t, ORDINARY)), theirs(ORDINARY.double()), rtol=1e-5, atol=1e-5)


BINARY = """add subtract multiply divide eq ne gt ge lt le maximum minimum logical_and logical_or logical_xor logaddexp
logaddexp2 xlogy atan2 hypot fmod remainder pow isclose"""


@pytest.mark.parametrize("name", BINARY.split())
def test_a_binary_op_agrees_with_pytorch_on_every_pair(t, name):
    a = torch.cat([torch.tensor([-7.5, -2, -0.25, 1, 2, 3.5]), EDGES])
    result = getattr(ttnn, name)(put(t, a[:, None]), put(t, a))
    assert_close(result, getattr(torch, name)(a[:, None].double(), a.double()))


@given(data=st.data(), name=st.sampled_from(["add", "subtract", "multiply", "divide"]))
def test_bfloat16_arithmetic_has_the_bits_of_pytorchs_however_it_broadcasts(device, data, name):
    t, dims = Maker(device), data.draw(shapes.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0))
    a, b = (t(*shape) for shape in dims.input_shapes)
    assert_close(getattr(ttnn, name)(a, b), getattr(torch, name)(a.to_torch(), b.to_torch()), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
def test_nextafter_takes_one_step_of_the_dtype(t, dtype):
    a = torch.tensor([-2, -1.5, 0, 1, 1.5, INF, NAN])
    a, b = put(t, a[:, None], dtype), put(t, a, dtype)
    assert_close(ttnn.nextafter(a, b), torch.nextafter(a.to_torch(), b.to_torch()), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
def test_a_scalar_is_cut_to_bfloat16_towards_zero(t, dtype):
    one = t.of([1.0], dtype=dtype)
    assert [ttnn.multiply(one, each, dtype=ttnn.float32).item() for each in (0.1, -0.1)] == [51 / 512, -51 / 512]
    assert ttnn.gt(t.of([0.1, 0.09]), 0.1).to_list() == [1, 0]


def test_a_scalar_keeps_its_bits_beside_float32_and_in_unary_ops(t):
    assert ttnn.eq(t.of([0.1, 0.2], dtype=ttnn.float32), 0.1).to_list() == [1, 0]
    assert ttnn.maximum(t.of([0.0]), 0.1).item() == t.of([0.1]).item()


def test_a_scalar_that_the_card_misreads_is_warned_of(t):
    with pytest.warns(CardLimitWarning, match="not its nearest bfloat16"):
        assert ttnn.eq(t.of([0.1]), 0.1).to_list() == [0]
    with pytest.warns(CardLimitWarning, match="cuts it to 2"):
        assert ttnn.multiply(t.of([3], dtype=ttnn.int32), 2.5).to_list() == [6]


@pytest.mark.parametrize("shape", [(3,), (3, 1)], ids=["in one pass", "broadcast"])
def test_bfloat16_has_the_cards_special_values(t, shape):
    zeros, others = t.of(np.zeros((3, 3))), t.of(np.reshape([-INF, NAN, 0], shape))
    assert ttnn.multiply(zeros, others).to_list() == [[0, 0, 0]] * 3
    assert ttnn.divide(zeros, others).to_list()[2][2] == INF
    assert ttnn.div(zeros, others, rounding_mode="trunc").to_list()[2][2] == INF
    assert ttnn.where(t.of([1, 0]), NAN, 2.0).to_list() == [INF, 2]


def test_a_number_may_come_first_in_arithmetic(t):
    x, relu = t.of([-2.0, 4.0]), [ttnn.UnaryOpType.RELU]
    results = [op(8, x).to_list() for op in (ttnn.add, ttnn.subtract, ttnn.multiply, ttnn.divide)]
    assert results == [[6, 12], [10, 4], [-16, 32], [-4, 2]]
    assert ttnn.subtract(8, x, input_tensor_b_activations=relu).to_list() == [8, 4]
    assert ttnn.div(7, t.of([2], dtype=ttnn.int32)).to_list() == [3.5]


def test_scalars_that_python_calls_equal_are_told_apart(t):
    one = t.of([1.0])
    assert [ttnn.divide(one, zero).item() for zero in (0.0, -0.0)] == [INF, -INF]
    assert [np.signbit(ttnn.fill(one, zero).item()) for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.filterwarnings("error")
def test_a_scalar_beyond_float32_is_infinite(t):
    assert [ttnn.add(t.of([1.0]), value).item() for value in (1e39, -(10**40), -INF)] == [INF, -INF, -INF]
    assert ttnn.lt(t.of([1.0]), 3.4e38).item() == 1


WORDS = st.lists(st.integers(-(2**31), 2**31 - 1), min_size=4, max_size=4)
EXACT = {
    ttnn.add: lambda a, b: a + b,
    ttnn.subtract: lambda a, b: a - b,
    ttnn.rsub: lambda a, b: b - a,
    ttnn.multiply: lambda a, b: a * b,
    ttnn.maximum: max,
    ttnn.lt: lambda a, b: a < b,
    ttnn.bitwise_xor: lambda a, b: a ^ b,
    ttnn.squared_difference: lambda a, b: (a - b) ** 2,
    lambda a, b: ttnn.where(a, a, b): lambda a, b: a or b,
    lambda a, b: ttnn.mac(a, b, b): lambda a, b: a * b + b,
    lambda a, b: ttnn.addcmul(a, a, a, value=3): lambda a, b: a + 3 * a * a,
    lambda a, b: ttnn.pow(a, 3): lambda a, b: a**3,
    lambda a, b: ttnn.clamp(a, max=2**24 + 1): lambda a, b: min(a, 2**24 + 1),
    lambda a, b: ttnn.hardtanh(a, max_val=2**24 + 1): lambda a, b: max(min(a, 2**24 + 1), -1),
    lambda a, b: ttnn.floor(ttnn.round(ttnn.relu(a))): lambda a, b: max(a, 0),
}


@given(a=WORDS, b=WORDS, dtype=st.sampled_from([ttnn.int32, ttnn.uint32]))
def test_32_bit_integers_are_exact_and_wrap(device, a, b, dtype):
    x, y = (Maker(device).of(each, dtype=dtype) for each in (a, b))
    a, b = x.to_list(), y.to_list()
    for op, model in EXACT.items():
        for operand, values in [(y, b), (b[0], [b[0]] * 4)]:
            got = [value % 2**32 for value in op(x, operand).to_list()]
            assert got == [model(*pair) % 2**32 for pair in zip(a, values, strict=True)]


def test_integer_division_is_exact(t):
    a, b = t.of([2**31 - 1, -7, 7, -(2**31)], dtype=ttnn.int32), t.of([3, 2, -2, 5], dtype=ttnn.int32)
    assert ttnn.div(a, b, rounding_mode="floor").to_list() == [715827882, -4, -4, -429496730]
    assert ttnn.div(a, b, rounding_mode="trunc").to_list() == [715827882, -3, -3, -429496729]
    assert ttnn.remainder(a, b).to_list() == [1, 1, -1, 2]
    assert ttnn.fmod(a, b).to_list() == [1, -1, 1, -3]
    assert ttnn.div(a, b).to_list()[1:3] == [-3.5, -3.5]


def test_shifts_differ_in_what_they_do_with_the_sign(t):
    x = t.of([-8, 8], dtype=ttnn.int32)
    assert ttnn.bitwise_right_shift(x, 1).to_list() == [-4, 4]
    assert ttnn.bitwise_right_shift(x, t.of([1, 2], dtype=ttnn.uint32)).to_list() == [-4, 2]
    assert ttnn.logical_right_shift(x, 1).to_list() == [2**31 - 4, 4]
    assert ttnn.bitwise_left_shift(x, 28).to_list() == [-(2**31), -(2**31)]


def test_where_keeps_wide_integers_beside_a_float_predicate(t):
    assert ttnn.where(t.of([1, 0]), t.of([2**30 + 1] * 2, dtype=ttnn.int32), 2**24 + 1).to_list() == [
        2**30 + 1,
        2**24 + 1,
    ]


def test_typecast_converts_to_each_integer_type_as_the_card_does(t):
    x = t.of([-1.9, 2.9, 1e10, -INF, NAN], dtype=ttnn.float32)
    assert ttnn.typecast(x, ttnn.int32).to_list() == [-1, 2, *[-(2**31)] * 3]
    assert ttnn.typecast(x, ttnn.uint32).to_list() == [0, 2, 2**32 - 1, 0, 2**32 - 1]
    assert ttnn.typecast(t.of([-1.5, 300.0]), ttnn.uint8).to_list() == [255, 44]
    assert ttnn.typecast(t.of([-1, 70000], dtype=ttnn.int32), ttnn.uint16).to_list() == [0, 65535]
    assert ttnn.add(t.of([-3.0, 1.75]), 1.0, dtype=ttnn.uint16).to_list() == [0, 3]
    assert ttnn.typecast(x, ttnn.float32, ttnn.uint16).to_list() == [0, 3, 65535, 0, 65535]
    assert ttnn.typecast(t.of([-1, 2**24 + 1], dtype=ttnn.int32), dtype=ttnn.uint32).to_list() == [2**32 - 1, 2**24 + 1]
    assert ttnn.typecast(t.of([1 + 2**-8, 1 + 3 * 2**-8], dtype=ttnn.float32), ttnn.bfloat16).to_list() == [
        1,
        1 + 2**-6,
    ]


def test_bitcast_keeps_the_bits(t):
    assert ttnn.bitcast(t.of([1.0, -2.0]), ttnn.uint16).to_list() == [0x3F80, 0xC000]
    assert ttnn.bitcast(t.of([0x3F800000], dtype=ttnn.uint32), ttnn.float32).to_list() == [1.0]


def test_an_in_place_op_changes_its_operand_and_views_but_not_earlier_results(t):
    x = t.of([[1, 2]])
    alias, before = ttnn.reshape(x, (2,)), x + 0
    assert ttnn.mul_(x, t.of([3, 4])) is x
    assert (alias.to_list(), before.to_list()) == ([3, 8], [[1, 2]])


def test_plus_one_counts_in_place_and_can_skip_negative_entries(t):
    x = t.of([-1, 0, 2**24], dtype=ttnn.int32, layout=ttnn.ROW_MAJOR_LAYOUT)
    ttnn.plus_one(x, skip_negative_entries=True)
    assert x.to_list() == [-1, 1, 2**24 + 1]
    assert ttnn.plus_one(x).to_list() == [0, 2, 2**24 + 2]


def test_ops_that_mind_an_elements_place_agree_with_pytorch(t):
    x, slopes = t(2, 3, 5, 64, dtype=ttnn.float32), t(3, dtype=ttnn.float32)
    host = x.to_torch()
    assert_close(ttnn.glu(x), F.glu(host))
    assert_close(ttnn.tril(x, diagonal=2), host.tril(2))
    assert_close(ttnn.triu(x, diagonal=-1), host.triu(-1))
    assert_close(ttnn.prelu(x, slopes), F.prelu(host, slopes.to_torch()))
    assert_close(ttnn.mse_loss(x, -x, reduction=ttnn.LossReductionMode.MEAN), F.mse_loss(host, -host))
    assert_close(ttnn.bcast(x, x, ttnn.BcastOpMath.SUB, ttnn.BcastOpDim.H), host - host[:, :, :1])
    assert ttnn.alt_complex_rotate90(t.of([1, 2, 3, 4])).to_list() == [-2, 1, -4, 3]


def test_quantize_rounds_to_even_and_dequantize_undoes_it(t):
    q = ttnn.quantize(t.of([-1.0, 0.25, 0.75]), 0.5, 3)
    assert q.to_list() == [1, 3, 5]
    assert ttnn.dequantize(q, 0.5, 3).to_list() == [-1, 0, 1]
    assert ttnn.requantize(q, 0.5, 3, 0.25, 0).to_list() == [-4, 0, 4]
    shared = t.of([0.25], dtype=ttnn.float32), t.of([0], dtype=ttnn.int32)
    assert ttnn.requantize(q, t.of([0.5] * 3), t.of([3] * 3, dtype=ttnn.int32), *shared, axis=0).to_list() == [-4, 0, 4]


def test_a_pytorch_tensor_of_one_element_is_a_number(t):
    x, half = t.of([1.0, -3.0]), torch.tensor(0.5)
    assert ttnn.add(x, half).to_list() == [1.5, -2.5]
    assert ttnn.quantize(x, half, torch.tensor([1])).to_list() == [3, -5]
    assert ttnn.mul_bw(x, x, half)[0].to_list() == [0.5, -1.5]


def test_where_keeps_two_numbers_beyond_int32_exact(t):
    assert ttnn.where(t.of([1, 0], dtype=ttnn.uint32), 2**32 - 1, 7).to_list() == [2**32 - 1, 7]


def test_typecast_converts_a_host_tensor(t):
    assert ttnn.typecast(t.of([1.5, -2.5], host=True), ttnn.int32).to_list() == [1, -2]


def test_a_summed_loss_leaves_its_terms_in_an_output_of_their_shape(t):
    out = t(2)
    total = ttnn.l1_loss(t.of([1, 5]), t.of([2, 2]), reduction=ttnn.LossReductionMode.SUM, output_tensor=out)
    assert (total.item(), out.to_list()) == (4, [1, 3])


def test_bcast_gives_each_band_of_a_sharded_matrix_its_own_row(t):
    shards = ttnn.create_sharded_memory_config([64, 64], ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.WIDTH)
    a, b = t.of(np.zeros((1, 1, 64, 64)), memory_config=shards), t(2, 1, 1, 64)
    operands, how = (a.to_torch(), b.to_torch()), (ttnn.BcastOpMath.ADD, ttnn.BcastOpDim.H)
    expected = b.to_torch().expand(2, 1, 32, 64).reshape(1, 1, 64, 64)
    assert_close([ttnn.bcast(a, b, *how), ttnn.get_golden_function(ttnn.bcast)(*operands, *how)], [expected] * 2)


def test_outer_moves_host_operands_to_the_default_device(t):
    ttnn.SetDefaultDevice(t.device)
    assert ttnn.outer(t.of([[[[1, 2]]]], host=True), t.of([[[[3]]]])).to_list() == [[[[3], [6]]]]


@pytest.mark.filterwarnings("error")
def test_a_scalar_in_a_pytorch_tensor_is_compared_like_a_number(device):
    x = ttnn.from_torch(torch.tensor([[1.0, 2.0]]), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    with ttnn.manage_config("enable_comparison_mode", True):
        assert ttnn.add(x, torch.tensor(0.5)).to_list() == [[1.5, 2.5]]
