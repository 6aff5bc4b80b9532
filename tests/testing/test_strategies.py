import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from opreg import ttnn
from opreg.tensor import FLOATS
from opreg.testing import check_operation
from opreg.testing.strategies import broadcastable_shapes, shapes, tensors


@pytest.mark.parametrize(
    ("strategy", "is_awkward"),
    [
        (shapes(), lambda shape: 0 in shape),
        (shapes(), lambda shape: len(shape) == 5 and shape[-1] % 32 == 1),
        (tensors(dtype=ttnn.uint32), lambda tensor: (tensor.to_numpy() == 2**32 - 1).any()),
        (tensors(dtype=ttnn.bfloat16, finite=False), lambda tensor: np.isnan(tensor.to_numpy()).any()),
    ],
)
def test_awkward_cases_are_drawn(strategy, is_awkward):
    assert is_awkward(find(strategy, is_awkward, settings=settings(max_examples=1000, phases=["generate"])))


@given(tensors(shape=shapes(1, 2, empty=False), dtype=[ttnn.float32, ttnn.uint8], low=200, high=1000))
def test_bounds_are_kept(tensor):
    values = tensor.to_numpy()
    assert values.ndim in (1, 2) and values.min() >= 200 and values.max() <= 1000


@given(tensors())
def test_values_are_finite_unless_asked(tensor):
    assert np.isfinite(tensor.to_numpy()).all()


@given(st.data())
def test_drawn_tensors_feed_check_operation(device, data):
    dtype = data.draw(st.sampled_from(FLOATS))
    pair = [tensors(device, shape, dtype, ttnn.TILE_LAYOUT) for shape in data.draw(broadcastable_shapes(max_rank=4))]
    check_operation(ttnn.maximum, *map(data.draw, pair))


def test_nothing_else_imports_hypothesis_mypy_or_package_metadata():
    program = "import sys, opreg.testing, opreg.ttnn, opreg.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"hypothesis", "mypy", "importlib.metadata"}.isdisjoint(loaded)
