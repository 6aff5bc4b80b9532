"""`grad`, `value_and_grad` and `vjp`, on ops that the tests define."""

import dataclasses
import types

import attrs
import numpy as np
import pytest

import opreg
from opreg import ArgumentTypeError, ContractError, OpError, Tensor, launch_op, pending, register_operation, ttnn


@pytest.fixture
def put(device):
    def put(values, dtype=ttnn.float32, layout=ttnn.TILE_LAYOUT, **options):
        return ttnn.from_torch(np.array([values], np.float32), dtype, layout=layout, device=device, **options)

    return put


@pytest.fixture
def ran():
    return []


@pytest.fixture
def times(ran):
    def rule(g: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
        return [
            launch_op(lambda g, b: ran.append("by a") or g * b, [g, b], a.spec),
            launch_op(lambda g, a: ran.append("by b") or g * a, [g, a], b.spec),
        ]

    @register_operation("ttnn.my.times", vjp=rule, pure=True)
    def times(a: Tensor, b: Tensor) -> Tensor:
        return launch_op(lambda a, b: ran.append("times") or a * b, [a, b], a.spec)

    return times


@pytest.fixture
def total():
    def rule(g: Tensor, x: Tensor) -> list[Tensor | None]:
        return [launch_op(lambda g: np.full(x.spec.dims, g.item()), [g], x.spec)]

    @register_operation("ttnn.my.total", vjp=rule, pure=True)
    def total(x: Tensor) -> Tensor:
        return launch_op(lambda x: x.sum(keepdims=True), [x], x.spec.replace(shape=(1, 1)))

    return total


def identity(x: Tensor) -> Tensor:
    return x


def row(tensor):
    return tensor.to_list()[0]


def test_a_tensor_that_is_used_twice_gets_both_cotangents(put, times, total):
    value, gradient = opreg.value_and_grad(lambda x: total(times(x, x)))(put([1, 2, 3]))
    assert (value.item(), row(gradient)) == (14, [2, 4, 6])


def test_a_tensor_that_is_given_twice_has_two_gradients(put, times, total):
    x = put([1, 2])
    assert list(map(row, opreg.grad(lambda a, b: total(times(times(a, b), b)), (0, -1))(x, x))) == [[1, 4], [2, 8]]


def test_what_nobody_asked_for_is_never_computed(put, times, total, ran):
    assert row(opreg.grad(lambda a, b: total(times(a, b)), 1)(put([1, 2]), put([3, 4]))) == [1, 2]
    assert ran == ["by b"]


def test_gradients_have_the_form_and_specs_of_nested_parameters(put, times, total):
    @dataclasses.dataclass
    class Layer:
        weight: Tensor
        name: str

    unused = put([5, 6], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, memory_config=ttnn.L1_MEMORY_CONFIG)
    parameters = {"layers": [Layer(put([1, 2]), "first")], "unused": (unused, None)}
    found = opreg.grad(lambda p, *, x: total(times(p["layers"][0].weight, x)))(parameters, x=put([3, 4]))
    assert (row(found["layers"][0].weight), found["layers"][0].name) == ([3, 4], "first")
    assert (row(found["unused"][0]), found["unused"][0].spec, found["unused"][1]) == ([0, 0], unused.spec, None)


class Module:
    def __init__(self, weight):
        self.weight, self.owner = weight, self


@pytest.mark.parametrize("kind", [Module, types.SimpleNamespace, attrs.make_class("Record", ["weight"], frozen=True)])
@pytest.mark.parametrize("transform", [opreg.grad, lambda loss: opreg.compile(opreg.grad(loss))])
def test_a_layer_of_any_class_has_a_gradient_for_each_place_that_it_is_in(put, times, total, kind, transform):
    gradient = transform(lambda p: total(times(p[0].weight, times(p[1].weight, p[1].weight))))
    for value in (2, 3):
        found = gradient([kind(weight=put([value]))] * 2)
        assert [(type(each), row(each.weight)) for each in found] == [(kind, [value**2]), (kind, [2 * value**2])]


def test_none_is_a_cotangent_of_zeros(put, times):
    _, pull_back = opreg.vjp(lambda x: (times(x, x), None, [x, ttnn.typecast(x, ttnn.int32)]), put([3]))
    assert [row(pull_back(each)[0]) for each in [(put([1]), None, None), (None, None, [put([2]), None])]] == [[6], [2]]


def test_aux_is_returned_and_not_differentiated(put, times, total):
    def loss(x):
        return total(x), {"square": times(x, x)}

    gradient, aux = opreg.grad(loss, has_aux=True)(put([2, 3]))
    (value, same), _ = opreg.value_and_grad(loss, has_aux=True)(put([2, 3]))
    assert (row(gradient), row(aux["square"]), value.item(), row(same["square"])) == ([1, 1], [4, 9], 5, [4, 9])


def test_vjp_runs_the_forward_pass_once_for_any_number_of_cotangents(put, times, ran):
    result, pull_back = opreg.vjp(lambda a, b: {"product": times(a, b), "a": a}, put([1, 2]), put([3, 4]))
    assert row(result["product"]) == [3, 8]
    for scale in (1, 2):
        by_a, by_b = pull_back({"a": put([10, 20]), "product": put([scale, scale], ttnn.bfloat16)})
        assert (row(by_a), row(by_b)) == ([10 + 3 * scale, 20 + 4 * scale], [scale, 2 * scale])
    assert ran.count("times") == 1
    with pytest.raises(ArgumentTypeError, match="form of the result"):
        pull_back(put([1, 1]))


def test_a_compiled_step_is_traced_once(put, times, total):
    traces = []

    @opreg.compile
    def step(w, x):
        traces.append(1)
        return ttnn.subtract(w, opreg.grad(lambda w: total(times(times(w, w), x)))(w))

    assert [row(step(put([w, 1]), put([1, 2]))) for w in (1, 3)] == [[-1, -3], [-3, -3]]
    assert len(traces) == 1


def test_a_step_is_planned_without_computing(put, times, total, ran):
    with ttnn.manage_config("compute", False):
        x = put([1, 2])
        assert opreg.grad(lambda x: total(times(x, x)))(x).spec is x.spec
        ttnn.synchronize_device(x.device())
    assert ran == []


def test_an_op_made_of_ops_needs_no_rule_but_may_have_one(put, times, total):
    @register_operation("ttnn.my.cube")
    def cube(x: Tensor) -> Tensor:
        square = times(x, x)
        result = times(square, x)
        ttnn.deallocate(square)
        return result

    @register_operation("ttnn.my.reverse", vjp=lambda g, x: [ttnn.neg(g)])
    def reverse(x: Tensor) -> Tensor:
        return x

    def loss(x):
        return total(reverse(cube(x)))

    for function in (loss, opreg.compile(loss), opreg.trace(loss, put([1, 2]))):
        assert row(opreg.grad(function)(put([1, 2]))) == [-3, -12]


def test_an_op_with_no_rule_is_named_only_if_a_gradient_must_pass_it(put, times, total):
    @register_operation("ttnn.my.opaque")
    def opaque(x: Tensor) -> Tensor:
        return launch_op(np.negative, [x], x.spec)

    def loss(a, b):
        return total(times(a, opaque(b)))

    assert row(opreg.grad(loss)(put([1]), put([2]))) == [-2]
    with pytest.raises(OpError, match=r"ttnn\.my\.opaque .*has no gradient"):
        opreg.grad(loss, 1)(put([1]), put([2]))
    opaque.vjp = lambda g, x: [opaque(g)]
    assert row(opreg.grad(loss, 1)(put([1]), put([2]))) == [-1]


def as_list(gs: list[Tensor | None], x: Tensor, bias: Tensor | None, scale: float) -> list[Tensor | None]:
    assert gs[1] is None
    return [gs[0] + gs[2] * scale, None]


def one_by_one(g: Tensor | None, _: Tensor | None, h: Tensor | None, x, bias, scale) -> list[Tensor | None]:
    return [g + h * scale]


@pytest.mark.parametrize("rule", [as_list, one_by_one])
def test_an_auto_launched_op_with_absent_outputs_and_arguments(put, total, rule):
    def hook(x, bias=None, scale=3.0):
        return [pending(), None, pending()]

    @opreg.register_operation_with_auto_launch_op("ttnn.my.pair", create_async_output_tensors=hook, vjp=rule)
    def pair(x: Tensor, bias: Tensor | None = None, scale: float = 3.0) -> list[Tensor | None]:
        return launch_op(lambda x: [x, None, x * scale], [x], [x.spec, None, x.spec])

    assert row(opreg.grad(lambda x: total(pair(x)[2]))(put([1, 2]))) == [3, 3]


def test_a_rule_may_return_a_view_of_what_it_then_writes(put, total):
    def rule(g, x):
        buffer = ttnn.zeros([1, 1, 2], x.dtype, x.layout, x.device())
        gradient = buffer.reshape(1, 2)
        ttnn.add_(buffer, g)
        return [gradient]

    same = register_operation("ttnn.my.same", vjp=rule)(identity)
    assert row(opreg.grad(lambda x: total(same(x)))(put([5, 6]))) == [1, 1]


def test_gradients_share_no_memory(put, total):
    @register_operation("ttnn.my.plus", vjp=lambda g, a, b: [g, g])
    def plus(a: Tensor, b: Tensor) -> Tensor:
        return launch_op(np.add, [a, b], a.spec)

    seed = put([1])
    found = opreg.vjp(plus, put([1]), put([2]))[1](seed)
    assert len({each.buffer_address() for each in (*found, seed)}) == 3


def test_a_write_happens_once_and_spoils_no_gradient(put, times, total):
    counter = put([0])

    def counts(x):
        ttnn.add_(counter, put([1]))
        return total(x)

    def overwrites(x, y):
        result = total(times(x, y))
        ttnn.add_(y, y)
        return result

    assert (row(opreg.grad(counts)(put([5]))), row(counter)) == ([1], [1])
    y = put([2])
    _, pull_back = opreg.vjp(lambda x: overwrites(x, y), put([1]))
    assert ([row(pull_back(put([g]))[0]) for g in (1, 3)], row(y)) == ([[2], [6]], [4])
    assert row(opreg.grad(lambda x: total(ttnn.add_(times(x, x), x)))(put([3]))) == [7]


def test_a_rule_of_an_op_that_works_in_place_gets_the_old_values(put, total):
    @register_operation("ttnn.my.scale_", writes="x", vjp=lambda g, x, y: [g * y, g * x])
    def scale_(x: Tensor, y: Tensor) -> Tensor:
        return launch_op(np.multiply, [x, y], x.spec, out=x)

    found = opreg.grad(lambda x, y: total(scale_(scale_(x + 1, y), y)), (0, 1))(put([1, 2]), put([3, 4]))
    assert list(map(row, found)) == [[9, 16], [12, 24]]


def test_a_second_gradient_cannot_pass_a_kernel_that_a_rule_launches(put, times):
    with pytest.raises(OpError, match=r"test_transforms\.py.*must launch its kernel in an op that has a vjp"):
        opreg.grad(opreg.grad(lambda x: times(x, x)))(put([1]))


def test_an_error_in_a_rule_names_the_op(put, total):
    same = register_operation("ttnn.my.same", vjp=lambda g, x: [1 / 0])(identity)
    with pytest.raises(ZeroDivisionError, match=r"in the gradient of ttnn\.my\.same"):
        opreg.grad(lambda x: total(same(x)))(put([1]))


def wrong_result(g: Tensor, x: Tensor) -> Tensor: ...
def wrong_cotangent(g: float, x: Tensor) -> list[Tensor | None]: ...
def wrong_argument(g: Tensor, x: int) -> list[Tensor | None]: ...


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (3, "must be a function"),
        (lambda x: [x], "give vjp a cotangent and then"),
        (lambda g, y: [g], r"takes \(g, y\) and the op takes \(x\)"),
        (wrong_result, r"make it return list\[Tensor \| None\]"),
        (wrong_cotangent, "takes 'g' as float"),
        (wrong_argument, "takes 'x' as int"),
    ],
)
def test_registration_holds_a_vjp_to_the_op(rule, message):
    with pytest.raises(ContractError, match=message):

        @register_operation("ttnn.my.op", vjp=rule)
        def op(x: Tensor) -> Tensor: ...


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, x: g, "must return list"),
        (lambda g, x: [g, g], "2 slots, for 1 tensor"),
        (lambda g, x: [ttnn.sum(g, -1, keepdim=True)], r"shape \[1, 1\] in slot 0"),
        (lambda g, x: [ttnn.zeros(x.shape)], "on the host in slot 0"),
        (lambda g, x: [ttnn.add_(g, g)], "writes to a tensor that it was given"),
    ],
)
def test_what_a_vjp_returns_is_checked(put, total, rule, message):
    @register_operation("ttnn.my.op", vjp=rule)
    def op(x: Tensor) -> Tensor:
        return launch_op(np.negative, [x], x.spec)

    with pytest.raises(ContractError, match=message):
        opreg.grad(lambda x: total(op(x)))(put([1, 2]))


def test_bad_calls_are_refused(put, total):
    for function, argnums, args, message in [
        (lambda x: x, 0, [put([1, 2])], "one element"),
        (total, 1, [put([1])], "argnums is 1"),
        (total, (0, 0), [put([1])], "distinct"),
        (total, 0, [put([1], ttnn.int32)], "only float tensors"),
        (total, 0, [1.5], "got float"),
    ]:
        with pytest.raises(OpError, match=message):
            opreg.grad(function, argnums)(*args)
