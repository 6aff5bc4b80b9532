"""Definitions of ops, each with the words of its refusal or `None`. The runtime and the mypy plugin both get them."""

HEADER = """\
import collections, typing
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Final, List, Literal, NamedTuple, NewType, Optional, Tuple
from typing import TypeAlias, TypeVar, Union
from typing_extensions import TypeAliasType
import opreg
from opreg import Tensor, pending, ttnn
from opreg import register_operation as plain, register_operation_with_auto_launch_op as auto
class Pair(NamedTuple):
    first: Tensor
    second: Tensor
class Maybe(NamedTuple):
    first: Tensor
    second: Optional[Tensor]
"""
BODY = "raise NotImplementedError"
GRADS = "list[Tensor | None]"


def op(returns, decorator="plain", *, takes="x: Tensor", name='"ttnn.my.op"', hook=None, before="", function="op"):
    hook = f", create_async_output_tensors={hook}" if hook else ""
    arrow = f" -> {returns}" if returns else ""
    return f"{before}\n@{decorator}({name}{hook})\ndef {function}({takes}){arrow}: {BODY}\n"


def hooked(returns, *, takes="x: Tensor", hook_takes=None, hook_returns=None, before=""):
    hook = f"def hook({takes if hook_takes is None else hook_takes}) -> {hook_returns or returns}: {BODY}"
    return op(returns, "auto", takes=takes, hook="hook", before=f"{before}\n{hook}")


SOUND = {
    "writes": op("Tensor", name='"ttnn.my.op", writes=["x"]'),
    "tensor": op("Tensor"),
    "auto_tensor": op("Tensor", "auto"),
    "auto_pair": op("tuple[Tensor, Tensor]", "auto"),
    "auto_named_tuple": op("Pair", "auto"),
    "auto_named_tuple_subclass": op("Sub", "auto", before="class Sub(Pair): pass"),
    "qualified_names": op("ttnn.Tensor", "opreg.register_operation_with_auto_launch_op", takes="x: opreg.Tensor"),
    "renamed_tensor": op("T", "auto", before="from opreg import Tensor as T"),
    "quoted": op('"Tuple[Tensor, Tensor]"', "auto"),
    "quoted_inside": hooked('List[Optional["Tensor"]]', hook_returns='list["Tensor | None"]'),
    "annotated": op('Annotated[Tensor, "logits"]', "auto"),
    "new_type": op("Logits", "auto", before='Logits = NewType("Logits", Tensor)'),
    "alias": hooked("Grads", hook_returns="List[Union[None, Tensor]]", before=f"Grads: TypeAlias = {GRADS}"),
    "alias_type": hooked("Grads", hook_returns=GRADS, before=f'Grads = TypeAliasType("Grads", {GRADS})'),
    "generic_alias": op("Two[Tensor]", "auto", before='T = TypeVar("T")\nTwo = tuple[T, T]'),
    "plain_none": op("None"),
    "plain_values": op("tuple[Tensor, tuple[int, int], dict[str, Any], Literal['a', 1]]"),
    "plain_union": op("Tensor | tuple[Tensor, int] | None"),
    "plain_optional_list": op(GRADS),
    "hooked_list": hooked("list[Tensor]"),
    "hooked_variadic": hooked("tuple[Tensor, ...]"),
    "hooked_optional": hooked("Optional[Tensor]", hook_returns="Tensor | None"),
    "hooked_optional_slot": hooked("tuple[Tensor, Tensor | None]"),
    "hooked_named_tuple": hooked("Maybe"),
    "hook_where_none_is_needed": hooked("Tensor"),
    "hook_without_defaults": hooked(GRADS, takes="x: Tensor, *, n: int = 1", hook_takes="x: Tensor, *, n: int"),
    "hook_of_every_kind": hooked(GRADS, takes="a: Tensor, /, b: int, *c: Tensor, d: str, **e: int"),
    "hook_renames_positional_only": hooked(GRADS, takes="x: Tensor, /", hook_takes="y: Tensor, /"),
    "hook_takes_more": hooked(GRADS, takes="x: Tensor, n: list[int]", hook_takes="x: Tensor | None, n: Sequence[int]"),
    "hook_lambda": op(GRADS, "auto", hook="lambda x: [pending()]"),
    "hook_lambda_in_a_variable": op(GRADS, "auto", hook="hook", before="hook = lambda x: [pending()]"),
    "hook_unannotated": op(GRADS, "auto", hook="hook", before="def hook(x): return [pending()]"),
    "hook_of_erased_type": op(GRADS, "auto", hook="hook", before="hook: Callable[..., Any] = lambda x: []"),
    "hook_is_none": op("Tensor", "auto", hook="None"),
    "parameter_for_checkers": op("Tensor", takes='x: "Path"', before="if TYPE_CHECKING:\n    from pathlib import Path"),
    "stand_in": op('"P"', before="if TYPE_CHECKING:\n    from pathlib import Path as P\nelse:\n    P = str"),
    "computed_name": op("Tensor", name='".".join(["ttnn", "my", "op"])'),
    "name_in_a_built_in_namespace": op("Tensor", name='"ttnn.experimental.my_op"'),
    "builders": 'a = opreg.EltwiseUnary("ttnn.my.a", abs)\nb = opreg.EltwiseBinary("ttnn.my.b", lambda a, b: a + b)',
    "two_ops": op("Tensor") + op("Tensor", name='"ttnn.my.op2"', function="other"),
    "one_name_in_two_branches": (
        f'if len("a"):\n    @plain("ttnn.my.op")\n    def a(x: Tensor) -> Tensor: {BODY}\n'
        f'else:\n    @plain("ttnn.my.op")\n    def b(x: Tensor) -> Tensor: {BODY}\n'
    ),
}

