"""The backward pass of an elementwise op, from its partial derivatives."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

import attrs
import numpy as np

from opreg.api import Plan, cached_rule, card_limit, launch_plan
from opreg.ops.backward.complex_step import by_complex_step
from opreg.ops.backward.forwards import FORWARDS
from opreg.ops.backward.gradients import destination, require_some, required_flags, sum_to
from opreg.ops.backward.on_card import CHAINS
from opreg.ops.eltwise.chains import Chain
from opreg.ops.rules import checks, placement, shapes
from opreg.ops.rules.fusion import fused, is_large
from opreg.ops.rules.members import register_member
from opreg.tensor import Array, Dims, Held, Layout, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.packed import widened

# The gradient of one operand, from the result's gradient `g`, then the op's operands, then its options.
Partial: TypeAlias = Callable[..., Any]
P = ParamSpec("P")
R = TypeVar("R")
_OPERAND = "a ttnn.Tensor or a number"


@attrs.frozen(eq=False)
class Derivative:
    """What tells one elementwise backward op from another.

    Attributes:
        name: That of the forward op, by which `CHAINS` has the card's programs and `FORWARDS` the function.
        partials: One for each operand from the first. `None` skips an operand. So does a number, which has no gradient.
        writes: The parameters that take preallocated gradients.
        tiled: The card refuses a call whose tensors are all row-major.
        allocates_first: The card starts by allocating each required gradient like its operand, and needs one to be
            required. Otherwise the gradients take after the result's.
    """

    name: str
    partials: tuple[Partial | None, ...]
    writes: tuple[str, ...] = ()
    tiled: bool = False
    allocates_first: bool = False

    def differentiable(self, operands: Sequence[object], kind: type) -> list[tuple[int, Partial]]:
        """The place and the partial of each operand that is a `kind` and has a gradient."""
        pairs = enumerate(zip(self.partials, operands, strict=False))
        return [(place, partial) for place, (partial, operand) in pairs if partial and isinstance(operand, kind)]

    def launch(
        self,
        grad: Tensor,
        operands: Sequence[Any],
        memory_config: MemoryConfig | None,
        out: Sequence[Tensor | None] = (),
        required: Sequence[bool] = (),
        options: Sequence[object] = (),
    ) -> list[Any]:
        """Compute the required gradients. `options` are checked already, and reach the partials."""
        specs, numbers = specs_and_numbers(operands)
        plan = gradients_plan(self, grad.spec, specs, memory_config, checks.specs_of(out), required, options)
        tensors = [each for each in operands if isinstance(each, Tensor)]
        return launch_plan(plan, [grad, *tensors], out=out[: len(plan.specs)] or None, args=[numbers])


def specs_and_numbers(operands: Sequence[Any]) -> tuple[tuple[TensorSpec | None, ...], list[np.float32 | None]]:
    """Each operand as one or the other, with `None` for what it is not. The first must be a tensor."""
    numbers = [
        None if not place or isinstance(each, Tensor) else np.float32(checks.number(each, f"operand {place}", _OPERAND))
        for place, each in enumerate(operands)
    ]
    return tuple(each.spec if number is None else None for each, number in zip(operands, numbers, strict=True)), numbers


@cached_rule
def gradients_plan(
    derivative: Derivative,
    grad: TensorSpec,
    operands: Sequence[TensorSpec | None],
    memory_config: MemoryConfig | None,
    out: Sequence[TensorSpec | None],
    required: Sequence[bool],
    options: Sequence[object] = (),
) -> Plan[list[TensorSpec | None]]:
    """The card sums no broadcast: it refuses one, or gives the broadcast shape for the caller to sum."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    has_flags = len(out) > 1  # only the ops that can fill two tensors let the caller choose
    flags = required_flags(required, len(out)) if has_flags else (True,) * len(operands)
    if derivative.allocates_first:
        require_some(flags)
    tensors, partials = [grad, *filter(None, operands)], derivative.differentiable(operands, TensorSpec)
    shape = shapes.broadcast(*(each.dims for each in tensors))
    all_rows = all(each.layout is Layout.ROW_MAJOR for each in tensors)

    def gradient_spec(slot: int, place: int) -> TensorSpec:
        if all_rows and derivative.tiled:
            card_limit("every tensor is in ROW_MAJOR layout; the card takes TILE, which ttnn.to_layout gives")
        like = operands[place] or grad
        if derivative.allocates_first and like.dims != shape:
            card_limit(f"operand {place} has shape {list(like.dims)}; the card needs the full shape, {list(shape)}")
        if derivative.allocates_first:
            spec = placement.output_spec(like, memory_config)
        else:
            spec = placement.output_spec(grad, memory_config, shape=shape, layout=None if all_rows else Layout.TILE)
        return destination(derivative.writes[slot], out[slot], spec) if out else spec

    specs = [gradient_spec(slot, place) if flags[slot] else None for slot, (place, _) in enumerate(partials)]

    is_fused = is_large(math.prod(shape)) and all(each.dtype.is_float for each in (*tensors, *filter(None, specs)))

    def gradient(partial: Partial, spec: TensorSpec, *values: Any) -> Held:
        if is_fused and spec.dims == shape and (result := fused(partial, values, shape, spec.dtype)) is not None:
            return result
        return sum_to(_stretched(partial(*map(widened, values)), shape), spec.dims)

    def kernel(numbers: Sequence[np.float32 | None], *arrays: Held) -> list[Held | None]:
        g, *floats = (each if each.dtype.kind == "f" else each.astype(np.float64) for each in arrays)
        values = [floats.pop(0) if each is None else each for each in numbers]
        return [
            None if spec is None else gradient(partial, spec, g, *values, *options)
            for (_, partial), spec in zip(partials, specs, strict=True)
        ]

    chain, names = CHAINS[derivative.name], ["g", *(name for name, each in zip("abc", operands, strict=False) if each)]
    text = chain if isinstance(chain, str) else chain(*operands, *options)
    steps = Chain(
        text, names, specs, memory_config, f"{derivative.name}_bw", allocates_first=derivative.allocates_first
    )
    return Plan(specs, kernel, steps, packed=is_fused)


