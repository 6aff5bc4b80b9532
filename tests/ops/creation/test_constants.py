import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import CardLimitError, CardLimitWarning, OpError, ttnn
from tests.samples import Maker


def test_a_new_tensor_is_bfloat16_row_major_and_on_the_host():
    made = ttnn.full([2, 3], 1.00585)
    assert (made.dtype, made.layout, made.device()) == (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, None)
    assert made.to_list() == [[1.0078125] * 3] * 2


@pytest.mark.parametrize(
    ("value", "dtype", "held"),
    [
        (2**32 - 1, ttnn.uint32, 2**32 - 1),
        (-1, ttnn.uint32, 2**32 - 1),
        (2**24 + 1, ttnn.int32, 2**24 + 1),
        (2.7, ttnn.int32, 2),
    ],
)
def test_integer_fills_are_exact(device, value, dtype, held):
    assert ttnn.full([1], value, dtype, device=device).to_list() == [held]


def test_like_forms_take_after_their_model_unless_told(device):
    model = Maker(device)(3, 5, dtype=ttnn.int32, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert ttnn.ones_like(model).spec is ttnn.empty_like(model).spec is model.spec
    assert ttnn.zeros_like(model, ttnn.float32).spec is model.spec.replace(dtype=ttnn.float32)
    assert ttnn.zeros_like(model.cpu()).device() is None
    assert ttnn.zeros_like(model.cpu(), device=device).device() is device


def test_optional_tensor_is_overwritten_and_must_fit(device):
    mine = Maker(device)(1, 2)
    assert ttnn.full([1, 2], 3, optional_tensor=mine) is mine
    assert mine.to_list() == [[3, 3]]
    with pytest.raises(OpError, match=r"optional_tensor has shape \[1, 2\]"):
        ttnn.full([2, 2], 3, optional_tensor=mine)


def test_a_fill_that_is_no_number_raises_at_the_call(device):
    with pytest.raises(OpError, match="fill_value must be a number, got str"):
        ttnn.full([1], "1", device=device)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(-(2**30), 2**30), st.integers(0, 90), st.integers(-9, 9).filter(bool))
def test_arange_is_pythons_range(start, span, step):
    end = start + (span if step > 0 else -span)
    assert ttnn.arange(start, end, step, dtype=ttnn.int32).to_list() == list(range(start, end, step))


def test_arange_takes_its_end_alone():
    assert ttnn.arange(3).to_list() == ttnn.arange(end=3).to_list() == [0, 1, 2]


def test_a_backward_range_is_refused_or_leniently_empty():
    with pytest.raises(CardLimitError):
        ttnn.arange(5, 0)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert ttnn.arange(5, 0).shape == [0]


def test_from_buffer_copies_its_buffer_at_the_call(device):
    buffer = np.arange(4, dtype=np.float32)
    made = ttnn.from_buffer(buffer, [2, 2], ttnn.float32, device)
    buffer[:] = 9
    assert made.to_list() == [[0, 1], [2, 3]]
