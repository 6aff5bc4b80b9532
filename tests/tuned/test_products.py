import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import ttnn
from opreg.ops.rules.arithmetic import mask_of, truncated
from opreg.ops.rules.multiplying import FEW_ROWS, product
from opreg.tensor import FLOATS, packed, quantize

SIZES = st.sampled_from([1, 2, 5, 16, 33, 100, 257, 520])


def operand(shape, dtype, seed):
    return quantize(np.random.default_rng(seed).standard_normal(shape), dtype)


def encodings(values, dtype):
    return [values] if dtype is ttnn.float32 else [values, packed.packed(values, dtype)]


def in_order(a, b):
    """The product, summed in float32 in runs of 256. Each term is exact, as the operands have 11 bits at most."""
    total = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), np.float32)
    for first in range(0, a.shape[-1], 256):
        total += sum(a[..., k, None] * b[..., None, k, :] for k in range(first, min(first + 256, a.shape[-1])))
    return total


@given(
    SIZES, SIZES, SIZES, st.sampled_from(FLOATS), st.sampled_from(FLOATS), st.sampled_from([(6, 4), (7, 7), (10, 9)])
)
def test_every_encoding_and_loop_gives_the_bits_of_one_order_of_summing(rows, depth, width, left, right, bits):
    a, b = operand((rows, depth), left, 0), operand((depth, width), right, 1)
    expected = in_order(*map(truncated, (a, b), bits))
    for one in encodings(a, left):
        for other in encodings(b, right):
            np.testing.assert_array_equal(product(one, other, tuple(map(mask_of, bits))), expected)


@given(st.sampled_from([1, FEW_ROWS, 9, 300]), SIZES, SIZES, st.sampled_from(FLOATS))
def test_a_transposed_weight_is_read_where_it_lies(rows, depth, width, dtype):
    a, b, bias = operand((rows, depth), ttnn.bfloat16, 0), operand((width, depth), dtype, 1), operand(width, dtype, 2)
    first, *others = (product(a, each.mT, (mask_of(6), mask_of(4)), bias) for each in encodings(b, dtype))
    np.testing.assert_allclose(first, truncated(a, 6).astype(float) @ truncated(b, 4).T + bias, atol=1e-4)
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize(
    "shapes",
    [
        ((7,), (7,)), ((7,), (2, 7, 3)), ((2, 9, 7), (7,)), ((2, 1, 9, 7), (3, 7, 40)), ((2, 3, 7), (1, 1, 7, 5)),
        ((0, 7), (7, 3)), ((3, 0), (0, 5)), ((9, 0), (0, 5)), ((0, 3, 7), (0, 7, 5)), ((2, 5000), (5000, 5000)),
    ],
)  # fmt: skip
def test_shapes_follow_numpys_rule(shapes):
    a, b = (operand(shape, ttnn.float32, seed) for seed, shape in enumerate(shapes))
    np.testing.assert_allclose(product(a, b, (-1, -1)), a.astype(float) @ b, atol=2e-4)
    assert product(a, b, (-1, -1)).shape == (a @ b).shape


@pytest.mark.parametrize("dtype", [ttnn.bfloat8_b, ttnn.bfloat4_b])
@pytest.mark.parametrize("extreme", [np.nan, np.inf, 2.0**120, 2.0**-100, 0])
@pytest.mark.parametrize("rows", [1, 9])
def test_extreme_numbers_in_block_floats_multiply_as_in_float32(dtype, extreme, rows):
    for side in (0, 1):
        a, b = operands = [operand(shape, dtype, 0).copy() for shape in ((rows, 8), (8, 48))]
        operands[side][0, :5] = extreme
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(
                product(a, packed.packed(b, dtype), (-1, -1)), in_order(a, quantize(b, dtype))
            )


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="this is the run that it starts")
def test_the_loops_give_the_same_bits_with_the_fewest_instructions_that_a_processor_has():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "one_order"]
    run = subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
