"""Arrays derived from a weight, kept for as long as the weight lives."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable

from numpy import ndarray

from opreg.tensor import Array

SMALLEST_KEPT = 4096  # elements; anything smaller is as quick to derive again
MOST_KEPT = 3  # per weight

_kept: dict[int, dict[Hashable, Array]] = {}


def is_stored(array: Array) -> bool:
    """Whether `array` is the whole of a tensor's values, in any view."""
    owner = array if array.base is None else array.base
    return type(owner) is ndarray and not owner.flags.writeable and owner.size == array.size


def derived(weight: Array, derive: Callable[..., Array], *arguments: Hashable) -> Array:
    """`derive(weight, *arguments)`, remembered if `weight` is a tensor's stored values.

    Such values never change: a write replaces them, and a `Patch` copies an array that is weakly referenced.
    `derive` must return a new array, since a view would keep the weight alive.
    """
    if weight.size < SMALLEST_KEPT or not is_stored(weight):
        return derive(weight, *arguments)
    owner = weight if weight.base is None else weight.base
    forms = _kept.get(id(owner))
    if forms is None:
        forms = _kept[id(owner)] = {}
        weakref.finalize(owner, _kept.pop, id(owner), None).atexit = False
    key = derive, arguments, weight.shape, weight.strides
    form = forms.get(key)
    if form is None:
        for oldest in list(forms)[: 1 - MOST_KEPT]:
            forms.pop(oldest, None)
        form = forms[key] = derive(weight, *arguments)
        for array in (form, form.base):
            if array is not None:
                array.setflags(write=False)
    return form
