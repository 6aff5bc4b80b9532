"""Taking a kernel as it is now, for `launch_op`.

`lambda a: a * i / x.shape[0]` is natural to write. Queued as it stands, it would see whatever `i` had become by the
time it ran, and would keep `x` allocated until then.

A kernel *holds* its captured names and its defaults, a `partial` its function and arguments, and a bound method its
function and object. Each stays the object that it is now, unless the kernel assigns the name. Of the things held:

- a dataclass or attrs record that the op was given is copied, and so is any list or array from it, or anything that
  holds one of those, unless the function that holds it assigns an attribute;
- a tensor owns no memory, nor do those in such a copy, or in a list that starts with one;
- a tuple's items are held too, and so is what a function holds, down to `MAX_DEPTH` functions.

All else is read when the kernel runs: module globals, and the contents of any other list, array, record or object. They
are not copied because a kernel may write to them.
"""

from __future__ import annotations

import dataclasses
import dis
import functools
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import attrs

from opreg.calls import thread
from opreg.launch.arguments import map_tensors
from opreg.tensor import Tensor
from opreg.trees import Reach, snapshot
from opreg.trees.forms import PerClass, form_of
from opreg.trees.walks import SCALARS, flatten

MAX_DEPTH = 3  # of functions within functions, counting the kernel; they may refer to one another
_PLAIN_ARGUMENTS = SCALARS | {Tensor}

_is_record = PerClass(
    lambda kind: form_of[kind].reach <= Reach.RECORDS and (dataclasses.is_dataclass(kind) or attrs.has(kind))
)
_holds_nothing = PerClass(
    lambda kind: (
        not (
            kind in (FunctionType, MethodType, functools.partial, tuple)
            or issubclass(kind, Tensor)
            or _is_record[kind]
            or _can_change(kind)
        )
    )
)


def as_it_is_now(value: Any, depth: int = 0, copies_records: bool = True) -> Any:
    """A kernel, or something that one holds, as the rules above leave it."""
    kind = type(value)
    if _holds_nothing[kind]:
        return value
    if kind is FunctionType:
        holds_something = value.__closure__ or value.__defaults__ or value.__kwdefaults__
        # A copy would lose the attributes that a kernel may read from a function that it calls.
        is_copied = holds_something and depth < MAX_DEPTH and not (depth and value.__dict__)
        return _function_now(value, depth + 1) if is_copied else value
    if kind is tuple:
        return tuple([as_it_is_now(each, depth, copies_records) for each in value])
    if kind is functools.partial:
        held = (value.func, value.args, tuple(value.keywords.items()))
        function, args, keywords = as_it_is_now(held, depth, not _assigns_attributes(value.func))
        return functools.partial(function, *args, **dict(keywords))
    if kind is MethodType:
        return MethodType(*as_it_is_now((value.__func__, value.__self__), depth, not _assigns_attributes(value)))
    if isinstance(value, Tensor):
        return _ownerless(value)
    if copies_records and _shares_with_a_given_record(value):
        return value if callable(value) and _assigns_attributes(value.__call__) else map_tensors(_ownerless, value)
    if kind is list and value and isinstance(value[0], Tensor):
        return snapshot(value, Tensor, _ownerless, Reach.CONTAINERS)
    return value


def _shares_with_a_given_record(value: Any) -> bool:
    """Whether the caller could change `value` through a record among the arguments of the ops that it is in."""
    if not thread.arguments:
        return False
    args, kwargs, outer = thread.arguments
    if not outer and _PLAIN_ARGUMENTS.issuperset(map(type, (*args, *kwargs.values()) if kwargs else args)):
        return False  # the usual case, with no walk
    records = [each for each in flatten(thread.arguments, Reach.CONTAINERS)[0] if _is_record[type(each)]]
    return bool(records) and not _changeable_parts(records).isdisjoint(_changeable_parts([value]))


def _changeable_parts(values: list[Any]) -> set[int]:
    found, branches = flatten(values, Reach.RECORDS, Tensor)
    return {id(each) for each in (*found, *(value for value, _, _ in branches)) if _can_change(type(each))}


def _can_change(kind: type) -> bool:
    form = form_of[kind]
    return form.is_array or (form.reach <= Reach.RECORDS and not form.is_frozen)


def _function_now(function: FunctionType, depth: int) -> FunctionType:
    code, cells = function.__code__, list(function.__closure__ or ())
    only_read, copies_records = _habits(code)
    for place in only_read:
        try:
            cells[place] = CellType(as_it_is_now(cells[place].cell_contents, depth, copies_records))
        except ValueError:  # a name that is not bound yet
            continue
    defaults = function.__defaults__ and as_it_is_now(function.__defaults__, depth, copies_records)
    copy = FunctionType(code, function.__globals__, function.__name__, defaults, tuple(cells))
    if function.__kwdefaults__:
        copy.__kwdefaults__ = dict(as_it_is_now(tuple(function.__kwdefaults__.items()), depth, copies_records))
    return copy


def _ownerless(tensor: Tensor) -> Tensor:
    twin = object.__new__(type(tensor))
    twin._storage = tensor._storage
    if type(tensor) is Tensor:
        twin.spec = tensor.spec
    return twin


def _assigns_attributes(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return isinstance(code, CodeType) and not _habits(code)[1]


@functools.lru_cache(maxsize=1024)
def _habits(code: CodeType) -> tuple[tuple[int, ...], bool]:
    """The places of the captured names that `code` never assigns, and whether it leaves every attribute alone too."""
    steps = list(_instructions(code))
    assigned = {step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF")}
    only_read = tuple(place for place, name in enumerate(code.co_freevars) if name not in assigned)
    return only_read, all(step.opname != "STORE_ATTR" for step in steps)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
