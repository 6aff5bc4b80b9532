"""The gradient against finite differences."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import OpError, Tensor, launch_op, register_operation, ttnn
from opreg.tensor import FLOATS
from opreg.testing import check_operation
from opreg.testing.strategies import shapes, tensors
from tests.samples import Maker

ALONE = ("timing", "graph", "no_compute", "mesh")


def kernel(function, *inputs):
    dims = np.shape(function(*(np.ones(x.spec.dims, np.float32) for x in inputs)))
    return launch_op(function, inputs, inputs[-1].spec.replace(shape=dims))


def op_of(forward, *derivatives, name="ttnn.my.op"):
    """Each derivative is a NumPy function of the cotangent and the operands."""

    def rule(g: Tensor, *operands: Tensor) -> list[Tensor | None]:
        return [each and kernel(each, g, *operands) for each in derivatives]

    @register_operation(name, vjp=rule, pure=True)
    def op(*operands: Tensor) -> Tensor:
        return kernel(forward, *operands)

    return op


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def in_bfloat16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


UNARY = {
    "square": (np.square, lambda g, x: 2 * g * x),
    "tanh": (np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2)),
    "exp": (np.exp, lambda g, x: g * np.exp(x)),
    "log": (np.log, lambda g, x: g / x),
    "root": (np.sqrt, lambda g, x: g / (2 * np.sqrt(x))),
    "pole": (lambda x: 1 / (x - 1), lambda g, x: -g / (x - 1) ** 2),
    "tan": (np.tan, lambda g, x: g / np.cos(x) ** 2),
    "fast wave": (lambda x: np.sin(40 * x), lambda g, x: 40 * g * np.cos(40 * x)),
    "relu": (lambda x: np.maximum(x, 0), lambda g, x: g * (x > 0)),
    "clip": (lambda x: np.clip(x, -1, 1), lambda g, x: g * (abs(x) <= 1)),
    "sawtooth": (lambda x: x - np.floor(x), lambda g, x: g),
    "offset": (lambda x: (x + 100) - 100, lambda g, x: g),
    "softmax": (softmax, lambda g, x: softmax(x) * (g - (g * softmax(x)).sum(-1, keepdims=True))),
    "row max": (lambda x: x.max(-1, keepdims=True), lambda g, x: g * (x == x.max(-1, keepdims=True))),
    "hinge loss": (lambda x: np.maximum(1 - x, 0).sum(keepdims=True), lambda g, x: -g * (x < 1)),
    "norm": (lambda x: np.sqrt((x * x).sum(keepdims=True)), lambda g, x: g * x / np.sqrt((x * x).sum())),
}
ROUGH = {
    "floor": (np.floor, None),
    "fine stairs": (lambda x: np.round(x, 2), None),
    "constant sum": (lambda x: softmax(x).sum(-1, keepdims=True), None),
    "rounds for itself": (lambda x: np.sin(in_bfloat16(x)), lambda g, x: g * np.cos(x)),
}


@pytest.mark.parametrize("name", [*UNARY, *ROUGH])
@settings(max_examples=5)
@given(st.data())
def test_a_right_gradient_passes_on_extreme_values(device, name, data):
    x = data.draw(tensors(device, shapes(1, 3, empty=False), FLOATS, finite=False))
    with np.errstate(all="ignore"):
        check_operation(op_of(*(UNARY | ROUGH)[name]), x, check_skip=ALONE)


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_gradient_that_is_five_percent_off_fails(device, name):
    forward, derivative = UNARY[name]
    x = Maker(device)(5, 33, dtype=ttnn.bfloat4_b if name in ("square", "log", "relu") else ttnn.bfloat16)
    with pytest.raises(
        AssertionError, match=r"ttnn.my.op: the gradient differs .* by operands, .*\(1\.0[456]\d* times"
    ):
        check_operation(op_of(forward, lambda g, x: 1.05 * derivative(g, x)), x, check_skip=ALONE)


def by_a(g, a, b):
    return g * b


def by_b(g, a, b):
    return g * a


def but_the_last(gradient):
    return np.append(gradient.flat[:-1], 0).reshape(gradient.shape)


def leaky(slope, x):
    return np.where(x > 0, 1, slope)


WRONG = {
    "sign": (np.subtract, lambda g, a, b: g, lambda g, a, b: g),
    "swapped slots": (np.multiply, by_b, by_a),
    "transposed": (np.matmul, lambda g, a, b: (g @ b.T).T, lambda g, a, b: a.T @ g),
    "operand not transposed": (np.matmul, lambda g, a, b: g @ b.T, lambda g, a, b: a @ g),
    "None": (np.multiply, by_a, None),
    "None in a loss": (lambda a, b: (a + b * b + 9).mean(keepdims=True), lambda g, a, b: g / a.size + 0 * a, None),
    "no cotangent": (np.multiply, lambda g, a, b: b, by_b),
    "no cotangent in a loss": (lambda a, b: (a * b).sum(keepdims=True), lambda g, a, b: b, by_b),
    "one element": (np.multiply, by_a, lambda g, a, b: but_the_last(g * a)),
    "no mask": (lambda a, b: np.maximum(a, 0) + b, lambda g, a, b: g, lambda g, a, b: g),
    "a small slope": (lambda a, b: leaky(0.01, a) * a + b, lambda g, a, b: g * leaky(0.02, a), lambda g, a, b: g),
    "not zero": (lambda a, b: a + np.floor(b), lambda g, a, b: g, lambda g, a, b: g),
    "NaN": (np.multiply, by_a, lambda g, a, b: g * np.nan),
    "a slot too few": (np.multiply, by_a),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_gradient_fails(device, name):
    t = Maker(device)
    with pytest.raises(
        AssertionError, match=r"ttnn.my.op: the gradient differs from finite differences: .*mend the vjp"
    ):
        check_operation(op_of(*WRONG[name]), t(33, 33), t(33, 33), check_skip=ALONE)


@pytest.mark.parametrize("reduce", [lambda x: x, lambda x: x[:1], lambda x: x.mean(0, keepdims=True)])
def test_a_broadcast_must_be_summed_over(device, reduce):
    a, b = Maker(device)(4, 33), Maker(device, 1)(1, 33)
    check_operation(op_of(np.multiply, by_a, lambda g, a, b: (g * a).sum(0, keepdims=True), name="ttnn.my.good"), a, b)
    with pytest.raises(AssertionError, match="the gradient differs"):
        check_operation(op_of(np.multiply, by_a, lambda g, a, b: reduce(g * a)), a, b, check_skip=ALONE)


def test_one_tensor_given_twice_is_all_ties_and_has_two_gradients(device):
    x = Maker(device)(3, 33)
    check_operation(op_of(np.maximum, lambda g, a, b: g * (a >= b), lambda g, a, b: g * (a < b)), x, x)
    with pytest.raises(AssertionError, match="the gradient differs"):
        check_operation(op_of(np.multiply, by_b, by_a, name="ttnn.my.swapped"), x, x)


def test_a_tensor_of_zeros_has_a_gradient_too(device):
    with pytest.raises(AssertionError, match="the gradient differs"):
        check_operation(op_of(np.negative, lambda g, x: g), Maker(device).of([[0, 0]]))


def scaled_product(factor, name="ttnn.my.op"):
    def rule(g: Tensor, x: Tensor, weight: Tensor) -> list[Tensor | None]:
        return [ttnn.matmul(g, weight, transpose_b=True) * 0.3, ttnn.matmul(x, g, transpose_a=True) * factor]

    @register_operation(name, vjp=rule)
    def op(x: Tensor, weight: Tensor) -> Tensor:
        if ttnn.float32 in (x.dtype, weight.dtype):
            raise OpError("float32 is not supported")
        return ttnn.matmul(x, weight) * 0.3

    return op


@pytest.mark.parametrize("card_arithmetic", [False, True])
def test_products_of_narrow_floats_are_differentiated_exactly(device, card_arithmetic):
    t = Maker(device)
    x, weight = t(5, 64), t(64, 7, dtype=ttnn.bfloat4_b)
    with ttnn.manage_config("card_arithmetic", card_arithmetic):
        check_operation(scaled_product(0.3, "ttnn.my.good"), x, weight, check_skip=ALONE)
        with pytest.raises(AssertionError, match=r"by weight, .* \(1\.02 times"):
            check_operation(op := scaled_product(0.306), x, weight, check_skip=ALONE)
        check_operation(op, x, weight, check_skip=(*ALONE, "gradient:weight"))


def test_an_op_without_a_rule_is_held_to_those_of_the_users_ops_in_it(device):
    inner = op_of(np.square, lambda g, x: g * x, name="ttnn.my.inner")

    @register_operation("ttnn.my.outer")
    def outer(x: Tensor) -> Tensor:
        return ttnn.tanh(inner(x))

    with pytest.raises(AssertionError, match=r"ttnn.my.outer: the gradient differs"):
        check_operation(outer, Maker(device)(3, 33))


@pytest.mark.parametrize("factor", [1, 2])
def test_each_output_has_its_cotangent(device, factor):
    def rule(g: Tensor, of_total: Tensor, x: Tensor) -> list[Tensor | None]:
        return [launch_op(lambda g, h: factor * h - g, [g, of_total], x.spec)]

    @register_operation("ttnn.my.op", vjp=rule)
    def op(x: Tensor) -> tuple[Tensor, Tensor]:
        return -x, kernel(lambda x: x.sum(keepdims=True), x)

    if factor == 1:
        check_operation(op, Maker(device)(33, 33))
    else:
        with pytest.raises(AssertionError, match="the gradient differs"):
            check_operation(op, Maker(device)(33, 33))


def test_a_rule_may_refuse_a_call_and_may_not_break_on_one(device):
    def rule(g: Tensor, x: Tensor, refuses: bool) -> list[Tensor | None]:
        if refuses:
            raise OpError("not for this call")
        return [ttnn.matmul(g, x)]

    @register_operation("ttnn.my.op", vjp=rule)
    def op(x: Tensor, refuses: bool) -> Tensor:
        return -x

    check_operation(op, Maker(device)(3, 33), True)
    with pytest.raises(AssertionError, match=r"by x, it raised OpError: .*ttnn.matmul"):
        check_operation(op, Maker(device)(3, 33), False)


def test_shards_are_differentiated_where_they_are():
    with ttnn.create_mesh_device((1, 2)) as mesh:
        x = Maker(mesh)(2, 33, mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0))
        check_operation(op_of(*UNARY["tanh"], name="ttnn.my.good"), x)
        with pytest.raises(AssertionError, match="the gradient differs"):
            check_operation(op_of(np.tanh, lambda g, x: g), x)


@pytest.mark.parametrize("frees", [False, True])
def test_the_gradient_of_an_op_that_overwrites_or_frees_its_argument_is_checked(device, frees):
    @register_operation("ttnn.my.op", vjp=lambda g, x, y: [g * y, g * x], writes="x")
    def op(x: Tensor, y: Tensor) -> Tensor:
        result = launch_op(np.multiply, [x, y], x.spec, out=None if frees else x)
        if frees:
            ttnn.deallocate(x)
        return result

    x, y = (Maker(device, seed)(3, 5) for seed in range(2))
    check_operation(op, x, y, check_skip=ALONE)
    op.vjp = lambda g, x, y: [g * y, g * x * y]
    with pytest.raises(AssertionError, match="finite differences: by y"):
        check_operation(op, x, y, check_skip=ALONE)
