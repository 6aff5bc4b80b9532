"""The matrix unit and the packer, against their rules in exact fractions, and how a launch takes its card kernel."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opreg
from opreg import OpError, Plan, Run, Tensor, cached_rule, card_arithmetic, launch_op, launch_plan, ttnn
from opreg.ops.rules.engine import Blocks, Engine, pack
from opreg.tensor import TensorSpec, quantize
from tests.tensor.test_packed import packing_from

HALF = Fraction(1, 2)


def exponent(x):
    return math.frexp(x)[1] - 1 if x else -1000


def away(x, step):
    return (math.floor(abs(x) / step + HALF) if x > 0 else -math.floor(abs(x) / step + HALF)) * step


def up(x, step):
    return math.floor(x / step + HALF) * step


def power(n):
    return Fraction(2) ** n


def part(x, first, last):
    """Bits `first` to `last` of a significand, whose leading one is bit 0."""
    return int(x / power(exponent(x) - last)) * power(exponent(x) - last) - (part(x, 0, first - 1) if first else 0)


def card_sum(a, b, phases, is_wide):
    total, terms = Fraction(0), [(Fraction(float(x)), Fraction(float(y))) for x, y in zip(a, b, strict=True)]
    for tile in range(0, len(terms), 32):
        for phase in range(phases):
            left, right = (7, 10) if phase & 2 else (0, 6), (5, 9) if phase & 1 else (0, 4)
            for run in (tile, tile + 16):
                sums = []
                for group in (terms[run : run + 8], terms[run + 8 : run + 16]):
                    top = max((exponent(x) + exponent(y) for x, y in group), default=-1000) - left[0] - right[0]
                    sums.append((top, sum(away(part(x, *left) * part(y, *right), power(top - 10)) for x, y in group)))
                top = max(exponent(total), sums[0][0], sums[1][0])
                total, parts = away(total, power(top - 23)), [up(each, power(top - 23)) for _, each in sums]
                if not is_wide:
                    total, parts = away(total, power(top - 10)), [up(each, power(top - 10)) for each in parts]
                total += sum(parts)
                total = away(total, power(exponent(total) - (23 if is_wide else 7)))
    return float(total)


@given(st.integers(0, 1000), st.integers(1, 70), st.sampled_from(list(ttnn.MathFidelity)[:4]), st.booleans())
def test_a_product_follows_the_rule_of_the_sum(seed, depth, fidelity, is_wide):
    random = np.random.default_rng(seed)
    a, b = (
        quantize(
            random.normal(size=dims) * 2.0 ** random.integers(-6, 6, dims) * (random.random(dims) < 0.8), ttnn.bfloat16
        )
        for dims in ((2, depth), (depth, 2))
    )
    expected = [[card_sum(row, column, fidelity.value or 1, is_wide) for column in b.T] for row in a]
    assert Engine(fidelity, is_wide).product(a, b).tolist() == expected


def test_an_element_of_a_product_does_not_depend_on_the_others():
    random = np.random.default_rng(0)
    a, b = (random.normal(size=dims).astype(np.float32) for dims in ((2, 150, 200), (2, 200, 270)))
    engine, blocks = Engine(), Blocks(2, ttnn.bfloat16, True)
    whole = engine.product(a, b, blocks)
    np.testing.assert_array_equal(whole[1, 140:, 261:], engine.product(a[1, 140:], b[1, :, 261:], blocks))


def test_a_long_sum_stalls_in_bfloat16_unless_the_packer_adds_its_blocks():
    a, b = np.ones((1, 32768), np.float32), np.ones((32768, 1), np.float32)
    assert Engine().product(a, b).item() == 8192
    assert Engine().product(a, b, Blocks(8, ttnn.bfloat16, True, True)).item() == 32768
    assert Engine(fp32_dest_acc_en=True).product(a, b).item() == 32768


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (ttnn.bfloat16, [1 + 2**-8, -1 - 2**-8, 1e-39, math.nan], [1 + 2**-7, -1 - 2**-7, 0, math.inf]),
        (ttnn.bfloat8_b, [1.0, 2**-7, 0.25 + 2**-7 - 2**-9], [1.0, 2**-6, 0.25 + 2**-6]),
        (ttnn.bfloat4_b, [1.0, 0.49, -0.72], [1.0, 0.25, -0.5]),
    ],
)
def test_the_packer_rounds_ties_away_a_block_twice_and_cuts_four_bits(dtype, values, expected):
    assert pack(np.array(values, np.float32), dtype).tolist() == expected


def test_card_arithmetic_and_exact_exclude_each_other():
    with ttnn.manage_config("exact", True), pytest.raises(OpError, match="exclude each other"):
        ttnn.CONFIG.card_arithmetic = True
    assert not ttnn.CONFIG.card_arithmetic
    with pytest.raises(ValueError, match="exclude each other"):  # which `opreg run` and pytest give as a usage error
        ttnn.load_config_from_dictionary({"exact": True, "card_arithmetic": True})


def test_a_seed_gives_the_same_normal_values_in_card_arithmetic(device):
    def drawn():
        return ttnn.randn([128, 8191], device, seed=1).to_numpy()  # enough to meet ties

    expected = drawn()
    with ttnn.manage_config("card_arithmetic", True), packing_from(1 << 60):
        np.testing.assert_array_equal(drawn(), expected)


def test_a_card_kernel_must_be_a_function():
    with pytest.raises(opreg.ContractError, match="a function as its card_kernel, got int"):
        Plan(TensorSpec((1,), ttnn.bfloat16, ttnn.TILE_LAYOUT), np.negative, card_kernel=3)


def test_a_users_product_follows_the_mode(names):
    @opreg.register_operation("ttnn.my.product")
    def product(a: Tensor, b: Tensor) -> Tensor:
        return launch_op(card_arithmetic(config, a.dtype, b.dtype).multiply, [a, b], a.spec.replace(shape=(32, 32)))

    a, b, config = names["R"](1, (32, 512)), names["R"](11, (512, 32)), names.kernel("HiFi4")
    on_card = product(a, b).to_list()
    assert on_card == ttnn.matmul(a, b, compute_kernel_config=config).to_list()
    with ttnn.manage_config("card_arithmetic", False):
        assert product(a, b).to_list() != on_card


def test_a_users_result_goes_through_the_packer(names):
    x = names["V"]([[1.0]])
    assert launch_op(lambda a: a + 2**-8, [x], x.spec).item() == 1 + 2**-7


def test_a_card_kernel_sees_the_choices_of_each_call(names):
    @cached_rule
    def plan(spec):
        def steps(card, x):
            return card.run(Run("map", config=card.free_l1 == card.l1), [x], spec)

        return Plan(
            spec, lambda scale, x: x, steps, card_kernel=lambda runs, scale, x: x * (scale if runs[0].config else 0)
        )

    x = names["V"]([[1.0]])
    results = [launch_plan(plan(x.spec), [x], args=[3]).item() for _ in range(2)]
    in_l1 = ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG)
    assert [*results, launch_plan(plan(x.spec), [x], args=[3]).item()] == [3, 3, 0]
    assert in_l1.is_allocated()


def test_compiled_and_traced_calls_give_the_same_bits(names):
    def layer(a, b):
        return ttnn.gelu(ttnn.matmul(a, b) + a, fast_and_approximate_mode=True) * 0.3

    a, b, compiled = names["R"](1, (32, 256)), names["R"](11, (256, 256)), opreg.compile(layer)
    expected = layer(a, b).to_list()
    assert [compiled(a, b).to_list() for _ in range(3)] == [expected] * 3
    trace = ttnn.begin_trace_capture(names.device)
    result = layer(a, b)
    ttnn.end_trace_capture(names.device, trace)
    ttnn.execute_trace(names.device, trace)
    assert result.to_list() == expected
    with ttnn.manage_config("card_arithmetic", False):
        assert compiled(a, b).to_list() == layer(a, b).to_list() != expected
