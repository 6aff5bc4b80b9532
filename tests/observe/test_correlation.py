import pytest
import torch

from opreg import OpError, ttnn

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("expected", "actual", "wanted"),
    [
        ([1, 2, 3, 4], [1, 3, 2, 4], 0.8),
        ([1, 2, 3], [3, 2, 1], -1),
        ([1, 2, INF], [2, 4, NAN], 1),
        ([NAN, NAN], [NAN, NAN], 1),
        ([NAN, NAN], [1, 2], 0),
        ([1, 2], [0, 0], 0),
        ([3], [4], 1),
    ],
)
def test_correlation_is_pearsons_with_ttnns_answers_where_that_has_none(expected, actual, wanted):
    expected, actual = (torch.tensor([each], dtype=torch.bfloat16) for each in (expected, actual))
    for other in (actual, ttnn.from_torch(actual)):
        assert ttnn.pearson_correlation_coefficient(expected, other) == pytest.approx(wanted)


def test_tensors_of_different_sizes_are_refused():
    with pytest.raises(OpError, match="differ in size"):
        ttnn.pearson_correlation_coefficient(torch.ones(2), torch.ones(3))
