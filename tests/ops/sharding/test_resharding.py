import pytest
import torch

from opreg import OpError, OutOfMemoryError, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, ramp
from tests.samples.sharding import BY_HEIGHT, shards

STRATEGIES = ["HEIGHT", "WIDTH", "BLOCK"]


@pytest.mark.parametrize(
    ("strategy", "orientation", "shape"),
    [
        ("HEIGHT", "ROW_MAJOR", [64, 1024]),
        ("WIDTH", "COL_MAJOR", [512, 128]),
        ("BLOCK", "ROW_MAJOR", [256, 256]),
        ("BLOCK", "COL_MAJOR", [128, 512]),
    ],
)
def test_a_config_divides_the_flattened_tensor(strategy, orientation, shape):
    how = ttnn.ShardStrategy[strategy], ttnn.ShardOrientation[orientation]
    assert ttnn.create_sharded_memory_config([2, 256, 1024], ttnn.CoreGrid(y=2, x=4), *how).shard_spec.shape == shape


def test_only_the_second_builder_rounds_up():
    arguments = [100, 72], ttnn.CoreGrid(y=2, x=3), ttnn.ShardStrategy.HEIGHT, ttnn.ShardOrientation.ROW_MAJOR
    assert ttnn.create_sharded_memory_config_(*arguments).shard_spec.shape == [17, 72]
    with pytest.raises(OpError, match="does not divide"):
        ttnn.create_sharded_memory_config(*arguments)


@pytest.mark.parametrize("first", STRATEGIES)
@pytest.mark.parametrize("second", STRATEGIES)
def test_values_survive_any_resharding(device, first, second):
    values, x = ramp(device, 128, 64)
    resharded = ttnn.reshard(ttnn.interleaved_to_sharded(x, shards(first)), shards(second))
    assert ttnn.get_memory_config(resharded) == shards(second)
    check(ttnn.sharded_to_interleaved(resharded), values)


def test_a_core_must_hold_its_whole_shard(device):
    x = ttnn.allocate_tensor_on_device([1024, 1024], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    assert ttnn.to_memory_config(x, shards("HEIGHT", x.shape, x=2)).buffer_address() == 1_499_136 - 2**20
    with pytest.raises(OutOfMemoryError):
        ttnn.to_memory_config(x, shards("HEIGHT", x.shape, x=1))


def test_a_tensor_goes_through_shards_one_band_at_a_time(device):
    (values, x), (_, cache) = ramp(device, 1, 2, 40, 33, start=1), ramp(device, 1, 2, 40, 33, start=9000)
    for place in range(4):
        band = ttnn.interleaved_to_sharded_partial(x, (8, 8), [32, 64], 4, place, *BY_HEIGHT)
        ttnn.sharded_to_interleaved_partial(band, cache, 4, place)
    check(band, torch.nn.functional.pad(values[:, 1:, 32:], (0, 0, 0, 24)))
    check(cache, values)


def test_assigning_to_a_shard_spec_changes_that_config_alone(t):
    config = shards("HEIGHT")
    before = ttnn.to_memory_config(t(128, 64), config)
    config.shard_spec.shape = [128, 64]
    before.memory_config().shard_spec.shape = [32, 32]
    after = ttnn.to_memory_config(t(128, 64), config)
    assert [each.memory_config().shard_spec.shape for each in (before, after)] == [[64, 64], [128, 64]]
    assert ttnn.to_memory_config(t(128, 64), shards("HEIGHT")).spec is before.spec
    with pytest.raises(AttributeError, match="immutable"):
        before.spec.memory_config.shard_spec.shape = [32, 32]


@pytest.mark.parametrize(
    ("layout", "shapes"),
    [(TILES, [[64, 224], [384, 32], [192, 64]]), (ROWS, [[38, 200], [300, 25], [150, 64]])],
)
def test_a_spec_spreads_itself_over_cores(layout, shapes):
    spec = ttnn.TensorSpec([3, 100, 200], ttnn.bfloat16, layout, buffer_type=ttnn.BufferType.L1)
    grid = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (3, 1))])
    methods = spec.height_sharded, spec.width_sharded, spec.block_sharded
    assert [method(grid).memory_config.shard_spec.shape for method in methods] == shapes
