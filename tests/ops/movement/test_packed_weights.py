"""Tensors that are stored packed are moved, made and multiplied as such."""

import numpy as np
import pytest
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg.tensor import packed, quantize
from tests.tensor.test_packed import FORMATS, packing_from, peak_of

pytestmark = pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
SIDE = 1024
TILES = {"layout": ttnn.TILE_LAYOUT}
MOVES = {
    "to_layout": (lambda x: ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT), lambda x: x),
    "clone": (ttnn.clone, lambda x: x),
    "to_memory_config": (lambda x: ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG), lambda x: x),
    "reshape": (lambda x: ttnn.reshape(x, [-1, 64]), lambda x: x.reshape(-1, 64)),
    "slice": (lambda x: x[32:, 64:-32],) * 2,
    "split": (lambda x: ttnn.split(x, SIDE // 2, 1)[1], lambda x: x[:, SIDE // 2 :]),
    "concat": (lambda x: ttnn.concat([x, x[:, :32]], 1), lambda x: np.hstack([x, x[:, :32]])),
    "pad": (lambda x: ttnn.pad(x, [(0, 32), (0, 64)], 0), lambda x: np.pad(x, [(0, 32), (0, 64)])),
    "transpose": (lambda x: ttnn.transpose(x, 0, 1), np.transpose),
    "repeat": (lambda x: ttnn.repeat(x[:512], [2, 1]), lambda x: np.tile(x[:512], (2, 1))),
}


def weight(device, dtype):
    values = quantize(np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32), dtype)
    return values, ttnn.from_torch(values, dtype, device=device, **TILES)


def bytes_for_each_element(device, function):
    return peak_of(lambda: (function(), ttnn.synchronize_device(device))) / SIDE**2


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b], ids=lambda dtype: dtype.label)
def test_a_weight_moves_with_no_float32_copy(device, dtype):
    values, x = weight(device, dtype)
    for name, (move, golden) in MOVES.items():
        result = move(x)
        np.testing.assert_array_equal(result.to_numpy(), quantize(golden(values), result.dtype), name)
        assert bytes_for_each_element(device, lambda move=move: move(x)) < 3.2, name


def test_every_product_reads_its_weight_packed(device):
    _, w = weight(device, ttnn.bfloat8_b)
    x = ttnn.ones([32, SIDE], device=device, **TILES)
    for product in ttnn.experimental.minimal_matmul, lambda x, w: ttnn.addmm(x, x, w):
        assert bytes_for_each_element(device, lambda product=product: product(x, w)) < 2


@pytest.mark.parametrize("draw", [ttnn.rand, ttnn.randn])
def test_random_weights_are_drawn_in_strips_that_change_no_value(device, draw):
    def drawn():
        return draw([SIDE + 1, SIDE - 1], device=device, seed=1)

    assert bytes_for_each_element(device, drawn) < 3.8
    in_strips = drawn().to_numpy()
    with packing_from(1 << 60):
        np.testing.assert_array_equal(in_strips, drawn().to_numpy())


@FORMATS
@given(st.slices(75), st.sampled_from([(...,), (1, slice(None)), ([2, 0], slice(1, 3)), ([0, 1], [3, 2])]))
def test_columns_of_packed_values_are_read_and_written_as_an_arrays_are(dtype, columns, rows):
    values = quantize(np.random.default_rng(0).standard_normal((3, 4, 75)), dtype).copy()
    held, index = packed.packed(values, dtype), (*rows, columns)
    np.testing.assert_array_equal(held[index], values[index])
    values[index] = part = quantize(-3 * values[index], ttnn.bfloat16)
    held.write(index, part)
    np.testing.assert_array_equal(held, quantize(values, dtype))
