"""What a graph is made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from opreg.calls import Call, thread
from opreg.decorators import Operation
from opreg.decorators.operation import Args, Kwargs, active_observers
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch.failures import failure_behind
from opreg.tensor import DataType, Layout, Shape, Spread, Tensor, TensorSpec
from opreg.trees import Reach, map_leaves, register_leaf


@register_leaf
@attrs.frozen(eq=False, repr=False)
class Value:
    """A tensor in a graph: all that is known of it without running anything."""

    spec: TensorSpec
    device: MeshDevice | None
    spread: Spread | None = None

    @staticmethod
    def of(tensor: Tensor) -> Value:
        return Value(tensor.spec, tensor._storage.device, tensor._storage.spread)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DataType:
        return self.spec.dtype

    @property
    def layout(self) -> Layout:
        return self.spec.layout

    def describes(self, tensor: Tensor) -> bool:
        return tensor.spec is self.spec and tensor._storage.device is self.device

    def is_like(self, other: Value) -> bool:
        return (self.spec, self.device, self.spread) == (other.spec, other.device, other.spread)

    def __repr__(self) -> str:
        return f"{self.spec} on {self.device or 'the host'}"


@attrs.frozen(eq=False, repr=False)
class Node:
    """One call of a registered op, with a `Value` in place of each tensor.

    Attributes:
        inputs: The tensor operands, flat.
        result: What the call returns, in the form of the op's contract.
        outputs: The values in `result` that are not operands.
        bases: For each output that is a view, the operand or earlier output whose memory it shares.
        writes: The operands that it changes.
        frees: The operands that it deallocates.
        opaque: It uses a tensor that is not an operand, such as a weight that its body closes over.
    """

    operation: Operation
    args: Args
    kwargs: Kwargs
    call: Call
    inputs: tuple[Value, ...]
    result: Any
    outputs: tuple[Value, ...]
    bases: tuple[Value | None, ...]
    writes: tuple[Value, ...] = ()
    frees: tuple[Value, ...] = ()
    opaque: bool = False

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def is_high_level(self) -> bool:
        """Whether it is a `ttir` call, which `lower` replaces."""
        return self.name.startswith("ttir.")

    @property
    def is_pure(self) -> bool:
        """Whether it may be merged with an equal call, or dropped."""
        return self.operation.pure and not (self.writes or self.frees or self.opaque)

    @property
    def changes_nothing(self) -> bool:
        """Whether it only returns a view that is just like its one operand."""
        gives_view = type(self.result) is Value and len(self.outputs) == 1 and self.bases == self.inputs
        return gives_view and self.is_pure and self.outputs[0].is_like(self.inputs[0])

    @property
    def arguments(self) -> Mapping[str, Any]:
        """Each argument by its parameter's name, defaults included."""
        bound = self.operation.signature.bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments

    def using(self, replacements: Mapping[Value, Value]) -> Node:
        """This call on other operands."""
        if not any(value in replacements for value in self.inputs):
            return self
        names = "args", "kwargs", "inputs", "result", "bases", "writes", "frees"
        return attrs.evolve(self, **substitute(replacements, {name: getattr(self, name) for name in names}))

    def run(self, tensor_of: Callable[[Value], Tensor]) -> Any:
        """Make the call, as if from the line that was traced."""
        outer, thread.call = thread.call, self.call
        try:
            args, kwargs = map_leaves(Value, tensor_of, (self.args, self.kwargs))
            return self.operation.dispatch(active_observers(), args, kwargs)
        except OpError as error:
            if failure_behind(error) is None:
                error.args = (f"{self.call}: {error}",)
            raise
        finally:
            thread.call = outer
            args = kwargs = None  # or a traceback would keep the operands allocated

    def __repr__(self) -> str:
        return f"<node {self.call}>"


def substitute(replacements: Mapping[Value, Value], tree: Any, reach: int = Reach.RECORDS) -> Any:
    return map_leaves(Value, lambda value: replacements.get(value, value), tree, reach)
