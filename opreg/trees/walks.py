"""Finding, replacing and copying what a nested value holds. A part that is shared, or holds itself, is met once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from opreg.limits import check_fits_host
from opreg.trees.forms import Reach, form_of, parts, rebuilt

T = TypeVar("T")

# A value that was looked into, the number of leaves before it, and its parts: how many items it has and the names of
# its attributes or, if it was met before, the place of the branch that it was then.
Branch = tuple[Any, int, tuple[Any, ...] | int]

SCALARS = frozenset({int, float, bool, str, type(None)})
_PLAIN = frozenset({tuple, list, dict})


def flatten(trees: Sequence[Any], reach: int = Reach.RECORDS, kind: Any = ()) -> tuple[list[Any], list[Branch]]:
    """The leaves of `trees`, which are each `kind` and all that is beyond `reach`, and the branches that hold them."""
    found: list[Any] = []
    branches: list[Branch] = []
    places: dict[int, int] = {}
    waiting = list(trees[::-1])  # a stack of its own, since a chain of objects can be longer than Python's allows
    while waiting:
        value = waiting.pop()
        if isinstance(value, kind) or (form := form_of[type(value)]).reach > reach:
            found.append(value)
        elif id(value) in places:
            branches.append((value, len(found), places[id(value)]))
        else:
            if form.is_shareable:
                places[id(value)] = len(branches)
            if type(value) in _PLAIN:  # the same as below, made quick
                branches.append((value, len(found), (len(value),)))
                waiting += reversed(value.values() if type(value) is dict else value)
            else:
                items, named = parts(value, form, reach)
                branches.append((value, len(found), (len(items), *named)))
                waiting += (*items, *named.values())[::-1]
    return found, branches


def leaves(kind: type[T] | tuple[type[T], ...], tree: Any, reach: int = Reach.RECORDS) -> list[T]:
    """Each `kind` in `tree`, in order."""
    return [leaf for leaf in flatten(tree if type(tree) is tuple else [tree], reach, kind)[0] if isinstance(leaf, kind)]


def map_leaves(
    kind: type[T] | tuple[type[T], ...], function: Callable[[T], Any], tree: Any, reach: int = Reach.RECORDS
) -> Any:
    """`tree` with `function` applied to each `kind` in it. Containers are copied, and so is whatever holds a `kind`."""
    return _Copier(kind, function, reach, False, False, {}).copy(tree)


def snapshot(tree: Any, kind: Any = (), function: Any = None, reach: int = Reach.RECORDS, arrays: bool = True) -> Any:
    """`tree` as it is now: whatever could change later is copied, and `function` is applied to each `kind`.

    What is beyond `reach` is shared with the original, and so are arrays unless `arrays` is set.
    """
    return _Copier(kind, function, reach, True, arrays, {}).copy(tree)


@attrs.define
class _Copier:
    kind: Any
    function: Callable[[Any], Any]
    reach: int
    copies_records: bool
    copies_arrays: bool
    copies: dict[int, Any]

    def copy(self, value: Any) -> Any:
        if isinstance(value, self.kind):
            return self.function(value)
        if type(value) is tuple:
            return tuple([each if type(each) in SCALARS else self.copy(each) for each in value])
        form = form_of[type(value)]
        if form.reach > self.reach:
            return _array_now(value) if form.is_array and self.copies_arrays else value
        if id(value) in self.copies:
            return self.copies[id(value)]
        if type(value) is list:  # this and the next are `rebuilt` made quick, for every call that has a list
            items = self.copies[id(value)] = []
            items += [each if type(each) in SCALARS else self.copy(each) for each in value]
            return items
        if type(value) is dict:
            entries = self.copies[id(value)] = {}
            entries |= {key: each if type(each) in SCALARS else self.copy(each) for key, each in value.items()}
            return entries
        if (not form.is_frozen and (form.container or self.copies_records)) or self._holds_something_to_copy(value):
            return rebuilt(value, form, self.reach, self.copy, self.copies if form.is_shareable else {})
        return value

    def _holds_something_to_copy(self, value: Any) -> bool:
        if isinstance(value, tuple) and SCALARS.issuperset(map(type, value)):  # such as a shape
            return False
        found, branches = flatten((value,), self.reach, self.kind)
        for leaf in found:
            if isinstance(leaf, self.kind) or (self.copies_arrays and form_of[type(leaf)].is_array):
                return True
        return self.copies_records and not all(form_of[type(branch)].is_frozen for branch, _, _ in branches)


def _array_now(array: Any) -> Any:
    if isinstance(array, bytearray):
        return array.copy()
    if not isinstance(array, np.ndarray):
        check_fits_host(0 if array.is_meta or array.is_sparse else array.nbytes)
        return array.clone()
    if not any(isinstance(each, np.ndarray) and each.flags.writeable for each in (array, array.base)):
        return array
    check_fits_host(array.nbytes)  # a broadcast array is far larger than the memory behind it
    return array.copy()
