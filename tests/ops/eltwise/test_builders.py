import inspect
import math

import numpy as np
import pytest
import ttnn

import opreg
from opreg import CardLimitError, CardLimitWarning, ContractError, Eltwise, EltwiseBinary, EltwiseUnary, OpError
from opreg.testing import check_operation


def test_one_declaration_registers_a_pure_op_with_a_signature_and_a_golden(t):
    cube = EltwiseUnary("ttnn.my.cube", lambda x: x**3)
    assert ttnn.my.cube is cube and cube.pure and isinstance(cube, opreg.Operation)
    assert list(inspect.signature(cube).parameters)[:3] == ["input_tensor", "memory_config", "output_tensor"]
    result = cube(t.of([1, -2, 3]), memory_config=ttnn.L1_MEMORY_CONFIG)
    assert (result.to_list(), result.memory_config()) == ([1, -8, 27], ttnn.L1_MEMORY_CONFIG)
    check_operation(cube, t(3, 33))


def test_a_binary_op_broadcasts_and_takes_a_scalar(t):
    lead = EltwiseBinary("ttnn.my.lead", lambda a, b: 10 * a + b)
    assert lead(t.of([[1], [2]]), t.of([3, 4])).to_list() == [[13, 14], [23, 24]]
    assert lead(t.of([1, 2]), 5).to_list() == [15, 25]
    check_operation(lead, t(3, 33), t(33), activations=[ttnn.UnaryOpType.RELU])


def test_built_in_ops_come_from_the_same_builders():
    assert all(isinstance(op, EltwiseBinary) for op in (ttnn.add, ttnn.multiply, ttnn.div, ttnn.maximum))
    assert all(isinstance(op, EltwiseUnary) for op in (ttnn.relu, ttnn.exp))
    assert all(isinstance(op, Eltwise) for op in (ttnn.where, ttnn.sigmoid, ttnn.add_, ttnn.typecast))


def test_a_function_that_cannot_be_called_is_refused_at_registration():
    with pytest.raises(ContractError, match=r"ttnn\.my\.broken: function must be"):
        EltwiseUnary("ttnn.my.broken", 3)


@pytest.mark.parametrize("size", [5, 70_000])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x > 2,
        lambda x: x.astype(np.float64) * 2,
        lambda x: x.astype(np.int64),
        np.vectorize(math.log2),  # raises on most of a table's inputs
        lambda x: x - x.min(),  # is not a function of one element
    ],
)
def test_a_function_may_give_any_type_on_tensors_of_any_size(t, function, size):
    values = np.resize(np.float32([1, 2, 4, 8, 16]), size)
    result = EltwiseUnary("ttnn.my.anything", function)(t.of(values))
    np.testing.assert_array_equal(result.to_numpy(), function(values).astype(np.float32), strict=True)


def test_a_function_that_changes_the_shape_breaks_its_contract(t):
    with pytest.raises(ContractError, match=r"ttnn\.my\.total"):
        EltwiseUnary("ttnn.my.total", np.sum)(t(3, 4)).to_numpy()


def test_the_verifier_can_be_extended_by_keyword_or_by_subclass(t):
    def no_vectors(a, b):
        if len(a.shape) == 1:
            raise OpError("a is a vector")

    class Square(EltwiseUnary):
        def verify(self, operands, output=None):
            super().verify(operands, output)
            if len(set(operands[0].shape)) > 1:
                raise OpError("the input is not square")

    picky, square = EltwiseBinary("ttnn.my.picky", np.add, verify=no_vectors), Square("ttnn.my.square", np.abs)
    assert picky(t(2, 3), 1.0).shape == [2, 3] and square(t(2, 2)).shape == [2, 2]
    with pytest.raises(OpError, match=r"ttnn\.my\.picky: a is a vector"):
        picky(t(3), t(3))
    with pytest.raises(OpError, match=r"\[2, 3\] and \[4\] do not broadcast"):
        picky(t(2, 3), t(4))
    with pytest.raises(OpError, match="not square"):
        square(t(2, 3))


def test_dtypes_and_layouts_are_limits_that_lenient_mode_lifts(t):
    op = EltwiseUnary("ttnn.my.narrow", np.negative, dtypes=[ttnn.bfloat16], layouts=[ttnn.TILE_LAYOUT])
    for x, word in [(t.of([1], dtype=ttnn.int32), "int32"), (t.of([1], layout=ttnn.ROW_MAJOR_LAYOUT), "ROW_MAJOR")]:
        with pytest.raises(CardLimitError, match=word):
            op(x)
        with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
            assert op(x).to_list() == [-1]


@pytest.mark.parametrize(
    "apply",
    [
        lambda x, out: ttnn.abs(x, output_tensor=out),
        lambda x, out: ttnn.add(x, 0, output_tensor=out),
        lambda x, out: ttnn.add(x, x * 0, output_tensor=out, activations=["relu"]),
        lambda x, out: ttnn.maximum(x, x, output_tensor=out),
        lambda x, out: ttnn.where(x, x, x, output_tensor=out),
    ],
)
def test_an_output_tensor_is_filled_if_it_fits_and_refused_if_not(t, apply):
    x = t.of([[1, 2, 3]])
    for out in (t(1, 3), t(3), t(1, 1, 3, dtype=ttnn.float32), t(1, 3, dtype=ttnn.int32)):
        assert apply(x, out) is out
        assert out.to_numpy().ravel().tolist() == [1, 2, 3]
    for out in (t(3, 1), t(2, 3), t(1, 3, layout=ttnn.ROW_MAJOR_LAYOUT), t(1, 3, host=True)):
        with pytest.raises(OpError):
            apply(x, out)


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda x: ttnn.ldexp(2.0, x), r"input_tensor_a must be ttnn\.Tensor"),
        (lambda x: ttnn.add(x, "2"), "must be a number, got str"),
        (lambda x: ttnn.add(x, x, dtype="float32"), "dtype must be"),
        (lambda x: ttnn.add(x, x, sub_core_grids=4), "sub_core_grids must be"),
        (lambda x: ttnn.relu(x, memory_config="L1"), "memory_config must be"),
        (lambda x: ttnn.relu(np.ones(3)), r"input_tensor must be ttnn\.Tensor"),
        (lambda x: ttnn.relu(x, inplace=True), "inplace"),
        (lambda x: ttnn.elu(x, alpha=None), "alpha must be a number"),
        (lambda x: ttnn.bitwise_and(x, 0.5), "an int"),
        (lambda x: ttnn.atan2(x, 0.5), r"must be a ttnn\.Tensor"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(t, apply, message):
    with pytest.raises(opreg.ArgumentTypeError, match=message):
        apply(t(3))


def test_a_host_operand_is_refused_even_after_the_same_specs_have_passed(t):
    ttnn.add(t(3), t(3), memory_config=ttnn.DRAM_MEMORY_CONFIG)
    for a, b in [(t(3), t(3, host=True)), (t(3, host=True), t(3))]:
        with pytest.raises(OpError, match="host tensor"):
            ttnn.add(a, b, memory_config=ttnn.DRAM_MEMORY_CONFIG)
