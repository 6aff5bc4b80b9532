import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from opreg import ttnn
from opreg.tensor import quantize


def test_bfloat16_rounding_matches_pytorch_around_every_tie():
    tops = np.arange(1 << 16, dtype=np.uint32) << 16
    values = (tops[:, None] | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
    got = quantize(values, ttnn.bfloat16)
    np.testing.assert_array_equal(got, torch.from_numpy(values).bfloat16().float().numpy())
    assert not (got.view(np.uint32) & 0xFFFF).any()


def plain_block_float(row, bits):
    result = []
    for block in np.split(row.astype(np.float64), range(16, row.size, 16)):
        block = np.where(np.abs(block) < 2.0**-126, 0, block)
        top = np.frexp(np.abs(block).max())[1]
        kept = np.trunc(np.ldexp(block, 24 - top))
        result += list(np.ldexp(np.clip(np.rint(np.ldexp(kept, bits - 24)), 1 - 2**bits, 2**bits - 1), top - bits))
    return result


@pytest.mark.parametrize(("dtype", "bits"), [(ttnn.bfloat8_b, 7), (ttnn.bfloat4_b, 3)])
@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.floats(-1e6, 1e6, width=32)))
def test_block_floats_match_a_plain_numpy_version(dtype, bits, values):
    got = quantize(values, dtype)
    np.testing.assert_array_equal(got, np.float32([plain_block_float(row, bits) for row in values]))


def test_infinity_and_nan_survive_a_block_and_flush_its_small_values():
    got = quantize(np.float32([[1, np.inf, -np.inf], [1, np.nan, 0]]), ttnn.bfloat8_b)
    np.testing.assert_array_equal(got, [[0, np.inf, -np.inf], [0, np.nan, 0]])


@pytest.mark.parametrize(
    ("dtype", "values", "held"),
    [
        (ttnn.uint8, [-1.7, 2.7, 300.0], [255, 2, 44]),
        (ttnn.uint16, [-1, 70000], [65535, 4464]),
        (ttnn.uint32, [-1.7, 2.0**31], [2**32 - 1, 2**31]),
        (ttnn.int32, [2**31 - 1, -(2**31)], [2**31 - 1, -(2**31)]),
    ],
)
def test_integers_truncate_and_wrap(dtype, values, held):
    assert quantize(values, dtype).tolist() == held
