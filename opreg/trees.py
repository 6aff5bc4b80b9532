"""Nested values: finding and replacing what is in them, copying them, and telling them apart exactly.

Each class is sorted once into a `Form`, which all the functions here read, so they agree on what a value holds.
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import operator
import pathlib
import struct
import sys
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

T = TypeVar("T")
Key = Callable[[Any], Hashable]

# How far a walk goes. Each reach takes in those before it.
CONTAINERS = 0  # tuples, lists, dicts, sets and deques, with their subclasses
FIELDS = 1  # the fields of records: dataclasses, attrs classes and namespaces
RECORDS = 2  # the other attributes of all those, and of any object that has `==` and no hash
OBJECTS = 3  # the attributes of any object of a Python class
_NEVER = 4

_CONTAINERS = (tuple, list, OrderedDict, defaultdict, dict, deque, set, frozenset)
_KEYED_BY_REPR = (
    *(int, float, complex, str, bytes, range, np.dtype, decimal.Decimal, pathlib.PurePath),
    *(datetime.date, datetime.time, datetime.timedelta),
)
_MAX_CLASSES = 4096  # a program may make classes without end


class Form(NamedTuple):
    """What the values of one class hold."""

    reach: int = _NEVER  # the least that looks inside
    container: Any = None  # the standard container that the class is, or is derived from
    fields: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()
    has_dict: bool = False
    is_frozen: bool = True
    is_array: bool = False


class _PerClass(dict[type, T]):
    """What `decide` says of each class, asked once."""

    def __init__(self, decide: Callable[[Any], T]) -> None:
        self._decide = decide

    def __missing__(self, kind: type) -> T:
        if len(self) > _MAX_CLASSES:
            self.clear()
            _own_keys.intersection_update(_declared)
        found = self[kind] = self._decide(kind)
        return found


_declared: set[type] = {int, str, type(None)}
_own_keys = set(_declared)  # the classes met so far whose values are their own keys


def register_leaf(kind: type[T]) -> type[T]:
    """Declare that no walk looks inside a `kind`, and that its `==` is exact: it is its own key, and is not copied."""
    _declared.add(kind)
    _own_keys.add(kind)
    return kind


def _form(kind: Any) -> Form:
    if issubclass(kind, (np.ndarray, bytearray)) or _is_torch(kind, "Tensor"):
        return Form(is_frozen=False, is_array=True)
    if issubclass(kind, (*_declared, *_KEYED_BY_REPR, enum.Enum)):
        return Form()
    container = next((each for each in _CONTAINERS if issubclass(kind, each)), None)
    slots = tuple(
        name
        for owner in kind.__mro__
        if "__slots__" in vars(owner)
        for name, member in vars(owner).items()
        # What attrs adds to a class's fields are caches, which are filled on first use.
        if type(member) is types.MemberDescriptorType
        and ("__attrs_attrs__" not in vars(owner) or name in attrs.fields_dict(owner))
    )
    is_frozen = container in (tuple, frozenset) and not kind.__dictoffset__
    fields: tuple[str, ...] = ()
    if dataclasses.is_dataclass(kind):
        fields, is_frozen = tuple(each.name for each in dataclasses.fields(kind)), kind.__dataclass_params__.frozen  # type: ignore[union-attr]
    elif attrs.has(kind):
        fields, is_frozen = tuple(attrs.fields_dict(kind)), kind.__setattr__ is _Same.__setattr__
    if container:
        reach = CONTAINERS
    elif _has_hidden_state(kind):
        return Form()
    elif dataclasses.is_dataclass(kind) or attrs.has(kind) or issubclass(kind, types.SimpleNamespace):
        reach = FIELDS
    else:
        reach = RECORDS if kind.__hash__ is None else OBJECTS
    return Form(reach, container, fields, slots, bool(kind.__dictoffset__), is_frozen)


def _has_hidden_state(kind: type) -> bool:
    """Whether an instance is larger than its attributes account for, as one of a class written in C is."""
    members = [each for owner in kind.__mro__ if "__slots__" in vars(owner) for each in vars(owner).values()]
    pointers = sum(type(each) is types.MemberDescriptorType for each in members)
    pointers += (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    is_empty = not pointers and not kind.__dictoffset__ and "__slots__" not in vars(kind)  # such as `object()`
    return is_empty or kind.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")


def _is_torch(kind: type, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get("torch"), name, ()))


forms = _PerClass(_form)


# Taking a value apart


def attributes_of(value: Any) -> dict[str, Any]:
    """The attributes that `value` itself stores."""
    form = forms[type(value)]
    found = dict(vars(value)) if form.has_dict and vars(value) is not value else {}
    for name in form.slots:
        try:
            found[name] = object.__getattribute__(value, name)
        except AttributeError:
            continue
    return found


def _parts(value: Any, form: Form, reach: int) -> tuple[list[Any], dict[str, Any]]:
    """The items and the attributes that a walk visits. A subclass's own methods are not trusted to list them."""
    base = form.container
    if base is None or base is set or base is frozenset:
        items = []
    else:
        items = list(base.values(value) if isinstance(value, dict) else base.__iter__(value))
    if reach == CONTAINERS or not (form.has_dict or form.slots):
        return items, {}
    named = attributes_of(value)
    if reach == FIELDS and not isinstance(value, types.SimpleNamespace):
        named = {name: named[name] for name in form.fields if name in named}
    return items, named


