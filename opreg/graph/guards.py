"""Which attributes a compiled function read while it was traced, and whether they still hold the same.

An object cannot be compared whole: it may have a counter that changes at every call, and weights that this function
never uses. So its class is made to report each read, for as long as the trace lasts.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any, NamedTuple

from opreg.forking import new_lock
from opreg.graph.tracer import is_traced
from opreg.tensor import Tensor
from opreg.trees import Reach
from opreg.trees.forms import attributes_of, form_of
from opreg.trees.keys import identity_key, keys_of, structure_key
from opreg.trees.walks import flatten

_MISSING = object()


class Guard(NamedTuple):
    """What a graph assumes of one attribute."""

    holder: Any  # the object, or its place among those of a call's arguments
    name: str
    describe: Callable[[Any], Hashable]
    allowed: tuple[Hashable, ...]  # the results of `describe` that pass
    known: Any  # this very object passes without being described


def all_hold(guards: list[Guard], holders: Sequence[Any]) -> bool:
    for holder, name, describe, allowed, known in guards:
        value = getattr(holders[holder] if type(holder) is int else holder, name, _MISSING)
        if value is not known and describe(value) not in allowed:
            return False
    return True


def is_object(value: Any) -> bool:
    """Whether `value` has attributes that can be watched."""
    form = form_of[type(value)]
    return form.reach <= Reach.OBJECTS and bool(form.has_dict or form.slots) and not isinstance(value, Tensor)


def _state(value: Any) -> Hashable:
    """Arrays count by identity here: to read a model's host weights at each call would cost more than the call."""
    found, branches = flatten([value])
    found = [identity_key(each) if form_of[type(each)].is_array else each for each in found]
    return structure_key(branches), keys_of(found)


def _weights(watched: Container[int], value: Any) -> Hashable:
    """Which real tensors and arrays are in `value`, and which of the `watched` objects, since those may hold more."""
    return tuple(
        identity_key(leaf)
        for leaf in flatten([value])[0]
        if (isinstance(leaf, Tensor) and not is_traced(leaf)) or form_of[type(leaf)].is_array or id(leaf) in watched
    )


class Reads:
    """Notes what this thread reads of the objects that it is told to watch, and of those that they lead to."""

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._watched: dict[int, tuple[Any, int | None, dict[str, Any]]] = {}  # each with its place and attributes
        self._first_seen: dict[tuple[int, str], tuple[Hashable, Hashable]] = {}  # the state and the weights
        self._last_missing = ""

    @contextmanager
    def watching(self, function: Any, holders: Sequence[Any]) -> Iterator[None]:
        """Watch the holders among a call's arguments, whose fields are known already, and the function's own object."""
        with self._undo:
            for place, holder in enumerate(holders):
                self._watch(holder, place)
            self._watch(function)
            self._undo.callback(setattr, _thread, "reads", _thread.reads)
            _thread.reads = self
            yield

    def _watch(self, value: Any, place: int | None = None) -> None:
        if type(value) is MethodType:
            self._watch(value.__self__)
        elif type(value) is functools.partial:
            for held in (value.func, *value.args, *value.keywords.values()):
                self._watch(held)
        elif is_object(value) and id(value) not in self._watched:
            self._watched[id(value)] = value, place, attributes_of(value)
            try:
                self._undo.enter_context(_reporting(type(value)))
            except TypeError:  # a class that cannot be changed, such as `SimpleNamespace`
                self._note_all(value)

    def on_read(self, holder: Any, name: str, reader: str) -> None:
        """`reader` is the name of the function that reads."""
        if id(holder) not in self._watched or name == "__class__":
            return
        kind = type(holder)
        if name == "__dict__":
            if reader == "__getattr__":  # as a PyTorch module finds its submodules
                self._note(holder, self._last_missing)
            elif reader not in ("__setattr__", "__delattr__"):
                self._note_all(holder)
        elif name in (now := attributes_of(holder)):
            if now[name] is self._watched[id(holder)][2].get(name, _MISSING):  # otherwise the function set it
                self._note(holder, name)
        elif not hasattr(kind, name) and hasattr(kind, "__getattr__"):
            self._last_missing = name
        elif name in form_of[kind].slots or not hasattr(getattr(kind, name, None), "__get__"):  # not a method
            self._note(holder, name)

    def _note_all(self, holder: Any) -> None:
        for name in self._watched[id(holder)][2]:
            self._note(holder, name)

    def _note(self, holder: Any, name: str) -> None:
        place = self._watched[id(holder)][1]
        if (id(holder), name) in self._first_seen or (place is not None and name in form_of[type(holder)].fields):
            return
        value = getattr(holder, name, _MISSING)
        for leaf in flatten([value])[0]:
            self._watch(leaf)
        self._first_seen[id(holder), name] = _state(value), _weights(self._watched, value)

    def guards(self) -> Iterator[Guard]:
        """One for each attribute that was read, once the watch has ended."""
        weights_in = functools.partial(_weights, set(self._watched))
        for (identity, name), (state, weights) in self._first_seen.items():
            holder, place, _ = self._watched[identity]
            value, where = getattr(holder, name, _MISSING), holder if place is None else place
            if _state(value) == state:
                is_constant = all(form_of[type(branch)].is_frozen for branch, _, _ in flatten([value])[1])
                yield Guard(where, name, _state, (state,), value if is_constant else object())
            else:  # the function changes it, as it would a counter, so only the weights in it matter
                yield Guard(where, name, weights_in, (weights, weights_in(value)), object())


class _ThreadState(threading.local):
    reads: Reads | None = None


_thread = _ThreadState()
_lock = new_lock()
_watchers: Counter[type] = Counter()
_own_getters: dict[type, Any] = {}


@contextmanager
def _reporting(kind: Any) -> Iterator[None]:
    """Make instances of `kind` report their reads. Traces on several threads may overlap, so the last one undoes it."""
    get = kind.__getattribute__

    def report(holder: Any, name: str) -> Any:
        if (reads := _thread.reads) is not None:
            _thread.reads = None  # what it reads in turn does not count
            try:
                reads.on_read(holder, name, sys._getframe(1).f_code.co_name)
            finally:
                _thread.reads = reads
        return get(holder, name)

    with _lock:
        if not _watchers[kind]:
            own = vars(kind).get("__getattribute__")
            type.__setattr__(kind, "__getattribute__", report)
            _own_getters[kind] = own
        _watchers[kind] += 1
    try:
        yield
    finally:
        with _lock:
            _watchers[kind] -= 1
            if not _watchers[kind]:
                del _watchers[kind]
                type.__delattr__(kind, "__getattribute__")
                if (own := _own_getters.pop(kind)) is not None:
                    type.__setattr__(kind, "__getattribute__", own)
