import numpy as np
import pytest

from opreg.ops.rules import formulas

SPREAD = np.arange(0, 2**32, 40_009).astype(np.uint32).view(np.float32)
VALUES = np.concatenate([SPREAD, np.linspace(-120, 120, 50_001), [np.inf, -np.inf, -0.0]], dtype=np.float32)


@pytest.mark.parametrize("name", ["gelu", "sigmoid", "silu", "tanh"])
def test_a_loop_is_within_one_step_of_its_formula_in_float64(name):
    formula = getattr(formulas, name)
    with np.errstate(all="ignore"):
        computed, expected = formula(VALUES), formula(VALUES.astype(np.float64)).astype(np.float32)
    numbers = ~np.isnan(expected)
    assert computed.dtype == np.float32
    assert np.array_equal(~np.isnan(computed), numbers)
    np.testing.assert_array_max_ulp(computed[numbers], expected[numbers], 1)