def leaves(kind: type[T], tree: Any, reach: int = RECORDS) -> list[T]:
    """Each `kind` in `tree`, in order."""
    found: list[T] = []
    _gather((tree,), kind, reach, found, set())
    return found


def _gather(values: Iterable[Any], kind: type, reach: int, found: list[Any], seen: set[int]) -> None:
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif type(value) is tuple:
            _gather(value, kind, reach, found, seen)
        elif (form := forms[type(value)]).reach <= reach and id(value) not in seen:
            seen.add(id(value))
            items, named = _parts(value, form, reach)
            _gather((*items, *named.values()), kind, reach, found, seen)


# Copies


def map_leaves(kind: type[T], function: Callable[[T], Any], tree: Any, reach: int = RECORDS) -> Any:
    """`tree` with `function` applied to each `kind` in it. Containers are copied, and so is whatever holds a `kind`."""
    return _Copier(kind, function, reach, is_snapshot=False).copy(tree)


def snapshot(tree: T, kind: Any = (), function: Any = None, *, reach: int = RECORDS, arrays: bool = True) -> T:
    """`tree` as it is now: whatever could change later is copied, and `function` is applied to each `kind`.

    Objects that are beyond `reach` are shared with the original, and so are arrays unless `arrays` is set.
    """
    return _Copier(kind, function, reach, True, arrays).copy(tree)  # type: ignore[no-any-return]


@attrs.define
class _Copier:
    """Copies without calling a constructor, which a subclass may have changed. What was shared stays shared."""

    kind: Any
    function: Callable[[Any], Any]
    reach: int
    is_snapshot: bool
    arrays: bool = False
    copies: dict[int, Any] = attrs.Factory(dict)

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, self.kind):
            return self.function(value)
        if kind is tuple:
            copied = [each if type(each) in _SCALARS else self.copy(each) for each in value]
            return value if all(map(operator.is_, copied, value)) else tuple(copied)
        form = forms[kind]
        if form.reach > self.reach:
            return _array_copy(value) if form.is_array and self.arrays else value
        if id(value) in self.copies:
            return self.copies[id(value)]
        if kind is list:
            result = self.copies[id(value)] = []
            result += [each if type(each) in _SCALARS else self.copy(each) for each in value]
            return result
        if not (form.container or self.is_snapshot or leaves(self.kind, value, self.reach)):
            return value
        return self._rebuilt(value, form)

    def _rebuilt(self, value: Any, form: Form) -> Any:
        kind, base = type(value), form.container
        items, named = _parts(value, form, self.reach)
        if base is tuple or base is frozenset:
            copied = [*map(self.copy, items)]
            if form.is_frozen and all(map(operator.is_, copied, items)):
                return value
            try:
                result = base.__new__(kind, copied if base is tuple else value)
            except TypeError:  # a tuple that is defined in C, such as the result of `torch.max`
                result = kind(copied)
            self.copies[id(value)] = result
        else:  # it is noted while empty, since what it holds may refer back to it
            root: Any = base or (types.SimpleNamespace if isinstance(value, types.SimpleNamespace) else object)
            result = self.copies[id(value)] = root.__new__(kind)
            if base:
                _fill(result, value, base, [*map(self.copy, items)])
        changed = {name: self.copy(each) for name, each in named.items()}
        if form.is_frozen and not base and all(map(operator.is_, changed.values(), named.values())):
            result = self.copies[id(value)] = value
        elif form.has_dict and vars(value) is value:  # a dict whose keys are its attributes
            object.__setattr__(result, "__dict__", result)
        else:
            for name, each in (attributes_of(value) | changed).items():
                if name in form.slots:
                    object.__setattr__(result, name, each)
                else:
                    vars(result)[name] = each
        return result


_SCALARS = frozenset({int, float, bool, str, type(None)})


def _fill(empty: Any, original: Any, base: Any, items: list[Any]) -> None:
    if isinstance(original, dict):
        if base is defaultdict:
            base.__init__(empty, original.default_factory)  # type: ignore[attr-defined]
        for key, item in zip(base.keys(original), items, strict=True):
            base.__setitem__(empty, key, item)
    elif base is deque:
        base.__init__(empty, items, original.maxlen)
    else:
        base.__init__(empty, original if base is set else items)


