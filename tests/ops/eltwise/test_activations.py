import ml_dtypes
import numpy as np
import pytest
import ttnn

from opreg import OpError, tuned
from opreg.ops.rules import formulas
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.mapping import Activation, to_bfloat16

Op, With = ttnn.UnaryOpType, ttnn.UnaryWithParam
EVERY_BFLOAT16 = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)


@pytest.fixture(autouse=True)
def as_on_the_worker():
    with np.errstate(all="ignore"):
        yield


def nearest(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


def test_every_spelling_of_an_activation_is_one_hashable_value():
    fast = ["gelu_approx", With(Op.GELU, 1.0), (Op.GELU, True), [[Op.GELU, True]]]
    assert len({fused_activation(each) for each in fast}) == 1
    assert fused_activation("gelu") == fused_activation([[Op.GELU, False]]) == fused_activation(Op.GELU).in_matmul
    assert not fused_activation(None) and not fused_activation([])


def test_a_list_is_applied_in_order():
    chain = fused_activation([Op.NEG, (Op.ADD_UNARY_SFPU, 1), With(Op.LEAKY_RELU, 0.5)])
    assert chain(np.float32([-1, 5])).tolist() == [2, -2]


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("rleu", "no activation named 'rleu'"),
        (Op.LEAKY_RELU, "takes 1 parameter, got 0"),
        (Op.DROPOUT, "cannot be an activation"),
        (np.tanh, "must be a name"),
        ((Op.TYPECAST, 0, 99), "two DataTypes"),
    ],
)
def test_what_names_no_function_is_refused(activation, message):
    with pytest.raises(OpError, match=message):
        fused_activation(activation)


@pytest.mark.parametrize("member", [member for member in Op if member.formula], ids=lambda member: member.name)
def test_a_table_has_the_bits_of_the_direct_path(member):
    activation = fused_activation(With(member, *[1, 1][: formulas.parameters_of(member.formula)[0]]))
    sample = slice(5, None, 257)
    direct = Activation.of(lambda x: activation.unrounded(x))(EVERY_BFLOAT16[sample], ttnn.bfloat16)
    looked_up = activation(EVERY_BFLOAT16, ttnn.bfloat16)[sample]
    np.testing.assert_array_equal(looked_up, direct)
    np.testing.assert_array_equal(np.signbit(looked_up)[direct == 0], np.signbit(direct)[direct == 0])


def test_a_function_runs_only_until_its_table_is_made():
    sizes = []
    activation = Activation.of(lambda x: sizes.append(x.size) or x + 1)
    for _ in range(10):
        assert activation(np.ones(30_000, np.float32), ttnn.bfloat16)[-1] == 2
    assert sizes.count(30_000) == 2 and sizes.count(1 << 16) == 1


def test_float64_is_rounded_once():
    tie = 1 + 2.0**-8
    assert to_bfloat16(np.array([tie, tie + 1e-12, -tie - 1e-12, 1 + 3 * 2.0**-8 - 1e-12])).tolist() == [
        1, 1 + 2**-7, -1 - 2**-7, 1 + 2**-7,
    ]  # fmt: skip


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
def test_fused_activations_give_the_bits_of_separate_ops(t, dtype):
    a, b = t(40, 33, dtype=dtype), t(33, dtype=dtype)
    fused = ttnn.multiply(a, b, input_tensor_a_activations=[Op.SILU], activations=[With(Op.GELU)])
    np.testing.assert_array_equal(fused.to_numpy(), ttnn.gelu(ttnn.silu(a) * b).to_numpy())


def test_a_typecast_in_a_chain_sets_the_dtype(t):
    result = ttnn.unary_chain(t.of([1.5, -3]), [Op.SQUARE, With(Op.TYPECAST, ttnn.bfloat16.value, ttnn.int32.value)])
    assert (result.dtype, result.to_list()) == (ttnn.int32, [2, 9])


@pytest.mark.parametrize(("operator", "function"), list(enumerate([np.add, np.subtract, np.multiply, np.divide])))
@pytest.mark.parametrize("width", [1, 64, 1 << 16])
def test_the_arithmetic_loop_agrees_with_numpy(operator, function, width):
    b = np.random.default_rng(0).permutation(EVERY_BFLOAT16)[:width]
    a, out = EVERY_BFLOAT16.view(), np.empty_like(EVERY_BFLOAT16)
    a.flags.writeable = b.flags.writeable = False
    tuned.small.combine(operator, a, b, out)
    np.testing.assert_array_equal(out, nearest(function(a.reshape(-1, width), b)).ravel())


@pytest.mark.parametrize("shape", [(301, 999), (999,), (), (301, 1)])
def test_arithmetic_shared_among_cores_agrees_with_numpy(t, shape):
    a, b = t(301, 999), t(*shape)
    np.testing.assert_array_equal((a - b).to_numpy(), nearest(a.to_numpy() - b.to_numpy()))


@pytest.mark.parametrize(("dtype", "rounded"), [(ttnn.bfloat16, nearest), (ttnn.float32, np.float32)])
def test_a_function_shared_among_cores_agrees_with_numpy(t, dtype, rounded):
    x = t(301, 999, dtype=dtype)
    np.testing.assert_array_equal(ttnn.cbrt(x).to_numpy(), rounded(np.cbrt(x.to_numpy().astype(np.float64))))
