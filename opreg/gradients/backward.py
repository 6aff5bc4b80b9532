"""The backward pass of a graph: each op's rule, traced in reverse order, less all that no wanted gradient needs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from opreg.calls import PACKAGE, thread
from opreg.decorators import rules
from opreg.decorators.contract import mismatch
from opreg.errors import ContractError, OpError
from opreg.gradients.declaring import Rule
from opreg.gradients.pruning import never_freeing, only_needed
from opreg.gradients.tensors import as_value, filled_as, shaped, summed_to, ttnn, workable
from opreg.graph import passes
from opreg.graph.graph import Graph
from opreg.graph.nodes import Node, Value
from opreg.graph.tracer import Tracer, bare_launch
from opreg.launch.kernels import slots_of
from opreg.tensor import Tensor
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
    nodes = never_freeing(forward.nodes)
    with Tracer(lowering=True, adopts_launches=True) as tracer:
        backward = _Backward(tracer, forward.inputs, nodes)
        for output, seed in zip(outputs, seeds, strict=True):
            backward.add(output, filled_as(output, 1) if seed is None else backward.tensor_of(seed))
        for node in reversed(nodes):
            backward.pass_through(node)
        gradients = backward.finish()
    result, inputs = result_of(gradients), (*forward.inputs, *filter(None, seeds))
    needed = only_needed(never_freeing(backward.with_copies(tracer.nodes)), set(leaves(Value, [result], Reach.OBJECTS)))
    nodes = [*backward.with_copies(nodes), *map(_as_if_called_directly, needed)]
    whole = Graph(forward.name, inputs, nodes, result, {**forward.constants, **tracer.constants})
    return passes.drop_dead_code(passes.merge_duplicates(whole))  # a rule may well repeat a call of the forward pass


class _Backward:
    """The cotangents so far, on the way back through a graph."""

    def __init__(self, tracer: Tracer, inputs: Sequence[Value], nodes: Sequence[Node]) -> None:
        self._tracer, self._inputs = tracer, inputs
        self.tensor_of = functools.cache(tracer.stand_in)
        self._totals: dict[Value, Tensor] = {}
        self._changers: dict[Value, Node] = {}  # of each buffer that a call already passed writes or frees
        self._copies: dict[Node, dict[Value, Node]] = {}  # for such a call, those that save a value before it
        self._originals: dict[Value, Value] = {}  # of what those save
        self._roots: dict[Value, Value] = {}
        self._varying = set(inputs)  # the buffers whose values depend on an input
        self._survey(nodes)

    def add(self, value: Value, cotangent: Tensor) -> None:
        """Each is added at once, so that a weight that is used many times never has many gradients in memory."""
        value = self._originals.get(value, value)
        if value in self._totals:
            self._totals[value] = workable(self._totals[value], value.dtype) + workable(cotangent, value.dtype)
        elif self._varies(value):
            self._totals[value] = cotangent

    def pass_through(self, node: Node) -> None:
        # An op's rule answers for a tensor that it writes and returns, as for any other result.
        replaced = set(node.writes).intersection(leaves(Value, [node.result]))
        if node.writes and any(map(self._varies, node.inputs)):
            written = set(map(self._root, node.writes))
            if any(self._root(value) in written for value in self._totals.keys() - replaced):
                raise OpError(f"{node.call}: there is no gradient through this write in place; make a new tensor")
        results = [*node.outputs, *replaced]
        is_wanted = not self._totals.keys().isdisjoint(results)
        result = map_leaves(Value, self._as_it_was, node.result) if is_wanted else None
        self._changers |= dict.fromkeys(map(self._root, (*node.writes, *node.frees)), node)
        if is_wanted:
            self._apply_rule(node, result, results)

    def finish(self) -> dict[Value, Value]:
        """Each input's gradient, in memory of its own."""
        gradients, taken = {}, set[object]()
        for value in self._inputs:
            gradient = as_value(self._total(value), value)
            is_shared = gradient._storage.root in taken or self._tracer.is_given(gradient)
            gradient = ttnn.clone(gradient) if is_shared else gradient
            taken.add(gradient._storage.root)
            gradients[value] = self._tracer.value_of(gradient)
        return gradients

    def with_copies(self, nodes: Sequence[Node]) -> list[Node]:
        return [each for node in nodes for each in (*self._copies.get(node, {}).values(), node)]

    def _as_it_was(self, value: Value) -> Tensor:
        """A tensor that still has, after the forward pass, what `value` had at this point of it."""
        if (changer := self._changers.get(self._root(value))) is None or value.device is None:
            return self.tensor_of(value)
        copies = self._copies.setdefault(changer, {})
        if value not in copies:  # it is dropped later, unless a wanted gradient reads it
            with _as_gradient_of(changer):
                self._originals[self._tracer.value_of(ttnn.clone(self.tensor_of(value)))] = value
            copies[value] = _as_if_called_directly(self._tracer.nodes.pop())
        return self.tensor_of(copies[value].result)

    def _survey(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            for output, base in zip(node.outputs, node.bases, strict=True):
                self._roots[output] = self._root(base or output)
            if any(map(self._varies, node.inputs)) and not ((rule := _rule_of(node)) and rule.is_flat):
                self._varying.update(map(self._root, (*node.outputs, *node.writes)))

    def _apply_rule(self, node: Node, result: Any, results: Sequence[Value]) -> None:
        """Pass the cotangents of a call's `results` on to its operands."""
        if node.operation.vjp is None:
            remedy = f"register it with vjp=, or assign a rule to {node.name}.vjp"
            if node.operation is bare_launch:
                remedy = "a vjp that is differentiated in turn must launch its kernel in an op that has a vjp"
            raise OpError(f"{node.call}: the op has no gradient; {remedy}")
        rule = _rule_of(node)
        reached = [value in results and value in self._totals for value in leaves(Value, [node.result])]

        def cotangent(value: Value) -> Tensor:
            total = self._total(value) if value in results else filled_as(value, 0)
            return workable(total, value.dtype) if rule else as_value(total, value)

        cotangents = map_leaves(Value, cotangent, node.result)
        operands = {value: self._as_it_was(value) for value in node.inputs}
        if rule is None:
            for value, gradient in _pulled_back(node, cotangents, operands.__getitem__, self._tracer):
                self.add(value, gradient)
        elif not rule.is_flat:
            arguments = {**map_leaves(Value, operands.__getitem__, dict(node.arguments)), "result": result}
            with _as_gradient_of(node):
                self._by_built_in_rule(node, rule, cotangents, arguments, reached)

    def _by_built_in_rule(
        self, node: Node, rule: Rule, cotangents: Any, arguments: dict[str, Any], reached: list[bool]
    ) -> None:
        start = len(self._tracer.nodes)
        if again := leaves(Tensor, [rule.expand(arguments)]):
            if any(reached[len(again) :]):
                raise OpError(f"there is no gradient through output {reached.index(True, len(again))}")
            self._survey(nodes := self._tracer.nodes[start:])
            for each, cotangent in zip(again, leaves(Tensor, [cotangents]), strict=False):
                self.add(self._tracer.value_of(each), shaped(cotangent, each.spec.dims))
            for inner in reversed(nodes):
                self.pass_through(inner)
            return
        for name, argument in node.arguments.items():
            values = leaves(Value, [argument])
            found = rule.gradient(name, cotangents, arguments) if any(map(self._varies, values)) else None
            for value, gradient in zip(values, leaves(Tensor, [found]), strict=found is not None):
                self.add(value, summed_to(gradient, value.spec.dims))

    def _total(self, value: Value) -> Tensor:
        return self._totals.pop(value) if value in self._totals else filled_as(value, 0)

    def _root(self, value: Value) -> Value:
        return self._roots.get(value, value)

    def _varies(self, value: Value) -> bool:
        return value.dtype.is_float and self._root(self._originals.get(value, value)) in self._varying


def _rule_of(node: Node) -> Rule | None:
    return rule if isinstance(rule := node.operation.vjp, Rule) else None


@contextlib.contextmanager
def _as_gradient_of(node: Node) -> Iterator[None]:
    """Have the calls inside, and their errors, point to the line that made `node`."""
    outer, thread.call = thread.call, node.call
    try:
        yield
    except OpError as error:
        error.args = (f"{node.call}: in its gradient: {error}",)
        raise
    except Exception as error:
        error.add_note(f"in the gradient of {node.call}")
        raise
    finally:
        thread.call = outer


def _pulled_back(
    node: Node, cotangents: Any, tensor_of: Callable[[Value], Tensor], tracer: Tracer
) -> Iterator[tuple[Value, Tensor]]:
    """Call a user's rule, and give each operand that it has a cotangent for."""
    operation, start = node.operation, len(tracer.nodes)
    assert operation.vjp is not None
    bound = operation.signature.bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    args, kwargs = map_leaves(Value, tensor_of, (bound.args, bound.kwargs))
    with _as_gradient_of(node):
        results = operation.vjp(
            *(slots_of(cotangents) if operation.spreads_cotangents else [cotangents]), *args, **kwargs
        )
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
            if result.device() is not value.device:
                raise ContractError(f"{node.call}: the vjp returned {Value.of(result)} in slot {place}, for {value}")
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


def _as_if_called_directly(node: Node) -> Node:
    """Hooks and reports then see it as a step of its own, on the nearest line of the program that led to it."""
    site = node.call
    while site.code.co_filename.startswith(PACKAGE) and site.parent is not None:
        site = site.parent
    return attrs.evolve(node, call=node.call._replace(code=site.code, offset=site.offset, parent=thread.call))
