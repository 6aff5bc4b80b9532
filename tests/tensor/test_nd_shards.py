"""The expected specs and addresses here are those of TT-NN 0.71.2."""

import numpy as np
import pytest

from opreg import CardLimitWarning, OpError, ttnn
from opreg.ops.devices import reports
from opreg.ops.rules import checks, placement

TILE, ROWS, L1 = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT, ttnn.BufferType.L1
GRID = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 1))])
VALUES = np.arange(4 * 64 * 64, dtype=np.float32).reshape(4, 64, 64)


def nd(*shape, strategy="ROUND_ROBIN_1D"):
    shards = ttnn.NdShardSpec(shape, GRID, shard_distribution_strategy=ttnn.ShardDistributionStrategy[strategy])
    return ttnn.MemoryConfig(L1, shards)


def spec(config, layout=TILE, shape=VALUES.shape):
    return ttnn.TensorSpec(shape, ttnn.bfloat16, layout, config)


def tensor(device, config, values=VALUES):
    return ttnn.from_torch(values, layout=TILE, device=device, memory_config=config)


@pytest.mark.parametrize(
    ("config", "kind", "flat"),
    [
        (nd(1, 64, 64), "HEIGHT_SHARDED", [64, 64]),
        (nd(4, 64, 32), "WIDTH_SHARDED", [256, 32]),
        (nd(2, 64, 32), "BLOCK_SHARDED", [128, 32]),
        (nd(2, 32, 32), "ND_SHARDED", None),
        (nd(1, 32, 64), "ND_SHARDED", None),
        (nd(1, 64, 64, strategy="CONTIGUOUS_1D"), "ND_SHARDED", None),
    ],
)
def test_a_tensor_has_the_2d_form_of_its_shards_where_there_is_one(config, kind, flat):
    settled = spec(config).memory_config
    assert settled.memory_layout.name == kind and settled.nd_shard_spec == config.nd_shard_spec
    assert (settled.shard_spec and settled.shard_spec.shape) == flat


def test_configs_made_from_the_two_forms_are_never_equal():
    from_nd = spec(nd(1, 64, 64)).memory_config
    given = from_nd.with_shard_spec(from_nd.shard_spec)
    from_flat = spec(given).memory_config
    assert given.nd_shard_spec is None and from_flat.nd_shard_spec.shard_shape == [64, 64]
    assert from_flat == given and hash(from_flat) == hash(given) and from_flat != from_nd


def test_builders_round_shards_up_as_far_as_they_are_told():
    tiled, rows = spec(ttnn.L1_MEMORY_CONFIG), spec(ttnn.L1_MEMORY_CONFIG, ROWS)
    built = [
        tiled.sharded_across_dims([0, -1], GRID),
        rows.sharded_across_dims_except([1], GRID),
        rows.sharded([2, 3, 5], GRID, ttnn.ShardShapeAlignment.REQUIRED),
        tiled.sharded(ttnn.NdShardSpec([2, 3, 5], GRID)),
    ]
    shapes = [each.memory_config.nd_shard_spec.shard_shape for each in built]
    assert shapes == [[1, 64, 32], [1, 64, 32], [2, 3, 5], [2, 32, 32]]
    assert built[2].padded_shape == [4, 64, 65]
    with pytest.raises(OpError, match="whole 32×32 tiles"):
        tiled.sharded([2, 3, 5], GRID, ttnn.ShardShapeAlignment.NONE)


def test_every_core_makes_room_for_the_shards_of_the_fullest(device):
    six_shards = ttnn.allocate_tensor_on_device(spec(nd(32, 32), shape=[64, 96]), device)
    assert six_shards.buffer_address() == 1_499_136 - 2 * 2048
    places = [(page.core_x, page.core_y, page.page_address - page.address) for page in reports.get_buffer_pages(device)]
    assert places == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 0, 2048), (1, 0, 2048)]
    assert [buffer.max_size_per_bank for buffer in reports.get_buffers([device])] == [4096]
    assert ttnn.get_optimal_worker_cores_for_sharded_tensor(six_shards) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    with pytest.raises(OpError, match="more dimensions than the padded tensor"):
        tensor(device, nd(1, 2, 32, 32))


def test_values_survive_resharding_and_files(device, tmp_path):
    moved = ttnn.reshard(tensor(device, nd(2, 32, 32)), nd(3, 32, 32))
    ttnn.dump_tensor(tmp_path / "x.tensorbin", moved)
    loaded = ttnn.load_tensor(tmp_path / "x.tensorbin", device=device)
    assert loaded.spec is moved.spec
    np.testing.assert_array_equal(loaded.to_numpy(), VALUES)
    with pytest.warns(CardLimitWarning, match="stays as it is"):
        assert ttnn.sharded_to_interleaved(moved).spec is moved.spec


def test_a_result_of_lower_rank_keeps_the_inner_sizes_of_its_shards():
    result = placement.output_spec(spec(nd(2, 32, 32)), shape=[256, 64])
    assert result.memory_config.nd_shard_spec.shard_shape == [32, 32]
    with pytest.raises(OpError, match="x is ND_SHARDED and has no 2-d shard_spec"):
        checks.shard_spec("x", result)


@pytest.mark.parametrize(("strategy", "written"), [("ROUND_ROBIN_1D", np.s_[::2, 32:]), ("CONTIGUOUS_1D", np.s_[1])])
def test_a_partial_copy_writes_only_the_shards_on_the_chosen_cores(device, strategy, written):
    target, expected = tensor(device, nd(1, 32, 64, strategy=strategy)), VALUES.copy()
    second_core = ttnn.CoreRangeSet([ttnn.CoreRange((1, 0), (1, 0))])
    ttnn.copy_host_to_device_tensor_partial(tensor(None, None, -VALUES), target, second_core)
    expected[written] *= -1
    np.testing.assert_array_equal(target.to_numpy(), expected)
