"""Calls as model code writes them. The expected shards are those of TT-NN."""

import numpy as np
import pytest

from opreg import OpError, ttnn
from tests.samples.models import shards

ROWS, TILES = ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT
TALL = (1, 1, 128, 64), shards("HEIGHT", (32, 64), 4)
WIDE = (1, 1, 64, 256), shards("WIDTH", (64, 64), 4)
SQUARE = (1, 1, 128, 128), shards("BLOCK", (64, 64), 2, 2)


@pytest.mark.parametrize(
    ("op", "source", "layout", "arguments", "expected"),
    [
        (ttnn.reshape, TALL, TILES, [(1, 1, 256, 32)], [64, 32]),
        (ttnn.reshape, TALL, ROWS, [(1, 1, 64, 128)], [16, 128]),
        (ttnn.reshape, WIDE, TILES, [(1, 1, 128, 128)], [128, 32]),
        (ttnn.reshape, SQUARE, TILES, [(1, 1, 64, 256)], [32, 128]),
        (ttnn.sum, TALL, TILES, [3, True], [32, 32]),
        (ttnn.sum, WIDE, TILES, [2, True], [32, 64]),
        (ttnn.mean, SQUARE, TILES, [3, True], [64, 32]),
        (ttnn.untilize_with_unpadding, WIDE, TILES, [(0, 0, 31, 255)], [32, 64]),
        (ttnn.pad, TALL, ROWS, [((0, 0), (0, 32)), 0.0], [32, 96]),
        (ttnn.upsample, ((2, 8, 8, 64), TALL[1]), ROWS, [2], [128, 64]),
    ],
)
def test_the_inputs_own_sharded_config_is_fitted_to_the_result(t, op, source, layout, arguments, expected):
    x = t(*source[0], layout=layout, **source[1])
    result = op(x, *arguments, memory_config=x.memory_config())
    assert result.memory_config().shard_spec.shape == expected
    np.testing.assert_array_equal(result, op(ttnn.sharded_to_interleaved(x), *arguments))


def test_a_reshape_keeps_the_cores_of_shards_that_do_not_fit(t):
    result = ttnn.reshape(t(*TALL[0]), (1, 1, 64, 128), **TALL[1])
    assert result.memory_config() == shards("HEIGHT", (32, 128), 4)["memory_config"]


def test_to_takes_its_targets_by_keyword(t):
    host = t(32, 32, layout=ROWS, host=True)
    moved = host.to(target_layout=TILES).to(device=t.device, mem_config=ttnn.L1_MEMORY_CONFIG)
    assert (moved.layout, moved.memory_config()) == (TILES, ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(OpError, match="either a device or a layout"):
        host.to()


def test_a_fallback_computes_what_the_card_refuses(t):
    x = t.of([[1, 2], [3, 4]], layout=ROWS)
    result = ttnn.get_fallback_function(ttnn.matmul)(x, x)
    assert (result.to_list(), result.spec, result.device()) == ([[7, 10], [15, 22]], x.spec, t.device)


def test_dtypes_have_sizes():
    assert (ttnn.element_size(ttnn.bfloat16), ttnn.tile_size(ttnn.bfloat8_b)) == (2, 1088)


def test_work_is_split_over_a_core_grid_given_by_name():
    grid = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 1))])
    assert ttnn.split_work_to_cores(core_grid=grid, units_to_divide=5)[4:] == (2, 1)


@pytest.mark.parametrize(
    ("layout", "order", "expected"),
    [(ROWS, (0, 3, 1, 2), [128, 32]), (ROWS, (0, 2, 3, 1), [1024, 4]), (TILES, (0, 3, 1, 2), [1024, 32])],
)
def test_a_sharded_image_moves_its_channels(t, layout, order, expected):
    x = t(2, 4, 32, 64, layout=layout, **shards("HEIGHT", (64, 64), 4))
    result = ttnn.permute(x, order)
    assert result.memory_config().shard_spec.shape == expected
    np.testing.assert_array_equal(result, x.to_numpy().transpose(order))


def test_a_padded_fold_gives_each_core_whole_lines(t):
    result = ttnn.fold(t(2, 8, 16, 8, layout=ROWS, **shards("HEIGHT", (32, 8), 8)), 2, 2, padding=(1, 1))
    folded = result.memory_config().shard_spec
    assert (folded.shape, folded.num_cores()) == ([9, 32], 10)


def test_a_sharded_image_needs_no_batch_to_move_its_channels(t):
    x = t(4, 64, 64, **shards("HEIGHT", (64, 64), 4))
    assert ttnn.permute(x, (2, 0, 1)).memory_config().shard_spec.shape == [512, 64]


def test_the_last_pool_of_a_resnet_keeps_block_floats_sharded(t):
    x = t(1, 1, 98, 512, dtype=ttnn.bfloat8_b, **shards("WIDTH", (128, 32), 8, 2))
    result = ttnn.avg_pool2d(
        x, 2, 7, 7, 512, (7, 7), (1, 1), (0, 0), dtype=ttnn.bfloat8_b, output_layout=TILES, config_tensor_in_dram=True
    )
    assert result.memory_config() == shards("WIDTH", (32, 32), 8, 2)["memory_config"]
