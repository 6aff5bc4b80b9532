"""What makes an op's definition sound, stated once for the runtime and for the mypy plugin.

Each of them describes a definition in the terms below, and gets back its faults in words.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import attrs

NAMESPACES = ("ttnn", "ttir")
HOOK = "create_async_output_tensors"
_SCALARS = {"bool": {"bool"}, "int": {"bool", "int"}, "float": {"bool", "int", "float"}, "str": {"str"}}  # and subtypes


@attrs.frozen
class Form:
    """A return annotation, reduced to what a contract cares about.

    The kinds: a `tensor`; `none`; a `value` with no tensor in it; a `tuple` of fixed `parts`; a `list`, or a `variadic`
    tuple, of one part; a `union` of parts; and `opaque`, which is anything that may hide a tensor or says nothing.
    """

    kind: Literal["tensor", "none", "value", "tuple", "list", "variadic", "union", "opaque"]
    parts: tuple[Form, ...] = ()
    name: str = ""  # of a value, of an opaque type, or of a NamedTuple
    cls: type | None = attrs.field(default=None, eq=False)  # for checks at run time

    def __str__(self) -> str:
        inner = list(map(str, self.parts))
        spellings = {
            "tensor": "Tensor",
            "none": "None",
            "tuple": f"tuple[{', '.join(inner) or '()'}]",
            "list": f"list[{''.join(inner)}]",
            "variadic": f"tuple[{''.join(inner)}, ...]",
            "union": " | ".join(inner),
        }
        return self.name or spellings[self.kind]

    def walk(self) -> Iterator[Form]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def is_slotted(self) -> bool:
        """Whether this is one output slot or a flat sequence of them: a row of the contract table."""
        slots = self.parts if self.kind in ("tuple", "list", "variadic") else (self,)
        return bool(slots) and all(slot in (TENSOR, OPTIONAL_TENSOR) for slot in slots)

    @property
    def is_static(self) -> bool:
        """Whether the annotation alone says which outputs there are."""
        return self == TENSOR or (self.kind == "tuple" and set(self.parts) == {TENSOR})


TENSOR = Form("tensor")
NONE = Form("none")


def union(*options: Form) -> Form:
    """The union in a canonical order, so that equal types have equal forms."""
    flat = {part for option in options for part in (option.parts if option.kind == "union" else (option,))}
    parts = tuple(sorted(flat, key=lambda part: (part == NONE, str(part))))
    return parts[0] if len(parts) == 1 else Form("union", parts)


OPTIONAL_TENSOR = union(TENSOR, NONE)
GRADIENTS = Form("list", (OPTIONAL_TENSOR,))  # what a vjp returns


class Parameter(NamedTuple):
    name: str
    kind: Literal["positional-only", "positional", "*", "keyword-only", "**"]
    annotated: bool


class Function(NamedTuple):
    parameters: tuple[Parameter, ...]
    returns: Form | None  # None: not annotated
    takes: Callable[[int], Form | None] = lambda place: None  # the form of a parameter, if that is known


def name_fault(name: object) -> str | None:
    root, *rest = name.split(".") if isinstance(name, str) else [""]
    if root in NAMESPACES and rest and all(map(_is_public_name, rest)):
        return None
    return f'the name {name!r} is malformed: write "ttnn." and public Python names joined by dots, as in "ttnn.my.op"'


def clash(name: str, taken: str) -> str | None:
    """Why `name` cannot be registered beside the op `taken`, if it cannot."""
    if name == taken:
        return f"the name {name!r} is already registered: choose another"
    if name.startswith(f"{taken}.") or taken.startswith(f"{name}."):
        return f"the name {name!r} clashes with {taken!r}, since an op cannot also be a namespace: choose another"
    return None


def faults(
    op: Function, *, auto: bool = False, hook: Function | None = None, writes: Iterable[str] = ()
) -> Iterator[str]:
    """Everything wrong with a definition, each with its remedy."""
    for parameter in op.parameters:
        if not parameter.annotated:
            yield f"parameter {parameter.name!r} has no annotation: annotate it, as in `{parameter.name}: Tensor`"
    if op.returns is None:
        yield "the return annotation is missing: it is the op's contract, so add one, as in `-> Tensor`"
    elif any(part.kind == "opaque" for part in op.returns.walk()) or (auto and not op.returns.is_slotted):
        others = "; for anything else use register_operation" if auto else ", None, or a type with no tensor in it"
        yield (
            f"the return type {op.returns} is unsupported: use Tensor, Tensor | None, "
            f"a tuple, NamedTuple or list of those{others}"
        )
    elif auto and hook is None and not op.returns.is_static:
        unknown = "which outputs exist" if OPTIONAL_TENSOR in op.returns.walk() else "how many outputs there are"
        yield (
            f"the hook is missing: {op.returns} does not say {unknown}, "
            f"so pass {HOOK}=, a function of the op's arguments that returns pending() or None for each"
        )
    elif hook is not None and hook.returns not in (None, op.returns):
        yield f"the hook returns {hook.returns} and the op returns {op.returns}: give {HOOK} the op's return type"
    if hook is not None:
        yield from _parameter_faults(op, hook, "hook", f"give {HOOK} the op's parameters")
    for name in writes:
        if not any(name == parameter.name for parameter in op.parameters):
            yield f"writes names {name!r}, and the op takes ({_listed(op)}): name one of those"


def cotangent_forms(op: Function, vjp: Function) -> tuple[Form, ...]:
    """What a vjp takes first: one cotangent for each output. Those of a list may also come as one list."""
    returns, count = op.returns or TENSOR, len(vjp.parameters) - len(op.parameters)
    if returns.kind in ("list", "variadic") and (
        count > 1 or (count == 1 and vjp.takes(0) in (TENSOR, OPTIONAL_TENSOR))
    ):
        return returns.parts * count
    return returns.parts if returns.kind == "tuple" else (returns,)


def vjp_faults(op: Function, vjp: Function) -> Iterator[str]:
    """Everything wrong with the function that gives an op's gradient."""
    if op.returns is not None and not op.returns.is_slotted:
        yield f"an op that returns {op.returns} has no gradient: leave out vjp"
        return
    if vjp.returns not in (None, GRADIENTS):
        yield f"the vjp returns {vjp.returns}: make it return {GRADIENTS}, with a slot for each tensor argument"
    count = len(cotangents := cotangent_forms(op, vjp))
    remedy = f"give vjp {'a cotangent' if count == 1 else f'{count} cotangents'} and then the op's parameters"
    leading, rest = vjp.parameters[:count], vjp.parameters[count:]
    is_positional = len(leading) == count and all(each.kind.startswith("positional") for each in leading)
    if not is_positional or _calling_convention(Function(rest, None)) != _calling_convention(op):
        yield f"the vjp takes ({_listed(vjp)}) and the op takes ({_listed(op)}): {remedy}"
        return
    for place, form in enumerate(cotangents):
        if (wanted := vjp.takes(place)) is not None and not _may_accept(wanted, form):
            yield f"the vjp takes {leading[place].name!r} as {wanted} and that cotangent is {form}: {remedy}"
    yield from _parameter_faults(op, Function(rest, None, lambda place: vjp.takes(count + place)), "vjp", remedy)


