"""Recorded launches, which the worker runs again as one task."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from opreg.device import MeshDevice, MeshKernel
from opreg.device.executor import conformed
from opreg.errors import OutOfMemoryError
from opreg.launch.tasks import NO_PROGRAM, Launch, fail, followers
from opreg.tensor.storage import Storage


class Step(NamedTuple):
    """A launch, and the scratch buffers that it is the last to use.

    The other fields are a short cut for a kernel of one or two operands that fills one scratch buffer.
    """

    launch: Launch
    finished: list[Storage]
    kernel: Any
    first: Any
    second: Any
    target: Any
    spec: Any
    rounded: bool


class Script:
    """Launches on buffers of its own. Each of `ports` stands for a buffer given at each run; the rest are scratch.

    One worker runs it, one run at a time, so the same stand-ins serve every run.
    """

    def __init__(self, launches: Sequence[Launch], ports: Sequence[Storage]) -> None:
        self._own: dict[Storage, Storage] = {}
        self.ports = [self._stand_in(port) for port in ports]
        for port in self.ports:
            port.whole_on = None  # it becomes a view
        copies = [self._copy(launch) for launch in launches]
        shared = set(self.ports)
        last = {each.root: place for place, launch in enumerate(copies) for each in (*launch.sources, *launch.targets)}
        self.steps = [_step(launch) for launch in copies]
        for root, place in last.items():
            if root not in shared and root.device is not None:
                self.steps[place].finished.append(root)
        first = next((launch.call for launch in copies), None)
        self.call = first and first.outermost._replace(name="replay")
        self.bytes = max((launch.bytes for launch in copies), default=0)
        written = {each.root for launch in copies for each in launch.targets if each not in launch.fresh}
        self.written = [place for place, port in enumerate(self.ports) if port in written]
        # Two ports may be given the same buffer, so a write to any of them means that none can be read ahead.
        steady = set() if self.written else shared.difference(each for launch in copies for each in launch.fresh)
        operands = {each for step in self.steps if step.kernel for each in step.launch.sources}
        self._read_ahead = [each for each in operands if each.root in steady]
        self._own.clear()

    def _stand_in(self, storage: Storage) -> Storage:
        if storage.device is None:
            return storage
        if storage not in self._own:
            base = None if storage.base is None else self._stand_in(storage.base)
            self._own[storage] = Storage(storage.spec, storage.device, storage.spread, base, storage.call)
        return self._own[storage]

    def _copy(self, launch: Launch) -> Launch:
        ours = copy.copy(launch)
        ours.sources, ours.targets, ours.fresh = (
            [self._stand_in(each) for each in group] for group in (launch.sources, launch.targets, launch.fresh)
        )
        if launch.key is not None:
            ours.inputs = [self._stand_in(each) for each in launch.inputs]
        if launch.fresh is launch.targets:  # which is how a launch knows its quickest case
            ours.fresh = ours.targets
        return ours

    def run(self, buffers: Sequence[Storage]) -> None:
        """Run each launch. As in eager code, one that fails spoils only what is computed from it."""
        for port, buffer in zip(self.ports, buffers, strict=True):
            port.base = buffer
        for source in self._read_ahead:
            source.value = source.load()
        is_quick = not followers
        for launch, finished, kernel, first, second, target, spec, rounded in self.steps:
            if (
                is_quick
                and kernel
                and type(first.value) is ndarray
                and (second is None or type(second.value) is ndarray)
            ):
                try:
                    target.value = conformed(
                        kernel(first.value) if second is None else kernel(first.value, second.value), spec, 0, rounded
                    )
                except BaseException as error:
                    fail(error, launch.call, launch.targets, launch.device)
            else:
                launch.run()
            for scratch in finished:
                scratch.value = scratch.shadow = None
        for source in self._read_ahead:
            source.value = None
        for port in self.ports:
            port.base = None


def _step(launch: Launch) -> Step:
    ordinary = (
        launch.fresh is launch.targets and launch.coords is None and not isinstance(launch.kernel, MeshKernel | None)
    )
    if not (
        ordinary and launch.shares_runs and len(launch.sources) in (1, 2) and launch.fresh and launch.fresh[0].whole_on
    ):
        return Step(launch, [], None, None, None, None, None, False)
    first, second, *_ = *launch.sources, None
    return Step(launch, [], launch.kernel, first, second, launch.fresh[0], launch.fresh[0].spec, launch.plan.rounded)


class Replay(Launch):
    """One run of a script. If it needs memory, `place` takes that."""

    __slots__ = ("buffers", "place", "script")

    def __init__(
        self, device: MeshDevice, script: Script, buffers: Sequence[Storage], place: Callable[[], None] | None = None
    ) -> None:
        super().__init__(device, NO_PROGRAM, None, (), (), (), script.call)
        self.bytes = script.bytes
        self.script = script
        self.buffers = buffers
        self.place = place

    def allocate(self, collect_garbage: Callable[[], None]) -> bool:
        if self.device.memory.is_pretending:
            self.script = Script([], self.buffers)
        if self.place is not None:
            try:
                self.place()
            except OutOfMemoryError:
                collect_garbage()
                self.place()
        return True

    def compute(self) -> None:
        self.script.run(self.buffers)
