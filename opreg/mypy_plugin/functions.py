"""Reading mypy's types as the rules' forms: the static twin of `opreg.decorators.hints`."""

from __future__ import annotations

from typing import Any

from mypy import types
from mypy.nodes import ArgKind, Decorator, FuncDef, LambdaExpr
from mypy.subtypes import find_member
from mypy.types import TypeOfAny, get_proper_type

from opreg.decorators.rules import NONE, TENSOR, Form, Function, Parameter, union

UNKNOWN = Form("opaque", (), "<unknown>")  # a type that mypy failed to work out, and the runtime will see

TENSOR_CLASS = "opreg.tensor.tensor.Tensor"
_SILENT = {f"builtins.{name}" for name in ("object", "list", "tuple", "dict", "set", "frozenset")}
_WRITTEN = (TypeOfAny.explicit, TypeOfAny.from_omitted_generics, TypeOfAny.special_form, TypeOfAny.unannotated)


def signature_of(static: types.Type, op: Function | None = None) -> types.CallableType | None:
    """What `inspect.signature` will see of a callable, if its type tells, less a partial's keywords that `op` lacks."""
    function = get_proper_type(static)
    if isinstance(function, types.Instance) and not function.type.is_protocol:
        if function.extra_attrs and (inner := function.extra_attrs.attrs.get("__mypy_partial")):
            return (partial := signature_of(inner)) and _unsettled(partial, op)
        method = find_member("__call__", function, function)
        call = None if method is None else signature_of(method)
        return call if call and not (call.is_var_arg and call.is_kw_arg) else None  # a wrapper shows what it wraps
    if not isinstance(function, types.CallableType) or function.is_ellipsis_args or function.is_type_obj():
        return None
    has_lost_names = function.name is None and not any(function.arg_names)  # as a `Callable[[...], ...]` has
    return None if has_lost_names or function.param_spec() else function


def _unsettled(partial: types.CallableType, op: Function | None) -> types.CallableType:
    """mypy gives a settled keyword a default, and leaves it in its place. What follows it can only be a keyword."""
    kept, is_past = [], False
    for name, kind, static in zip(partial.arg_names, partial.arg_kinds, partial.arg_types, strict=True):
        is_past = is_past or kind is ArgKind.ARG_NAMED_OPT
        if kind is not ArgKind.ARG_NAMED_OPT or op is None or any(name == each.name for each in op.parameters):
            named = ArgKind.ARG_NAMED if kind.is_required() else ArgKind.ARG_NAMED_OPT
            kept.append((name, named if is_past and kind.is_positional() else kind, static))
    names, kinds, statics = ([each[column] for each in kept] for column in range(3))
    return partial.copy_modified(arg_names=names, arg_kinds=kinds, arg_types=statics)  # type: ignore[arg-type]


def is_inferred(function: types.CallableType) -> bool:
    """Whether its result is what mypy worked out or a variable declares, which registration cannot read."""
    return function.name in (None, "<lambda>")


def describe(function: types.CallableType) -> Function:
    """The function as the rules see it."""
    written = [each.variable.name for each in getattr(definition_of(function), "arguments", ())]
    parameters = []
    for place, (name, kind) in enumerate(zip(function.arg_names, function.arg_kinds, strict=True)):
        parameter = _parameter(name, kind, _is_annotated(function.arg_types[place]))
        is_renamed = not name and len(written) == len(function.arg_names)
        parameters.append(parameter._replace(name=written[place]) if is_renamed else parameter)

    def takes(place: int) -> Form | None:
        return form_of(function.arg_types[place]) if parameters[place].annotated else None

    returns = form_of(function.ret_type) if _is_annotated(function.ret_type) else None
    return Function(tuple(parameters), UNKNOWN if returns and UNKNOWN in returns.walk() else returns, takes)


def describe_lambda(expression: LambdaExpr) -> Function:
    pairs = zip(expression.arg_names, expression.arg_kinds, strict=True)
    return Function(tuple(_parameter(name, kind, False) for name, kind in pairs), None)


def may_be(static: types.Type, form: Form) -> bool:
    """False only if a value of the type may not have the slotted `form`: the static twin of `contract.mismatch`."""
    match get_proper_type(static):
        case types.UnionType(items=items):
            return all(may_be(item, form) for item in items)
        case _ if form.kind == "union":
            return any(may_be(static, part) for part in form.parts)
        case types.NoneType():
            return form == NONE
        case types.TupleType(items=items, partial_fallback=fallback):
            if form.kind not in ("tuple", "variadic") or (form.name and fallback.type.fullname == "builtins.tuple"):
                return False
            parts = form.parts if form.kind == "tuple" else form.parts * len(items)
            is_open = any(isinstance(item, types.UnpackType) for item in items)
            return is_open or (len(items) == len(parts) and all(map(may_be, items, parts)))
        case types.Instance(type=info, args=[item]) if info.fullname in ("builtins.list", "builtins.tuple"):
            kinds = ("list",) if info.name == "list" else ("tuple", "variadic")
            return form.kind in kinds and not form.name and any(may_be(item, part) for part in form.parts)
        case types.Instance(type=info) if info.has_base(TENSOR_CLASS):
            return form == TENSOR
        case types.Instance(type=info):
            is_vague = (
                info.fullname == "builtins.object" or info.is_abstract or info.is_protocol or info.fallback_to_any
            )
            return is_vague or info.has_base("builtins.list") or info.has_base("builtins.tuple")
        case other:
            return not isinstance(other, types.FunctionLike | types.LiteralType | types.TypedDictType)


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
    if info.fullname == TENSOR_CLASS:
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
