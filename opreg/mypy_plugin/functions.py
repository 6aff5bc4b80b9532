"""Reading mypy's types as the rules' forms: the static twin of `opreg.decorators.hints`."""

from __future__ import annotations

from typing import Any

from mypy import types
from mypy.nodes import ArgKind, Decorator, Expression, FuncDef, LambdaExpr
from mypy.types import TypeOfAny, get_proper_type

from opreg.decorators.rules import NONE, TENSOR, Form, Function, Parameter, union

UNKNOWN = Form("opaque", (), "<unknown>")  # a type that mypy failed to work out, and the runtime will see

_TENSOR = "opreg.tensor.tensor.Tensor"
_SILENT = {f"builtins.{name}" for name in ("object", "list", "tuple", "dict", "set", "frozenset")}
_WRITTEN = (TypeOfAny.explicit, TypeOfAny.from_omitted_generics, TypeOfAny.special_form, TypeOfAny.unannotated)


def describe(expression: Expression, static: types.Type, *, is_hook: bool = False) -> Function | None:
    """The function as the rules see it, or `None` if its type does not tell."""
    if isinstance(expression, LambdaExpr):
        pairs = zip(expression.arg_names, expression.arg_kinds, strict=True)
        return Function(tuple(_parameter(name, kind, False) for name, kind in pairs), None)
    function, definition = get_proper_type(static), definition_of(static)
    if not isinstance(function, types.CallableType) or function.is_ellipsis_args or function.is_type_obj():
        return None
    if definition is None and not any(function.arg_names):  # a `Callable[[...], ...]`, which has lost its names
        return None
    written = [each.variable.name for each in getattr(definition, "arguments", ())]
    parameters = []
    for place, (name, kind) in enumerate(zip(function.arg_names, function.arg_kinds, strict=True)):
        parameter = _parameter(name, kind, _is_annotated(function.arg_types[place]))
        parameters.append(parameter._replace(name=written[place]) if not name and place < len(written) else parameter)

    def takes(place: int) -> Form | None:
        return form_of(function.arg_types[place]) if parameters[place].annotated else None

    is_inferred = is_hook and definition is None  # as the result of a lambda held in a variable is
    returns = form_of(function.ret_type) if _is_annotated(function.ret_type) and not is_inferred else None
    return Function(tuple(parameters), UNKNOWN if returns and UNKNOWN in returns.walk() else returns, takes)


def definition_of(static: types.Type) -> FuncDef | None:
    function = get_proper_type(static)
    node = function.definition if isinstance(function, types.CallableType) else None
    return node.func if isinstance(node, Decorator) else node if isinstance(node, FuncDef) else None


def _parameter(name: str | None, kind: ArgKind, annotated: bool) -> Parameter:
    stars: dict[ArgKind, Any] = {ArgKind.ARG_STAR: "*", ArgKind.ARG_STAR2: "**"}
    plain = "keyword-only" if kind.is_named() else "positional" if name else "positional-only"
    return Parameter(name or "_", stars.get(kind, plain), annotated)


def _is_annotated(static: types.Type) -> bool:
    proper = get_proper_type(static)
    return not (isinstance(proper, types.AnyType) and proper.type_of_any == TypeOfAny.unannotated)


def form_of(static: types.Type) -> Form:
    if isinstance(static, types.TypeAliasType) and static.is_recursive:
        return Form("opaque", (), "a recursive alias")
    match get_proper_type(static):
        case types.NoneType():
            return NONE
        case types.AnyType(type_of_any=source):
            return Form("opaque", (), "Any") if source in _WRITTEN else UNKNOWN
        case types.UnionType(items=items):
            return union(*map(form_of, items))
        case types.LiteralType(fallback=inner) | types.UnpackType(type=inner):
            return form_of(inner)
        case types.TupleType(items=items, partial_fallback=fallback):
            info = fallback.type
            if info.fullname == "builtins.tuple":
                return Form("tuple", tuple(map(form_of, items))) if items else Form("opaque", (), "tuple[()]")
            if any(base.is_named_tuple for base in info.mro) and not fallback.args:
                return Form("tuple", tuple(map(form_of, items)), info.name)
            return _instance(fallback)
        case types.Instance() as instance:
            return _instance(instance)
        case types.TypedDictType(fallback=fallback):
            return Form("value", (), fallback.type.name)
        case types.CallableType(ret_type=inner):
            return _generic("Callable", [inner])
        case types.TypeType(item=inner):
            return _generic("type", [inner])
        case other:
            return Form("opaque", (), str(other))


def _instance(instance: types.Instance) -> Form:
    info = instance.type
    arguments = [each for each in instance.args if not _is_omitted(each)]
    if info.fullname == _TENSOR:
        return TENSOR
    if info.is_newtype:
        return form_of(info.bases[0])
    if info.fullname in _SILENT and not arguments:
        return Form("opaque", (), info.name)
    if info.fullname in ("builtins.list", "builtins.tuple"):
        return Form("list" if info.name == "list" else "variadic", (form_of(arguments[0]),))
    return _generic(info.name, arguments)


def _is_omitted(static: types.Type) -> bool:
    proper = get_proper_type(static)
    return isinstance(proper, types.AnyType) and proper.type_of_any == TypeOfAny.from_omitted_generics


def _generic(name: str, arguments: list[types.Type]) -> Form:
    forms = [form_of(each) for each in arguments]
    if any(TENSOR in form.walk() for form in forms):
        return Form("opaque", (TENSOR,), f"{name}[{', '.join(map(str, forms))}]")
    return Form("value", (), name)
