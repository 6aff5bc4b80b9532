import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import CardLimitError, CardLimitWarning, OpError, ttnn
from opreg.testing import assert_close
from tests.samples import Maker

REFERENCES = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "var": torch.var,
    "std": torch.std,
}


@given(
    st.sampled_from(sorted(REFERENCES)), st.lists(st.integers(2, 6), min_size=1, max_size=5), st.booleans(), st.data()
)
def test_any_set_of_dimensions_reduces_as_in_pytorch(device, name, shape, keepdim, data):
    dims = data.draw(st.lists(st.integers(-len(shape), -1), min_size=1, unique=True))
    x = Maker(device)(*shape, dtype=ttnn.float32)
    assert_close(
        getattr(ttnn, name)(x, dims, keepdim), REFERENCES[name](ttnn.to_torch(x).double(), dims, keepdim=keepdim)
    )


def test_a_maximum_of_negatives_ignores_padding(device):
    assert ttnn.max(Maker(device).of([[-3, -2, -5]]), -1).to_list() == [-2]


def test_scalar_applies_before_the_reduction(device):
    assert ttnn.max(Maker(device).of([1, 2, 3]), scalar=-2.0).item() == -2


def test_uint32_sums_are_exact_and_wrap(device):
    x = Maker(device).of([[2**31, 2**24 + 1, 2], [2**32 - 1, 2, 0]], ttnn.uint32)
    assert ttnn.sum(x, 1).to_list() == [2**31 + 2**24 + 3, 1]
    assert ttnn.max(x, 1).to_list() == [2**31, 2**32 - 1]


def test_int32_is_a_limit_that_lenient_mode_lifts_exactly(device):
    x = Maker(device).of([2**31 - 1, -(2**24) - 1], ttnn.int32)
    with pytest.raises(CardLimitError, match="int32"):
        ttnn.sum(x)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert ttnn.sum(x).item() == 2**31 - 2**24 - 2


def test_a_large_mean_does_not_swamp_the_variance(device):
    assert ttnn.var(Maker(device).of([1e7, 1e7 + 1, 1e7 + 2], ttnn.float32)).item() == 1


def test_empty_dimensions_give_the_identity_or_are_refused(device):
    x = Maker(device)(0, 2)
    assert (ttnn.sum(x, 0).to_list(), ttnn.prod(x, 0).to_list()) == ([0, 0], [1, 1])
    assert np.isnan([ttnn.mean(x, 0).to_list(), ttnn.std(x, 0).to_list()]).all()
    with pytest.raises(OpError, match=r"dimension 0 .* is empty"):
        ttnn.min(x, 0)


def test_a_dimension_named_twice_is_refused(device):
    with pytest.raises(OpError, match="twice"):
        ttnn.sum(Maker(device)(2, 3), [1, -1])


def test_output_layout_gives_rows(device):
    result = ttnn.sum(Maker(device).of([[1, 2], [3, 4]]), 0, output_layout=ttnn.ROW_MAJOR_LAYOUT)
    assert (result.layout, result.to_list()) == (ttnn.ROW_MAJOR_LAYOUT, [4, 6])


def test_fast_reduce_nc_takes_the_tile_padding_into_its_shape(device):
    result = ttnn.experimental.fast_reduce_nc(Maker(device).of([[[1, 2]], [[3, 4]]]), dims=[0]).to_numpy()
    assert (result.shape, result[0, 0, :3].tolist(), result.sum()) == ((1, 32, 32), [4, 6, 0], 10)


def test_a_scalar_of_minus_zero_is_not_taken_for_zero(device):
    x = Maker(device).of([[1.0, 2.0]])
    maxima = [ttnn.max(x, dim=1, scalar=zero).item() for zero in (0.0, -0.0)]
    assert np.signbit(maxima).tolist() == [False, True]
