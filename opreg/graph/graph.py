"""A flat list of op calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import attrs

from opreg.calls import thread
from opreg.config import CONFIG
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.graph import passes, printing, replay
from opreg.graph.nodes import Node, Value
from opreg.graph.tracer import reach_for, record
from opreg.launch import device_of
from opreg.launch.taps import tap_of, taps
from opreg.tensor import Tensor
from opreg.tensor.storage import Spoiled
from opreg.trees import Reach, leaves, map_leaves, register_leaf

MAX_RECORDINGS = 8


def settings() -> Hashable:
    """The parts of the configuration that change what op bodies launch."""
    return CONFIG.compute, CONFIG.exact, CONFIG.card_arithmetic, CONFIG.lenient, thread.is_ideal


@register_leaf
@attrs.frozen(eq=False, repr=False, slots=False)
class Graph:
    """The op calls that a function makes, in order. Call it on tensors like those it was traced on.

    Attributes:
        inputs: One value per tensor argument.
        nodes: The calls.
        result: What the function returned, with a `Value` in place of each tensor.
        constants: The tensors that the function closed over. A run sees what they hold at the time.
    """

    name: str
    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...] = attrs.field(converter=tuple[Node, ...])
    result: Any
    constants: Mapping[Value, Tensor] = MappingProxyType({})
    _recordings: dict[Hashable, replay.Recording | None] = attrs.field(init=False, factory=dict)

    @functools.cached_property
    def given(self) -> tuple[Value, ...]:
        """The values that no node makes: the inputs, then the constants."""
        return (*self.inputs, *self.constants)

    @functools.cached_property
    def outputs(self) -> tuple[Value, ...]:
        """The distinct values in `result`."""
        return tuple(dict.fromkeys(leaves(Value, self.result, Reach.OBJECTS)))

    @functools.cached_property
    def _result_reach(self) -> int:
        return reach_for(Value, self.result)

    @functools.cached_property
    def last_uses(self) -> list[list[Value]]:
        """For each node, the values that nothing needs after it."""
        last = {value: place for place, node in enumerate(self.nodes) for value in (*node.inputs, *node.outputs)}
        for value in self.outputs:
            last.pop(value, None)
        finished: list[list[Value]] = [[] for _ in self.nodes]
        for value, place in last.items():
            finished[place].append(value)
        return finished

    def verify(self) -> None:
        """Raise `OpError` unless each value is made once, before any use, and each op gives what its node says."""
        _check_order(self)
        record(lambda *given: replay.interpret(self, given), self.given)

    def optimize(self) -> Graph:
        """A graph with the same results, bit for bit, and no needless calls."""
        return passes.optimize(self)

    def lower(self) -> Graph:
        """A graph with `ttnn` calls in place of each `ttir` call."""
        return passes.lower(self)

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return printing.as_dot(self)

    def __call__(self, *tensors: Tensor) -> Any:
        if len(tensors) != len(self.inputs):
            raise ArgumentTypeError(f"graph {self.name} takes {len(self.inputs)} tensors, got {len(tensors)}")
        given = (*tensors, *self.constants.values())
        spreads = []
        for place, (value, tensor) in enumerate(zip(self.given, given, strict=True)):
            if (
                type(tensor) is Tensor
                and tensor.spec is value.spec
                and tensor._storage.whole_on is value.device is not None
            ):
                continue
            self._check_input(place, value, tensor)
            if tensor._storage.spread is not None:
                spreads.append((place, tensor._storage.spread))
        recording = None
        if not (taps and any(tap_of(value.device) for value in self.given or self.outputs)):
            key = settings(), *spreads
            if key not in self._recordings:
                if len(self._recordings) >= MAX_RECORDINGS:
                    self._recordings.clear()
                self._recordings[key] = replay.recording_of(self, given)
            recording = self._recordings.get(key)
        outputs = replay.interpret(self, given) if recording is None else recording(given)
        if type(self.result) is Value:
            return outputs[0]
        tensor_of = dict(zip(self.outputs, outputs, strict=True)).__getitem__
        return map_leaves(Value, tensor_of, self.result, self._result_reach)

    def _check_input(self, place: int, value: Value, tensor: object) -> None:
        """Refuse an input that differs from the traced one, even if optimising has left it unused."""
        what = f"graph {self.name}: " + (f"input {place}" if place < len(self.inputs) else f"a constant ({value})")
        if not isinstance(tensor, Tensor):
            raise ArgumentTypeError(f"{what} must be a ttnn.Tensor, got {type_name(tensor)}")
        if tensor.device() is None and isinstance(spoiled := tensor._storage.value, Spoiled):
            raise OpError(f"{what}: {spoiled.error()}")
        if not value.describes(tensor):
            got = Value.of(tensor)
            exact = [f"padded to {list(each.spec.padded_shape)} in {each.spec.memory_config}" for each in (got, value)]
            detail = f" (one is {exact[0]}, the other {exact[1]})" * (repr(got) == repr(value))
            raise OpError(f"{what} is {got}, and the graph was traced on {value}{detail}")
        if value.device is not None and not tensor.is_allocated():
            value.device.check_open()
            raise OpError(f"{what} has been deallocated")

    def __str__(self) -> str:
        return printing.as_text(self)

    def __repr__(self) -> str:
        return f"<graph {self.name}: {len(self.inputs)} inputs, {len(self.nodes)} nodes>"


def trace(function: Callable[..., Any], /, *tensors: Tensor) -> Graph:
    """The graph of `function(*tensors)`. Op bodies run on this thread; nothing is allocated and no kernel runs."""
    if not callable(function):
        raise ArgumentTypeError(f"trace takes a function, got {type_name(function)}")
    for place, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise ArgumentTypeError(
                f"trace: argument {place} must be a ttnn.Tensor, got {type_name(tensor)}; "
                "close over other values, or use opreg.compile"
            )
        if tensor.device() is not None:
            device_of([tensor])
        elif isinstance(spoiled := tensor._storage.value, Spoiled):
            raise spoiled.error()
    return trace_values(name_of(function), function, [Value.of(tensor) for tensor in tensors])


def trace_values(name: str, function: Callable[..., Any], inputs: Sequence[Value]) -> Graph:
    tracer, result = record(function, inputs)
    graph = passes.with_nodes(Graph(name, tuple(inputs), (), result, tracer.constants), tracer.nodes)
    _check_order(graph)
    return graph


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _check_order(graph: Graph) -> None:
    made = set(graph.given)

    def require(values: Sequence[Value], user: object) -> None:
        for value in values:
            if value not in made:
                raise OpError(f"graph {graph.name}: {user} uses a tensor ({value}) that no earlier call returned")

    for node in graph.nodes:
        require(node.inputs, node.call)
        if not made.isdisjoint(node.outputs):
            raise OpError(f"graph {graph.name}: {node.call} makes a value that is already defined")
        made.update(node.outputs)
    require(graph.outputs, "the result")