def _array_copy(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        may_change = any(isinstance(each, np.ndarray) and each.flags.writeable for each in (array, array.base))
        return array.copy() if may_change else array
    return array.copy() if isinstance(array, bytearray) else array.clone()


# Keys. A tuple's key is the keys of its items. Any other key that is a tuple starts with a class, and a class's own
# key is not the class, so the two cannot be confused.


def exact_key(tree: Any) -> Hashable:
    """A key that is equal only for values that no op could tell apart, so not for 1, 1.0 and True, or 0.0 and -0.0.

    Later changes to `tree` do not reach the key. An object that compares by identity, or that cannot be seen into,
    is keyed by its identity and kept alive.
    """
    if type(tree) is tuple and _own_keys.issuperset(map(type, tree)):
        return tree
    try:
        return _keyers[type(tree)](tree)
    except RecursionError:  # it contains itself
        return key_with(exact_key, tree)


def key_with(of_leaf: Key, tree: Any, reach: int = RECORDS, entered: list[Any] | None = None) -> Hashable:
    """A key in which `of_leaf` speaks for all that is beyond `reach`. Each value looked into is added to `entered`."""
    return _walked_key(tree, of_leaf, reach, {}, [] if entered is None else entered)


def _walked_key(value: Any, of_leaf: Key, reach: int, places: dict[int, int], entered: list[Any]) -> Hashable:
    kind = type(value)
    if kind is tuple:
        return tuple([_walked_key(each, of_leaf, reach, places, entered) for each in value])
    form = forms[kind]
    if form.reach > reach:
        return of_leaf(value)
    if not form.is_frozen or form.container is None:
        if id(value) in places:
            return object, places[id(value)]
        places[id(value)] = len(places)
    entered.append(value)
    items, named = _parts(value, form, reach)
    keys = [_walked_key(each, of_leaf, reach, places, entered) for each in (*items, *named.values())]
    return kind, _label(value, form.container), tuple(named), *keys


def _label(value: Any, base: Any) -> Hashable:
    """The key of what a container has besides its items."""
    if isinstance(value, dict):
        return _tuple_key((*base.keys(value), value.default_factory if base is defaultdict else None))  # type: ignore[attr-defined]
    if base is set or base is frozenset:
        return frozenset(_tuple_key(base.__iter__(value)))
    return value.maxlen if base is deque else None


def _tuple_key(values: Iterable[Any]) -> tuple[Hashable, ...]:
    return tuple([each if type(each) in _own_keys else _keyers[type(each)](each) for each in values])


def _keyer(kind: Any) -> Key:
    """The quickest function that gives the key of a `kind`."""
    if kind in _BUILT_IN_KEYERS:
        return _BUILT_IN_KEYERS[kind]
    form, by_identity = forms[kind], kind.__eq__ is object.__eq__
    if kind in _declared or (by_identity and kind.__hash__ is not None and not issubclass(kind, type)):
        _own_keys.add(kind)
        return lambda value: value  # type: ignore[no-any-return]
    if form.is_array or issubclass(kind, np.generic):
        return _array_key
    if issubclass(kind, (enum.Enum, types.MethodType, types.BuiltinMethodType)) or _is_torch(kind, "device"):
        return lambda value: (kind, value)
    if spelled := next((each for each in _KEYED_BY_REPR if issubclass(kind, each)), None):
        spell: Any = spelled.__repr__
        return lambda value: (kind, spell(value), exact_key(getattr(value, "__dict__", None)))
    if form.reach == _NEVER or by_identity or kind.__hash__ is object.__hash__:
        return identity_key
    if form.container in (tuple, list) and not (form.has_dict or form.slots):
        return lambda value: (kind, _tuple_key(form.container.__iter__(value)))

    def in_general(value: Any) -> Hashable:
        items, named = _parts(value, form, OBJECTS)
        return kind, _label(value, form.container), tuple(named), _tuple_key((*items, *named.values()))

    if form.container or form.has_dict or len(form.slots) < 2:
        return in_general
    read_slots = operator.attrgetter(*form.slots)

    def by_slots(value: Any) -> Hashable:
        try:
            held = read_slots(value)
        except AttributeError:  # one has not been set
            return in_general(value)
        return kind, held if _own_keys.issuperset(map(type, held)) else _tuple_key(held)

    return by_slots


def _array_key(value: Any) -> Hashable:
    if isinstance(value, (np.ndarray, np.generic, bytearray)):
        array = np.asarray(value)
        held = exact_key(array.tolist()) if array.dtype.hasobject else array.tobytes()
        return type(value), array.dtype, array.shape, held
    torch = sys.modules["torch"]
    flat = value.detach().flatten().clone(memory_format=torch.contiguous_format)
    held = None if value.is_meta else flat.cpu().view(torch.uint8).numpy().tobytes()
    return type(value), value.dtype, tuple(value.shape), held


@attrs.frozen(eq=False)
class _Same:
    """Keeps a value alive, so that its `id` is not used again, without asking it for a hash or for `==`."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return type(other) is _Same and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


identity_key: Key = _Same

_BUILT_IN_KEYERS: dict[type, Key] = {
    tuple: _tuple_key,
    bool: ((bool, False), (bool, True)).__getitem__,
    float: struct.Struct("d").pack,  # the only keys that are bytes
    bytes: lambda value: (bytes, value),
    slice: lambda value: (slice, _tuple_key((value.start, value.stop, value.step))),
}
_keyers = _PerClass(_keyer)
