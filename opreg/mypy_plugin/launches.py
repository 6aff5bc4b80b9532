"""What overloads cannot say of a launch: the result for a tuple of any length, and that its counts agree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mypy import nodes, types
from mypy.plugin import FunctionContext, FunctionSigContext
from mypy.types import Instance, TupleType, Type, get_proper_type

from opreg.decorators.rules import GRADIENTS, TENSOR, Form
from opreg.mypy_plugin import calls, functions
from opreg.mypy_plugin.calls import Context

_SPEC, _PLAN = "opreg.tensor.spec.TensorSpec", "opreg.launch.plans.Plan"
_BLOCKS = "defs", "body", "bodies", "else_body", "handlers", "finally_body"  # where statements hold others


def result(context: FunctionContext) -> Type:
    default, given = get_proper_type(context.default_return_type), calls.arguments(context)
    tensor = calls.instance(context, functions.TENSOR_CLASS)
    form = functions.form_of(default)
    if form.kind in ("tuple", "variadic"):
        specs = _specs(context, {name: each.value for name, each in given.items()})
        return _with_tensors(specs, tensor) if isinstance(specs, TupleType | types.UnionType) else default
    # A list that is written out and unpacked at once, as in `a, b = launch_op(...)`, has a type for each item.
    items = calls.items_of(given["specs"].value) if "specs" in given and form.kind == "list" else None
    if items and _unpacks(calls.checker_of(context).scope.stack[-1], context.context):
        slots = [_with_tensors(calls.type_of(context, item), tensor) for item in items]
        return TupleType(slots, context.api.named_generic_type("builtins.tuple", [tensor]))
    # A new list that is first kept in a variable may yet be returned as a list of optional tensors.
    wanted = list(map(functions.form_of, calls.checker_of(context).return_types[-1:]))
    if form == Form("list", (TENSOR,)) and wanted == [GRADIENTS] and context.api.type_context[-1] is None:
        either = types.UnionType([tensor, types.AnyType(types.TypeOfAny.special_form)])
        return context.api.named_generic_type("builtins.list", [either])
    return default


def _unpacks(node: object, call: nodes.Context) -> bool:
    """Whether a statement in `node` unpacks the result of `call`. mypy does not tell a hook what a call is part of."""
    if isinstance(node, nodes.AssignmentStmt):
        return node.rvalue is call and all(isinstance(each, nodes.TupleExpr | nodes.ListExpr) for each in node.lvalues)
    inner = node if isinstance(node, list) else [getattr(node, name, None) for name in _BLOCKS]
    return any(_unpacks(each, call) for each in inner if each is not None)


def _specs(context: Context, given: Mapping[str | None, nodes.Expression | None]) -> types.ProperType | None:
    """Their own type, which the overload that is being tried would widen."""
    if (value := given.get("specs") or given.get("plan")) is None:
        return None
    static = calls.type_of(context, value)
    is_plan = isinstance(static, Instance) and static.type.fullname == _PLAN
    return get_proper_type(static.args[0]) if isinstance(static, Instance) and is_plan else static


def _with_tensors(specs: Type, tensor: Instance) -> Type:
    """The type with a tensor in place of each spec."""
    match get_proper_type(specs):
        case types.UnionType(items=items):
            return types.UnionType([_with_tensors(item, tensor) for item in items])
        case types.UnpackType(type=inner):
            return types.UnpackType(_with_tensors(inner, tensor))
        case TupleType(items=items, partial_fallback=fallback):
            items = [_with_tensors(item, tensor) for item in items]
            if fallback.args:
                return TupleType(items, fallback.copy_modified(args=[_with_tensors(a, tensor) for a in fallback.args]))
            plain = Instance(next(base for base in fallback.type.mro if base.fullname == "builtins.tuple"), [tensor])
            for name, item in zip(_fields(fallback.type), items, strict=False):  # a NamedTuple of specs keeps its names
                plain = plain.copy_with_extra_attr(name, item)
            return TupleType(items, plain)
        case _ if _is_spec(specs):
            return tensor
        case Instance(args=args) as generic:
            return generic.copy_modified(args=[_with_tensors(each, tensor) for each in args])
        case types.TypeVarType(upper_bound=bound):
            return _with_tensors(bound, tensor)
        case other:
            return other


def _fields(info: nodes.TypeInfo) -> list[str]:
    return next((base.metadata["namedtuple"]["fields"] for base in info.mro if "namedtuple" in base.metadata), [])


def check_counts(context: FunctionSigContext) -> types.FunctionLike:
    """This runs before an overload is chosen. An error from a later hook would only rule that overload out."""
    call = context.context
    is_first = functions.form_of(context.default_signature.ret_type) == TENSOR  # once for each call is enough
    if is_first and isinstance(call, nodes.CallExpr) and not any(kind.is_star() for kind in call.arg_kinds):
        positional = zip(context.default_signature.arg_names, call.args[: call.arg_names.count(None)], strict=False)
        given = dict(positional) | dict(zip(call.arg_names, call.args, strict=True))
        calls.report(context, None, _count_faults(context, given))
    return context.default_signature


def _count_faults(context: Context, given: Mapping[str | None, nodes.Expression]) -> Iterator[str]:
    kernel, inputs = given.get("kernel"), calls.items_of(given.get("inputs"))
    if kernel is not None and inputs is not None and (kinds := _parameter_kinds(context, kernel)) is not None:
        most = len(inputs) if nodes.ARG_STAR in kinds else sum(kind.is_positional() for kind in kinds)
        if not kinds.count(nodes.ARG_POS) <= len(inputs) <= most:
            yield f"the kernel does not fit {len(inputs)} inputs: give it a parameter for each"
    returned = calls.items_of(calls.returned_by(kernel)[0]) if isinstance(kernel, nodes.LambdaExpr) else None
    out = calls.items_of(given.get("out"))
    if (returned is None and out is None) or (slots := _slots(context, given)) is None:
        return
    if returned is not None and len(returned) != len(slots):
        yield f"the kernel returns {len(returned)} results for {len(slots)} specs: return one for each"
    for place, (value, slot) in enumerate(zip(returned or (), slots, strict=False)):
        if calls.constant(value) == "None" and _is_spec(slot):
            yield f"the kernel returns None for output {place}, which has a spec: return an array for it"
    if out is not None and len(out) != len(slots):
        yield f"out has {len(out)} entries for {len(slots)} specs: give one for each"


def _parameter_kinds(context: Context, kernel: nodes.Expression) -> list[nodes.ArgKind] | None:
    if isinstance(kernel, nodes.LambdaExpr):
        return kernel.arg_kinds
    signature = functions.signature_of(calls.type_of(context, kernel))
    return None if signature is None else signature.arg_kinds


def _slots(context: Context, given: Mapping[str | None, nodes.Expression]) -> list[Type] | None:
    """The type of each spec, if their count is known."""
    if (items := calls.items_of(given.get("specs"))) is not None:
        return [calls.type_of(context, item) for item in items]
    specs = _specs(context, given)
    if isinstance(specs, TupleType) and not any(isinstance(item, types.UnpackType) for item in specs.items):
        return specs.items
    return [specs] if specs is not None and _is_spec(specs) else None


def _is_spec(static: Type) -> bool:
    proper = get_proper_type(static)
    return isinstance(proper, Instance) and proper.type.fullname == _SPEC
