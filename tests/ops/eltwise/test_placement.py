import numpy as np
import pytest
import ttnn

from opreg import CardLimitError, CardLimitWarning


def sharded(shape, cores, strategy):
    return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(y=1, x=cores), strategy)


def test_a_result_is_sharded_like_the_operand_on_most_cores(t):
    few, many = sharded((128, 64), 2, ttnn.ShardStrategy.WIDTH), sharded((128, 64), 4, ttnn.ShardStrategy.HEIGHT)
    assert (t(128, 64, memory_config=few) + t(128, 64, memory_config=many)).memory_config() == many
    assert (t(128, 64) + t(128, 64, memory_config=few)).memory_config() == few


def test_shards_grow_with_a_broadcast(t):
    x = t(128, 64, memory_config=sharded((128, 64), 4, ttnn.ShardStrategy.HEIGHT))
    assert (x * t(3, 1, 64)).memory_config().shard_spec.shape == [96, 64]


def test_a_sharded_config_with_no_shard_spec_spreads_over_the_whole_grid(t):
    shard = ttnn.relu(t(4096, 32), memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG).memory_config().shard_spec
    assert (shard.num_cores(), shard.shape) == (64, [64, 32])


ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}


@pytest.mark.parametrize(
    ("apply", "answer"),
    [
        (lambda t: ttnn.add_(t.of([1, 2], **ROWS), 1), [2, 3]),
        (lambda t: ttnn.where(t.of([1, 0], **ROWS), t.of([5, 6]), t.of([7, 8])), [5, 8]),
        (lambda t: ttnn.bitwise_and(t.of([6, 3]), 2), [2, 2]),
        (lambda t: ttnn.typecast(t.of([1, 2], **ROWS), ttnn.bfloat8_b), [1, 2]),
        (lambda t: ttnn.addcmul(t.of([1, 2]), t.of([3], dtype=ttnn.float32), t.of([2])), [7, 8]),
        (lambda t: ttnn.reglu(t.of([2, 3, 4, -1])), [8, 0]),
        (lambda t: ttnn.outer(t.of([2]), t.of([3, 4])), [6, 8]),
        (lambda t: t.of(np.ones((2, 1, 1, 1, 1, 1, 1))) + t.of([1]), [2, 2]),
    ],
)
def test_what_only_the_card_refuses_is_computed_in_lenient_mode(t, apply, answer):
    with pytest.raises(CardLimitError):
        apply(t)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert apply(t).to_numpy().ravel().tolist() == answer


def test_a_padded_input_gives_a_result_with_no_trace_of_the_padding(t):
    x = t.of([1, 2, 4, 0.5, 2], dtype=ttnn.bfloat8_b)
    assert ttnn.reciprocal(x).to_list() == [1, 0.5, 0.25, 2, 0.5]


@pytest.mark.parametrize("op", [ttnn.add, ttnn.maximum, ttnn.isclose])
def test_a_result_follows_a_sharded_second_operand_only_out_of_dram(t, op):
    shards = ttnn.create_sharded_memory_config([64, 32], ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.HEIGHT)
    b = t(64, 32, memory_config=shards)
    assert op(t(64, 32), b).memory_config() == shards
    assert op(t(64, 32, memory_config=ttnn.L1_MEMORY_CONFIG), b).memory_config() == ttnn.L1_MEMORY_CONFIG


def test_a_result_keeps_n_dimensional_shards(t):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(1, 0))])
    shards = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec(ttnn.Shape([1, 32, 32]), cores))
    x = t(3, 64, 64, memory_config=shards)
    for result in (ttnn.exp(x), x + x, ttnn.typecast(x, ttnn.int32), ttnn.neg(t(3, 64, 64), memory_config=shards)):
        assert result.memory_config() == x.memory_config()
