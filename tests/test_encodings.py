"""Values do not depend on how they are stored: each call is made with every tensor packed, and with none."""

from functools import partial

import numpy as np
import pytest
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError
from opreg.decorators import registry
from opreg.launch import map_tensors, read, tensors_in
from opreg.tensor import FLOATS, coords_of, quantize
from opreg.tensor.storage import shard
from tests.samples import Maker, all_samples
from tests.tensor.test_packed import packing_from

pytestmark = pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")


def assert_same_in_both_encodings(run):
    outcomes = []
    for size in (1, 1 << 60):
        with packing_from(size):
            tensors = [each for each in tensors_in(run()) if each.is_allocated()]
            outcomes.append([shard(read(each), coord) for each in tensors for coord in coords_of(each)])
    for one, other in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b], ids=lambda dtype: dtype.label)
def test_every_op_gives_the_same_bits(device, dtype):
    def converted(tensor):
        is_tiles = (tensor.dtype, tensor.layout) == (ttnn.bfloat16, ttnn.TILE_LAYOUT) and tensor.device() is not None
        return ttnn.typecast(tensor, dtype) if is_tiles and dtype is not tensor.dtype else tensor

    def run(name, sample):
        args, kwargs = sample(Maker(device))
        kwargs = {key: value for key, value in kwargs.items() if not key.startswith("check_")}
        try:
            args, kwargs = map_tensors(converted, (args, kwargs))
            return registry.find(name)(*args, **kwargs), args, kwargs
        except OpError:
            if dtype is ttnn.bfloat16:
                raise

    for name, samples in all_samples().items():
        for sample in samples if registry.find(name).pure else ():
            try:
                assert_same_in_both_encodings(partial(run, name, sample))
            except Exception as error:
                error.add_note(f"in {name}")
                raise


STEPS = [
    ttnn.gelu,
    ttnn.rms_norm,
    ttnn.layer_norm,
    lambda x: x + x[:1],
    lambda x: x * x,
    lambda x: x[1:, 3:] if min(x.shape) > 4 else x,
    lambda x: ttnn.softmax(x, dim=-1),
    lambda x: ttnn.transpose(x, 0, 1),
    lambda x: ttnn.concat([x, x], 1),
    lambda x: ttnn.reshape(x, list(x.shape)[::-1]),
    lambda x: ttnn.sum(x, 0, keepdim=True),
    lambda x: ttnn.matmul(x, x, transpose_b=True),
    lambda x: ttnn.linear(x[:2], ttnn.transpose(x, 0, 1), activation="silu"),
    *(lambda x, dtype=dtype: ttnn.typecast(x, dtype) for dtype in FLOATS),
]


@given(
    shape=st.tuples(st.integers(2, 70), st.integers(2, 70)),
    dtype=st.sampled_from(FLOATS),
    scale=st.sampled_from([1e-30, 1, 1e30]),
    steps=st.lists(st.sampled_from(STEPS), min_size=3, max_size=8),
)
def test_any_chain_of_ops_gives_the_same_bits(device, shape, dtype, scale, steps):
    def run():
        values = scale * np.random.default_rng(0).standard_normal(shape)
        chain = [ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=device)]
        for step in steps:
            try:
                chain.append(step(chain[-1]))
            except OpError:  # a card has no such op for this dtype
                continue
        return chain

    assert_same_in_both_encodings(run)


def tiles(values, dtype, device):
    return ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=device)


def attention(x):
    return ttnn.transformer.scaled_dot_product_attention(x, x, x)


def batch_norm(x):
    return ttnn.batch_norm(x, training=True)


def moreh_layer_norm(x):
    return ttnn.moreh_layer_norm(x, 2)[0]


def moreh_layer_norm_backward(x):
    statistics = tiles(np.ones((3, 5)), x.dtype, x.device())
    return ttnn.moreh_layer_norm_backward(x, x, statistics, statistics, 2, input_grad=ttnn.zeros_like(x))[0]


@pytest.fixture
def lenient():
    with ttnn.manage_config("lenient", True):
        yield


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize("dtype", [ttnn.bfloat8_b, ttnn.bfloat4_b, ttnn.int32, ttnn.uint16], ids=lambda d: d.label)
@pytest.mark.parametrize("op", [ttnn.layer_norm, batch_norm, moreh_layer_norm, moreh_layer_norm_backward])
def test_a_norm_in_a_dtype_that_the_card_refuses_is_that_of_float32_rounded(device, op, dtype):
    x = tiles(np.random.default_rng(0).integers(0, 7, (3, 5, 70, 71)), dtype, device)
    exact = read(op(tiles(read(x), ttnn.float32, device)))
    np.testing.assert_array_equal(read(op(x)), quantize(exact, dtype), strict=True)


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize("dtype", [ttnn.int32, ttnn.uint16], ids=lambda dtype: dtype.label)
def test_softmax_and_attention_of_integers(device, dtype):
    x = tiles(np.full((2, 3, 70, 1), 5), dtype, device)
    assert (read(ttnn.softmax(x, -1)) == 1).all()
    assert (read(attention(x)) == 5).all()


@pytest.mark.usefixtures("lenient")
def test_float32_keeps_its_bits_where_the_card_takes_only_bfloat16(device):
    value = np.float32(1 + 2**-9)
    x = tiles(np.full((2, 3, 64, 32), value), ttnn.float32, device)
    assert (read(ttnn.moreh_sum(x, 0)) == 2 * value).all()
    assert (read(ttnn.moreh_sum_backward(x[:1], input=x, dim=0, keepdim=True)) == value).all()
    with ttnn.manage_config("exact", True):
        np.testing.assert_allclose(read(attention(x)), value, rtol=1e-6)