def golden_of(derivative: Derivative) -> Callable[..., list[Array | None]]:
    """The forward function's derivatives. The partials' parameters take the op's arguments by name, or by position."""
    forward = FORWARDS[derivative.name.removeprefix("experimental.")]

    def golden(*arguments: Any, are_required_outputs: Sequence[bool] = (True,) * 3) -> list[Array | None]:
        pairs = zip(are_required_outputs, derivative.differentiable(arguments[1:], np.ndarray), strict=False)
        return [by_complex_step(forward, *each, *arguments) if flag else None for flag, each in pairs]

    parameters = inspect.signature(next(filter(None, derivative.partials))).parameters.values()
    flags = inspect.Parameter("are_required_outputs", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(golden)["__signature__"] = inspect.Signature([*parameters, flags])
    return golden


@attrs.frozen
class Family(Generic[P, R]):
    """A signature that takes a `Derivative` first. Call it to register `ttnn.<name>_bw` with that signature."""

    signature: Callable[Concatenate[Derivative, P], R]
    writes: tuple[str, ...] = ()

    def __call__(
        self, name: str, *partials: Partial | None, tiled: bool = False, allocates_first: bool | None = None
    ) -> Callable[P, R]:
        """An op that takes preallocated gradients `allocates_first`, unless it says otherwise."""
        allocates_first = bool(self.writes) if allocates_first is None else allocates_first
        derivative = Derivative(name, partials, self.writes, tiled, allocates_first)
        return register_member(f"ttnn.{name}_bw", self.signature, derivative, golden_of(derivative), name, self.writes)


def backward(
    name: str, *partials: Partial | None, writes: tuple[str, ...] = (), **facts: bool
) -> Callable[[Callable[Concatenate[Derivative, P], R]], Callable[P, R]]:
    """Register an op that has a signature of its own."""
    return lambda signature: Family(signature, writes)(name, *partials, **facts)


def _stretched(values: Any, shape: Dims) -> Array:
    return np.asarray(values) if np.shape(values) == shape else np.broadcast_to(values, shape)
