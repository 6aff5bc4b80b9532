"""Holding values to forms: an op's results, and its arguments when a call has gone wrong."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from operator import call, contains
from typing import Any

from opreg.decorators.rules import NONE, TENSOR, Form
from opreg.errors import ArgumentTypeError, type_name
from opreg.launch import pending
from opreg.launch.kernels import slots_of
from opreg.tensor import Tensor
from opreg.tensor.tensor import UnsettledTensor

_NUMBERS: dict[type | None, type] = {int: numbers.Integral, float: numbers.Real}


def mismatch(form: Form, value: Any, path: str = "") -> str | None:
    """Where and how `value` departs from `form`, if it does."""
    kind = form.kind
    if kind == "tensor":
        fits = isinstance(value, Tensor)
    elif kind == "none":
        fits = value is None
    elif kind == "union":
        fits = any(mismatch(part, value) is None for part in form.parts)
    elif kind in ("value", "opaque"):
        fits = _is_instance(value, form.cls)
    elif fits := _is_instance(value, list if kind == "list" else form.cls or tuple):
        if kind == "tuple" and len(value) != len(form.parts):
            return f"{len(value)} outputs{path and ' in slot ' + path} where {form} has {len(form.parts)}"
        for slot, item in enumerate(value):
            if found := mismatch(form.parts[slot if kind == "tuple" else 0], item, f"{path}.{slot}".lstrip(".")):
                return found
    return None if fits else f"{type_name(value)}{path and ' in output slot ' + path} where {form} is required"


def quick_check(form: Form) -> Callable[[Any], bool]:
    """A test that passes the usual results of `form` in a few steps, and never a wrong one."""
    if not form.is_slotted:
        checks = list(map(quick_check, form.parts))
        cls: Any = form.cls
        if form.kind == "union":
            return lambda value: any(check(value) for check in checks)
        if form.kind == "tuple":
            return lambda value: (
                type(value) is (cls or tuple) and len(value) == len(checks) and all(map(call, checks, value))
            )
        return lambda value: type(value) is cls if form.kind == "value" else value is None and form.kind == "none"
    if form.kind not in ("tuple", "list", "variadic"):
        types = _slot_types(form)
        return lambda value: type(value) in types
    kind: Any = list if form.kind == "list" else form.cls or tuple
    slots = [_slot_types(part) for part in form.parts]
    if form.kind == "tuple":
        return lambda value: (
            type(value) is kind and len(value) == len(slots) and all(map(contains, slots, map(type, value)))
        )
    return lambda value: type(value) is kind and slots[0].issuperset(map(type, value))


def _slot_types(slot: Form) -> frozenset[type]:
    return frozenset({Tensor, UnsettledTensor} | (set() if slot == TENSOR else {type(None)}))


def _is_instance(value: Any, cls: type | None) -> bool:
    try:
        return cls is None or isinstance(value, _NUMBERS.get(cls, cls))
    except TypeError:  # a protocol or a TypedDict, which only a type checker can test
        return True


def check_tensor_argument(name: str, form: Form, value: Any) -> None:
    """Refuse an argument that does not hold the tensors that its slotted `form` says. Lists and tuples are alike."""
    is_sequence = form.kind in ("tuple", "list", "variadic")
    if is_sequence != isinstance(value, list | tuple):
        wrong = [value]
    else:
        wrong = [each for each in slots_of(value) if not isinstance(each, Tensor)]
        wrong = [each for each in wrong if each is not None or NONE not in form.walk()]
    if wrong:
        raise ArgumentTypeError(
            f"{name} must be a {str(form).replace('Tensor', 'ttnn.Tensor')}, got {type_name(wrong[0])}"
        )


def all_pending(form: Form) -> Any:
    """The result of a static form before the body has run."""
    if form.kind == "tensor":
        return pending()
    outputs = [pending() for _ in form.parts]
    return tuple(outputs) if form.cls is None else form.cls(*outputs)
