import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import CardLimitWarning, OpError, ttnn
from opreg.testing import assert_close
from tests.samples import Maker

AWKWARD = st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5, math.inf, -math.inf, math.nan, -math.nan])


@given(st.lists(AWKWARD, min_size=1, max_size=40), st.booleans(), st.data())
def test_sort_and_topk_are_stable_with_nan_largest(device, values, descending, data):
    x, k = Maker(device).of(values), data.draw(st.integers(1, len(values)))
    expected = torch.tensor(values).sort(descending=descending, stable=True)
    assert_close(ttnn.sort(x, descending=descending), list(expected))
    assert_close(ttnn.topk(x, k, largest=descending), [each[:k] for each in expected])


def test_indices_widen_when_uint16_cannot_count_them(device):
    indices = ttnn.topk(Maker(device).of(np.arange(70000) == 69999), 1)[1]
    assert (indices.dtype, indices.to_list()) == (ttnn.uint32, [69999])


def test_k_beyond_the_dimension_is_refused(device):
    with pytest.raises(OpError, match="k is 8"):
        ttnn.topk(Maker(device)(3, 7), 8)


def test_argmax_takes_the_first_and_tells_large_integers_apart(device):
    t = Maker(device)
    x, out = (
        t.of([2**30, 2**30 + 1, 2**30 + 1], ttnn.int32, ttnn.ROW_MAJOR_LAYOUT),
        t.of(9, ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT),
    )
    ttnn.argmax(x, output_tensor=out)
    assert out.item() == 1


def test_topk_takes_labels_only_from_a_table_of_the_inputs_shape(device):
    t = Maker(device)
    x = t.of([[1, 9, 2, 8]])
    whole, half = t.of([[10, 11, 12, 13]], ttnn.uint16), t.of([[12, 13]], ttnn.uint16)
    assert ttnn.topk(x, 2, indices_tensor=whole)[1].to_list() == [[11, 13]]
    assert ttnn.topk(x, 2, indices_tensor=half)[1].to_list() == [[1, 3]]


def test_topk_takes_its_outputs_under_their_older_name(device):
    t = Maker(device)
    out = t(1, 2), t(1, 2, dtype=ttnn.uint16)
    ttnn.topk(t.of([[1, 9, 2, 8]]), 2, out=out, stable=True)
    assert [each.to_list() for each in out] == [[[9, 8]], [[1, 3]]]


def test_argmax_fills_an_output_of_any_shape_that_is_as_large(device):
    t = Maker(device)
    tokens = t(1, 2, dtype=ttnn.uint32, layout=ttnn.ROW_MAJOR_LAYOUT)
    ttnn.argmax(t.of([[1, 9, 2], [7, 0, 3]]), -1, True, output_tensor=tokens)
    assert tokens.to_list() == [[1, 0]]


def test_a_row_too_long_for_one_core_is_told_to_use_many(device):
    x = ttnn.empty([1, 1 << 20], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device)
    with pytest.warns(CardLimitWarning, match="use_multicore=True"):
        ttnn.argmax(x, -1)
    ttnn.argmax(x, -1, use_multicore=True)


@pytest.mark.parametrize(
    ("k", "ranges", "message"),
    [
        (4096, [((0, 0), (7, 7))], "k governs their size"),
        (32, [((0, 0), (1, 7)), ((4, 0), (6, 7))], "the card takes one"),
        (32, [((0, 0), (3, 1))], "keeps a column and two rows back"),
    ],
)
def test_topk_warns_of_what_a_card_refuses(device, k, ranges, message):
    grid = ttnn.CoreRangeSet([ttnn.CoreRange(*each) for each in ranges])
    with pytest.warns(CardLimitWarning, match=message):
        ttnn.topk(Maker(device)(1, 8192), k, sub_core_grids=grid)
