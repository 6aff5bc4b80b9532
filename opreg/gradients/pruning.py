"""Leaving out the calls that a gradient does not need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from opreg.gradients.tensors import ttnn
from opreg.graph.nodes import Node, Value

_FLAGS = "are_required_outputs"


def never_freeing(nodes: Sequence[Node]) -> list[Node]:
    """The backward pass may need what the program frees. A run frees each tensor after its last use anyway."""
    return [node for node in nodes if node.operation is not ttnn.deallocate]


def only_needed(nodes: Sequence[Node], needed: set[Value]) -> list[Node]:
    """A rule's calls are there only for their results, so even those that are not pure can go."""
    sharers: dict[Value, list[Value]] = {}  # for each value, all that are in the same memory
    for node in nodes:
        for output, base in zip(node.outputs, node.bases, strict=True):
            sharers[output] = sharers.setdefault(base, [base]) if base else []
            sharers[output].append(output)
    kept = []
    for node in reversed(nodes):
        needed.update(value for value in node.writes if not needed.isdisjoint(sharers.get(value, ())))
        if (not node.outputs and not node.writes) or not needed.isdisjoint((*node.outputs, *node.writes)):
            kept.append(_narrowed(node, needed))
            needed.update(node.inputs)
    return kept[::-1]


def _narrowed(node: Node, needed: set[Value]) -> Node:
    """Tell one of TT-NN's backward ops which of its gradients are needed."""
    is_backward = node.operation.origin.is_built_in and node.name.endswith(("_bw", "_backward"))
    if not is_backward or _FLAGS not in node.arguments or needed.issuperset(filter(None, node.result)):
        return node
    result = [value if value in needed else None for value in node.result]
    flags = [place < len(result) and result[place] is not None for place in range(len(node.arguments[_FLAGS]))]
    outputs, writes = (tuple(filter(needed.__contains__, each)) for each in (node.outputs, node.writes))
    changes: dict[str, Any] = {"result": result, "outputs": outputs, "bases": (None,) * len(outputs), "writes": writes}
    return attrs.evolve(node, kwargs={**node.kwargs, _FLAGS: flags}, **changes)
