"""The backward pass of an elementwise op, from its partial derivatives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.backward.gradients import broadcast, destination, required_flags, sum_to
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import number
from opreg.tensor import Array, Dims, Layout, MemoryConfig, Tensor, TensorSpec

# The gradient of one operand, from the result's gradient `g`, then the op's operands, then its options.
Partial: TypeAlias = Callable[..., Any]
Operand: TypeAlias = Tensor | float
Preallocated: TypeAlias = Mapping[str, Tensor | None]


class Derivative:
    """An elementwise op's partials, one for each operand from the first. `None` skips an operand.

    An operand that is a number has no gradient, and so no slot in the result.

    An op that takes preallocated gradients allocates a missing one like its operand, before it computes. Any other op,
    and one that is `never_like_operands`, gives gradients that take after the result's gradient.

    The card refuses a call of a `tiled` op whose tensors are all row-major.
    """

    def __init__(self, *partials: Partial | None, tiled: bool = False, never_like_operands: bool = False) -> None:
        self.partials = partials
        self.tiled = tiled
        self.never_like_operands = never_like_operands

    def _differentiable(self, operands: Sequence[object], kind: type) -> list[tuple[int, Partial]]:
        pairs = enumerate(zip(self.partials, operands, strict=False))
        return [(place, partial) for place, (partial, operand) in pairs if partial and isinstance(operand, kind)]

    def specs(
        self,
        grad: Tensor,
        operands: Sequence[Operand],
        memory_config: MemoryConfig | None,
        required: Sequence[bool] | None = None,
        out: Preallocated | None = None,
    ) -> list[TensorSpec | None]:
        """Check a call, and give the spec of each gradient, or `None` for one that is not required.

        `out` is for the ops that take preallocated gradients, and has them by their parameters' names.
        """
        for place, operand in enumerate(operands):
            if not isinstance(operand, Tensor):
                if not place:
                    raise ArgumentTypeError(f"operand 0 must be a ttnn.Tensor, got {type_name(operand)}")
                number(operand, f"operand {place}", "a ttnn.Tensor or a number")
        checks.hint("memory_config", memory_config, MemoryConfig)
        specs = tuple(each.spec if isinstance(each, Tensor) else None for each in operands)
        places = [place for place, _ in self._differentiable(operands, Tensor)]
        flags = (True,) * len(places)
        if required is not None:
            flags = required_flags(required, sum(map(bool, self.partials)))[: len(places)]
        like_operands = out is not None and not self.never_like_operands
        results = [
            _gradient_spec(grad.spec, specs, place, memory_config, like_operands, self.tiled) if flag else None
            for place, flag in zip(places, flags, strict=True)
        ]
        if out is None:
            return results
        return [spec and destination(*given, spec) for spec, given in zip(results, out.items(), strict=False)]

    def launch(
        self,
        grad: Tensor,
        operands: Sequence[Operand],
        memory_config: MemoryConfig | None,
        required: Sequence[bool] | None = None,
        out: Preallocated | None = None,
        options: Sequence[object] = (),
    ) -> list[Any]:
        """One launch that computes the required gradients. `options` are checked already, and reach the partials."""
        specs = self.specs(grad, operands, memory_config, required, out)
        partials = [partial for _, partial in self._differentiable(operands, Tensor)]
        numbers = [None if isinstance(each, Tensor) else np.float32(number(each, "an operand")) for each in operands]

        def kernel(*arrays: Array) -> list[Array | None]:
            g, *tensors = (each if each.dtype.kind == "f" else each.astype(np.float64) for each in arrays)
            values = [tensors.pop(0) if each is None else each for each in numbers]
            shape = np.broadcast_shapes(*(each.shape for each in arrays))
            return [
                None if spec is None else sum_to(_stretched(partial(g, *values, *options), shape), spec.dims)
                for partial, spec in zip(partials, specs, strict=True)
            ]

        tensors = [each for each in operands if isinstance(each, Tensor)]
        return launch_op(kernel, [grad, *tensors], specs, out=list(out.values())[: len(specs)] if out else None)

    @property
    def golden(self) -> Callable[..., list[Array | None]]:
        """The partials in float64. Their parameters take the op's arguments by name, or else by position."""

        def golden(*arguments: Any, are_required_outputs: Sequence[bool] = (True,) * 3) -> list[Array | None]:
            g, *values = map(_widened, arguments)
            shape = np.broadcast_shapes(*map(np.shape, arguments))
            return [
                _stretched(partial(g, *values), shape) if flag else None
                for flag, (_, partial) in zip(
                    are_required_outputs, self._differentiable(values, np.ndarray), strict=False
                )
            ]

        parameters = inspect.signature(next(filter(None, self.partials))).parameters.values()
        flags = inspect.Parameter("are_required_outputs", inspect.Parameter.KEYWORD_ONLY, default=None)
        vars(golden)["__signature__"] = inspect.Signature([*parameters, flags])
        return golden


def require_some(are_required_outputs: Sequence[bool]) -> Sequence[bool]:
    """The flags of an op that, in TT-NN, must be asked for a gradient."""
    if not any(required_flags(are_required_outputs, 2)):
        card_limit("are_required_outputs is [False, False]; the card needs at least one gradient to be required")
    return are_required_outputs


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise OpError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


@cached_rule
def _gradient_spec(
    grad: TensorSpec,
    operands: tuple[TensorSpec | None, ...],
    place: int,
    memory_config: MemoryConfig | None,
    like_operand: bool,
    tiled: bool,
) -> TensorSpec:
    """The card sums no broadcast: it refuses one, or gives the broadcast shape for the caller to sum."""
    given = [grad, *filter(None, operands)]
    shape, like = broadcast(*(spec.dims for spec in given)), operands[place] or grad
    rows_only = all(spec.layout is Layout.ROW_MAJOR for spec in given)
    if rows_only and tiled:
        card_limit("every tensor is in ROW_MAJOR layout; the card takes TILE, which ttnn.to_layout gives")
    if not like_operand:
        return placement.output_spec(grad, memory_config, shape=shape, layout=None if rows_only else Layout.TILE)
    if like.dims != shape:
        card_limit(f"operand {place} has shape {list(like.dims)}; the card takes only the full shape, {list(shape)}")
    return placement.output_spec(like, memory_config)


def _stretched(values: Any, shape: Dims) -> Array:
    return np.asarray(values) if np.shape(values) == shape else np.broadcast_to(values, shape)


def _widened(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.astype(np.float64)
    return np.float64(np.float32(argument)) if isinstance(argument, Real) else argument
