"""What a trace is made of. The classes that say what a node does have TT-NN's names, since programs test for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from opreg.trees import leaves


@attrs.frozen
class PositionalArgumentName:
    index: int


@attrs.frozen(repr=False)
class InputTensorIndex:
    """Stands, among a call's arguments, for the tensor that arrives on that input of its node."""

    index: int

    def __repr__(self) -> str:
        return f"${self.index}"


Arguments = list[tuple[PositionalArgumentName | str, Any]]


@attrs.frozen(eq=False)
class TTNNTensor:
    """A `ttnn.Tensor` from outside the trace. It is not kept, so its memory is freed as it always is."""


@attrs.frozen(eq=False)
class TorchTensor:
    """A PyTorch tensor from outside the trace."""

    tensor: Any


@attrs.frozen(eq=False)
class TorchParameter:
    parameter: Any


@attrs.frozen(eq=False)
class TorchModuleInput:
    """A tensor that enters a module's own graph."""

    name: str


@attrs.frozen(eq=False)
class TTNNOperation:
    operation: Callable[..., Any]
    arg_name_value_pairs: Arguments


@attrs.frozen(eq=False)
class TorchFunction:
    function: Callable[..., Any]
    arg_name_value_pairs: Arguments


@attrs.define(eq=False)
class TorchModule:
    """One call of a module. `graph` holds the calls inside it, in what `get_graph` returns."""

    module: Any
    graph: Any = None


class Output(NamedTuple):
    node: Node
    slot: int


@attrs.define(eq=False, repr=False)
class Node:
    """A call, or a tensor that came from outside."""

    name: str
    unique_id: int  # a node's sources have lower ones
    operation: Any
    sources: tuple[Output, ...] = ()
    modules: tuple[Node, ...] = ()  # the module calls that it is inside, outermost first
    shapes: tuple[tuple[int, ...], ...] = ()
    dtypes: tuple[Any, ...] = ()
    duration: float | None = None  # on the calling thread, in seconds
    gives_sequence: bool = False

    def __lt__(self, other: Node) -> bool:
        return self.unique_id < other.unique_id

    def __repr__(self) -> str:
        return f"{self.name}_{self.unique_id}"


def ancestry(outputs: list[Output]) -> list[Node]:
    """The nodes that `outputs` depend on, in the order of the calls."""
    found, waiting = set[Node](), list(outputs)
    while waiting:
        if (node := waiting.pop().node) not in found:
            found.add(node)
            waiting += node.sources
    return sorted(found)


def spelt(node: Node, operands: list[str], spell_other: Callable[[Any], str] = repr) -> str:
    """A call as Python, with `operands` for its tensors."""

    def spell(value: Any) -> str:
        if isinstance(value, InputTensorIndex):
            return operands[value.index]
        tensors = leaves(InputTensorIndex, value)
        if type(value) in (list, tuple) or (tensors and isinstance(value, list | tuple)):
            items = ", ".join(map(spell, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        return spell(tensors) if tensors else spell_other(value)

    pairs = node.operation.arg_name_value_pairs
    return f"{node.name}({', '.join(f'{name}=' * isinstance(name, str) + spell(value) for name, value in pairs)})"
