import numpy as np
import pytest
import torch
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg import ArgumentTypeError, CardLimitError, CardLimitWarning, OpError
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.products import COLUMNS, HIFI4, SIZES

sizes = st.sampled_from([0, 1, 5, 33])


@pytest.fixture
def t(device):
    return Maker(device)


def blocks(**changes):
    options = {"compute_with_storage_grid_size": (2, 2), "transpose_mcast": False} | SIZES | changes
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(**options)


@given(st.lists(st.integers(1, 3), max_size=3), sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans())
def test_linear_matches_pytorch(t, batch, m, k, n, batched, flip_a, flip_b):
    a, b, bias = t(*batch, *(m, k)[:: 1 - 2 * flip_a]), t(*batch * batched, *(k, n)[:: 1 - 2 * flip_b]), t(n)
    x, y, z = (ttnn.to_torch(each).double() for each in (a, b, bias))
    got = ttnn.linear(a, b, bias=bias, transpose_a=flip_a, transpose_b=flip_b, compute_kernel_config=HIFI4)
    assert_close(got, (x.mT if flip_a else x) @ (y.mT if flip_b else y) + z)


def test_vectors_lose_their_axis(t):
    vector, matrix = t.of([1, 2]), t.of([[1, 2], [3, 4]])
    assert [(x @ y).to_list() for x, y in [(vector, matrix), (matrix, vector), (vector, vector)]] == [
        [7, 10],
        [5, 11],
        5,
    ]


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b])
def test_the_activation_follows_the_bias(t, dtype):
    a, b, bias = t(5, 33), t(33, 7), t(1, 7)
    got = ttnn.linear(a, b, bias=bias, activation="silu", dtype=dtype, compute_kernel_config=HIFI4)
    x, y, z = (ttnn.to_torch(each).double() for each in (a, b, bias))
    assert_close(got, torch.nn.functional.silu(x @ y + z), atol=0.01)


def test_a_result_is_written_into_the_output_tensor_even_if_that_is_an_operand(t):
    a = t.of([[1, 2], [3, 4]])
    assert ttnn.matmul(a, a, optional_output_tensor=a) is a
    assert a.to_list() == [[7, 10], [15, 22]]


def test_transpose_mcast_shards_the_output_by_columns_of_cores(t):
    config = blocks(transpose_mcast=True, per_core_N=2)
    got = ttnn.matmul(t(96, 32), t(32, 128), program_config=config, memory_config=ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG)
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (2, 1))])
    assert got.memory_config().shard_spec == ttnn.ShardSpec(cores, [32, 64], ttnn.ShardOrientation.COL_MAJOR)


def test_a_program_config_is_read_at_each_call(t):
    config, a, b = blocks(), t.of([[-1.0]]), t.of([[2.0]])
    first = ttnn.matmul(a, b, program_config=config)
    config.fused_activation = (ttnn.UnaryOpType.LEAKY_RELU, 0.5)
    assert [first.item(), ttnn.matmul(a, b, program_config=config).item()] == [-2, -1]


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        ((1, 4, 4), (3, 4, 4), {}, "batch dimensions"),
        ((4, 96), (96, 4), {"program_config": blocks(in0_block_w=2)}, "in0_block_w is 2"),
        ((4, 4), (4, 160), {"program_config": COLUMNS}, "1×5 blocks"),
        ((64, 4), (4, 64), {"program_config": blocks(), "memory_config": ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG}, "BLOCK"),
    ],
)
def test_a_limit_of_the_card_is_refused_or_lifted(t, left, right, options, message):
    a, b = t.of(np.ones(left)), t.of(np.ones(right))
    with pytest.raises(CardLimitError, match=message):
        ttnn.matmul(a, b, **options)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert_close(ttnn.matmul(a, b, **options), np.ones(left) @ np.ones(right))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda t: {"transpose_b": True}, OpError, "inner sizes"),
        (lambda t: {"bias": t(6)}, OpError, "bias has shape"),
        (lambda t: {"bias": [1]}, ArgumentTypeError, "bias must be ttnn.Tensor"),
        (lambda t: {"optional_output_tensor": t(3, 6)}, OpError, "optional_output_tensor"),
        (lambda t: {"program_config": HIFI4}, ArgumentTypeError, "program_config"),
        (lambda t: {"program_config": blocks(per_core_M=0)}, OpError, "at least 1"),
        (lambda t: {"core_grid": (2, 2)}, ArgumentTypeError, "core_grid"),
        (lambda t: {"activation": "rleu"}, OpError, "rleu"),
    ],
)
def test_a_bad_argument_is_named(t, options, error, message):
    with pytest.raises(error, match=message):
        ttnn.linear(t(3, 4), t(4, 5), **options(t))


def test_addmm_scales_both_terms(t):
    assert ttnn.addmm(t.of([[1, 2]]), t.of([[3]]), t.of([[4, 5]]), alpha=2, beta=-1).to_list() == [[23, 28]]


def test_sparse_matmul_leaves_unmarked_experts_zero(t):
    experts, marks = (
        t.of(np.reshape([2, np.nan, 4], (1, 3, 1, 1))),
        t.of([[[[1, 0, 0.5]]]], layout=ttnn.ROW_MAJOR_LAYOUT),
    )
    got = ttnn.sparse_matmul(t.of([[[[3]]]]), experts, sparsity=marks, program_config=COLUMNS, nnz=2)
    assert (got.shape, got.to_numpy().ravel().tolist()) == ([1, 1, 1, 3, 1, 1], [6, 0, 12])


def test_a_transpose_flag_may_be_any_true_or_false_value(t):
    a, b = t.of([[1, 2]]), t.of([[3, 4]])
    assert ttnn.matmul(a, b, transpose_a=None, transpose_b=2).item() == 11
