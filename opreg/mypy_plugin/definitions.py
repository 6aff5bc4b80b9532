"""Holding an op, its hook and its vjp to the rules of registration."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mypy import nodes
from mypy.messages import format_type_bare
from mypy.plugin import AttributeContext, FunctionContext, MethodContext
from mypy.types import AnyType, CallableType, Instance, LiteralType, TupleType, Type, TypeOfAny, get_proper_type

from opreg.decorators import rules
from opreg.decorators.rules import TENSOR, Form, Function
from opreg.mypy_plugin import calls, functions, modules
from opreg.mypy_plugin.calls import Argument, Context, checker_of
from opreg.mypy_plugin.functions import UNKNOWN

DECORATOR = "opreg.decorators.register.Decorator"
REGISTERED = "opreg.decorators.register.RegisteredFunction"
_KEYWORDS = {rules.HOOK: "hook", "hook": "hook", "vjp": "vjp"}  # of the decorators and of `Operation`
_NOTE = "opreg "  # starts the name of what a decorator's type remembers, which no attribute access can spell
_ANY = AnyType(TypeOfAny.special_form)


def check_call(registrar: str, context: FunctionContext) -> Type:
    """A call that takes an op's name. A decorator's type keeps the other arguments, through mypy's cache too."""
    checker, call, result = checker_of(context), context.context, get_proper_type(context.default_return_type)
    name = modules.name_in(call, checker.tree) if isinstance(call, nodes.CallExpr) else None
    if name is not None:
        calls.report(context, name, modules.name_faults(name, call, checker.tree, checker.modules))
    given = calls.arguments(context)
    parts = {role: given[keyword] for keyword, role in _KEYWORDS.items() if keyword in given}
    writes = _strings_in(given["writes"].value) if "writes" in given else []
    if registrar == modules.OPERATION and "body" in given:
        auto = "auto_launched" in given and calls.constant(given["auto_launched"].value) == "True"
        calls.report(context, name, _faults(context, given["body"], auto, parts, writes))
    if registrar not in modules.DECORATORS or not isinstance(result, Instance):
        return result
    if isinstance(variable := get_proper_type(context.api.type_context[-1]), Instance) and variable.type is result.type:
        variable.extra_attrs = None  # it is assigned again, so what it holds depends on the path taken
    text = calls.instance(context, "builtins.str")
    words = [LiteralType(each, text) for each in (registrar, name or "", *writes)]
    notes = {"words": TupleType([*words], context.api.named_generic_type("builtins.tuple", [text]))}
    for key, note in (notes | {role: part.type for role, part in parts.items()}).items():
        result = result.copy_with_extra_attr(_NOTE + key, note)
    return result


def check_decorated(context: MethodContext) -> Type:
    """A call to a decorator. One that has forgotten its arguments is held to what both decorators ask."""
    attributes = context.type.extra_attrs if isinstance(context.type, Instance) else None
    notes = {key.removeprefix(_NOTE): note for key, note in attributes.attrs.items()} if attributes else {}
    words = [str(each.value) for each in getattr(notes.get("words"), "items", ())]
    registrar, name, *writes = words or ["", ""]
    lambdas = _lambdas_in(context.context)
    parts = {role: Argument(lambdas.get(role), notes[role]) for role in _KEYWORDS.values() if role in notes}
    if context.args and len(context.args[0]) == 1:
        body = Argument(context.args[0][0], context.arg_types[0][0])
        calls.report(context, name, _faults(context, body, modules.DECORATORS.get(registrar, False), parts, writes))
    op = get_proper_type(context.default_return_type)
    if isinstance(op, CallableType) and not op.is_type_obj():
        return op.copy_modified(fallback=calls.instance(context, REGISTERED))
    return op


def check_assigned_vjp(context: AttributeContext) -> Type:
    """`op.vjp = rule`, outside any branch."""
    checker = checker_of(context)
    scope = checker.scope.stack[-1]
    for statement in scope.body.body if isinstance(scope, nodes.FuncItem) else checker.tree.defs:
        if isinstance(statement, nodes.AssignmentStmt) and context.context in statement.lvalues:
            rule = Argument(statement.rvalue, calls.type_of(context, statement.rvalue))
            if body := functions.signature_of(context.type):
                calls.report(context, None, _vjp_faults(context, body, functions.describe(body), rule))
            if functions.signature_of(rule.type):
                return _ANY  # or mypy would say the same again
    return context.default_attr_type


