import numpy as np
import pytest
import ttnn

from opreg import Patch, launch_op
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.arithmetic import Arithmetic, finished
from opreg.tensor import FLOATS, quantize
from tests.samples import Maker

Fidelity = ttnn.MathFidelity
PHASES = {Fidelity.LoFi: 1, Fidelity.HiFi2: 2, Fidelity.HiFi3: 3, Fidelity.HiFi4: 4}


def part(values, first, last, available):
    """Mantissa bits `first` to `last` of each value, where 0 is the hidden bit."""
    fraction, exponent = np.frexp(np.abs(values).astype(np.float64))
    bits = sum(np.floor(fraction * 2 ** (i + 1)) % 2 * 2.0**-i for i in range(first, min(last, available) + 1))
    return np.sign(values) * np.ldexp(bits, exponent - 1)


def phase_by_phase(a, b, fidelity, fp32_dest_acc_en=False):
    available = 10 if fp32_dest_acc_en else 7
    left, right = [(0, 6), (0, 6), (7, 10), (7, 10)], [(0, 4), (5, 9), (0, 4), (5, 9)]
    return sum(part(a, *left[i], available) @ part(b, *right[i], available) for i in range(PHASES[fidelity]))


def stored(seed, shape, dtype=ttnn.bfloat16):
    return quantize(np.random.default_rng(seed).standard_normal(shape), dtype)


@pytest.mark.parametrize("fidelity", PHASES)
@pytest.mark.parametrize("fp32", [False, True])
def test_masked_operands_give_the_sum_of_the_phases(fidelity, fp32):
    for left in FLOATS:
        for right in FLOATS:
            a, b = stored(0, (2, 5, 48), left), stored(1, (48, 16), right)
            got = Arithmetic(fidelity, fp32, left, right).multiply(a, b)
            np.testing.assert_allclose(got, phase_by_phase(a, b, fidelity, fp32), atol=1e-5)


def test_the_tuned_bias_matches_adding_then_rounding():
    product, bias = stored(0, (3, 5, 37), ttnn.float32), stored(1, (1, 37))
    got = finished(product.copy(), bias, fused_activation(None), ttnn.bfloat16)
    np.testing.assert_array_equal(got, quantize(product + bias, ttnn.bfloat16))


@pytest.mark.parametrize("fidelity", PHASES)
def test_infinity_and_nan_come_through_every_fidelity(fidelity):
    a, b = np.float32([[np.inf], [np.nan], [1]]), np.float32([[2, -np.inf]])
    np.testing.assert_array_equal(Arithmetic(fidelity, True, ttnn.float32, ttnn.float32).multiply(a, b), a * b)


def test_a_weight_changed_in_place_is_masked_again(device):
    t, grid = Maker(device), ttnn.CoreGrid(y=1, x=1)
    a, weight = t.of(np.ones((1, 64))), t.of(np.ones((64, 64)))
    assert ttnn.matmul(a, weight, core_grid=grid).to_list() == [[64] * 64]
    launch_op(lambda: Patch(0, 3), [], weight.spec, out=weight)
    assert ttnn.matmul(a, weight, core_grid=grid).to_list() == [[66] * 64]


@pytest.mark.parametrize(
    ("left", "right", "options", "fidelity", "fp32"),
    [
        (ttnn.bfloat16, ttnn.bfloat16, {}, Fidelity.HiFi2, True),
        (ttnn.bfloat16, ttnn.bfloat16, {"core_grid": ttnn.CoreGrid(y=1, x=1)}, Fidelity.LoFi, True),
        (ttnn.bfloat8_b, ttnn.bfloat8_b, {}, Fidelity.LoFi, True),
        (ttnn.float32, ttnn.float32, {}, Fidelity.HiFi3, True),
        (
            ttnn.float32,
            ttnn.float32,
            {"compute_kernel_config": ttnn.WormholeComputeKernelConfig(math_fidelity=Fidelity.HiFi4)},
            Fidelity.HiFi4,
            False,
        ),
    ],
)
def test_matmul_has_the_cards_defaults(device, left, right, options, fidelity, fp32):
    a, b = Maker(device)(5, 32, dtype=left), Maker(device, 1)(32, 16, dtype=right)
    got = ttnn.matmul(a, b, dtype=ttnn.float32, **options).to_numpy()
    np.testing.assert_allclose(got, phase_by_phase(a.to_numpy(), b.to_numpy(), fidelity, fp32), atol=1e-5)


def test_exact_mode_ignores_fidelity_from_the_next_call(device):
    t = Maker(device)
    a, b = t.of([[1 + 2**-20]], ttnn.float32), t.of([[1.0]], ttnn.float32)
    before = ttnn.matmul(a, b)
    with ttnn.manage_config("exact", True):
        during = ttnn.matmul(a, b)
    assert [each.item() for each in (before, during, ttnn.matmul(a, b))] == [1, 1 + 2**-20, 1]


def test_a_config_is_read_at_the_call(device):
    t, config = Maker(device), ttnn.WormholeComputeKernelConfig(math_fidelity=Fidelity.LoFi)
    a, b = t.of([[1.0]]), t.of([[1 + 2**-7]])
    first = ttnn.matmul(a, b, compute_kernel_config=config)
    config.math_fidelity = Fidelity.HiFi2
    assert [first.item(), ttnn.matmul(a, b, compute_kernel_config=config).item()] == [1, 1 + 2**-7]
