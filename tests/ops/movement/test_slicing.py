import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import CardLimitError, CardLimitWarning, OpError, ttnn
from tests.ops.movement.tensors import ROWS, check, is_view, layouts, ramp, shapes


@st.composite
def indices(draw, size):
    start = draw(st.integers(0, size - 1))
    stop = draw(st.integers(start + 1, size))
    starts, stops = st.sampled_from([None, start, start - size]), st.sampled_from([None, stop, stop - size or None])
    return draw(st.integers(-size, size - 1) | st.builds(slice, starts, stops, st.sampled_from([None, 1, 2, 5])))


@given(shape=shapes(min_size=1), layout=layouts, on_host=st.booleans(), data=st.data())
def test_indexing_matches_pytorch(device, shape, layout, on_host, data):
    values, x = ramp(None if on_host else device, *shape, layout=layout)
    index = [data.draw(indices(size)) for size in shape]
    gap = data.draw(st.integers(0, len(shape)))
    index[gap : gap + data.draw(st.integers(0, 2))] = [...]
    check(x[tuple(index)], values[tuple(index)])


@pytest.mark.parametrize("index", [3, -4, (0, 5), (0, 0, 0), (..., ...), np.int64(3)])
def test_an_index_out_of_range_is_an_op_error_and_an_index_error(t, index):
    with pytest.raises(IndexError) as caught:
        t(3, 5)[index]
    assert isinstance(caught.value, OpError)


def test_a_tensor_can_be_iterated(t):
    assert [row.to_list() for row in t.of([[1, 2], [3, 4]])] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("index", [None, [0, 1], 1.0, slice(None, None, -1), slice(None, None, 0)])
def test_other_kinds_of_index_are_refused(t, index):
    with pytest.raises(OpError):
        t(3, 5)[index]


def test_an_end_past_the_tensor_is_clamped_only_in_lenient_mode(device):
    values, x = ramp(device, 3, 5, layout=ROWS)
    with pytest.raises(CardLimitError):
        x[:, 2:100]
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        check(x[:, 2:100], values[:, 2:])


def test_a_slice_into_tile_padding_reads_zeros(t):
    assert ttnn.slice(t.of([[1, 2]]), [0, 1], [2, 3]).to_list() == [[2, 0], [0, 0]]


def test_only_the_whole_tensor_is_a_view(t):
    x = t(64, 64)
    part = x[:32]
    assert is_view(x[:], x)
    assert part.is_allocated()


def test_the_whole_tensor_still_fills_an_output_tensor(device):
    (values, x), (_, out) = ramp(device, 3, 5), ramp(device, 3, 5, start=100)
    ttnn.slice(x, [0, 0], [3, 5], output_tensor=out)
    check(out, values)


@pytest.mark.parametrize("equal_parts", [{}, {"slice_dim": 0, "num_devices": 2}])
def test_bounds_may_be_tensors(device, t, equal_parts):
    values, x = ramp(device, 64, 5)
    bounds = (t.of(each, ttnn.uint32, ROWS) for each in ([32, 0], [64, 5]))
    check(ttnn.slice(x, *bounds, **equal_parts), values[32:])


@given(shape=shapes(min_size=1), count=st.integers(1, 6), data=st.data())
def test_split_and_chunk_match_pytorch(device, shape, count, data):
    values, x = ramp(device, *shape)
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    got, want = (
        ttnn.split(x, count, dim) + ttnn.chunk(x, count, dim),
        values.split(count, dim) + values.chunk(count, dim),
    )
    for part, expected in zip(got, want, strict=True):
        check(part, expected)


def test_narrow_takes_a_run_of_pages_from_the_first_bank(device):
    values, x = ramp(device, 24, 7, layout=ROWS)
    check(ttnn.narrow(x, 0, 12, 3), torch.narrow(values, 0, 12, 3))
    with pytest.raises(CardLimitError):
        ttnn.narrow(x, 0, 3, 3)


def test_slice_write_changes_only_the_slice(device):
    (part, x), (values, out) = ramp(device, 3, 5, start=500), ramp(device, 8, 10)
    ttnn.experimental.slice_write(x, out, [1, 0], [7, 5], [2, 1])
    values[1:7:2, :5] = part
    check(out, values)


def test_rows_of_no_width_can_be_sliced(t):
    assert ttnn.slice(t(4, 0, layout=ROWS), [1, 0], [3, 0]).shape == [2, 0]
