"""Arrays derived from a weight, kept for as long as the weight lives."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable

from numpy import ndarray

from opreg.tensor import Array

SMALLEST_KEPT = 4096  # elements; anything smaller is as quick to derive again
MOST_KEPT = 2  # per weight, which HiFi3 needs

_kept: dict[int, dict[Hashable, Array]] = {}


def derived(weight: Array, derive: Callable[..., Array], *arguments: Hashable) -> Array:
    """`derive(weight, *arguments)`, remembered if `weight` is the whole of a tensor's values, in any view.

    Such values never change: a write replaces them, and a `Patch` copies an array that is weakly referenced.
    `derive` must return a new array, since a view would keep the weight alive.
    """
    owner = weight if weight.base is None else weight.base
    if weight.size < SMALLEST_KEPT or type(owner) is not ndarray or owner.flags.writeable or owner.size != weight.size:
        return derive(weight, *arguments)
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
