"""Programs for the plugin, beyond those that registration's own tests have."""

from tests.decorators.cases import BODY, GRADS, HEADER, NO_HOOK, OTHER_PARAMETERS, OTHER_RESULT, UNSUPPORTED, op

HEADER = f"{HEADER}from functools import cache, partial\nfrom opreg import Plan, TensorSpec, launch_op, launch_plan\n"


def function(name, takes, returns=GRADS):
    return f"def {name}({takes}) -> {returns}: {BODY}\n"


def callable_class(takes, returns=GRADS):
    return f"class Rule:\n    {function('__call__', f'self, {takes}', returns)}"


def with_hook(hook, before="", returns=GRADS, **more):
    return op(returns, "auto", hook=hook, before=before, **more)


def with_vjp(vjp, before="", returns="Tensor", decorator="plain", **more):
    return op(returns, decorator, name=f'"ttnn.my.op", vjp={vjp}', before=before, **more)


def with_rule(rule_takes, rule_returns=GRADS, **more):
    return with_vjp("rule", function("rule", rule_takes, rule_returns), **more)


def stored(options="", returns=GRADS, before=""):
    return f'{before}\nkept = auto("ttnn.my.op"{options})\n@kept\n{function("op", "x: Tensor", returns)}'


def assigned(rule, before=""):
    return f"{op('Tensor', before=before)}op.vjp = {rule}  # ttnn.my.op\n"


HOOK = ", create_async_output_tensors=hook"
SCALED = function("hook", "x: Tensor, n: int")
COTANGENTS = "and then the op's parameters"

