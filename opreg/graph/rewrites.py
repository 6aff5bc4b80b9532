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
    """A family of one-operand ops that is closed under composition.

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


def _is_high_level(*nodes: Node) -> bool:
    return all(node.name.startswith("ttir.") for node in nodes)


def _new_place(tensor: Tensor, last: Node) -> MemoryConfig | None:
    config = last.outputs[0].spec.memory_config
    return None if config == tensor.memory_config() else config


def _order(node: Node) -> list[int]:
    """The axis of the operand that each axis of the result is."""
    order = list(range(len(node.inputs[0].shape)))
    _, one, other, *_ = *node.arguments.values(), None
    if node.name.endswith(".permute"):
        return [order[axis] for axis in one]
    if order:
        order[one], order[cast(int, other)] = order[cast(int, other)], order[one]
    return order


def _one_permute(tensor: Tensor, first: Node, second: Node) -> Tensor:
    before = _order(first)
    order = tuple(before[axis] for axis in _order(second))
    if _is_high_level(first, second):
        return ttir.permute(tensor, order)
    return reorder(tensor, order, _new_place(tensor, second))


def _one_reshape(tensor: Tensor, first: Node, second: Node) -> Tensor:
    shape = second.outputs[0].spec.dims
    if _is_high_level(first, second):
        return ttir.reshape(tensor, shape)
    options = {"memory_config": place} if (place := _new_place(tensor, second)) else {}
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
