"""What the values of each class hold, and the one way to take a value apart and to put a copy of it together."""

from __future__ import annotations

import dataclasses
import enum
import pathlib
import struct
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

T = TypeVar("T")

CONTAINERS = (tuple, list, OrderedDict, defaultdict, dict, deque, set, frozenset)
CONSTANTS = (int, str, bytes, range, enum.Enum, np.dtype, pathlib.PurePath)  # `==` is exact within each class
_MAX_CLASSES = 4096  # a program may make classes without end
_REFUSE_ASSIGNMENT: Any = attrs.make_class("Frozen", [], frozen=True).__setattr__

leaf_classes: set[type] = set()


class Reach:
    """How far a walk goes. Each takes in those before it. They are plain numbers because an enum is slow to read."""

    CONTAINERS = 0  # the items of the standard containers and of their subclasses
    FIELDS = 1  # the declared fields of dataclasses
    RECORDS = 2  # every attribute of those, of attrs classes, and of any object that has `==` and no hash
    OBJECTS = 3  # the attributes of any object whose class is written in Python


class Form(NamedTuple):
    reach: float = float("inf")  # the least that looks inside
    container: Any = None  # the standard container that the class is derived from
    fields: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()
    has_dict: bool = False
    is_frozen: bool = True
    is_array: bool = False
    is_shareable: bool = True  # whether it matters that two places hold the same one, as it does not for tuples


class PerClass(dict[type, T]):
    """What `decide` says of each class, asked once."""

    def __init__(self, decide: Callable[[Any], T]) -> None:
        self._decide = decide

    def __missing__(self, kind: type) -> T:
        if len(self) > _MAX_CLASSES:
            self.clear()
        return self.setdefault(kind, self._decide(kind))


def register_leaf(kind: type[T]) -> type[T]:
    """Declare that no walk looks inside a `kind`, and that its `==` is exact: it is its own key, and is not copied."""
    leaf_classes.add(kind)
    return kind


def torch_name(name: str) -> Any:
    """`torch.<name>`, or if PyTorch is not loaded, something that nothing is an instance of."""
    return getattr(sys.modules.get("torch"), name, ())


def _form(kind: Any) -> Form:
    if issubclass(kind, (np.ndarray, bytearray, torch_name("Tensor"))):
        return Form(is_frozen=False, is_array=True)
    container = next((each for each in CONTAINERS if issubclass(kind, each)), None)
    if issubclass(kind, (*leaf_classes, *CONSTANTS)) or (not container and _has_hidden_state(kind)):
        return Form()
    has_dict, slots = bool(kind.__dictoffset__), _slots(kind)
    reach = Reach.RECORDS if kind.__hash__ is None else Reach.OBJECTS
    fields: tuple[str, ...] = ()
    is_frozen = container in (tuple, frozenset) and not has_dict
    if hasattr(kind, "__dataclass_fields__"):
        reach, is_frozen = Reach.FIELDS, kind.__dataclass_params__.frozen
        fields = tuple(field.name for field in dataclasses.fields(kind))
    elif attrs.has(kind):
        reach, is_frozen = Reach.RECORDS, kind.__setattr__ is _REFUSE_ASSIGNMENT
        slots = [name for name in slots if name != "_attrs_cached_hash"]  # it is filled on first use
    if container:
        return Form(Reach.CONTAINERS, container, fields, tuple(slots), has_dict, is_frozen, is_shareable=not is_frozen)
    return Form(reach, None, fields, tuple(slots), has_dict, is_frozen)


def _slots(kind: type) -> list[str]:
    members = (each for owner in kind.__mro__ if "__slots__" in vars(owner) for each in vars(owner).items())
    return [name for name, member in members if type(member) is MemberDescriptorType]


def _has_hidden_state(kind: type) -> bool:
    """Whether an instance is more than its attributes: it is larger, as one made in C is, or it can have none."""
    slots = _slots(kind)
    pointers = len(slots) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    is_larger = kind.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")
    return is_larger or not (slots or kind.__dictoffset__ or attrs.has(kind) or dataclasses.is_dataclass(kind))


form_of = PerClass(_form)


def attributes_of(value: Any) -> dict[str, Any]:
    """The attributes that `value` itself stores."""
    form = form_of[type(value)]
    found = dict(vars(value)) if form.has_dict and vars(value) is not value else {}
    for name in form.slots:
        try:
            found[name] = object.__getattribute__(value, name)
        except AttributeError:  # it has not been set
            continue
    return found


def parts(value: Any, form: Form, reach: int) -> tuple[list[Any], dict[str, Any]]:
    """The items and the attributes that a walk visits. A subclass's own methods are not trusted to list them."""
    base, items = form.container, []
    if base not in (None, set, frozenset):  # like a dict's keys, a set's members are compared and never replaced
        items = list(base.values(value) if isinstance(value, dict) else base.__iter__(value))
    named = attributes_of(value) if reach > Reach.CONTAINERS and (form.has_dict or form.slots) else {}
    if reach == Reach.FIELDS:
        named = {name: named[name] for name in form.fields if name in named}
    return items, named


def rebuilt(value: Any, form: Form, reach: int, convert: Callable[[Any], Any], copies: dict[int, Any]) -> Any:
    """A copy of `value` with each part converted. It calls no constructor, since a subclass may have its own."""
    kind, base = type(value), form.container
    items, named = parts(value, form, reach)
    if base is tuple or base is frozenset:
        items = [*map(convert, items)] if base is tuple else value
        try:
            copy = base.__new__(kind, items)
        except TypeError:  # a tuple that is defined in C, such as the result of `torch.max`
            copy = kind(items)
    else:
        copy = (base or (SimpleNamespace if isinstance(value, SimpleNamespace) else object)).__new__(kind)
    copies[id(value)] = copy  # before it is filled, since its parts may refer back to it
    if isinstance(copy, dict):
        base.__init__(copy, *([value.default_factory] if base is defaultdict else []))
        for key, item in zip(base.keys(value), items, strict=True):
            base.__setitem__(copy, key, convert(item))
    elif base in (list, deque, set):
        base.__init__(copy, value if base is set else map(convert, items), *([value.maxlen] if base is deque else []))
    if form.has_dict and vars(value) is value:  # a dict whose keys are its attributes
        object.__setattr__(copy, "__dict__", copy)
    for name, held in attributes_of(value).items():
        store = object.__setattr__ if name in form.slots else _put_in_dict
        store(copy, name, convert(held) if name in named else held)
    return copy


def _put_in_dict(holder: Any, name: str, value: Any) -> None:
    vars(holder)[name] = value