def _faults(
    context: Context, body: Argument, auto: bool, parts: Mapping[str, Argument], writes: list[str]
) -> list[str]:
    if isinstance(body.value, nodes.LambdaExpr):
        return list(rules.faults(functions.describe_lambda(body.value)))
    if (signature := functions.signature_of(body.type)) is None:
        return []
    for part in (body, *parts.values()):
        for fault in modules.unreadable(functions.signature_of(part.type) or part.type, checker_of(context).tree):
            return [fault]
    op, hook = functions.describe(signature), None
    if "hook" in parts:
        hook = _described(parts["hook"], op) or op
    if op.returns is UNKNOWN:
        op, hook, parts = op._replace(returns=TENSOR), hook and hook._replace(returns=None), {}
    faults = list(rules.faults(op, auto=auto, hook=hook, writes=writes))
    if not faults and "hook" in parts and op.returns is not None and op.returns.is_slotted:
        faults += _result_faults(context, "hook", parts["hook"], signature.arg_types, op.returns)
    if not faults and "vjp" in parts:
        faults += _vjp_faults(context, signature, op, parts["vjp"])
    return faults


def _described(rule: Argument, op: Function) -> Function | None:
    """A hook or a vjp, with the result that the runtime will read in its annotations."""
    if isinstance(rule.value, nodes.LambdaExpr):
        return functions.describe_lambda(rule.value)
    if (signature := functions.signature_of(rule.type, op)) is None:
        return None
    described = functions.describe(signature)
    is_read = described.returns is not UNKNOWN and not functions.is_inferred(signature)
    return described if is_read else described._replace(returns=None)


def _vjp_faults(context: Context, body: CallableType, op: Function, rule: Argument) -> list[str]:
    if op.returns is UNKNOWN or (vjp := _described(rule, op)) is None:
        return []
    tensor = calls.instance(context, functions.TENSOR_CLASS)
    cotangents = [tensor if form == TENSOR else _ANY for form in rules.cotangent_forms(op, vjp)]
    return (
        list(rules.vjp_faults(op, vjp))
        or list(_result_faults(context, "vjp", rule, [*cotangents, *body.arg_types], rules.GRADIENTS))
        or list(_slot_faults(context, op, rule))
    )


def _result_faults(context: Context, role: str, rule: Argument, takes: Sequence[Type], form: Form) -> Iterator[str]:
    """What a call would refuse in the result of a lambda, whose parameters have the types `takes`."""
    static = rule.type
    if isinstance(value := rule.value, nodes.LambdaExpr):
        anything, fallback = calls.instance(context, "builtins.object"), calls.instance(context, "builtins.function")
        static = calls.type_of(
            context, value, CallableType(takes, value.arg_kinds, value.arg_names, anything, fallback)
        )
    signature = get_proper_type(static) if isinstance(value, nodes.LambdaExpr) else functions.signature_of(static)
    if isinstance(signature, CallableType) and not functions.may_be(signature.ret_type, form):
        found = format_type_bare(signature.ret_type, context.api.options)
        yield f"the {role} returns {found}: make it return {form}" + ", as the op does" * (role == "hook")


def _slot_faults(context: Context, op: Function, vjp: Argument) -> Iterator[str]:
    """A list that is written out, and that cannot have a slot for each tensor argument."""
    definition: nodes.FuncItem | None = functions.definition_of(vjp.type)
    if isinstance(vjp.value, nodes.LambdaExpr):
        definition = vjp.value
    elif definition is None or definition not in [
        getattr(each, "func", each) for each in checker_of(context).tree.defs
    ]:
        return  # a cache keeps no bodies of other modules
    forms = [None if "*" in each.kind else op.takes(place) for place, each in enumerate(op.parameters)]
    least, most = forms.count(TENSOR), sum(form is not None and TENSOR in form.walk() for form in forms)
    is_bounded = all(form and all(map(_holds_one_at_most, form.walk())) for form in forms)
    for items in map(calls.items_of, calls.returned_by(definition)):
        if items is not None and (len(items) < least or (is_bounded and len(items) > most)):
            yield f"the vjp returns {len(items)} slots: return one for each of the op's {most} tensor arguments"


def _holds_one_at_most(form: Form) -> bool:
    return form.kind in ("tensor", "none", "union") or form.name in ("bool", "int", "float", "str")


def _lambdas_in(use: nodes.Context) -> dict[str, nodes.Expression]:
    """The hook and vjp that are written in the call that makes the decorator, if that is where it is used."""
    while isinstance(use, nodes.CallExpr) and isinstance(use.callee, nodes.CallExpr):
        use = use.callee
    makers = use.decorators if isinstance(use, nodes.Decorator) else [use]
    found = [each for each in makers if isinstance(each, nodes.CallExpr) and modules.registers(each)]
    pairs = zip(found[0].arg_names, found[0].args, strict=True) if len(found) == 1 else ()
    return {
        _KEYWORDS[name]: value for name, value in pairs if name in _KEYWORDS and isinstance(value, nodes.LambdaExpr)
    }


def _strings_in(value: nodes.Expression | None) -> list[str]:
    """The literal strings of an argument that is one, or a list, tuple or set."""
    items = value.items if isinstance(value, nodes.ListExpr | nodes.TupleExpr | nodes.SetExpr) else [value]
    return [each.value for each in items if isinstance(each, nodes.StrExpr)]
