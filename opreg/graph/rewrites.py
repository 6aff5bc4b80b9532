"""The rules by which two calls in a row become one. `passes.fold` decides where one is safe to apply."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import attrs

from opreg import ttir
from opreg.graph.nodes import Node
from opreg.tensor import MemoryConfig, Tensor
from opreg.tensor.seam import ttnn
from opreg.ttir.movement import reorder


@attrs.frozen
class Rewrite:
    """One-operand ops of which any two in a row can be done by one call.

    Attributes:
        ops: Their names.
        applies: Whether one call gives exactly the values that the two do.
        join: Makes that call, on the operand of the first.
    """

    ops: tuple[str, ...]
    applies: Callable[[Node, Node], bool]
    join: Callable[[Tensor, Node, Node], Tensor]


def _only_move_values(first: Node, second: Node) -> bool:
    """Block floats are rounded again whenever their elements are regrouped."""
    kinds = {(value.dtype, value.spec.volume) for value in (*first.inputs, *first.outputs, *second.outputs)}
    return len(kinds) == 1 and not first.inputs[0].dtype.is_block_float


def _changed_memory_config(tensor: Tensor, last: Node) -> MemoryConfig | None:
    config = last.outputs[0].spec.memory_config
    return None if config == tensor.memory_config() else config


def _order(node: Node) -> list[int]:
    """For each axis of the result, the axis of the operand that it came from."""
    order = list(range(len(node.inputs[0].shape)))
    _, one, other, *_ = *node.arguments.values(), None
    if node.operation is not ttnn.transpose:
        return [order[axis] for axis in one]
    if order:
        order[one], order[cast(int, other)] = order[cast(int, other)], order[one]
    return order


def _one_permute(tensor: Tensor, first: Node, second: Node) -> Tensor:
    before = _order(first)
    order = tuple(before[axis] for axis in _order(second))
    if first.is_high_level and second.is_high_level:
        return ttir.permute(tensor, order)
    return reorder(tensor, order, _changed_memory_config(tensor, second))


def _one_reshape(tensor: Tensor, first: Node, second: Node) -> Tensor:
    shape = second.outputs[0].spec.dims
    if first.is_high_level and second.is_high_level:
        return ttir.reshape(tensor, shape)
    options = {"memory_config": place} if (place := _changed_memory_config(tensor, second)) else {}
    return cast(Tensor, ttnn.reshape(tensor, shape, **options))


def _undoes(first: Node, second: Node) -> bool:
    return _only_move_values(first, second) and first.inputs[0].spec is second.outputs[0].spec


PERMUTES = Rewrite(("ttir.permute", "ttnn.permute", "ttnn.transpose"), _only_move_values, _one_permute)
RESHAPES = Rewrite(("ttir.reshape", "ttnn.reshape", "ttnn.view"), _only_move_values, _one_reshape)
LAYOUT_CHANGES = Rewrite(
    ("ttnn.to_layout", "ttnn.tilize", "ttnn.tilize_with_zero_padding", "ttnn.untilize", "ttnn.untilize_with_unpadding"),
    _undoes,
    lambda tensor, first, second: tensor,
)
ALL = (PERMUTES, RESHAPES, LAYOUT_CHANGES)
