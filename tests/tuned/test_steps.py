import numpy as np
import pytest

from opreg import tuned
from opreg.ops.rules import formulas as f
from opreg.ops.rules.fusion import fused

EDGES = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 3, -3, 0.5, -2.5, 1e-42, 3e38])
SPREAD = np.arange(0, 2**32, 40_009).astype(np.uint32).view(np.float32)
ORDINARY = np.concatenate([np.linspace(-120, 120, 50_001), np.linspace(-4, 4, 50_001)], dtype=np.float32)
X = np.concatenate([SPREAD, ORDINARY, EDGES.repeat(EDGES.size)])
Y = np.concatenate([np.random.default_rng(0).permutation(X[: -(EDGES.size**2)]), np.tile(EDGES, EDGES.size)])
# The most that each is off, in units of the last place.
BOUNDS = {
    0.52: "sinh cosh sin cos tan asin acos atan asinh acosh atanh logit sqrt reciprocal power atan2 hypot",
    1.1: "exp exp2 tanh log log2 log10 log1p erf",
    1.7: "expm1 erfc rsqrt",
    2.5: "sigmoid log_sigmoid softplus",
    4.5: "silu mish sigmoid_slope tanh_slope",
    7: "gelu",
}
ROUNDS_ONCE = f.multiply_add(np.float32([1 + 2**-12]), 1 + 2**-12, -1)[0] != 2**-11


@pytest.fixture(autouse=True)
def as_on_the_worker():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("name", "bound"), [(name, bound) for bound in BOUNDS for name in BOUNDS[bound].split()])
def test_a_function_of_float32_is_near_its_formula_in_float64(name, bound):
    operands = (X, Y) if name in ("power", "atan2", "hypot") else (X,)
    computed, exact = getattr(f, name)(*operands), getattr(f, name)(*(each.astype(np.float64) for each in operands))
    nearest = exact.astype(np.float32)
    is_finite = np.isfinite(nearest)
    assert computed.dtype == np.float32
    np.testing.assert_array_equal(computed[~is_finite], nearest[~is_finite])
    np.testing.assert_array_equal(np.signbit(computed[is_finite]), np.signbit(nearest[is_finite]))
    unit = np.maximum(np.spacing(abs(nearest)), 1e-43)  # a product with a denormal has lost some digits
    assert (abs(computed - exact) / unit)[is_finite].max() < (bound if ROUNDS_ONCE else 70)


@pytest.mark.parametrize("slope", [f.silu_slope, f.gelu_slope])
def test_a_slope_that_crosses_zero_is_near_its_formula_in_float64(slope):
    np.testing.assert_allclose(slope(X), slope(X.astype(np.float64)), rtol=2e-7, atol=2e-7)


@pytest.mark.parametrize("name", sorted(tuned.steps.EXACT - {"bfloat16"}))
def test_an_exact_step_has_the_bits_of_numpys(name):
    function = getattr(np, name, None) or getattr(f, name)
    operands = (X, Y, Y[::-1])[: tuned.steps.STEPS[name].__code__.co_argcount]
    computed, expected = fused(function, operands), function(*operands).astype(np.float32)
    np.testing.assert_array_equal(computed, expected)
    if name not in ("maximum", "minimum"):  # of two zeros, NumPy picks as the processor does
        np.testing.assert_array_equal(np.signbit(computed)[expected == 0], np.signbit(expected)[expected == 0])


def test_whole_powers_and_logarithms_are_exact():
    whole = np.arange(-10, 11, dtype=np.float32)
    for base, logarithm in (2, f.log2), (10, f.log10):
        powers = (base ** whole.astype(np.float64)).astype(np.float32)
        np.testing.assert_array_equal(f.power(base, whole), powers)
        np.testing.assert_array_equal(logarithm(powers), whole)
    np.testing.assert_array_equal(f.exp2(whole), 2**whole)
