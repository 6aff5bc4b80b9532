import numpy as np
import pytest
import torch
import ttnn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes

from opreg import EltwiseBinary, EltwiseUnary
from opreg.ops.rules.fusion import fused
from opreg.tensor import FLOATS, Packed, hold, quantize
from opreg.testing import assert_close
from tests.samples import Maker
from tests.tensor.test_packed import packing_from, peak_of

Op = ttnn.UnaryOpType


def mixed(a, b, c):
    return np.where((a > b) & ~(c < 0), a * 0.1 - c, b / c)


@given(
    data=st.data(),
    dims=st.tuples(shapes.array_shapes(min_dims=0, max_side=4), st.sampled_from([1, 3, 16, 40, 256, 1100])),
    dtypes=st.tuples(*[st.sampled_from(FLOATS)] * 4),
)
def test_a_fused_formula_has_numpys_bits_however_it_broadcasts_and_is_stored(data, dims, dtypes):
    dims, rng = (*dims[0], dims[1]), np.random.default_rng(0)
    kept = [[data.draw(st.sampled_from([size, 1])) for size in dims][data.draw(st.integers(0, 2)) :] for _ in range(3)]
    with packing_from(1), np.errstate(all="ignore"):
        operands = [hold(rng.standard_normal(shape), dtype) for shape, dtype in zip(kept, dtypes, strict=False)]
        expected = quantize(np.broadcast_to(mixed(*map(np.asarray, operands)), dims), dtypes[3])
        result = fused(mixed, operands, dims, dtypes[3])
    np.testing.assert_array_equal(result if type(result) is Packed else quantize(result, dtypes[3]), expected)


@pytest.mark.parametrize(
    "formula",
    [
        np.exp,
        np.cumsum,
        lambda x: x * np.float64(0.1),
        lambda x: (x > 0) + (x > 1),
        lambda x: (x > 0) * 0.1,
        lambda x: np.asarray(x) + 1,
        lambda x: x if x > 0 else -x,
        lambda x: x + np.ones(4, np.float32),
    ],
)
def test_what_would_give_other_bits_is_left_to_numpy(formula):
    assert fused(formula, [np.ones(4, np.float32)]) is None


def test_equal_scalars_of_other_signs_are_told_apart():
    ones = np.ones(4, np.float32)
    assert [fused(np.divide, [ones, zero])[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]


CALLS = {
    "add": (ttnn.add, torch.add),
    "column": (lambda a, b: a * b[:, :1], lambda a, b: a * b[:, :1]),
    "scalar": (lambda a, b: 2 / a, lambda a, b: 2 / a),
    "gate": (lambda a, b: ttnn.mul(a, b, input_tensor_a_activations=[Op.RELU]), lambda a, b: a.relu() * b),
    "gelu": (lambda a, b: ttnn.gelu(a), lambda a, b: torch.nn.functional.gelu(a)),
    "elu": (lambda a, b: ttnn.elu(a), lambda a, b: torch.nn.functional.elu(a)),
    "pow": (lambda a, b: a**3, lambda a, b: a**3),
    "gt": (ttnn.gt, torch.gt),
    "where": (lambda a, b: ttnn.where(a, b, 2.0), lambda a, b: torch.where(a != 0, b, 2.0)),
    "lerp": (lambda a, b: ttnn.lerp(a, b, 0.75), lambda a, b: torch.lerp(a, b, 0.75)),
    "addcmul": (lambda a, b: ttnn.addcmul(a, b, b, value=2), lambda a, b: a + 2 * b * b),
    "typecast": (lambda a, b: ttnn.typecast(a, ttnn.bfloat16), lambda a, b: a.bfloat16()),
    "gelu_bw": (lambda a, b: ttnn.gelu_bw(a, b)[0], torch.ops.aten.gelu_backward),
    "silu_bw": (lambda a, b: ttnn.silu_bw(a, b)[0], torch.ops.aten.silu_backward),
    "tanh_bw": (lambda a, b: ttnn.tanh_bw(a, b)[0], lambda a, b: a / b.cosh() ** 2),
}


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
@pytest.mark.parametrize("name", CALLS)
def test_a_large_call_agrees_with_pytorch_and_makes_only_its_result(device, name, dtype):
    t, (ours, theirs) = Maker(device), CALLS[name]
    a, b = t(301, 999, dtype=dtype), t(301, 999, dtype=dtype)
    result, rtol = ours(a, b), 2**-8 if dtype is ttnn.bfloat16 else 1e-6
    assert_close(result, theirs(a.to_torch().double(), b.to_torch().double()).double(), rtol=rtol, atol=1e-6)
    if name != "column":  # whose slice is another op's
        assert peak_of(lambda: (ours(a, b), ttnn.synchronize_device(device))) < 1.2 * result.spec.host_bytes


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CALLS)
def test_a_rows_values_do_not_depend_on_how_many_there_are(device, name, dtype):
    if (name, dtype) == ("addcmul", ttnn.bfloat4_b):
        return
    t, (ours, _) = Maker(device), CALLS[name]
    a, b = t(2048, 64, dtype=dtype), t(2048, 64, dtype=dtype)
    np.testing.assert_array_equal(ours(a, b).to_numpy()[:32], ours(a[:32], b[:32]).to_numpy())


@pytest.mark.parametrize("width", [999, 1002])
def test_a_table_is_read_alike_in_pairs_and_one_by_one(device, width):
    x = Maker(device)(301, width)
    assert_close(ttnn.exp(x), x.to_torch().double().exp().bfloat16(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
def test_a_users_function_gets_only_arrays(device, dtype):
    kinds, x = set(), Maker(device)(256, 512, dtype=dtype)
    one = EltwiseUnary(f"ttnn.fusion.one_{dtype.label}", lambda a: kinds.add(type(a)) or a + 1)
    two = EltwiseBinary(f"ttnn.fusion.two_{dtype.label}", lambda a, b: kinds.update(map(type, (a, b))) or a + b)
    two(one(x), x, activations=[Op.RELU]).to_numpy()
    assert kinds == {np.ndarray}
