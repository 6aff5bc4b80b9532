import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn


def cores(*boxes):
    return ttnn.CoreRangeSet([ttnn.CoreRange(box[:2], box[2:]) for box in boxes])


spans = st.lists(st.integers(0, 7), min_size=2, max_size=2).map(sorted)
boxes = st.builds(lambda xs, ys: cores((xs[0], ys[0], xs[1], ys[1])), spans, spans)
TWO_RANGES = cores((1, 0, 3, 3), (5, 0, 6, 3))


@given(a=boxes, b=boxes, c=boxes)
def test_merge_and_subtract_are_union_and_difference(a, b, c):
    assert set(a.merge(b).subtract(c).cores()) == {*a.cores(), *b.cores()} - {*c.cores()}


def test_merge_and_subtract_cut_rectangles_as_ttnn_does():
    assert cores((0, 0, 3, 1)).merge(cores((2, 1, 5, 3))) == cores((0, 0, 3, 0), (0, 1, 5, 1), (2, 2, 5, 3))
    assert TWO_RANGES.merge(cores((0, 0, 3, 1))) == cores((0, 0, 3, 1), (1, 2, 3, 3), (5, 0, 6, 3))
    ring = cores((0, 0, 1, 7), (6, 0, 7, 7), (2, 0, 5, 0), (2, 4, 5, 7))
    assert cores((0, 0, 7, 7)).subtract(cores((2, 1, 5, 3))) == ring


def test_the_first_cores_are_whole_lines_and_a_part_of_one():
    size = ttnn.CoreCoord(5, 4)
    assert ttnn.num_cores_to_corerangeset(11, size) == cores((0, 0, 1, 3), (2, 0, 2, 2))
    assert ttnn.num_cores_to_corerangeset(11, size, row_wise=True) == cores((0, 0, 4, 1), (0, 2, 0, 2))
    with pytest.raises(OpError, match="21 cores"):
        ttnn.num_cores_to_corerangeset(21, size)


def test_cores_from_a_start_run_on_into_the_next_range():
    taken = ttnn.num_cores_to_corerangeset_in_subcoregrids(ttnn.CoreCoord(2, 1), 9, TWO_RANGES, row_wise=True)
    assert taken == cores((2, 1, 3, 1), (1, 2, 3, 3), (5, 0, 5, 0))


def test_cores_are_listed_by_column_unless_told():
    assert list(map(tuple, ttnn.corerange_to_cores(TWO_RANGES, 2))) == [(1, 0), (1, 1)]
    assert list(map(tuple, ttnn.grid_to_cores(4, 3, 2, True))) == [(0, 0), (1, 0), (2, 0), (0, 1)]
    assert list(map(tuple, ttnn.grid_to_cores((1, 1), (2, 2), True))) == [(1, 1), (2, 1), (1, 2), (2, 2)]


@given(units=st.integers(0, 100), row_wise=st.booleans())
def test_split_work_deals_out_every_unit(units, row_wise):
    count, used, more, fewer, most, least = ttnn.split_work_to_cores(TWO_RANGES, units, row_wise)
    assert more.num_cores() * most + fewer.num_cores() * least == units
    assert count == used.num_cores() == min(units, 20)
    assert more.cores(row_wise) + fewer.cores(row_wise) == used.cores(row_wise)
