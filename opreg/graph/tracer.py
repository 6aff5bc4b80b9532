"""Running op bodies on tensors that have no memory, and noting what they would launch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, cast

from opreg.calls import Call, thread
from opreg.decorators import Operation
from opreg.decorators.deprecation import Deprecated
from opreg.decorators.operation import Args, Kwargs, Proceed, annotators, observers
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.graph.nodes import Node, Value
from opreg.launch import device_of
from opreg.launch.kernels import slots_of
from opreg.launch.operands import own
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import Launch
from opreg.tensor import Tensor
from opreg.tensor.storage import Spoiled, Storage
from opreg.trees import Reach, leaves, map_leaves, snapshot

Effect = Literal["use", "write", "free"]


class _Traced(Spoiled):
    def error(self) -> OpError:
        return OpError(
            "the tensor was made while tracing, so it has no memory and no values; "
            "return it from the traced function, and run the graph to get it"
        )


_TRACED = _Traced()
_GIVEN = -1  # in `_made_at`: a tensor that no traced op made


def is_traced(tensor: Tensor) -> bool:
    """Whether a trace made `tensor`, which therefore has no values."""
    return tensor._storage.value is _TRACED


def is_tracing() -> bool:
    return bool(taps) and isinstance(tap_of(None), Tracer)


def _repeat(launch: Callable[..., Any], inputs: Sequence[Tensor | None], out: Any) -> list[Tensor | None]:
    return list(slots_of(launch(inputs, out)))


bare_launch = Operation("ttnn.launch", _repeat, writes="out", is_listed=False)


class Tracer:
    """While entered, takes all that this thread does to tensors, and keeps it as nodes and as launches.

    A call becomes one node, which stands for any calls inside it, if it launches, views or frees something itself. So
    does a `ttir` call, unless it is deprecated or this is `lowering`, and a call of a user's op that has a `vjp`. Any
    other call leaves only the nodes of the calls that it makes. A view that is just like its operand leaves none. A
    launch outside any op is refused, unless it `adopts_launches`, when each becomes a node.
    """

    def __init__(self, *, lowering: bool = False, adopts_launches: bool = False, copies_by_op: bool = False) -> None:
        self.copies_by_op = copies_by_op
        self.nodes: list[Node] = []
        self.launches: list[Launch] = []
        self.releases: list[tuple[Storage, bool, int]] = []  # each with `force` and the number of launches before it
        self.constants: dict[Value, Tensor] = {}
        self._lowering, self._adopts_launches = lowering, adopts_launches
        self._thread = threading.get_ident()
        self._made_at: dict[Storage, int] = {}  # for each traced storage, how many effects came before it
        self._values: dict[Storage, Value] = {}
        self._stand_ins: dict[Storage, Tensor] = {}  # for the real tensors that were met
        self._effects: list[tuple[Effect, Storage]] = []
        self._has_effects: bool | None = None  # whether the innermost call has any of its own; None outside a call

    def __enter__(self) -> Self:
        taps.append(self)
        observers.insert(0, self._observe)
        return self

    def __exit__(self, *_: object) -> None:
        observers.remove(self._observe)
        taps.remove(self)
        for storage in self._made_at:  # a traced tensor that the program has kept refuses every use
            storage.device = storage.whole_on = None
            storage.value = _TRACED

    # Tensors and values

    def stand_in(self, value: Value) -> Tensor:
        """A traced tensor for a value that is given from outside."""
        storage = Storage(value.spec, value.device, value.spread)
        self._adopt(storage, _GIVEN)
        self._values[storage] = value
        return own(storage)

    def value_of(self, tensor: Tensor) -> Value:
        storage = self._traced(tensor)._storage
        if storage not in self._values:
            self._values[storage] = Value(storage.spec, storage.device, storage.spread)
        return self._values[storage]

    def is_given(self, tensor: Tensor) -> bool:
        """Whether its memory is that of a tensor from outside."""
        return self._made_at.get(tensor._storage.root, _GIVEN) == _GIVEN

    def _traced(self, tensor: Tensor) -> Tensor:
        """The tensor that bodies see. A real one on a device has a stand-in, so that tracing leaves it untouched."""
        storage = tensor._storage
        if storage in self._made_at:
            return tensor
        if storage not in self._stand_ins:
            if storage.device is not None:
                device_of([tensor])
            elif isinstance(storage.value, Spoiled):
                raise storage.value.error()
            value = Value.of(tensor)
            self.constants[value] = tensor
            if storage.device is None:
                self._values[storage] = value
            self._stand_ins[storage] = tensor if storage.device is None else self.stand_in(value)
        return self._stand_ins[storage]

    def _adopt(self, storage: Storage, made_at: int) -> None:
        self._made_at[storage] = made_at
        if storage.device is not None:
            storage.value = _TRACED

    # What `launch` reports: the methods of a `Tap`

    def claims(self, device: MeshDevice | None) -> bool:
        return threading.get_ident() == self._thread

    def stand_for_op(self) -> Callable[..., Any] | None:
        return bare_launch if self._adopts_launches and self._has_effects is None else None

    def launch(self, task: Launch) -> None:
        self._note_effect("launches a kernel")
        task.device.check_open()
        for target in task.fresh:
            self._adopt(target, len(self._effects))
        self._effects += [("use", source) for source in task.sources if source.device is not None]
        self._effects += [("use" if target in task.fresh else "write", target) for target in task.targets]
        self.launches.append(task)

    def view(self, source: Storage, view: Storage) -> None:
        if source.device is None and source not in self._made_at:
            return
        self._note_effect("makes a view")
        if source in self._made_at:
            self._adopt(view, len(self._effects))
        self._effects.append(("use", source))

    def read(self, storage: Storage) -> None:
        if storage.device is not None or storage in self._made_at:
            raise OpError(
                f"the values of a tensor ({storage.spec}) cannot be read while tracing, because no kernel runs; "
                "return the tensor, and read it after running the graph"
            )

    def release(self, storage: Storage, force: bool) -> bool:
        root = storage.root
        if not force and root in self._made_at and storage.device is not None:
            storage.device.queue.settle(storage.device)  # so that `owners` leaves out dropped views
            if root.owners > 1:
                return False
        self._note_effect("frees memory")
        self._effects.append(("free", storage))
        self.releases.append((root, force, len(self.launches)))
        if root in self._made_at:
            root.released, root.whole_on = True, None
        return False

    def _note_effect(self, what: str) -> None:
        if self._has_effects is None:
            raise OpError(f"code that {what} outside any op cannot be traced; put it under opreg.register_operation")
        self._has_effects = True

    # What `Operation` reports: each call

    def _observe(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        if tap_of(None) is not self:
            return proceed(args, kwargs)
        operands: dict[Storage, Value] = {}
        inputs: list[Value] = []

        def operand(tensor: Tensor) -> Value:
            inputs.append(value := self.value_of(tensor))
            operands[self._traced(tensor)._storage] = value
            return value

        kept_args, kept_kwargs = map_leaves(Tensor, operand, (args, kwargs))
        first_node, first_effect = len(self.nodes), len(self._effects)
        outer, self._has_effects = self._has_effects, False
        try:
            result = operation.dispatch(annotators, *map_leaves(Tensor, self._traced, (args, kwargs)))
            is_ttir = operation.name.startswith("ttir.") and not (self._lowering or isinstance(operation, Deprecated))
            has_own_rule = not operation.origin.is_built_in and operation.vjp is not None
            # An op that launches nothing and returns nothing is there for some effect on the host, such as a log.
            is_host_effect = result is None and len(self.nodes) == first_node and not operation.pure
            if not (self._has_effects or is_ttir or has_own_rule or is_host_effect):
                return result
            if has_own_rule or (is_ttir and operation.pure and isinstance(result, Tensor)):
                result = map_leaves(
                    Tensor, lambda x: self._as_view(x, first_effect) if x._storage in operands else x, result
                )
        finally:
            self._has_effects = outer
        kept_args, kept_kwargs = snapshot((kept_args, kept_kwargs))
        node = self._node(operation, kept_args, kept_kwargs, tuple(inputs), operands, result, first_effect)
        self.nodes[first_node:] = [node]
        if not (is_ttir or has_own_rule) and node.changes_nothing:
            self._values[result._storage] = self.nodes.pop().inputs[0]
        return result

    def _as_view(self, operand: Tensor, start: int) -> Tensor:
        """A view of an operand that an op gave back untouched, so that the op's node has an output."""
        if any(effect != "use" and each.root is operand._storage.root for effect, each in self._effects[start:]):
            return operand
        storage = operand._storage.view(operand.spec, operand._storage.spread)
        self._adopt(storage, len(self._effects))
        self._effects.append(("use", operand._storage))
        return own(storage)

    def _node(
        self,
        operation: Operation,
        args: Args,
        kwargs: Kwargs,
        inputs: tuple[Value, ...],
        operands: dict[Storage, Value],
        result: Any,
        start: int,
    ) -> Node:
        owners = {storage.root: value for storage, value in reversed(operands.items())}
        changed: dict[Effect, dict[Value, None]] = {"use": {}, "write": {}, "free": {}}
        opaque = False
        for effect, storage in self._effects[start:]:
            root = storage.root
            if root in owners:
                changed[effect][operands.get(storage) or owners[root]] = None
            elif self._made_at.get(root, _GIVEN) < start:
                if root in self._made_at and self._values.get(root) not in self.constants:
                    raise OpError(
                        f"its body uses a traced tensor ({storage.spec}) that is not among its arguments; "
                        "pass it as one, or in a container, a dataclass or an attrs class"
                    )
                opaque = True
        bases: dict[Value, Value | None] = {}
        for storage, tensor in {tensor._storage: tensor for tensor in leaves(Tensor, result)}.items():
            if storage not in self._made_at and storage.device is not None:  # a view of a tensor that it closes over
                self._stand_ins[storage] = tensor
            elif self._made_at.get(storage, _GIVEN) < start:
                continue
            value = self._values[storage] = Value.of(tensor)
            bases[value] = owners.get(storage.root)
            owners.setdefault(storage.root, value)
        return Node(
            operation,
            args,
            kwargs,
            cast(Call, thread.call),
            inputs,
            map_leaves(Tensor, self.value_of, result),
            tuple(bases),
            tuple(bases.values()),
            tuple(changed["write"]),
            tuple(changed["free"]),
            opaque,
        )


def reach_for(kind: type, result: Any, counts: Callable[[Any], bool] = bool) -> int:
    """How far to look in a result. An ordinary object is handed back as itself, unless a run has to fill it."""
    within, beyond = (sum(map(counts, leaves(kind, result, reach))) for reach in (Reach.RECORDS, Reach.OBJECTS))
    return Reach.OBJECTS if beyond > within else Reach.RECORDS


def record(function: Callable[..., Any], inputs: Sequence[Value], **options: bool) -> tuple[Tracer, Any]:
    """Trace `function` on one tensor per input. Its result comes back with a `Value` in place of each tensor."""
    with Tracer(**options) as tracer:
        tensors = {value: tracer.stand_in(value) for value in dict.fromkeys(inputs)}
        result = function(*[tensors[value] for value in inputs])
        return tracer, map_leaves(Tensor, tracer.value_of, result, reach_for(Tensor, result, is_traced))
