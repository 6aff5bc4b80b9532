"""Running a graph: call by call, or as one task whose launches were recorded once."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg.config import CONFIG
from opreg.device import MeshDevice, admission
from opreg.device.memory import Memory
from opreg.errors import OpError
from opreg.graph.nodes import Node, Value
from opreg.graph.tracer import Tracer
from opreg.launch import release, view
from opreg.launch.operands import note_write, own
from opreg.launch.scripts import Replay, Script
from opreg.tensor import Spread, Tensor, TensorSpec
from opreg.tensor.storage import Storage
from opreg.trees import leaves

if TYPE_CHECKING:
    from opreg.graph.graph import Graph

MAX_OUTCOMES = 16  # states of the allocators that a recording remembers


def interpret(graph: Graph, given: Sequence[Tensor]) -> list[Tensor]:
    """Call each op in turn on the inputs and constants `given`, dropping each tensor after its last use."""
    tensors = dict(zip(graph.given, given, strict=True))
    try:
        for node, finished in zip(graph.nodes, graph.last_uses, strict=True):
            tensors.update(_outputs(node, node.run(tensors.__getitem__)))
            for value in finished:
                del tensors[value]
        return [tensors[value] for value in graph.outputs]
    finally:
        tensors.clear()  # or a traceback would keep them allocated


def _outputs(node: Node, result: Any) -> Iterator[tuple[Value, Tensor]]:
    expected, got = leaves(Value, node.result), leaves(Tensor, result)
    if len(expected) != len(got) or not all(map(Value.describes, expected, got)):
        raise OpError(f"{node.call}: the op returned {list(map(Value.of, got))}, and the graph expects {expected}")
    return ((value, tensor) for value, tensor in zip(expected, got, strict=True) if value in node.outputs)


def _launches_alike_every_time(node: Node) -> bool:
    on_device = all(value.device is not None for value in (*node.inputs, *node.outputs))
    return on_device and not node.opaque and node.operation.pure


class _Output(NamedTuple):
    port: int  # its place among the buffers that the script shares with its caller
    view: tuple[TensorSpec, Spread | None] | None


class _Outcome(NamedTuple):
    """What a run leaves in the allocators."""

    changed: list[tuple[Any, list[int]]]  # an allocator, and the bounds of its free ranges
    places: list[tuple[int, int, Any]]  # the address, size and allocator of each new buffer


def recording_of(graph: Graph, given: Sequence[Tensor]) -> Recording | None:
    """The graph as one task, if its launches are all on one device and the same at every run."""
    # With nothing to compute, a launch does not say what it reads, so how long its operands live would be unknown.
    if not CONFIG.compute or not all(map(_launches_alike_every_time, graph.nodes)):
        return None
    with Tracer(lowering=True) as tracer:
        stand_ins = [tracer.stand_in(Value.of(tensor)) for tensor in given]
        outputs = [tensor._storage for tensor in interpret(graph, stand_ins)]
        ports = [tensor._storage for tensor in stand_ins]
        # Whether an unforced free of an input happens depends on who else holds the input at the time.
        unsure = any(root in ports and not force for root, force, _ in tracer.releases)
        devices = {launch.device for launch in tracer.launches}
        if unsure or len(devices) != 1 or any(root.device not in devices for root, _, _ in tracer.releases):
            return None
        return Recording(devices.pop(), tracer, ports, outputs)


class Recording:
    """A graph's launches as a script, and the allocations that they make."""

    def __init__(self, device: MeshDevice, tracer: Tracer, given: list[Storage], outputs: list[Storage]) -> None:
        places = {root: place for place, root in enumerate(dict.fromkeys([*given, *(each.root for each in outputs)]))}
        ports = list(places)
        self._device = device
        self._script = Script(tracer.launches, ports)
        self._new = [(root.spec, root.spread, root.call) for root in ports[len(given) :]]
        self._written = [(place, ports[place].spread) for place in self._script.written if place < len(given)]
        self._outputs = [
            _Output(places[each.root], None if each.base is None else (each.spec, each.spread)) for each in outputs
        ]
        self._freed: dict[int, list[int]] = {}  # ports, by the number of launches before they are freed
        for root, _, position in tracer.releases:
            if root in places:
                self._freed.setdefault(position, []).append(places[root])
        self._outcomes: dict[object, _Outcome] = {}

    def __call__(self, given: Sequence[Tensor]) -> list[Tensor]:
        device = self._device
        new = [Storage(spec, device, spread, None, call) for spec, spread, call in self._new]
        tensors = [*given, *map(own, new)]
        buffers = [tensor._storage for tensor in tensors]
        freed: list[int] = []
        task = Replay(device, self._script, buffers, functools.partial(self._place, buffers, new, freed, device.memory))
        task.targets = [*new, *(buffers[place] for place, _ in self._written)]
        try:
            device.queue.launch(task)
            freed = [place for places in self._freed.values() for place in places]
            for place, spread in self._written:
                note_write(buffers[place], spread)
            return [
                tensors[port] if part is None else view(tensors[port], part[0], spread=part[1])
                for port, part in self._outputs
            ]
        finally:
            for place in freed:
                release(tensors[place])

    def _place(self, buffers: list[Storage], new: list[Storage], freed: list[int], memory: Memory) -> None:
        """Allocate and free as the calls would. The same free ranges always give the same result, which is cached."""
        allocators = memory.allocators.values()
        is_watched = memory.watchers or admission.watchers or memory.traces.live
        if self._freed or is_watched or memory.lodgers or any(allocator.tree for allocator in allocators):
            self._allocate(buffers, freed, memory)
            return
        state = tuple([tuple(allocator.edges) for allocator in allocators])
        if (outcome := self._outcomes.get(key := (state, self._device.programs.clearings))) is None:
            held = len(memory.live)
            if not self._allocate(buffers, freed, memory) or len(memory.live) > held + len(new) or memory.lodgers:
                return  # the next run must warn again, or will not allocate the same tables
            if len(self._outcomes) == MAX_OUTCOMES:
                self._outcomes.clear()
            places = [(each.address, each.size, memory.live.get(each)) for each in new]
            changed = [each for each, edges in zip(allocators, state, strict=True) if tuple(each.edges) != edges]
            self._outcomes[key] = _Outcome([(each, each.edges[:]) for each in changed], places)
            return
        for allocator, edges in outcome.changed:
            allocator.edges[:] = edges
        for storage, (address, size, allocator) in zip(new, outcome.places, strict=True):
            if size:
                storage.address, storage.size, memory.live[storage] = address, size, allocator

    def _allocate(self, buffers: list[Storage], freed: list[int], memory: Memory) -> bool:
        """Say whether a card would run every launch."""
        real = dict(zip(self._script.ports, buffers, strict=True))
        steps, position, is_sound = self._script.steps, 0, True
        try:
            for position, step in enumerate(steps):
                for place in self._freed.get(position, ()):
                    freed.append(place)
                    memory.free(buffers[place].root)
                launch = copy.copy(step.launch)
                launch.targets, launch.fresh = (_actual(each, real) for each in (launch.targets, launch.fresh))
                if launch.key is not None:
                    launch.inputs = _actual(launch.inputs, real)
                is_sound &= launch.allocate(lambda: None)
                for scratch in step.finished:
                    memory.free(scratch)
        except BaseException as error:
            memory.recover(real.get(each, each) for step in steps[: position + 1] for each in step.launch.fresh)
            if isinstance(error, OpError):
                error.args = (f"{steps[position].launch.call}: {error}",)
            raise
        return is_sound


def _actual(storages: Sequence[Any], real: dict[Storage, Storage]) -> list[Any]:
    """A script's buffers, with the caller's in place of its ports."""
    return [
        real.get(each, each) if each.base is None else real.get(each.root, each).view(each.spec, None)
        for each in storages
    ]
