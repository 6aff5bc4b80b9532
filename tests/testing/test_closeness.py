import numpy as np
import pytest
import torch

from opreg import ttnn
from opreg.testing import assert_close
from tests.samples import Maker


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [
        (ttnn.float32, 100.0001, 100.01),
        (ttnn.bfloat16, 101, 103),
        (ttnn.bfloat8_b, 102, 106),
        (ttnn.bfloat4_b, 120, 250),
        (ttnn.int32, 100, 101),
    ],
)
def test_the_tolerance_follows_the_dtype(device, dtype, near, far):
    tensor = Maker(device).of([100], dtype)
    assert_close(tensor, [near])
    with pytest.raises(AssertionError, match="1 of 1 elements differ"):
        assert_close(tensor, [far])
    assert_close(tensor, [far], atol=200)


def test_a_block_float_is_judged_by_the_largest_of_its_block(device):
    values = np.array([1000.0] + [1.0] * 31)
    tensor = Maker(device).of(values, ttnn.bfloat8_b)
    assert_close(tensor, values)
    values[20] = 1.5
    with pytest.raises(AssertionError, match=r"the worst is at \[20\]: got 1, expected 1.5"):
        assert_close(tensor, values)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.ones(2), np.ones((1, 2)), r"got shape \[2\], expected \[1, 2\]"),
        (np.nan, 1.0, "got nan"),
        (1.0, np.nan, "expected nan"),
        (np.inf, -np.inf, "got inf"),
        (1e30, np.inf, "expected inf"),
        (np.uint32(2**32 - 1), 2**32 - 2, "got 4294967295"),
        ([1.0, None], [1.0, 0.0], "output 1: got None, expected a value"),
        ([1.0], [1.0, 2.0], "got 1 outputs, expected 2"),
    ],
)
def test_a_difference_is_described(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def test_any_mix_of_tensors_numbers_and_absent_outputs_is_taken(device):
    special = [np.nan, np.inf, -np.inf, 0.0]
    assert_close([Maker(device).of(special), None, 2.0], (torch.tensor(special).bfloat16(), None, np.float32(2)))
    assert_close([1.0, 2.0], np.array([1.0, 2.0]))
    assert_close(np.empty((0, 3)), torch.empty(0, 3))