# Each with the words of its refusal at registration, or `None`.
DEFINITIONS = {
    "stored": (stored(HOOK, before=function("hook", "x: Tensor")), None),
    "stored_without_hook": (stored(), NO_HOOK),
    "stored_with_other_hook": (stored(HOOK, before=function("hook", "y: Tensor")), OTHER_PARAMETERS),
    "stored_with_other_result": (stored(HOOK, before=function("hook", "x: Tensor", "list[Tensor]")), OTHER_RESULT),
    "stored_writes": (stored(', writes="out"', "Tensor"), "writes names 'out'"),
    "stored_in_a_local": (
        f'def make() -> None:\n    d = auto("ttnn.my.op")\n    @d\n    {function("op", "x: Tensor")}make()',
        NO_HOOK,
    ),
    "stored_twice": (
        stored(returns="Tensor")
        + f'kept = auto("ttnn.my.op2", create_async_output_tensors=lambda x: [])\n@kept\n{function("b", "x: Tensor")}',
        None,
    ),
    "stored_among_others": (
        f'both = [auto("ttnn.my.op"), plain("ttnn.my.op2")]\n@both[1]\n{function("op", "x: Tensor")}',
        None,
    ),
    "made_by_a_partial": (op("Any", "pure", before="pure = partial(plain, pure=True)"), UNSUPPORTED),
    "constructed": (function("f", "x: Tensor") + 'opreg.Operation("ttnn.my.op", f)', None),
    "constructed_auto": (function("f", "x: Tensor") + 'opreg.Operation("ttnn.my.op", f, auto_launched=True)', NO_HOOK),
    "body_partial": (
        function("hook", "x: Tensor, *, n: int")
        + function("f", "x: Tensor, n: int")
        + f'op = auto("ttnn.my.op"{HOOK})(partial(f, n=1))',
        None,
    ),
    "body_object": (callable_class("x: Tensor") + 'op = auto("ttnn.my.op")(Rule())', NO_HOOK),
    "hook_partial": (with_hook("partial(hook, n=2)", SCALED), None),
    "hook_partial_by_position": (with_hook("partial(hook, 2)", function("hook", "n: int, x: Tensor")), None),
    "hook_partial_of_a_keyword": (with_hook("partial(hook, n=2)", SCALED, takes="x: Tensor, *, n: int"), None),
    "hook_partial_leaves_one": (with_hook("partial(hook)", SCALED), OTHER_PARAMETERS),
    "hook_partial_makes_a_keyword": (
        with_hook("partial(hook, n=2)", function("hook", "n: int, x: Tensor")),
        OTHER_PARAMETERS,
    ),
    "hook_partial_result": (with_hook("partial(hook, n=2)", SCALED, "list[Tensor]"), OTHER_RESULT),
    "hook_object": (with_hook("Rule()", callable_class("x: Tensor")), None),
    "hook_object_renames": (with_hook("Rule()", callable_class("y: Tensor")), OTHER_PARAMETERS),
    "hook_object_result": (with_hook("Rule()", callable_class("x: Tensor", "list[Tensor]")), OTHER_RESULT),
    "hook_method": (with_hook("Rule().__call__", callable_class("x: Tensor")), None),
    "hook_wrapped": (with_hook("cache(hook)", function("hook", "x: Tensor")), None),
    "vjp": (with_rule("g: Tensor, x: Tensor"), None),
    "vjp_of_a_pair": (with_rule("a: Tensor, b: Tensor, x: Tensor", returns="Pair", decorator="auto"), None),
    "vjp_of_a_list": (with_rule("g: list[Tensor], x: Tensor", returns="list[Tensor]"), None),
    "vjp_of_a_list_one_by_one": (with_rule("a: Tensor, b: Tensor, x: Tensor", returns="list[Tensor]"), None),
    "vjp_is_none": (with_vjp("None"), None),
    "vjp_unannotated": (with_vjp("rule", "def rule(g, x): return [g]"), None),
    "vjp_without_cotangent": (with_rule("x: Tensor"), COTANGENTS),
    "vjp_of_an_auto_op": (with_rule("x: Tensor", decorator="auto"), COTANGENTS),
    "vjp_one_cotangent_for_two": (with_rule("g: Tensor, x: Tensor", returns="Pair"), COTANGENTS),
    "vjp_renames": (with_rule("g: Tensor, y: Tensor"), COTANGENTS),
    "vjp_changes_type": (with_rule("g: Tensor, x: int"), COTANGENTS),
    "vjp_narrows_cotangent": (with_rule("a: Tensor, b: Tensor, x: Tensor", returns="Maybe"), "that cotangent is"),
    "vjp_dense": (with_rule("g: Tensor, x: Tensor", "list[Tensor]"), "the vjp returns list[Tensor]:"),
    "vjp_of_no_tensor": (with_rule("g: Tensor, x: Tensor", returns="int"), "has no gradient"),
    "vjp_lambda_without_cotangent": (with_vjp("lambda x: [x]"), COTANGENTS),
    "vjp_partial": (with_vjp("partial(rule, n=1)", function("rule", "g: Tensor, x: Tensor, n: int")), None),
    "vjp_partial_leaves_one": (with_vjp("partial(rule)", function("rule", "g: Tensor, x: Tensor, n: int")), COTANGENTS),
    "vjp_object": (with_vjp("Rule()", callable_class("g: Tensor, x: Tensor")), None),
    "vjp_object_result": (with_vjp("Rule()", callable_class("g: Tensor, x: Tensor", "Tensor")), "the vjp returns"),
    "vjp_stored": (stored(", vjp=lambda x: [x]", "Tensor"), COTANGENTS),
    "vjp_assigned": (assigned("rule", function("rule", "g: Tensor, x: Tensor")), None),
    "vjp_assigned_lambda": (assigned("lambda g, x: [g]") + "op.vjp = None", None),
    "vjp_assigned_without_cotangent": (assigned("rule", function("rule", "x: Tensor")), COTANGENTS),
    "vjp_assigned_dense": (assigned("rule", function("rule", "g: Tensor, x: Tensor", "list[Tensor]")), "vjp returns"),
}


def returning(returns, result, before="", options=""):
    """An op of `x` and the flag `w`, which a test sets to `False`. Its body has a spec `s` and an absent one `o`."""
    return (
        f'{before}\n@{"auto" if "create" in options else "plain"}("ttnn.my.op"{options})\n'
        f"def op(x: Tensor, w: bool) -> {returns}:\n    s, o = x.spec, x.spec if w else None\n    {result}\n"
    )


EITHER = "def either(s: TensorSpec, w: bool) -> tuple[TensorSpec] | tuple[TensorSpec, TensorSpec]: return s, s"


def launching(returns, specs, results):
    """The same launch in each way to make it. `results` has a letter for each: `a`n array or `n`one."""
    kernel = f"def k(a: Any) -> Any: return [a if each == 'a' else None for each in {results!r}]"
    kernel += f"\n{EITHER}"
    return {
        "op": returning(returns, f"return launch_op(k, [x], {specs})", kernel),
        "plan": returning(returns, f"return launch_plan(Plan({specs}, k), [x])", kernel),
        "kept_plan": returning(returns, f"p = Plan({specs}, k); r = launch_plan(p, [x]); return r", kernel),
    }


def promising(returns, promise, result):
    return returning(returns, f"return {result}", options=f", create_async_output_tensors=lambda x, w: {promise}")


def pulling(cotangents):
    return returning("Tensor", "return -x", options=f", vjp=lambda g, x, w: {cotangents}")


def tensors(count, last="Tensor"):
    return f"tuple[{'Tensor, ' * (count - 1)}{last}]"


