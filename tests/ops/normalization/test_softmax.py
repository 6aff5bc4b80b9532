import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn
from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker


@given(st.lists(st.integers(1, 70), min_size=1, max_size=3), st.sampled_from([ttnn.bfloat16, ttnn.float32]), st.data())
def test_softmax_matches_pytorch_along_any_dimension(device, shape, dtype, data):
    x, dim = Maker(device)(*shape, dtype=dtype, low=-20, high=20), data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_close(ttnn.softmax(x, dim), ttnn.to_torch(x).double().softmax(dim), atol=0)


@pytest.mark.parametrize("special", [-math.inf, math.inf, math.nan, -math.nan, 3e38, -3e38])
@pytest.mark.parametrize("width", [1, 3, 100])
def test_special_values_act_as_in_pytorch_and_stay_in_their_row(device, special, width):
    x = torch.zeros(2, width)
    x[0, width // 2] = special
    assert_close(ttnn.softmax(Maker(device).of(x, ttnn.float32)), x.softmax(-1), atol=0)


def test_a_tensor_large_enough_to_be_shared_among_cores_keeps_each_mask_with_its_rows(device):
    t = Maker(device)
    x, mask = t(3, 2, 64, 512), t(3, 1, 1, 512)
    assert_close(
        ttnn.scale_mask_softmax(x, 0.5, mask), (ttnn.to_torch(x).float() * 0.5 + ttnn.to_torch(mask)).softmax(-1)
    )


def test_a_causal_mask_applies_row_by_row_in_place(device):
    t = Maker(device)
    x, mask = t.of(np.zeros((1, 2, 2, 2))), t.of([[[[0, -math.inf], [0, 0]]]])
    ttnn.transformer.attention_softmax_(x, head_size=4, attention_mask=mask, causal_mask=True)
    assert x.to_list() == [[[[1, 0], [0.5, 0.5]]] * 2]


def test_a_mask_of_another_width_is_refused(device):
    t = Maker(device)
    with pytest.raises(OpError, match="does not broadcast"):
        ttnn.scale_mask_softmax(t(1, 1, 4, 64), 1.0, t(1, 1, 1, 40))


def test_a_tall_mask_that_is_not_causal_gives_only_its_first_row(device):
    t, mask = Maker(device), np.triu(np.full((1, 1, 64, 64), -100.0), 1)
    with pytest.warns(CardLimitWarning, match="first row"):
        result = ttnn.scale_mask_softmax_in_place(t.of(np.zeros((1, 2, 64, 64))), 1.0, t.of(mask))
    assert_close(result, np.broadcast_to(np.eye(64)[0], (1, 2, 64, 64)), atol=1e-6)


def test_a_mask_may_be_as_wide_as_the_padded_input(device):
    t = Maker(device)
    x, mask = t(1, 2, 5, 50), t(1, 1, 32, 64)
    expected = (ttnn.to_torch(x).double() * 2 + ttnn.to_torch(mask)[..., :1, :50]).softmax(-1)
    assert_close(ttnn.scale_mask_softmax(x, 2.0, mask), expected)


def test_a_row_that_overflows_gives_zeros_unless_the_softmax_is_stable(device):
    x = Maker(device).of([[[[88.0, 88.0], [89.0, 89.0]]]])
    assert ttnn.softmax(x).to_list() == [[[[0.5, 0.5], [0.5, 0.5]]]]
    assert ttnn.softmax(x, numeric_stable=False).to_list() == [[[[0.5, 0.5], [0, 0]]]]
    assert ttnn.scale_mask_softmax_in_place(x).to_list() == [[[[0.5, 0.5], [0, 0]]]]
