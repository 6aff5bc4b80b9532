import json

import pytest
import torch
from torch.nn import functional

from opreg import CardLimitError, OpError, ttnn
from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.products import BLOCKS, COLUMNS, HIFI4, SIZES, experts

EXACT = {"compute_kernel_config": HIFI4, "dtype": ttnn.float32}


@pytest.fixture
def t(device):
    return Maker(device)


def double(tensor):
    return ttnn.to_torch(tensor).double()


def cores(x0, y0, x1, y1):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(x0, y0), ttnn.CoreCoord(x1, y1))])


def blocks(**fields):
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=(8, 8), transpose_mcast=False, **SIZES | fields
    )


def test_a_program_config_goes_to_json_and_back():
    config = blocks(fused_activation=(ttnn.UnaryOpType.GELU, 1.0))
    written = json.loads(config.to_json())
    assert config.fused_activation.op_type is ttnn.UnaryOpType.GELU
    assert written["fused_activation"] == {"op_type": 2, "param": [1.0]}
    assert written["compute_with_storage_grid_size"] == {"x": 8, "y": 8}
    assert "allowed_worker_cores" not in written
    for each in config, COLUMNS, blocks(allowed_worker_cores=cores(1, 1, 2, 2)):
        assert type(each).from_json(each.to_json()) == each


def test_allowed_worker_cores_move_a_sharded_output(t):
    config, memory = blocks(allowed_worker_cores=cores(1, 2, 4, 4)), ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG
    result = ttnn.matmul(t(64, 32), t(32, 64), program_config=config, memory_config=memory)
    assert result.memory_config().shard_spec.grid == cores(1, 2, 2, 3)


def test_a_wider_output_tile_does_not_widen_the_shards(t):
    a, b = t(32, 32, tile=ttnn.Tile((16, 32))), t(32, 64, tile=ttnn.Tile((32, 16)))
    options = {"memory_config": ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG, "output_tile": ttnn.Tile((16, 32))}
    result = ttnn.matmul(a, b, program_config=blocks(per_core_N=2), **options)
    assert result.memory_config().shard_spec.shape == [16, 32]


def test_a_tall_input_is_reused_for_each_matrix_of_a_narrow_batch(t):
    a, b = t(1, 1, 544, 8), t(1, 2, 8, 96)
    assert_close(ttnn.matmul(a, b, **EXACT), double(a) @ double(b), atol=1e-4)


def test_a_bias_padded_to_a_tile_is_refused_or_read_as_its_first_row(t):
    a, b, bias = t(64, 32), t(32, 64), t(1, 1, 32, 64)
    with pytest.raises(CardLimitError, match="the row alone"):
        ttnn.linear(a, b, bias=bias, program_config=BLOCKS)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        result = ttnn.linear(a, b, bias=bias, program_config=blocks(), **EXACT)
    assert_close(result, double(a) @ double(b) + double(bias)[0, 0, 0], atol=1e-4)


def test_linear_reads_the_columns_from_an_offset(t):
    a, b = t(5, 128), t(64, 7)
    result = ttnn.linear(a, b, program_config=blocks(), in0_column_offset=32, **EXACT)
    assert_close(result, double(a)[:, 32:96] @ double(b), atol=1e-4)
    with pytest.raises(OpError, match="in0_column_offset is 96"):
        ttnn.linear(a, b, program_config=blocks(), in0_column_offset=96)


def test_sparse_matmul_can_give_only_the_chosen_experts(t):
    a, b, bias = t(1, 1, 5, 33), t(1, 4, 33, 7), t(4, 1, 7)
    options = {"sparsity": t.of([0, 1, 0, 1], layout=ttnn.ROW_MAJOR_LAYOUT), "program_config": COLUMNS, **EXACT}
    every = double(a) @ double(b)
    listed = ttnn.sparse_matmul(a, b, indices=experts(t, 2, 0), bias=bias, **options)
    assert_close(listed, (every + double(bias))[None, None, :, [2, 0]], atol=1e-4)
    packed = ttnn.sparse_matmul(a, b, nnz=2, optional_output_tensor=t(1, 2, 5, 7, dtype=ttnn.float32), **options)
    assert_close(packed, every[:, [1, 3]], atol=1e-4)


def test_swiglu_pairs_neighbouring_tiles_within_each_chunk(t):
    a, b = t(5, 33), t(33, 128)
    gate, up, second_gate, second_up = (double(a) @ double(b)).chunk(4, -1)
    first, second = ttnn.experimental.minimal_matmul_split(a, b, chunks=2, fuse_swiglu=True, **EXACT)
    assert_close(first, functional.silu(gate) * up, atol=1e-3)
    assert_close(second, functional.silu(second_gate) * second_up, atol=1e-3)


def test_the_second_of_two_inputs_meets_the_weight_from_the_next_tile(t):
    first, second, b = t(5, 20), t(5, 9), t(64, 7)
    expected = double(first) @ double(b)[:20] + double(second) @ double(b)[32:41]
    assert_close(ttnn.experimental.minimal_matmul([first, second], b, **EXACT), expected, atol=1e-4)


def test_addcmul_gates_the_biased_product(t):
    a, b, base, gate, bias = t(5, 33), t(33, 7), t(5, 7), t(1, 7), t(7)
    result = ttnn.experimental.dit_minimal_matmul_addcmul_fused(a, b, 0.5, base, gate, bias, **EXACT)
    expected = torch.addcmul(double(base), double(a) @ double(b) + double(bias), double(gate), value=0.5)
    assert_close(result, expected, atol=1e-4)
