"""A result that depends on timing: hold the worker back, change all that a program could, and only then let it run."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import attrs
import numpy as np

from opreg.decorators.golden import without_queue
from opreg.device import MeshDevice
from opreg.launch import map_tensors, tensors_in
from opreg.launch.fences import Fence
from opreg.launch.worker import Task, Turn
from opreg.observe.side_effects import is_library
from opreg.tensor import Tensor
from opreg.testing.effects import Effects
from opreg.testing.trials import Outcome, Trial, on_host, other_values, raised
from opreg.trees import Reach, snapshot
from opreg.trees.forms import attributes_of, form_of
from opreg.trees.walks import flatten

# Only for a body that waits for its own kernel by some means of its own, such as an event, which nothing announces.
POLL_SECONDS, MAX_POLLS = 0.2, 25


class _Gate(threading.Event):
    """A task that keeps the worker until it is set, or until the thread that made it stands still."""

    def __init__(self, gave_way: threading.Event) -> None:
        super().__init__()
        self._caller, self._gave_way = threading.get_ident(), gave_way

    def run(self) -> None:
        before = None
        for _ in range(0 if self._gave_way.is_set() else MAX_POLLS):
            if self.wait(POLL_SECONDS):
                return
            if before == (before := _position(self._caller)):
                break
        self._gave_way.set()


def _position(thread: int) -> object:
    frame = sys._current_frames().get(thread)
    return frame and (frame.f_code, frame.f_lasti)


@attrs.define
class Hold:
    """Keeps workers from all that is queued, except while the program waits for them."""

    was_awaited: bool = False

    @contextmanager
    def on(self, device: MeshDevice) -> Iterator[None]:
        queue, gates, gave_way = device.queue, list[_Gate](), threading.Event()
        worker, put = queue.worker, queue.worker.put

        def shut() -> None:
            gates.append(gate := _Gate(gave_way))
            worker.latest = gate  # or the caller would find the worker idle, and run brief kernels itself
            put(gate)

        def put_or_give_way(task: Task | None, *_: Any) -> None:
            put(task)
            if isinstance(task, Fence | Turn):
                self.was_awaited = True
                gates.pop().set()
                shut()

        with queue.lock:
            shut()
            worker.put = put_or_give_way  # type: ignore[assignment]
        try:
            yield
        finally:
            with queue.lock:
                worker.put = put
                gates.pop().set()
            self.was_awaited |= gave_way.is_set()


def timing_fault(trial: Trial, expected: Outcome, effects: Effects, hold: Hold) -> str | None:
    names = [name for name, value in trial.parameters.items() if any(_changes(value))]
    again = not effects.returns_kept_memory  # a second call is then meant to overwrite the first's result

    def differs(changed: list[str], *, again: bool = False, copied: list[str] | None = None) -> str | None:
        call = functools.partial(_held_call, trial, hold, changed if copied is None else copied, changed, again)
        try:
            return trial.mismatch(trial.run(call), expected)
        except Exception as error:
            return raised(error)

    if not differs(names, again=again):
        return None
    if found := differs([]):
        return f"{found}; the body changes something that queued work reads later, so give the kernel its own copy"
    if again and (found := differs([], again=True)):
        return (
            f"{found}, after a second call was queued; the calls share something that is read on the worker, such as "
            "a global or a buffer, so give each its own"
        )
    for name in names:
        if not differs([], copied=[name]) and (found := differs([name])):  # it may have to be that very object
            return (
                f"{found}, after the caller changed {name}; it is read on the worker, so take what is needed from it "
                "before the launch, or for an auto-launched op make it a dataclass, which the call copies"
            )
    return None


def _held_call(trial: Trial, hold: Hold, copied: list[str], changed: list[str], again: bool, *copies: Tensor) -> Any:
    operation, (args, kwargs) = trial.operation, trial.arguments(copies)
    bound = operation.signature.bind(*args, **without_queue(operation, kwargs))
    for name in copied:
        bound.arguments[name] = snapshot(bound.arguments[name], Tensor, lambda tensor: tensor, Reach.OBJECTS)
    changes = [change for name in changed for change in _changes(bound.arguments[name])]
    with ExitStack() as holding:
        for device in {device.queue: device for device in trial.devices}.values():
            holding.enter_context(hold.on(device))
        result = operation(*bound.args, **bound.kwargs)
        for change in changes:
            with suppress(Exception):  # what is frozen cannot be changed by the program either
                change()
        if again:
            with suppress(Exception):  # the op need not take these arguments, and there may be no room for them
                _call_with_other_arguments(trial)
    map_tensors(on_host, result)  # its own errors are raised, and then those of the second call are dropped
    trial.drain()
    return result


def _call_with_other_arguments(trial: Trial) -> None:
    args, kwargs = trial.arguments(trial.with_values(other_values).copies())
    trial.operation(*map(_other_number, args), **{name: _other_number(each) for name, each in kwargs.items()})


def _other_number(value: Any) -> Any:
    if isinstance(value, float):
        return value * 0.75 or 0.25
    return value - 1 if type(value) is int and value > 1 else value


def _changes(value: Any) -> Iterator[Callable[[], object]]:
    """Each thing that a program could do to the numbers in an argument. Functions and models are taken to stay."""
    found, branches = flatten([value], Reach.RECORDS, Tensor)
    for leaf in list(found):
        if form_of[type(leaf)].reach == Reach.OBJECTS and not callable(leaf) and not is_library(type(leaf)):
            inner, holders = flatten([leaf], Reach.OBJECTS, Tensor)
            if not tensors_in(inner):
                found, branches = found + inner, branches + holders
    for array in found:
        if form_of[type(array)].is_array and (not isinstance(array, np.ndarray) or array.flags.writeable):
            yield functools.partial(_add_one, array)
    for holder, _, _ in branches:
        items = holder.items() if isinstance(holder, dict) else enumerate(holder) if isinstance(holder, list) else ()
        attributes = () if form_of[type(holder)].is_frozen else attributes_of(holder).items()
        for assign, pairs in (("__setitem__", items), ("__setattr__", attributes)):
            for key, number in pairs:
                if isinstance(number, int | float) and not str(key).startswith("_"):
                    other = not number if isinstance(number, bool) else number + 1
                    yield functools.partial(getattr(holder, assign), key, other)


def _add_one(array: Any) -> None:
    array[...] = array + 1
