import copy
import pickle

import pytest

from opreg import OpError, TensorSpec, ttnn

TILE, ROW_MAJOR = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT


@pytest.mark.parametrize(
    ("shape", "tiled", "by_row"),
    [
        ([], [32, 32], [1]),
        ([0], [32, 0], [0]),
        ([5], [32, 32], [5]),
        ([2, 0, 3], [2, 0, 32], [2, 0, 3]),
        ([2] * 6 + [33, 64], [2] * 6 + [64, 64], [2] * 6 + [33, 64]),
    ],
)
def test_the_last_two_dimensions_are_padded_to_tiles(shape, tiled, by_row):
    assert TensorSpec(shape, ttnn.bfloat16, TILE).padded_shape == tiled
    assert TensorSpec(shape, ttnn.bfloat16, ROW_MAJOR).padded_shape == by_row


def test_tiles_have_the_cards_sizes():
    dtypes = (ttnn.float32, ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat4_b, ttnn.uint8)
    assert [ttnn.Tile().get_tile_size(dtype) for dtype in dtypes] == [4096, 2048, 1088, 576, 1024]
    assert ttnn.Tile([1, 32]).get_tile_size(ttnn.bfloat8_b) == 48


def test_equal_specs_are_one_immutable_object():
    spec = TensorSpec([3, 4], ttnn.int32, TILE, ttnn.BufferType.L1)
    same = TensorSpec(ttnn.Shape((3, 4)), ttnn.int32, TILE, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert spec is same is spec.replace() is copy.deepcopy(spec) is pickle.loads(pickle.dumps(spec))
    assert spec != spec.replace(dtype=ttnn.uint32)
    with pytest.raises(AttributeError, match="immutable"):
        spec.dtype = ttnn.uint32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1] * 33, ttnn.bfloat16, TILE), "at most 32 dimensions"),
        (([-1], ttnn.bfloat16, TILE), "none is negative"),
        (([1.5], ttnn.bfloat16, TILE), "sequence of integers"),
        (([32], ttnn.bfloat8_b, ROW_MAJOR), "needs TILE layout"),
        (([32], "bfloat16", TILE), "dtype must be a ttnn.DataType"),
        (([32], ttnn.bfloat16, TILE, ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG), "needs a shard_spec"),
    ],
)
def test_an_impossible_spec_is_refused(arguments, message):
    with pytest.raises(OpError, match=message):
        TensorSpec(*arguments)


def test_a_shape_equals_lists_and_tuples_and_changes_rank():
    shape = ttnn.Shape([1, 3, 5])
    assert shape == [1, 3, 5] and shape == (1, 3, 5) and shape != [3, 5]
    assert (shape.rank, shape.to_rank(2), shape.to_rank(4)) == (3, [3, 5], [1, 1, 3, 5])
    with pytest.raises(OpError, match="cannot have rank 1"):
        shape.to_rank(1)