LAUNCHES = {
    "list": ("list[Tensor]", "[s, s]", "aa", True),
    "list_as_optional": (GRADS, "[s] * 2", "aa", True),
    "optional_list": (GRADS, "[s, o]", "an", True),
    "none_in_a_list": ("list[Tensor]", "[s if each else None for each in (True, w)]", "an", False),
    "list_for_a_tuple": ("tuple[Tensor, ...]", "[s, s]", "aa", False),
    "tuple_for_a_list": ("list[Tensor]", "(s, s)", "aa", False),
    "variadic": ("tuple[Tensor, ...]", "tuple([s, s])", "aa", True),
    "optional_variadic": ("tuple[Tensor | None, ...]", "tuple([s, o])", "an", True),
    "none_in_a_variadic": ("tuple[Tensor, ...]", "tuple([s, o])", "an", False),
    "variadic_for_a_pair": (tensors(2), "tuple([s, s, s])", "aaa", False),
    "always_absent": (tensors(2, "None"), "(s, None)", "an", True),
    "plain_tuple_for_a_named_one": ("Pair", "(s, s)", "aa", False),
    "either_length": (f"{tensors(1)} | {tensors(2)}", "either(s, w)", "aa", True),
    "four_for_two": (tensors(2), "(s, s, s, s)", "aaaa", False),
}
for count in (1, 2, 4, 5, 9):
    most, arrays = "s, " * (count - 1), "a" * (count - 1)
    LAUNCHES |= {
        f"tuple_{count}": (tensors(count), f"({most}s,)", f"{arrays}a", True),
        f"optional_{count}": (tensors(count, "Tensor | None"), f"({most}o,)", f"{arrays}n", True),
        f"none_in_{count}": (tensors(count), f"({most}o,)", f"{arrays}n", False),
        f"one_too_few_{count}": (tensors(count + 1), f"({most}s,)", f"{arrays}a", False),
    }

SPECS = "class Specs(NamedTuple):\n    first: TensorSpec\n    second: TensorSpec | None"
RULE = (
    "@opreg.cached_rule\n"
    f"def rule(s: TensorSpec) -> Plan[tuple[{'TensorSpec, ' * 5}TensorSpec | None]]:\n"
    "    return Plan((s, s, s, s, s, None), lambda a: (a, a, a, a, a, None))"
)
LISTED = "launch_op(lambda a: [a, None], [x], [s, o])"
NAMED = "launch_op(lambda a: (a, None), [x], Specs(s, o))"

# Each registers, and comes with whether a call and its gradient then succeed.
CALLS = {
    f"{name}_{way}": (source, is_right)
    for name, (*launch, is_right) in LAUNCHES.items()
    for way, source in launching(*launch).items()
} | {
    "cached_rule": (returning(tensors(6, "Tensor | None"), "return launch_plan(rule(s), [x])", RULE), True),
    "cached_rule_with_none": (returning(tensors(6), "return launch_plan(rule(s), [x])", RULE), False),
    "named_specs": (returning("Tensor", f"return {NAMED}.first", SPECS), True),
    "named_specs_with_none": (returning("Tensor", f"return {NAMED}.second", SPECS), False),
    "unpacked": (returning("Tensor", f"if not w: a, b = {LISTED}; return a\n    return x"), True),
    "unpacked_none": (returning("Tensor", f"a, b = {LISTED}; return b"), False),
    "absent_input": (returning("Tensor", "return launch_op(lambda a, b: a, [x, None], s)"), True),
    "kernel_with_default": (returning("Tensor", "return launch_op(lambda a, n=2: a * n, [x], s)"), True),
    "kernel_of_any_count": (returning("Tensor", "return launch_op(lambda *a: a[0], [x, x], s)"), True),
    "kernel_takes_fewer": (returning("Tensor", "return launch_op(lambda a: a, [x, x], s)"), False),
    "kernel_takes_more": (returning("Tensor", "return launch_op(k, [x], s)", "def k(a, b): return a"), False),
    "kernel_returns_more": (returning(tensors(2), "return launch_op(lambda a: (a, a, a), [x], (s, s))"), False),
    "kernel_returns_none": (returning("list[Tensor]", "return launch_op(lambda a: [a, None], [x], [s, s])"), False),
    "out": (returning(tensors(2), "return launch_op(lambda a: (a, a), [x], (s, s), out=[-x, None])"), True),
    "out_too_short": (returning(tensors(2), "return launch_op(lambda a: (a, a), [x], (s, s), out=[-x])"), False),
    "hook_list": (promising(GRADS, "[pending()]", "[-x]"), True),
    "hook_flags": (promising(GRADS, "[pending() if w else None]", "[None]"), True),
    "hook_generator": (promising(tensors(2), "tuple(pending() for _ in 'ab')", "-x, -x"), True),
    "hook_named_tuple": (promising("Maybe", "Maybe(pending(x.spec), None)", "Maybe(-x, None)"), True),
    "hook_tensor_for_a_list": (promising("list[Tensor]", "pending()", "[-x]"), False),
    "hook_input_for_a_list": (promising("list[Tensor]", "x", "[-x]"), False),
    "hook_none_in_a_list": (promising("list[Tensor]", "[pending() if w else None]", "[-x]"), False),
    "hook_tuple_for_a_list": (promising("list[Tensor]", "(pending(),)", "[-x]"), False),
    "hook_too_few": (promising(tensors(2), "(pending(),)", "-x, -x"), False),
    "hook_plain_tuple": (promising("Maybe", "(pending(), None)", "Maybe(-x, None)"), False),
    "hook_specs": (promising("list[Tensor]", "[x.spec]", "[-x]"), False),
    "hook_never_calls": (promising("list[Tensor]", "[pending]", "[-x]"), False),
    "hook_in_a_variable": (
        returning("list[Tensor]", "return [-x]", "h = lambda x, w: pending()", ", create_async_output_tensors=h"),
        False,
    ),
    "vjp_list": (pulling("[-g]"), True),
    "vjp_maybe": (pulling("[g if w else None]"), True),
    "vjp_tensor": (pulling("-g"), False),
    "vjp_tuple": (pulling("(-g,)"), False),
    "vjp_number": (pulling("[0.0]"), False),
    "vjp_too_many": (pulling("[-g, None]"), False),
    "vjp_too_few": (
        returning(
            "Tensor", "return -x", f"def rule(g: Tensor, x: Tensor, w: bool) -> {GRADS}: return []", ", vjp=rule"
        ),
        False,
    ),
}