def reserved(name: str) -> str:
    return f"the name {name!r} is already taken by a part of {name.partition('.')[0]}: choose another"


def unreadable(reason: str) -> str:
    return (
        f"the return annotation cannot be read at run time ({reason}): "
        "define or import its names before the op, outside `if TYPE_CHECKING`"
    )


def _parameter_faults(op: Function, other: Function, role: str, remedy: str) -> Iterator[str]:
    if _calling_convention(other) != _calling_convention(op):
        yield f"the {role} takes ({_listed(other)}) and the op takes ({_listed(op)}): {remedy}"
        return
    for place, parameter in enumerate(op.parameters):
        wanted, given = other.takes(place), op.takes(place)
        if wanted is not None and given is not None and not _may_accept(wanted, given):
            yield f"the {role} takes {parameter.name!r} as {wanted} and the op takes it as {given}: {remedy}"


def _calling_convention(function: Function) -> list[tuple[str, str]]:
    return [(name if kind in ("positional", "keyword-only") else "", kind) for name, kind, _ in function.parameters]


def _may_accept(wanted: Form, given: Form) -> bool:
    """False only if some value of the form `given` is certainly not of the form `wanted`."""
    if given.kind == "union":
        return all(_may_accept(wanted, part) for part in given.parts)
    if wanted.kind == "union":
        return any(_may_accept(part, given) for part in wanted.parts)
    if any(form.kind == "opaque" or (form.kind == "value" and form.name not in _SCALARS) for form in (wanted, given)):
        return True  # it may be a protocol, a base class or a subclass
    if wanted.kind == given.kind == "value":
        return given.name in _SCALARS[wanted.name]
    if (wanted.kind, given.kind) == ("variadic", "tuple"):
        return all(_may_accept(wanted.parts[0], part) for part in given.parts)
    alike = (wanted.kind, len(wanted.parts)) == (given.kind, len(given.parts))
    return alike and all(map(_may_accept, wanted.parts, given.parts))


def _is_public_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word) and not word.startswith("_")


def _listed(function: Function) -> str:
    words, last = [], ""
    for name, kind, _ in function.parameters:
        if last == "positional-only" != kind:
            words.append("/")
        if kind == "keyword-only" and last not in ("keyword-only", "*"):
            words.append("*")
        words.append(kind + name if "*" in kind else name)
        last = kind
    return ", ".join(words + ["/"] * (last == "positional-only"))