UNSUPPORTED, NO_HOOK, OTHER_PARAMETERS = "is unsupported: use Tensor", "the hook is missing", "the op's parameters"
OTHER_RESULT, MALFORMED, UNREADABLE = "the op's return type", "is malformed", "cannot be read at run time"

BROKEN = {
    "writes_no_parameter": (op("Tensor", name='"ttnn.my.op", writes="out"'), "writes names 'out'"),
    "writes_several": (op("Tensor", "auto", name='"ttnn.my.op", writes=("x", "y")'), "writes names 'y'"),
    "no_return": (op(None), "the return annotation is missing"),
    "no_annotations": (op(None, takes="x"), "parameter 'x' has no annotation"),
    "bare_parameter": (op("Tensor", takes="x: Tensor, y"), "parameter 'y' has no annotation"),
    "bare_positional_only": (op("Tensor", takes="x, /"), "parameter 'x' has no annotation"),
    "bare_keyword": (op("Tensor", "auto", takes="x: Tensor, *, k=1"), "parameter 'k' has no annotation"),
    "bare_star": (op("Tensor", takes="*rest"), "parameter 'rest' has no annotation"),
    "lambda_body": ('op = plain("ttnn.my.op")(lambda x: x)', "parameter 'x' has no annotation"),
    "called_not_decorated": (f'def f(x: Tensor) -> int: {BODY}\nop = auto("ttnn.my.op")(f)', UNSUPPORTED),
    "decorator_in_a_variable": (op("int", "register", before="register = auto"), UNSUPPORTED),
    "inside_a_function": (
        f'def make() -> None:\n    @auto("ttnn.my.op")\n    def op(x: Tensor) -> int: {BODY}\nmake()',
        UNSUPPORTED,
    ),
    "coroutine": (op("Tensor").replace("def", "async def"), UNSUPPORTED),
    "any": (op("Any"), UNSUPPORTED),
    "object": (op("object"), UNSUPPORTED),
    "bare_list": (op("list"), UNSUPPORTED),
    "bare_dict": (op("dict"), UNSUPPORTED),
    "list_of_any": (op("List[Any]"), UNSUPPORTED),
    "dict_of_tensors": (op("dict[str, Tensor]"), UNSUPPORTED),
    "sequence": (op("Sequence[Tensor]", "auto"), UNSUPPORTED),
    "iterator": (op("Iterator[Tensor]"), UNSUPPORTED),
    "type_variable": (op("T", takes="x: T", before='T = TypeVar("T")'), UNSUPPORTED),
    "untyped_named_tuple": (op("P", before='P = collections.namedtuple("P", "a b")'), UNSUPPORTED),
    "auto_none": (op("None", "auto"), UNSUPPORTED),
    "auto_int": (op("int", "auto"), UNSUPPORTED),
    "auto_empty_tuple": (op("tuple[()]", "auto"), UNSUPPORTED),
    "auto_mixed_tuple": (op("tuple[Tensor, int]", "auto"), UNSUPPORTED),
    "auto_mixed_named_tuple": (op("P", "auto", before="class P(NamedTuple):\n    a: Tensor\n    b: int"), UNSUPPORTED),
    "auto_nested": (hooked("list[list[Tensor]]"), UNSUPPORTED),
    "auto_optional_list": (hooked("list[Tensor] | None"), UNSUPPORTED),
    "list_without_hook": (op("list[Tensor]", "auto"), NO_HOOK),
    "variadic_without_hook": (op("Tuple[Tensor, ...]", "auto"), NO_HOOK),
    "optional_without_hook": (op("Optional[Tensor]", "auto"), NO_HOOK),
    "optional_slot_without_hook": (op("tuple[Tensor, Tensor | None]", "auto"), NO_HOOK),
    "named_tuple_without_hook": (op("Maybe", "auto"), NO_HOOK),
    "alias_without_hook": (op("Grads", "auto", before=f"Grads = {GRADS}"), NO_HOOK),
    "none_for_a_hook": (op(GRADS, "auto", hook="None"), NO_HOOK),
    "hook_takes_fewer": (hooked(GRADS, takes="x: Tensor, n: int", hook_takes="x: Tensor"), OTHER_PARAMETERS),
    "hook_takes_extra": (hooked(GRADS, hook_takes="x: Tensor, n: int = 0"), OTHER_PARAMETERS),
    "hook_renames": (hooked(GRADS, hook_takes="y: Tensor"), OTHER_PARAMETERS),
    "hook_reorders": (hooked(GRADS, takes="x: Tensor, n: int", hook_takes="n: int, x: Tensor"), OTHER_PARAMETERS),
    "hook_changes_kind": (hooked(GRADS, hook_takes="*, x: Tensor"), OTHER_PARAMETERS),
    "hook_swallows": (hooked(GRADS, hook_takes="*args: Any, **kwargs: Any"), OTHER_PARAMETERS),
    "hook_changes_type": (hooked(GRADS, takes="n: float", hook_takes="n: str"), OTHER_PARAMETERS),
    "hook_narrows_type": (hooked(GRADS, takes="x: Tensor | None", hook_takes="x: Tensor"), OTHER_PARAMETERS),
    "hook_lambda_renames": (op(GRADS, "auto", hook="lambda y: []"), OTHER_PARAMETERS),
    "hook_returns_a_tuple": (hooked("list[Tensor]", hook_returns="tuple[Tensor, ...]"), OTHER_RESULT),
    "hook_returns_optional": (hooked("list[Tensor]", hook_returns=GRADS), OTHER_RESULT),
    "hook_returns_fewer": (hooked("tuple[Tensor, Tensor]", hook_returns="Tensor"), OTHER_RESULT),
    "name_without_root": (op("Tensor", name='"my.op"'), MALFORMED),
    "name_is_the_root": (op("Tensor", name='"ttnn"'), MALFORMED),
    "name_with_a_gap": (op("Tensor", name='"ttnn..op"'), MALFORMED),
    "name_is_a_keyword": (op("Tensor", name='name="ttnn.my.class"'), MALFORMED),
    "name_is_private": (op("Tensor", name='"ttnn._op"'), MALFORMED),
    "name_in_a_constant": (op("Tensor", name='NAME + "op"', before='NAME: Final = "ttnn::"'), MALFORMED),
    "name_in_a_variable": (op("Tensor", name="NAME", before='NAME = "ttnn.my op"'), MALFORMED),
    "name_repeated": (op("Tensor") + op("Tensor", "auto", function="other"), "is already registered"),
    "name_under_an_op": (op("Tensor") + op("Tensor", name='"ttnn.my.op.x"', function="other"), "also be a namespace"),
    "name_over_an_op": (op("Tensor") + op("Tensor", name='"ttnn.my"', function="other"), "also be a namespace"),
    "name_of_a_built_in_op": (op("Tensor", name='"ttnn.matmul"'), "choose another"),
    "name_of_a_unary": ('opreg.EltwiseUnary("cube", abs)', MALFORMED),
    "name_repeated_by_a_binary": (op("Tensor") + 'b = opreg.EltwiseBinary("ttnn.my.op", max)', "already registered"),
    "name_of_a_class": (op("Tensor", name='"ttnn.Tensor.op"'), "taken by a part of ttnn"),
    "result_for_checkers": (op('"T"', before="if TYPE_CHECKING:\n    from opreg import Tensor as T"), UNREADABLE),
    "result_defined_later": (op('"Late"') + "class Late(Pair): pass", UNREADABLE),
}

CASES = {
    f"{name}{suffix}": (f"{future}{HEADER}{source}\n", refusal)
    for name, (source, refusal) in ({name: (source, None) for name, source in SOUND.items()} | BROKEN).items()
    for suffix, future in (("", ""), ("_postponed", "from __future__ import annotations\n"))
}
