"""Binary ops, conversions and collective sums under card arithmetic."""

import math

import numpy as np
import pytest

from opreg import ttnn

TIE = 1 + 2**-8  # halfway between two bfloat16s


@pytest.fixture
def device():
    device = ttnn.open_device(device_id=0)
    with ttnn.manage_config("card_arithmetic", True):
        yield device
    ttnn.close_device(device)


def on(device, values, dtype=ttnn.bfloat16, **how):
    return ttnn.from_torch(np.atleast_2d(np.float32(values)), dtype, layout=ttnn.TILE_LAYOUT, device=device, **how)


def row(tensor):
    return ttnn.to_numpy(tensor).ravel().tolist()


def test_a_sum_rounds_a_tie_away_from_zero_and_a_product_to_even(device):
    assert row(on(device, [1, -1]) + on(device, [2**-8, -(2**-8)])) == [1 + 2**-7, -1 - 2**-7]
    assert row(on(device, [1 + 2**-4]) * on(device, [1 + 2**-4])) == [1 + 2**-3]


def test_operators_in_place_forms_and_a_number_first_take_the_same_steps(device):
    x = on(device, [2**-8])
    assert row(1 + x) == row(ttnn.add(1, x)) == row(ttnn.subtract(1, -x)) == row(1 - (-x)) == [1 + 2**-7]
    assert row(ttnn.add_(x, 1)) == [1 + 2**-7]


def test_only_two_float32_operands_keep_all_their_bits(device):
    fine = on(device, [1 + 2**-10 + 2**-20], ttnn.float32)
    assert row(fine + on(device, [0], ttnn.float32)) == [1 + 2**-10 + 2**-20]
    assert row(fine + on(device, [0])) == [1 + 2**-10]


def test_a_positive_zero_times_infinity_is_zero(device):
    assert row(on(device, [0.0, -0.0]) * math.inf) == [0, -math.inf]


def test_the_padding_shares_the_exponent_of_a_rows_last_block(device):
    assert row(on(device, [-64] * 17, ttnn.bfloat8_b) + 64.5) == [0.5] * 16 + [1]


def test_float32_becomes_bfloat16_in_three_ways(device):
    values = [TIE, TIE + 2**-7, TIE + 2**-9]
    x = on(device, values, ttnn.float32)
    rows = ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT)
    assert row(ttnn.typecast(x, ttnn.bfloat16)) == [1, 1 + 2**-6, 1 + 2**-7]
    assert row(ttnn.to_layout(rows, ttnn.TILE_LAYOUT, dtype=ttnn.bfloat16)) == [1 + 2**-7, 1 + 2**-6, 1 + 2**-7]
    assert row(ttnn.clone(x, dtype=ttnn.bfloat16)) == [1, 1 + 2**-7, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + x,
        lambda x: x * 0.3,
        lambda x: ttnn.typecast(x, ttnn.bfloat4_b),
        lambda x: ttnn.clone(x, dtype=ttnn.bfloat8_b),
        lambda x: ttnn.transpose(ttnn.typecast(x, ttnn.bfloat8_b), 0, 1),
    ],
)
def test_a_large_tensor_gets_the_bits_of_a_small_one(device, call):
    values = np.random.default_rng(0).standard_normal((1024, 1024))
    small, large = (ttnn.to_numpy(call(on(device, each))) for each in (values[:32, :32], values))
    assert np.array_equal(small, large[:32, :32])


def test_a_collective_rounds_its_sum_at_each_device():
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 4))
    with ttnn.manage_config("card_arithmetic", True):
        parts = np.float32([1, 2**-8, 2**-8, 2**-8])[:, None, None, None] * np.ones((32, 128))
        x = on(mesh, parts, mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0))
        for result in (ttnn.all_reduce(x), ttnn.reduce_scatter(x, 3)):
            assert set(row(ttnn.get_device_tensors(result)[1])) == {1 + 3 * 2**-7}
    ttnn.close_mesh_device(mesh)