# Only the lines that say so are wrong, under `--strict`.
TYPES = """\
# mypy: disallow-untyped-calls, warn-return-any, disallow-untyped-decorators, warn-unused-ignores
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar, assert_type
from opreg import Plan, Tensor, TensorSpec, grad, launch_op, launch_plan, register_operation, ttnn, value_and_grad, vjp
T = TypeVar("T")
Weights = dict[str, Tensor]
F = TypeVar("F", bound=Callable[..., object])
class Both(NamedTuple, Generic[T]):
    first: T
    second: T
def launches(x: Tensor, s: TensorSpec, more: tuple[TensorSpec, *tuple[TensorSpec | None, ...]]) -> None:
    assert_type(launch_op(abs, [x], [s]), list[Tensor])
    assert_type(launch_op(abs, [x], Both(s, s)), Both[Tensor])
    assert_type(launch_plan(Plan(more, abs), [x]), tuple[Tensor, *tuple[Tensor | None, ...]])
    launch_op(abs, [x], s if x.is_sharded() else None)  # error
def loss(weights: Weights, x: Tensor, *, scale: float = 1) -> Tensor: return x
def noted(weights: Weights, x: Tensor) -> tuple[Tensor, str]: return x, ""
def gradients(w: Weights, x: Tensor) -> Tensor:
    assert_type(grad(loss)(w, x, scale=2), Weights)
    assert_type(grad(loss, (1, 0))(w, x), tuple[Tensor, Weights])
    assert_type(grad(noted, 1, has_aux=True)(w, x), tuple[Tensor, str])
    assert_type(value_and_grad(loss)(w, x), tuple[Tensor, Weights])
    assert_type(value_and_grad(noted, has_aux=True)(w, x), tuple[tuple[Tensor, str], Weights])
    assert_type(grad(grad(lambda y: ttnn.sum(y)))(x), Tensor)
    y, pull_back = vjp(loss, w, x)
    assert_type(pull_back(y), tuple[Weights, Tensor])
    assert_type(vjp(noted, w, x, has_aux=True)[2], str)
    grad(loss, -1, has_aux=x.is_sharded())(w, x)
    grad(loss)(x, w)  # error
    grad(loss, 2)  # error
    grad(noted)  # error
    grad(loss, has_aux=True)  # error
    return grad(lambda a, b: ttnn.sum(a * b), argnums=1)(x, x)
def mine(name: str) -> Callable[[F], F]: return register_operation(name)
@register_operation("ttnn.my.op")
def op(x: Tensor) -> Tensor: return x
assert op.__name__ and op.__doc__ is None and op.vjp is None
either = [op, lambda x: x]
op.vjb = None  # error
"""
