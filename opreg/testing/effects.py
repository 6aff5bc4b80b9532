"""What a call does to buffers, against what its op declares."""

from __future__ import annotations

import enum
import threading
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from opreg.calls import Call
from opreg.decorators.destinations import may_write
from opreg.decorators.golden import without_queue
from opreg.decorators.operation import Args, Kwargs
from opreg.device import MeshDevice, MeshKernel
from opreg.launch import tensors_in
from opreg.launch.buffers import stored
from opreg.launch.taps import taps
from opreg.launch.tasks import Launch
from opreg.observe import side_effects
from opreg.tensor import Tensor, TensorSpec
from opreg.tensor.storage import Storage, every_shard
from opreg.testing.trials import Outcome, Trial, inequality, on_host
from opreg.trees import exact_key, leaves


@attrs.define(eq=False)
class Effects:
    """A `Tap` that notes what one call does, and lets it all go ahead.

    Attributes:
        launches: All but the copies of the arguments. They keep no memory allocated.
        written: The places among the trial's tensors of those that a launch writes to.
        tampered: The same for those whose very array a kernel has changed or made writable.
        reads: Where each tensor is whose values the call reads; `None` is the host.
        draws: Whether a kernel can reach a source of random numbers, and its op is not pure.
        changes_arguments: Whether the body changes a record that it is given.
        returns_kept_memory: Whether an output lies in a tensor that is older than the call, and no argument.
    """

    trial: Trial
    launches: list[Launch] = attrs.Factory(list)
    written: set[int] = attrs.Factory(set)
    tampered: set[int] = attrs.Factory(set)
    reads: set[MeshDevice | None] = attrs.Factory(set)
    draws: bool = False
    changes_arguments: bool = False
    returns_kept_memory: bool = False
    _thread: int = attrs.Factory(threading.get_ident)
    copies_by_op: bool = False

    def call(self, *copies: Tensor) -> Any:
        """`Trial.call`, noting its launches and its reads."""
        return self._make(*self.trial.arguments(copies))

    def watch(self, *copies: Tensor) -> Any:
        """The same, noting all the rest too."""
        before, arguments = list(map(on_host, copies)), self.trial.arguments(copies)
        key = exact_key(arguments)
        result = self._make(*arguments)
        for device in self.trial.devices:
            device.queue.wait(device)
        self.changes_arguments = key != exact_key(arguments)
        roots = [tensor._storage.root for tensor in copies]
        targets = {each.root for launch in self.launches for each in launch.targets}
        self.written = {place for place, root in enumerate(roots) if root in targets}
        known = {*roots, *(each for launch in self.launches for each in launch.fresh)}
        outputs = [tensor._storage.root for tensor in tensors_in([result]) if tensor.device() is not None]
        self.returns_kept_memory = not known.issuperset(outputs)
        self.tampered = {place for place, host in enumerate(before) if _is_tampered(host, self.trial.values[place])}
        return result

    def _make(self, args: Args, kwargs: Kwargs) -> Any:
        taps.append(self)
        try:
            return self.trial.operation(*args, **kwargs)
        finally:
            taps.remove(self)

    @property
    def reads_device(self) -> bool:
        return any(device is not None for device in self.reads)

    @property
    def is_collective(self) -> bool:
        return any(isinstance(launch.kernel, MeshKernel) for launch in self.launches)

    @property
    def calls(self) -> list[Call]:
        return [launch.call for launch in self.launches if launch.call is not None]

    @property
    def made(self) -> list[TensorSpec]:
        return [each.spec for launch in self.launches for each in launch.fresh]

    def claims(self, device: MeshDevice | None) -> bool:
        return threading.get_ident() == self._thread

    def stand_for_op(self) -> None:
        return None

    def launch(self, task: Launch) -> Launch:
        self.launches.append(task)
        self.draws = self.draws or not side_effects.watch(task)()
        return task

    def view(self, source: Storage, view: Storage) -> None:
        pass

    def read(self, storage: Storage) -> None:
        self.reads.add(storage.device)

    def release(self, storage: Storage, force: bool) -> bool:
        return True


def _is_tampered(given: Tensor, original: Tensor) -> bool:
    is_writable = any(isinstance(array, np.ndarray) and array.flags.writeable for array in every_shard(stored(given)))
    return is_writable or inequality(given, original) is not None


def has_changed(trial: Trial, outcome: Outcome, place: int) -> str | None:
    after = outcome.inputs[place]
    return "it was deallocated" if after is None else inequality(after, trial.values[place])


def undeclared_write(trial: Trial, outcome: Outcome, effects: Effects) -> str | None:
    """Which input the call changed or freed, that its op may not."""
    places = {id(tensor): place for place, tensor in enumerate(trial.tensors)}
    named = [(name, places[id(each)]) for name, value in trial.parameters.items() for each in tensors_in([value])]
    allowed = {place for name, place in named if may_write(trial.operation, name, is_returned=place in outcome.owners)}
    for name, place in named:
        if place in effects.tampered:
            return (
                f"{name}: a kernel wrote to its array, which other tensors may share; "
                "have the kernel return new values, and launch it with out= to store them"
            )
        if place in allowed:
            continue
        found = has_changed(trial, outcome, place)
        if found or place in effects.written:
            found = found or "it was written to, though with the values that it had"
            return f"{name}: {found}; if that is meant, register the op with writes={name!r}"
    return None


def missing_write(trial: Trial, outcome: Outcome, effects: Effects) -> str | None:
    """Which declared parameter the call left alone, though no argument could have told it to."""
    operation, places = trial.operation, {id(tensor): place for place, tensor in enumerate(trial.tensors)}
    defaults = {name: each.default for name, each in operation.signature.parameters.items()}
    options = defaults | trial.parameters
    has_flag = bool(leaves(bool, options))
    has_choice = bool(leaves((str, enum.Enum, type(None)), (options, defaults)))
    has_choice |= effects.reads_device or any(type(each) in (list, tuple) and not each for each in options.values())
    for name in () if has_flag else operation.writes or ():
        given = [places[id(each)] for each in tensors_in([trial.parameters.get(name)]) if each.spec.volume]
        is_touched = any(place in effects.written or has_changed(trial, outcome, place) for place in given)
        # An optional tensor is there only to be written. Any other may be needed as it is, and be handed back so.
        may_stay = defaults[name] is not None and (has_choice or not set(given).isdisjoint(outcome.owners))
        if given and not is_touched and not may_stay and not _writes_with_other_numbers(trial, given):
            return (
                f"{name}: the call neither wrote to it nor freed it; launch with out={name}, or take it out of writes="
            )
    return None


def _writes_with_other_numbers(trial: Trial, places: list[int]) -> bool:
    """As an update does that is skipped when its rate is zero."""
    call = trial.operation.signature.bind(*trial.args, **without_queue(trial.operation, trial.kwargs))
    call.apply_defaults()
    numbers = {name: each for name, each in call.arguments.items() if isinstance(each, int | float)}
    for times, plus in ((1, 1), (1, -1), (0, 0)) if numbers else ():
        call.arguments |= {name: number * times + plus for name, number in numbers.items()}
        other = attrs.evolve(trial, args=call.args, kwargs=call.kwargs)
        with suppress(Exception):  # it need not take them
            other.run((effects := Effects(other)).watch)
            if not effects.written.isdisjoint(places):
                return True
    return False
