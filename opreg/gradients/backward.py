"""The backward pass of a graph: each op's rule, traced in reverse order, less all that no wanted gradient needs."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opreg.calls import thread
from opreg.decorators import rules
from opreg.decorators.contract import mismatch
from opreg.errors import ContractError, OpError
from opreg.graph import passes
from opreg.graph.graph import Graph
from opreg.graph.nodes import Node, Value
from opreg.graph.tracer import Tracer
from opreg.launch.kernels import like, slots_of
from opreg.tensor import DRAM_MEMORY_CONFIG, Layout, Tensor
from opreg.tensor.seam import ttnn
from opreg.trees import Reach, leaves, map_leaves


def with_backward_pass(
    forward: Graph,
    outputs: Sequence[Value],
    seeds: Sequence[Value | None],
    result_of: Callable[[dict[Value, Value]], Any],
) -> Graph:
    """`forward`, and then the calls that carry the cotangent `seeds` of `outputs` back to its inputs.

    A seed is one more input, or `None` for ones. `result_of` makes the graph's result from each input's gradient.
    """
    nodes = _never_freeing(forward.nodes)
    with Tracer(lowering=True, adopts_launches=True) as tracer:
        backward = _Backward(tracer, forward.inputs, nodes)
        for output, seed in zip(outputs, seeds, strict=True):
            backward.add(output, _filled(output, 1) if seed is None else backward.tensor_of(seed))
        for node in reversed(nodes):
            backward.pass_through(node)
        gradients = backward.finish()
    result, inputs = result_of(gradients), (*forward.inputs, *filter(None, seeds))
    nodes += _needed(_never_freeing(tracer.nodes), set(leaves(Value, [result], Reach.OBJECTS)))
    whole = Graph(forward.name, inputs, nodes, result, {**forward.constants, **tracer.constants})
    return passes.drop_dead_code(passes.merge_duplicates(whole))  # a rule may well repeat a call of the forward pass


class _Backward:
    """The cotangents so far, on the way back through a graph."""

    def __init__(self, tracer: Tracer, inputs: Sequence[Value], nodes: Sequence[Node]) -> None:
        self._tracer, self._inputs = tracer, inputs
        self.tensor_of = functools.cache(tracer.stand_in)
        self._terms: defaultdict[Value, list[Tensor]] = defaultdict(list)
        self._changers: dict[Value, Node] = {}  # of each buffer that a call already passed writes or frees
        self._roots: dict[Value, Value] = {}
        self._varying = set(inputs)  # the buffers whose values depend on an input
        for node in nodes:
            for output, base in zip(node.outputs, node.bases, strict=True):
                self._roots[output] = self._root(base or output)
            if any(map(self._varies, node.inputs)):
                self._varying.update(map(self._root, (*node.outputs, *node.writes)))

    def add(self, value: Value, cotangent: Tensor) -> None:
        if self._varies(value):
            self._terms[value].append(cotangent)

    def pass_through(self, node: Node) -> None:
        written = set(map(self._root, node.writes))
        if written and any(map(self._varies, node.inputs)) and not written.isdisjoint(map(self._root, self._terms)):
            raise OpError(f"{node.call}: a gradient cannot pass through a write in place; let the op make a new tensor")
        changed = dict.fromkeys([*written, *map(self._root, node.frees)], node)
        if not self._terms.keys().isdisjoint(node.outputs):
            for root in map(self._root, node.inputs):
                if changer := self._changers.get(root) or (node.frees and changed.get(root)):
                    raise OpError(f"{node.call}: its gradient needs an operand that {changer.call} changes or frees")
            for value, cotangent in _pulled_back(node, self._cotangents(node), self.tensor_of, self._tracer):
                self.add(value, cotangent)
        self._changers |= changed

    def finish(self) -> dict[Value, Value]:
        """Each input's gradient, in memory of its own."""
        gradients, taken = {}, set[object]()
        for value in self._inputs:
            gradient = self._total(value)
            is_shared = gradient._storage.root in taken or self._tracer.is_given(gradient)
            gradient = ttnn.clone(gradient) if is_shared else gradient
            taken.add(gradient._storage.root)
            gradients[value] = self._tracer.value_of(gradient)
        return gradients

    def _cotangents(self, node: Node) -> Any:
        """In the form of its result. An output that nothing used has zeros."""
        slots: Sequence[Any] = slots_of(node.result)
        totals = [each and (self._total(each) if each in node.outputs else _filled(each, 0)) for each in slots]
        return like(node.result, totals) if isinstance(node.result, tuple | list) else totals[0]

    def _total(self, value: Value) -> Tensor:
        terms = self._terms.pop(value, None) or [_filled(value, 0)]
        return as_value(functools.reduce(ttnn.add, map(plain, terms)) if terms[1:] else terms[0], value)

    def _root(self, value: Value) -> Value:
        return self._roots.get(value, value)

    def _varies(self, value: Value) -> bool:
        return value.dtype.is_float and self._root(value) in self._varying


