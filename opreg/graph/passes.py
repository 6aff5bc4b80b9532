"""Passes: each takes a graph and gives a new one, in time linear in its size."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from opreg.calls import thread
from opreg.errors import OpError
from opreg.graph import rewrites
from opreg.graph.aliasing import Buffers
from opreg.graph.nodes import Node, Value, substitute
from opreg.graph.rewrites import Rewrite
from opreg.graph.tracer import Tracer, record
from opreg.tensor import Tensor
from opreg.tensor.seam import ttnn
from opreg.trees import Reach, exact_key, leaves

if TYPE_CHECKING:
    from opreg.graph.graph import Graph

__all__ = [
    "compose_permutes",
    "drop_dead_code",
    "fold",
    "fold_layout_changes",
    "fold_reshapes",
    "lower",
    "merge_duplicates",
    "optimize",
]


def with_nodes(
    graph: Graph,
    nodes: Sequence[Node],
    replaced: Mapping[Value, Value] | None = None,
    more_constants: Mapping[Value, Tensor] | None = None,
) -> Graph:
    """`graph` with other nodes, and only the constants that are still used."""
    result = substitute(replaced or {}, graph.result, Reach.OBJECTS)
    used = {value for node in nodes for value in node.inputs}.union(leaves(Value, result, Reach.OBJECTS))
    constants = {
        value: tensor for value, tensor in {**graph.constants, **(more_constants or {})}.items() if value in used
    }
    return attrs.evolve(graph, nodes=nodes, result=result, constants=constants)


def _expand(node: Node, function: Callable[..., Any], inputs: Sequence[Value], *, lowering: bool) -> tuple[Tracer, Any]:
    """Trace what is to stand in the place of `node`, as if `node` had called it."""
    outer, thread.call = thread.call, node.call
    try:
        return record(function, inputs, lowering=lowering)
    finally:
        thread.call = outer


def lower(graph: Graph) -> Graph:
    """Replace each `ttir` call with the calls that its body makes."""
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    constants: dict[Value, Tensor] = {}
    for node in graph.nodes:
        node = node.using(replaced)
        if not node.is_high_level:
            nodes.append(node)
            continue
        tracer, result = _expand(node, functools.partial(_run, node), node.inputs, lowering=True)
        nodes += tracer.nodes
        constants |= tracer.constants
        pairs = zip(leaves(Value, node.result), leaves(Value, result), strict=True)
        replaced.update((old, new) for old, new in pairs if old in node.outputs)
    return with_nodes(graph, nodes, replaced, constants)


def _run(node: Node, *operands: Tensor) -> Any:
    return node.run(dict(zip(node.inputs, operands, strict=True)).__getitem__)


def drop_dead_code(graph: Graph) -> Graph:
    """Drop pure calls whose results nothing needs, with their deallocation."""
    buffers = Buffers(graph)
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node.operation is ttnn.deallocate and buffers.of(node.inputs[0]) is not None:
            kept.append(node)  # this does not make the tensor needed; it is dropped below if nothing makes that
        elif not node.is_pure or not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    made: set[Value | None] = set(graph.given)
    nodes = []
    for node in reversed(kept):
        if not made.issuperset(node.inputs):
            buffer = buffers.of(node.inputs[0])
            if buffer is None or buffer not in made:
                continue
            node = node.using({node.inputs[0]: buffer})  # the view was dropped, so free the tensor that it was of
        made.update(node.outputs)
        nodes.append(node)
    return with_nodes(graph, nodes)


def merge_duplicates(graph: Graph) -> Graph:
    """Make one call of equal pure calls, unless an operand is written between them or the sharing could be seen."""
    buffers = Buffers(graph)
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    seen: dict[Hashable, Node] = {}
    for node in graph.nodes:
        node = node.using(replaced)
        buffers.define(node)
        if node.is_pure:
            arguments = exact_key((node.args, tuple(sorted(node.kwargs.items()))))
            key = node.operation, arguments, *map(buffers.version, node.inputs)
            pairs = list(zip(node.outputs, seen[key].outputs, strict=True)) if key in seen else []
            if pairs and all(buffers.may_replace(old, new, unshared=buffers.is_unshared(old)) for old, new in pairs):
                for old, new in pairs:
                    buffers.replace(old, new)
                    replaced[old] = new
                continue
            seen[key] = node
        buffers.advance(node)
        nodes.append(node)
    return with_nodes(graph, nodes, replaced)


def fold(graph: Graph, rules: Sequence[Rewrite] = rewrites.ALL) -> Graph:
    """Apply each rule wherever one of its ops takes the result of another, and drop the views that change nothing."""
    rule_of = {name: rule for rule in rules for name in rule.ops}
    buffers = Buffers(graph)
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    makers: dict[Value, tuple[Node, int, int]] = {}  # each with the versions of its operand and its result

    def matches(node: Node) -> bool:
        return node.name in rule_of and node.is_pure and len(node.inputs) == len(node.outputs) == 1

    def folded(second: Node) -> tuple[list[Node], Value] | None:
        (middle,), (old,) = second.inputs, second.outputs
        if second.changes_nothing:
            return [], middle
        if middle not in makers:
            return None
        (first, *versions), rule = makers[middle], rule_of[second.name]
        if first.name not in rule.ops or versions != [buffers.version(first.inputs[0]), buffers.version(middle)]:
            return None
        return _joined(rule, first, second, buffers) if rule.applies(first, second) and old.device else None

    for node in graph.nodes:
        node = node.using(replaced)
        buffers.define(node)
        instead = [node]
        if matches(node) and (found := folded(node)):
            instead, new = found
            buffers.replace(node.outputs[0], new)
            replaced[node.outputs[0]] = new
        for each in instead:
            buffers.advance(each)
            if matches(each):
                makers[each.outputs[0]] = each, buffers.version(each.inputs[0]), buffers.version(each.outputs[0])
        nodes += instead
    return drop_dead_code(with_nodes(graph, nodes, replaced))


def _joined(rule: Rewrite, first: Node, second: Node, buffers: Buffers) -> tuple[list[Node], Value] | None:
    """The calls that replace `first` and `second`. A copy is added if the program could notice shared memory."""
    (source,), (old,) = first.inputs, second.outputs
    unshared = buffers.is_unshared(old, through=first.outputs[0])

    def join(tensor: Tensor) -> Tensor:
        result = rule.join(tensor, first, second)
        return tensor if result._storage.base is tensor._storage and result.spec is tensor.spec else result

    for function in (join, lambda tensor: ttnn.clone(join(tensor))):
        try:
            tracer, new = _expand(second, function, [source], lowering=False)
        except OpError:  # the card accepts the two calls, but would refuse the joined one
            return None
        nodes = [node for node in tracer.nodes if new is not source]
        for node in nodes:
            buffers.define(node)
        fresh = buffers.of(new) is not buffers.of(source)
        if old.is_like(new) and buffers.may_replace(old, new, unshared=unshared, fresh=fresh):
            return nodes, new
    return None


def compose_permutes(graph: Graph) -> Graph:
    """Make one call of a chain of permutes and transposes, except on block floats, where each step rounds."""
    return fold(graph, [rewrites.PERMUTES])


def fold_reshapes(graph: Graph) -> Graph:
    """Make one call of a chain of reshapes, and none of a chain that ends where it began."""
    return fold(graph, [rewrites.RESHAPES])


def fold_layout_changes(graph: Graph) -> Graph:
    """Drop a change of layout that the next call undoes."""
    return fold(graph, [rewrites.LAYOUT_CHANGES])


def optimize(graph: Graph) -> Graph:
    """Every pass but `lower`."""
    collecting = gc.isenabled()
    gc.disable()  # passes leave no cycles, and searching a large graph for them would add half to their time
    try:
        return merge_duplicates(fold(drop_dead_code(graph)))
    finally:
        if collecting:
            gc.enable()
