import pytest

from opreg import OpError, ttnn

GRID = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 2)), ttnn.CoreRange((3, 0), (3, 0))])
SHARDS = ttnn.ShardSpec(GRID, [32, 64], ttnn.ShardOrientation.COL_MAJOR)
CONFIG = ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG.with_shard_spec(SHARDS)
ND_CONFIG = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([1, 32], GRID))


def test_json_is_that_of_ttnn():
    assert CONFIG.to_json() == (
        '{"buffer_type":1,"created_with_nd_shard_spec":false,"memory_layout":2,"shard_spec":{"grid":['
        '{"end":{"x":1,"y":2},"start":{"x":0,"y":0}},{"end":{"x":3,"y":0},"start":{"x":3,"y":0}}],'
        '"orientation":1,"shape":[32,64]}}'
    )
    with pytest.raises(OpError, match="not the JSON of a MemoryConfig"):
        ttnn.MemoryConfig.from_json("{}")


@pytest.mark.parametrize("record", [ttnn.CoreCoord(1, 2), GRID, SHARDS, CONFIG, ND_CONFIG, ttnn.DRAM_MEMORY_CONFIG])
def test_json_gives_the_record_back(record):
    assert type(record).from_json(record.to_json()) == record


def test_cores_print_as_in_ttnn_and_equal_their_pairs():
    assert str(GRID) == "{[0-0 - 1-2], [3-0 - 3-0]}"
    assert ttnn.CoreCoord(1, 2) in {(1, 2)} and GRID.contains((3, 0))


def test_a_shape_reads_as_if_it_had_rank_four():
    assert [ttnn.Shape([5, 7])[back] for back in (-1, -2, -3, -4)] == [7, 5, 1, 1]
    with pytest.raises(IndexError):
        ttnn.Shape([5, 7])[2]


def test_the_invalid_dtype_has_a_name_and_no_tensors():
    assert ttnn.DataType.INVALID not in list(ttnn.DataType)
    with pytest.raises(OpError, match="dtype must be"):
        ttnn.TensorSpec([1], ttnn.DataType.INVALID, ttnn.TILE_LAYOUT)
