"""Reading Python annotations, in any of their spellings, as forms."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from opreg.decorators.rules import NONE, TENSOR, Form, Function, Parameter, union, unreadable
from opreg.errors import ContractError
from opreg.tensor import Tensor

_KINDS: tuple[Any, ...] = ("positional-only", "positional", "*", "keyword-only", "**")  # in the order of inspect's
_SILENT = (Any, object, list, tuple, dict, set, frozenset)
_UNREADABLE = (NameError, AttributeError, SyntaxError, TypeError, RecursionError)


def describe(function: Callable[..., Any], signature: inspect.Signature, scope: Mapping[str, Any]) -> Function:
    """The function as the rules see it. `scope` has the local names that postponed annotations may use."""
    parameters = tuple(
        Parameter(each.name, _KINDS[each.kind], each.annotation is not each.empty)
        for each in signature.parameters.values()
    )

    def takes(place: int) -> Form | None:
        parameter = signature.parameters[parameters[place].name]
        try:
            return form_of(parameter.annotation, globals_of(function), scope) if parameters[place].annotated else None
        except _UNREADABLE:  # only the return annotation has to be readable at run time
            return None

    annotation = signature.return_annotation
    if annotation is signature.empty:
        return Function(parameters, None, takes)
    if inspect.iscoroutinefunction(function):
        return Function(parameters, Form("opaque", (), "Coroutine"), takes)
    try:
        return Function(parameters, form_of(annotation, globals_of(function), scope), takes)
    except _UNREADABLE as error:
        raise ContractError(unreadable(str(error))) from None


def globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    return getattr(definition_of(function), "__globals__", {})


def definition_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The `def` whose annotations are in the signature of `function`."""
    *_, innermost = _layers(function)
    return innermost


def settled_keywords(function: Callable[..., Any]) -> set[str]:
    return {name for layer in _layers(function) if isinstance(layer, functools.partial) for name in layer.keywords}


def _layers(function: Any) -> Iterator[Callable[..., Any]]:
    """A callable and those that it stands for, through decorators, partials, methods and callable objects."""
    yield (function := inspect.unwrap(function))
    if isinstance(function, functools.partial):
        yield from _layers(function.func)
    elif isinstance(function, types.MethodType):
        yield from _layers(function.__func__)
    elif not isinstance(function, type) and not isinstance(function.__call__, types.MethodWrapperType):  # not C's
        yield from _layers(function.__call__)


def form_of(annotation: Any, names: dict[str, Any], scope: Mapping[str, Any]) -> Form:
    def read(hint: Any) -> Form:
        return form_of(hint, names, scope)

    if isinstance(annotation, typing.ForwardRef):
        return read(annotation.__forward_arg__)
    if isinstance(annotation, str):
        return read(eval(annotation, names, scope))
    if annotation is Tensor:
        return TENSOR
    if annotation is None or annotation is type(None):
        return NONE
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if type(origin or annotation).__name__ == "TypeAliasType":  # from `type X = ...`, or from typing_extensions
        return read(annotation.__value__ if origin is None else origin.__value__[arguments])
    if isinstance(annotation, typing.NewType):
        return read(annotation.__supertype__)
    if origin is typing.Annotated:
        return read(arguments[0])
    if origin is typing.Union or origin is types.UnionType:
        return union(*map(read, arguments))
    if origin is Literal:
        return union(*(read(type(value)) for value in arguments))
    if origin is list and arguments:
        return Form("list", (read(arguments[0]),))
    if origin is tuple and arguments:
        return (
            Form("variadic", (read(arguments[0]),))
            if arguments[-1] is ...
            else Form("tuple", tuple(map(read, arguments)))
        )
    if isinstance(annotation, type) and issubclass(annotation, tuple) and hasattr(annotation, "_fields"):
        owner = next(cls for cls in annotation.__mro__ if "_fields" in vars(cls))
        hints, home = inspect.get_annotations(owner), vars(sys.modules.get(owner.__module__, types))
        parts = tuple(form_of(hints.get(field, Any), names | home, scope) for field in annotation._fields)
        return Form("tuple", parts, annotation.__name__, annotation)
    cls = origin or annotation
    hides_tensor = any(TENSOR in read(each).walk() for each in arguments if each is not ... and type(each) is not list)
    if not isinstance(cls, type) or hides_tensor or (cls in _SILENT and not arguments):
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        return Form("opaque", (TENSOR,) * hides_tensor, text.replace("opreg.tensor.tensor.", "").replace("typing.", ""))
    return Form("value", (), cls.__name__, cls)
