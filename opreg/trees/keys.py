"""Keys that are equal only for values that no op could tell apart.

The key of a tuple is the keys of its items. Any other key that is a tuple starts with a class, and no value's key is
a class, so the two cannot be confused.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from opreg.trees.forms import CONSTANTS, PerClass, Reach, attributes_of, form_of, leaf_classes, torch_name
from opreg.trees.walks import Branch, flatten

Keyer = Callable[[Any], Hashable]

# A bound method is equal only to one of the very same object, which it keeps alive and never asks for `==` or a hash.
identity_key: Keyer = functools.partial(MethodType, id)

_OWN_FROM_THE_START = frozenset({int, str, type(None)})
own_keys = set(_OWN_FROM_THE_START)  # the classes met so far whose values are their own keys


def exact_key(tree: Any) -> Hashable:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0, at any depth. Later changes to `tree` do not reach it.

    An object that compares by identity, or that cannot be seen into, is keyed by its identity and kept alive.
    """
    try:
        return _keyers[type(tree)](tree)
    except RecursionError:  # objects that hold one another; a key that equals no other is always safe
        return object()


def keys_of(values: Iterable[Any]) -> tuple[Hashable, ...]:
    return tuple([each if type(each) in own_keys else _keyers[type(each)](each) for each in values])


def structure_key(branches: list[Branch]) -> tuple[Any, ...]:
    """The key of all that `flatten` finds but the leaves."""
    return tuple([(type(value), start, held, _label(value)) for value, start, held in branches])


def _label(value: Any) -> Hashable:
    """The key of what a container has besides its items."""
    base = form_of[type(value)].container
    if base is dict or base is OrderedDict:
        return exact_key(tuple(base.keys(value)))
    if base is defaultdict:
        return keys_of((*base.keys(value), value.default_factory))
    if base is set or base is frozenset:
        return frozenset(keys_of(base.__iter__(value)))
    return value.maxlen if base is deque else None


def _flat_key(tree: Any) -> tuple[Any, ...]:
    found, branches = flatten((tree,))
    return type(tree), structure_key(branches), keys_of(found)


def _keyer(kind: Any) -> Keyer:
    """The quickest function that gives the key of a `kind`."""
    if kind in _PLAIN_KEYERS:
        return _PLAIN_KEYERS[kind]
    form = form_of[kind]
    if kind in leaf_classes or (kind.__eq__ is object.__eq__ and kind.__hash__ and not issubclass(kind, type)):
        if len(own_keys) > len(_keyers) + len(_OWN_FROM_THE_START):  # so that it is bounded as they are
            own_keys.intersection_update(_OWN_FROM_THE_START)
        own_keys.add(kind)
        return lambda value: value
    if form.is_array or issubclass(kind, (float, complex, np.generic)):
        return _array_key
    if issubclass(kind, (*CONSTANTS, MethodType, BuiltinMethodType, torch_name("device"))):
        return lambda value: (kind, value)
    if form.reach > Reach.OBJECTS or kind.__hash__ is object.__hash__:
        return identity_key
    if form.container is tuple and form.is_frozen:
        return lambda value: (kind, keys_of(tuple.__iter__(value)))
    if form.reach == Reach.OBJECTS:  # its own `==` may leave out what an op would read
        return lambda value: (kind, _flat_key(attributes_of(value)))
    if form.container or form.has_dict or len(form.slots) < 2:
        return _flat_key
    read_slots = operator.attrgetter(*form.slots)

    def config_key(value: Any) -> Hashable:
        try:
            return kind, keys_of(read_slots(value))
        except AttributeError:  # a slot has not been set
            return _flat_key(value)

    return config_key


def _array_key(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, torch_name("Tensor")):
        array = np.asarray(value)
        held = exact_key(array.tolist()) if array.dtype.hasobject else array.tobytes()
        return type(value), array.dtype, array.shape, held
    flat = value.detach().flatten().clone(memory_format=torch_name("contiguous_format"))
    held = None if value.is_meta else flat.cpu().view(torch_name("uint8")).numpy().tobytes()
    return type(value), value.dtype, tuple(value.shape), held


_PLAIN_KEYERS: dict[type, Keyer] = {
    **dict.fromkeys(_OWN_FROM_THE_START, lambda value: value),
    tuple: keys_of,
    list: lambda value: (list, keys_of(value)),
    bool: ((bool, False), (bool, True)).__getitem__,
    float: struct.Struct("d").pack,  # the only keys that are bytes
    slice: lambda value: (slice, keys_of((value.start, value.stop, value.step))),
}
_keyers = PerClass(_keyer)
