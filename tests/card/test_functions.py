"""Functions of one element, as the vector unit computes them."""

import numpy as np
import pytest
import torch

from opreg import ttnn
from opreg.ops.rules import formulas, vector_unit
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.engine import Engine
from opreg.ops.rules.mapping import Activation

Op = ttnn.UnaryOpType


def applied(activation, values, wide=False):
    return Engine(fp32_dest_acc_en=wide).apply(fused_activation(activation), np.float32(values)).tolist()


def test_a_store_truncates_and_a_rounding_takes_ties_away_from_zero():
    x = np.float32([1 + 2**-8, -1 - 2**-8, 1e-40])
    assert vector_unit.store(x, False).tolist() == [1, -1, 0]
    assert vector_unit.rounded(x, False).tolist() == [1 + 2**-7, -1 - 2**-7, 0]


def test_the_fast_exponential_of_zero_is_not_one():
    assert applied((Op.EXP, True), [0, -np.inf]) == [0.9765625, 0]
    assert applied(Op.EXP, [0, -np.inf, 100]) == [1, 0, np.inf]


def test_the_fast_sigmoid_is_three_straight_lines():
    assert applied("sigmoid_approx", [-2, 0.5, 1.5, 2], wide=True) == [0, 0.61328125, 0.8515625, 1]


def test_the_accurate_gelu_is_the_identity_from_below_three():
    assert applied("gelu", [2.78125], wide=True) == [2.78125]


def test_a_chain_stores_after_each_function():
    chain = [(Op.ADD_UNARY_SFPU, 2**-8)] * 2
    assert (applied(chain, [1]), applied(chain, [1], wide=True)) == ([1], [1 + 2**-7])


def test_a_users_function_is_rounded_to_nearest():
    assert Engine().apply(Activation.of(lambda x: x + 0.006), np.float32([1])).tolist() == [1 + 2**-7]


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("member", [member for member in Op if member.formula], ids=lambda member: member.name)
def test_a_value_does_not_depend_on_the_size_of_its_array(member, wide):
    activation = fused_activation((member, *[1, 1][: formulas.parameters_of(member.formula)[0]]))
    engine = Engine(fp32_dest_acc_en=wide)
    x = engine.unpack(np.linspace(-4, 4, 5000).reshape(50, 100))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(engine.apply(activation, x)[:, ::9], engine.apply(activation, x[:, ::9]))


def test_inverse_hyperbolic_functions_stay_finite_where_a_square_overflows():
    with np.errstate(all="ignore"):
        assert applied(Op.ASINH, [-1e30, 1e30]) == [-88.5, 88.5]
        assert applied(Op.ACOSH, [1e30]) == [88.5]
        assert applied(Op.ATANH, [-1, 1]) == [-np.inf, np.inf]


@pytest.mark.parametrize("name", ["asin", "acos", "acosh", "atanh"])
def test_a_golden_expects_the_cards_infinity_outside_the_domain(device, name):
    op, x = getattr(ttnn, name), torch.full((1, 2), -9.0, dtype=torch.bfloat16)
    assert ttnn.get_golden_function(op)(x).isnan().all()
    with ttnn.manage_config("card_arithmetic", True):
        result = ttnn.to_torch(op(ttnn.from_torch(x, layout=ttnn.TILE_LAYOUT, device=device)))
        assert result.tolist() == ttnn.get_golden_function(op)(input_tensor=x).tolist() == [[np.inf] * 2]
