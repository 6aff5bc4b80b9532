import collections
import dataclasses
import functools
import logging
import threading
import weakref
from types import SimpleNamespace

import attrs
import pytest
import torch

import opreg
from opreg import Tensor, launch_op, register_operation, ttnn
from opreg.ttnn.model_preprocessing import preprocess_model_parameters
from tests.graph.looking import names


def counted(function):
    """`function` compiled, with a list that gets an entry each time it is traced."""
    traces = []
    return opreg.compile(lambda *args: traces.append(None) or function(*args)), traces


class Plain:
    def __init__(self, weight):
        self.weight = weight


class Slotted:
    __slots__ = ("weight",)
    __init__ = Plain.__init__


class Agreeable(Plain):
    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


class Layers(list):
    def __init__(self, weight):
        super().__init__([1, 2])
        self.weight = weight


class Table(dict):
    def __init__(self, weight):
        self.weight = weight


class Module(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.inner = torch.nn.Module()
        self.weight = weight

    weight = property(lambda self: self.inner.held, lambda self, new: setattr(self.inner, "held", new))


@dataclasses.dataclass
class Field:
    weight: object


@dataclasses.dataclass
class NotAField:
    given: dataclasses.InitVar[object]
    width: int = 1

    def __post_init__(self, given):
        self.weight = given


@attrs.define
class Attrs:
    weight: object


@attrs.define(eq=False)
class AttrsByIdentity:
    weight: object


def namespace(weight):
    return SimpleNamespace(weight=weight)


HOLDERS = [Plain, Slotted, Agreeable, Layers, Table, Module, Field, NotAField, Attrs, AttrsByIdentity, namespace]
each_holder = pytest.mark.parametrize("holder", HOLDERS)


@pytest.mark.parametrize("as_list", [False, True])
def test_preprocessed_parameters_are_inputs(device, t, as_list):
    def parameters(weight):
        layer = torch.nn.Linear(1, 1, bias=False)
        layer.weight.data.fill_(weight)
        model = torch.nn.ModuleList([layer]) if as_list else layer
        return preprocess_model_parameters(initialize_model=lambda: model, device=device)

    layer, traces = counted(lambda x, p: x @ (p[0] if as_list else p).weight)
    assert [layer(t.of([[1.0]]), parameters(weight)).item() for weight in (2, 5)] == [2, 5]
    assert len(traces) == 1


@each_holder
def test_each_object_gives_its_own_weight_and_is_traced_once(t, holder):
    layer, traces = counted(lambda x, held: x * held.weight)
    x, first, second = t.of([1.0]), holder(t.of([2.0])), holder(t.of([5.0]))
    assert [layer(x, each).item() for each in (first, second) * 3] == [2, 5] * 3
    assert len(traces) == (1 if holder is Field else 2)


@each_holder
@pytest.mark.parametrize("inside", [None, Plain, Field, namespace])
@pytest.mark.parametrize("is_tensor", [True, False])
def test_a_reassigned_attribute_is_noticed(t, holder, inside, is_tensor):
    number = (lambda value: t.of([value])) if is_tensor else float
    held = holder(number(2.0))
    given = held if inside is None else inside([held])
    layer = opreg.compile(lambda x, given: x * (given if inside is None else given.weight[0]).weight)
    assert layer(t.of([1.0]), given).item() == 2
    held.weight = number(5.0)
    assert layer(t.of([1.0]), given).item() == 5


@pytest.mark.parametrize("holder", [Plain, Slotted, Module, Field, NotAField, Attrs])
@pytest.mark.parametrize("kind", ["decorated", "bound", "callable", "partial"])
def test_self_is_watched_too(t, holder, kind):
    class Model(holder):
        def __call__(self, x):
            return x * self.weight

        compiled = opreg.compile(__call__)

    model, x = Model(t.of([2.0])), t.of([1.0])
    functions = {"bound": model.__call__, "callable": model, "partial": functools.partial(Model.__call__, model)}
    run = model.compiled if kind == "decorated" else opreg.compile(functions[kind])
    assert run(x).item() == 2
    model.weight = t.of([5.0])
    assert run(x).item() == 5


@pytest.mark.parametrize("holder", [Plain, Module, NotAField])
def test_what_the_function_does_not_depend_on_causes_no_new_trace(t, holder):
    class Model(holder):
        @opreg.compile
        def forward(self, x):
            with self.lock:
                self.traces += 1
            self.log.debug("tracing")
            self.outputs.append(x * self.weight)
            self.last = self.outputs[-1]
            return self.last

    model = Model(t.of([2.0]))
    model.lock, model.log, model.reference = threading.Lock(), logging.getLogger("model"), torch.nn.Linear(2, 2)
    model.traces, model.outputs = 0, []
    for model.calls in range(6):
        size = 1 + model.calls % 2
        model.result = model.forward(t.of([3.0] * size))
        assert model.result.to_list() == [6] * size
    assert model.traces == 2


def test_a_weight_that_the_function_makes_on_first_use_can_be_replaced(device, t):
    def forward(x, held):
        if held.weight is None:
            held.weight = ttnn.full((1,), 2.0, layout=ttnn.TILE_LAYOUT, device=device)
        return x * held.weight

    (layer, traces), held, x = counted(forward), Plain(None), t.of([1.0])
    assert (layer(x, held).item(), layer(x, held).item(), len(traces)) == (2, 2, 1)
    held.weight = t.of([5.0])
    assert layer(x, held).item() == 5


def test_a_host_weight_that_the_function_converts_on_first_use_can_be_replaced(device, t):
    def forward(x, held):
        held.weight = ttnn.from_torch(held.weight, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        return x * held.weight

    layer, held, x = opreg.compile(forward), Plain(torch.tensor([2.0])), t.of([1.0])
    assert (layer(x, held).item(), layer(x, held).item()) == (2, 2)
    held.weight = torch.tensor([5.0])
    assert layer(x, held).item() == 5


def test_changes_inside_an_attribute_and_new_attributes_are_noticed(t):
    layer = opreg.compile(lambda x, held: x * held.weight["w"][0] + getattr(held, "bias", 0.0))
    x, held = t.of([1.0]), Plain(collections.UserDict(w=[t.of([2.0])]))
    assert layer(x, held).item() == 2
    held.weight["w"][0] = t.of([5.0])
    assert layer(x, held).item() == 5
    held.bias = t.of([1.0])
    assert layer(x, held).item() == 6


def test_a_layer_that_is_replaced_beside_a_counter_is_noticed(t):
    def forward(x, held):
        held.weight["calls"] += 1
        return x * held.weight["layer"].weight

    (layer, traces), x, held = counted(forward), t.of([1.0]), Plain({"calls": 0, "layer": Plain(t.of([2.0]))})
    assert (layer(x, held).item(), layer(x, held).item(), len(traces)) == (2, 2, 1)
    held.weight["layer"] = Plain(t.of([5.0]))
    assert layer(x, held).item() == 5


def test_a_replaced_weight_is_let_go(t):
    layer, x, held = opreg.compile(lambda x, held: x * held.weight), t.of([1.0]), Plain(t.of([2.0]))
    layer(x, held)
    old, held.weight = weakref.ref(held.weight), t.of([5.0])
    assert layer(x, held).item() == 5 and old() is None


def test_a_new_dataclass_with_the_same_derived_attribute_reuses_the_graph(t):
    layer, traces = counted(lambda x, held: x * held.weight)
    assert [layer(t.of([1.0]), NotAField(3.0)).item() for _ in range(3)] == [3] * 3 and len(traces) == 1


@pytest.mark.parametrize("holder", [Plain, Field, Attrs])
def test_cycles_and_shared_parts_are_followed(t, holder):
    shared = Field(t.of([2.0]))
    root = holder([shared, shared])
    root.weight.append(holder(root))
    layer, traces = counted(lambda x, root: x * root.weight[2].weight.weight[0].weight * root.weight[1].weight)
    assert (layer(t.of([1.0]), root).item(), layer(t.of([1.0]), root).item(), len(traces)) == (4, 4, 1)
    shared.weight = t.of([3.0])
    assert layer(t.of([1.0]), root).item() == 9


@each_holder
def test_a_result_may_come_in_any_holder(t, holder):
    layer = opreg.compile(lambda x: holder(x + 1))
    results = [layer(t.of([value])) for value in (1.0, 2.0)]
    assert [each.weight.item() for each in results] == [2, 3] and type(results[0]) is type(holder(None))


def test_a_returned_argument_is_the_same_object(t):
    held = Plain(t.of([2.0]))
    held.chain = functools.reduce(lambda inner, _: Plain(inner), range(2000), None)
    result, returned = opreg.compile(lambda x, held: (x * held.weight, held))(t.of([1.0]), held)
    assert result.item() == 2 and returned is held


def test_a_class_is_left_as_it_was_after_overlapping_and_failed_traces(t):
    class Model(Plain):
        pass

    before, barrier, results = dict(vars(Model)), threading.Barrier(2, timeout=30), []

    def forward(x, held):
        barrier.wait()
        return x * held.weight

    layer, x, other = opreg.compile(forward), t.of([1.0]), Model(2.0)
    thread = threading.Thread(target=lambda: results.append(layer(x, other).item()))
    thread.start()
    with pytest.raises(AttributeError, match="weight"):
        layer(x, object.__new__(Model))
    thread.join()
    assert results == [2] and dict(vars(Model)) == before


@pytest.mark.parametrize("holder", [Plain, Agreeable, Layers, NotAField])
def test_calls_that_differ_inside_an_argument_are_not_merged(t, holder):
    @register_operation("ttnn.my.scale", pure=True)
    def scale(x: Tensor, held: object) -> Tensor:
        return launch_op(lambda a: a * held.weight, [x], x.spec)

    two, five = holder(2.0), holder(5.0)
    layer, x = opreg.compile(lambda x: scale(x, two) + scale(x, five) + scale(x, two)), t.of([1.0])
    assert layer(x).item() == 9 and names(layer.graph(x)).count("ttnn.my.scale") == 2
