"""The types of `grad`, `value_and_grad` and `vjp`: a gradient has the type of its argument."""

from __future__ import annotations

from collections.abc import Sequence

from mypy import nodes, types
from mypy.plugin import FunctionContext
from mypy.types import CallableType, TupleType, Type, get_proper_type

from opreg.decorators.rules import TENSOR
from opreg.mypy_plugin import calls, functions

_ANY = types.AnyType(types.TypeOfAny.special_form)


def grad(context: FunctionContext, *, with_value: bool) -> Type:
    given = calls.arguments(context)
    fn, has_aux = _function(context), _has_aux(context)
    argnums = given["argnums"].value if "argnums" in given else nodes.IntExpr(0)
    several = calls.items_of(argnums)
    written: Sequence[nodes.Expression | None] = several or [argnums]
    places = [each.value for each in written if isinstance(each, nodes.IntExpr)]
    if fn is None or has_aux is None or len(places) != len(written):
        return context.default_return_type
    value, aux = _parts(fn.ret_type) if has_aux else (fn.ret_type, _ANY)
    if not functions.may_be(value, TENSOR) or (has_aux and functions.form_of(fn.ret_type) == TENSOR):
        calls.report(context, None, ["the function must return a tensor, or with has_aux a pair that starts with one"])
    count, takes, variables = sum(kind.is_positional() for kind in fn.arg_kinds), fn.arg_types[:], [*fn.variables]
    found: list[Type] = []
    for place in places:
        if place >= count:
            if not fn.is_var_arg:
                calls.report(context, None, [f"argnums has {place}, and the function takes {count} by position"])
            return context.default_return_type
        if isinstance(get_proper_type(takes[place]), types.AnyType):  # as a lambda's is, so each call will tell
            name, anything = f"Argument{place}", calls.instance(context, "builtins.object")
            identity = types.TypeVarId(-1 - place, namespace="opreg.grad")
            omitted = types.AnyType(types.TypeOfAny.from_omitted_generics)
            variables.append(variable := types.TypeVarType(name, name, identity, [], anything, omitted))
            takes[place] = variable
        found.append(takes[place])
    gradient = found[0] if several is None else _tuple(context, *found)
    value = calls.instance(context, functions.TENSOR_CLASS)
    if with_value:
        gradient = _tuple(context, _tuple(context, value, aux) if has_aux else value, gradient)
    elif has_aux:
        gradient = _tuple(context, gradient, aux)
    function = calls.instance(context, "builtins.function")
    return CallableType(takes, fn.arg_kinds, fn.arg_names, gradient, function, variables=variables)


def vjp(context: FunctionContext) -> Type:
    fn, has_aux = _function(context), _has_aux(context)
    if has_aux is None:
        return context.default_return_type
    returns = _ANY if fn is None or fn.variables else fn.ret_type
    value, aux = _parts(returns) if has_aux else (returns, _ANY)
    found: Type = _tuple(context, *context.arg_types[1])
    if nodes.ARG_STAR in context.arg_kinds[1]:
        found = context.api.named_generic_type("builtins.tuple", [_ANY])
    cotangent = value if functions.form_of(value) == TENSOR else _ANY  # a list may stand for a tuple
    pull_back = CallableType(
        [cotangent], [nodes.ARG_POS], ["cotangent"], found, calls.instance(context, "builtins.function")
    )
    return _tuple(context, value, pull_back, *[aux] * has_aux)


def _function(context: FunctionContext) -> CallableType | None:
    given = calls.arguments(context).get("fn")
    return given and functions.signature_of(given.type)


def _has_aux(context: FunctionContext) -> bool | None:
    given = calls.arguments(context).get("has_aux")
    return {"True": True, "False": False}.get(calls.constant(given.value)) if given else False


def _parts(pair: Type) -> tuple[Type, Type]:
    proper = get_proper_type(pair)
    return (
        (proper.items[0], proper.items[1]) if isinstance(proper, TupleType) and len(proper.items) == 2 else (_ANY, _ANY)
    )


def _tuple(context: FunctionContext, *items: Type) -> TupleType:
    return TupleType(list(items), context.api.named_generic_type("builtins.tuple", [_ANY]))