def _pulled_back(
    node: Node, cotangents: Any, tensor_of: Callable[[Value], Tensor], tracer: Tracer
) -> Iterator[tuple[Value, Tensor]]:
    """Call a node's rule, and give each operand that it has a cotangent for."""
    operation, start = node.operation, len(tracer.nodes)
    if operation.vjp is None:
        raise OpError(
            f"{node.call}: the op has no gradient; register it with vjp=, or assign a rule to {node.name}.vjp"
        )
    bound = operation.signature.bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    args, kwargs = map_leaves(Value, tensor_of, (bound.args, bound.kwargs))
    outer, thread.call = thread.call, node.call
    try:
        results = operation.vjp(
            *(slots_of(cotangents) if operation.spreads_cotangents else [cotangents]), *args, **kwargs
        )
    except OpError as error:
        error.args = (f"{node.call}: in its gradient: {error}",)
        raise
    finally:
        thread.call = outer
    if found := mismatch(rules.GRADIENTS, results):
        raise ContractError(f"{node.call}: the vjp returned {found}, and must return {rules.GRADIENTS}")
    made = {
        value for each in tracer.nodes[start:] for value, base in zip(each.outputs, each.bases, strict=True) if not base
    }
    if any(not made.issuperset(each.writes) for each in tracer.nodes[start:]):
        raise ContractError(f"{node.call}: the vjp writes to a tensor that it was given, which other calls may need")
    for place, (value, result) in enumerate(zip(_slots(node, len(results)), results, strict=True)):
        if value is not None and result is not None:
            if result.spec.dims != value.spec.dims:
                shapes = f"{list(result.spec.dims)} in slot {place}, whose argument has shape {list(value.spec.dims)}"
                raise ContractError(f"{node.call}: the vjp returned shape {shapes}")
            yield value, result


def _slots(node: Node, count: int) -> Sequence[Value | None]:
    """The tensor arguments, in the order of the parameters. A parameter that could have had one may keep its slot."""
    slots: list[Value | None] = []
    for name, argument in node.arguments.items():
        form = node.operation.parameter_form(name)
        is_optional = form is not None and form.kind == "union" and rules.TENSOR in form.parts
        slots += leaves(Value, [argument]) or [None] * is_optional
    present = list(filter(None, slots))
    if count not in (len(slots), len(present)):
        raise ContractError(f"{node.call}: the vjp returned {count} slots, for {len(present)} tensor arguments")
    return slots if count == len(slots) else present


def _never_freeing(nodes: Sequence[Node]) -> list[Node]:
    """The backward pass may need what the program frees. A run frees each tensor after its last use anyway."""
    return [node for node in nodes if node.operation is not ttnn.deallocate]


def _needed(nodes: Sequence[Node], needed: set[Value]) -> list[Node]:
    """A rule's calls are there only for their results, so even those that are not pure can go."""
    kept = []
    for node in reversed(nodes):
        if (not node.outputs and not node.writes) or not needed.isdisjoint((*node.outputs, *node.writes)):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]


def _filled(value: Value, number: int) -> Tensor:
    assert value.device is not None
    return as_value(ttnn.full(value.shape, number, value.dtype, Layout.TILE, value.device), value)


def plain(x: Tensor) -> Tensor:
    """`x` in tiles and not sharded, as every op takes it."""
    x = ttnn.to_memory_config(x, DRAM_MEMORY_CONFIG) if x.is_sharded() else x
    return x if x.layout is Layout.TILE else ttnn.to_layout(x, Layout.TILE)


def as_value(x: Tensor, value: Value) -> Tensor:
    """`x` with the dtype, layout and memory config of `value`."""
    x = x if x.dtype is value.dtype else ttnn.typecast(plain(x), value.dtype)
    x = x if x.layout is value.layout else ttnn.to_layout(plain(x), value.layout)
    return x if x.memory_config() == value.spec.memory_config else ttnn.to_memory_config(x, value.spec.memory_config)
