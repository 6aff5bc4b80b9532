import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn
from tests.ops.movement.tensors import ROWS, check, ramp, shapes


@given(shape=shapes(2, 3, min_size=1), data=st.data())
def test_gather_and_scatter_match_pytorch(device, t, shape, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    smaller = [data.draw(st.integers(1, size)) for size in shape]
    named = torch.from_numpy(t.random.integers(0, shape[dim], smaller))
    (values, x), (new, source) = ramp(device, *shape, layout=ROWS), ramp(device, *shape, layout=ROWS, start=7)
    index = t.of(named, ttnn.uint32)
    check(ttnn.gather(ttnn.to_layout(x, ttnn.TILE_LAYOUT), dim, index), values.gather(dim, named))
    check(ttnn.scatter(x, dim, index, source), values.scatter(dim, named, new))
    check(ttnn.scatter_add(x, dim, index, source), values.scatter_add(dim, named, new))


@pytest.mark.parametrize("position", [-1, 3])
def test_an_index_out_of_range_is_raised_where_the_result_is_read(t, position):
    result = ttnn.scatter(t(1, 3), 1, t.of([[position]], ttnn.int32), t(1, 1))
    with pytest.raises(OpError, match="from 0 to 2"):
        result.to_list()


def test_an_index_larger_than_the_input_is_refused(t):
    with pytest.raises(OpError, match="no larger"):
        ttnn.gather(t(2, 5), 1, t(3, 2, dtype=ttnn.uint32, high=5))


def test_tosa_ops_move_whole_rows(t):
    x, index = t.of([[[1, 2], [3, 4], [5, 6]]]), t.of([[2, 0]], ttnn.uint32)
    assert ttnn.tosa_gather(x, index).to_list() == [[[5, 6], [1, 2]]]
    assert ttnn.tosa_scatter(x, index, t.of([[[7, 7], [8, 8]]])).to_list() == [[[8, 8], [3, 4], [7, 7]]]


def test_indexed_fill_replaces_the_named_slices(t):
    ids = t.of([2, 0], ttnn.uint32, ROWS)
    assert ttnn.indexed_fill(ids, t.of([[1], [2], [3]]), t.of([[7], [8]])).to_list() == [[8], [2], [7]]


def test_nonzero_has_the_shape_of_the_worst_case(t):
    count, places = ttnn.nonzero(t.of([[[[0, 2, -0.0, -1]]]], layout=ROWS))
    assert (count.to_list(), places.to_list()) == ([[[[2, 0, 0, 0, 0, 0, 0, 0]]]], [[[[1, 3, 0, 0]]]])


def test_fold_moves_each_block_of_pixels_into_channels(device):
    _, x = ramp(device, 1, 2, 4, 1, layout=ROWS, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert ttnn.fold(x, 2, 2).to_list() == [[[[0, 1, 4, 5], [2, 3, 6, 7]]]]


def test_isin_sets_every_bit_of_what_it_finds(t):
    elements, wanted = t.of([[1, 5], [7, 1]], ttnn.int32), t.of([1, 7, 9], ttnn.int32)
    assert ttnn.experimental.isin(elements, wanted).to_list() == [[2**32 - 1, 0], [2**32 - 1] * 2]
    assert ttnn.experimental.isin(elements, wanted, invert=True).to_list() == [[0, 2**32 - 1], [0, 0]]
