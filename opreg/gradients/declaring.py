"""How a built-in op's gradient is declared: by a derivative for each operand, or by an equivalent made of other ops.

Either is a plain function. Its positional parameters take the op's first ones, its keyword-only ones take the op's by
name, and `**rest` takes all that are left. A derivative takes the cotangent before those. Either may ask for the
`result`. Tensors arrive as bfloat16 or float32, in tiles and interleaved, unless the rule takes them `as_given`.
A parameter that the rule neither takes nor `ignores` is refused, unless it has its default.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from inspect import Parameter
from typing import Any, TypeVar

import attrs

from opreg.decorators import Operation
from opreg.errors import OpError
from opreg.gradients.tensors import workable
from opreg.tensor import Tensor
from opreg.trees import leaves, map_leaves

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# What every op means by these has no bearing on a derivative: where and how precisely a result is made and kept.
PLACEMENT = frozenset([
    "compute_kernel_config", "core_grid", "dtype", "fast_and_approximate_mode", "memory_config", "output_dtype",
    "output_layout", "sub_core_grids", "sub_device_id", "use_legacy", "use_multicore",
])  # fmt: skip


@attrs.frozen(eq=False, slots=False)
class Rule:
    """The `vjp` of a built-in op. The backward pass uses its parts, so that it traces only the gradients that it wants.

    Attributes:
        derivatives: For each of the op's first parameters, the function that gives its gradient, or `None` for zero.
            That may have the broadcast shape, or any shape with the operand's elements.
        equivalent: Computes the result from other ops, and is differentiated in the op's place. Only what that needs of
            it is run. It may leave out the last outputs, or return `None` to leave the call to the derivatives.
        is_flat: The op is constant wherever it has a derivative.
    """

    operation: Operation
    derivatives: tuple[Function | None, ...] = ()
    equivalent: Function | None = None
    ignores: frozenset[str] = frozenset()
    as_given: bool = False
    is_flat: bool = False

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        contract, own = self.operation.contract, self.operation.signature.parameters.values()
        count = len(contract.parts) if contract.kind == "tuple" else 1
        cotangents = [Parameter(f"cotangent_{place}", Parameter.POSITIONAL_ONLY) for place in range(count)]
        return inspect.Signature([*cotangents, *(each.replace(annotation=each.empty) for each in own)])

    def __call__(self, *args: Any, **kwargs: Any) -> list[Tensor | None]:
        op, count = self.operation, len(self.__signature__.parameters) - len(self._names)
        call = op.signature.bind(*args[count:], **kwargs)
        twin = Operation(op.name, op.body, pure=op.pure, writes=op.writes, vjp=self, is_listed=False)  # keeps this rule
        tensors = leaves(Tensor, call.arguments)

        def of_floats(*floats: Tensor) -> Any:
            given = list(floats)
            args, kwargs = map_leaves(Tensor, lambda x: given.pop(0) if _is_float(x) else x, (call.args, call.kwargs))
            return twin(*args, **kwargs)

        _, pull_back = import_module("opreg.gradients").vjp(of_floats, *filter(_is_float, tensors))  # built on this
        gradients = list(pull_back(args[:count] if op.contract.kind == "tuple" else args[0]))
        return [gradients.pop(0) if _is_float(each) else None for each in tensors]

    @functools.cached_property
    def refused(self) -> list[str]:
        """The parameters that must keep their defaults."""
        taken = {*self._names[: len(self.derivatives)], *self._unused}
        for function in filter(None, (*self.derivatives, self.equivalent)):
            positional, named = self._takes(function)
            taken.update(positional, named)
        return [] if self.is_flat else [name for name in self._names if name not in taken]

    def expand(self, arguments: Mapping[str, Any]) -> Any:
        """The result as the equivalent makes it, or `None`. Here and below, `arguments` has the `result` too."""
        for name in self.refused:
            default, given = self.operation.signature.parameters[name].default, arguments[name]
            if isinstance(given, Tensor) or given not in (default, ()):
                raise OpError(f"there is no gradient with {name}={getattr(given, 'spec', given)}; leave that out")
        return self.equivalent and self._call(self.equivalent, arguments)

    def gradient(self, name: str, cotangent: Any, arguments: Mapping[str, Any]) -> Any:
        """That of the argument `name`, or `None` if the result does not depend on it."""
        if (place := self._names.index(name)) < len(self.derivatives):
            derivative = self.derivatives[place]
            return derivative and self._call(derivative, arguments, cotangent)
        if name not in self._unused:
            raise OpError(f"there is no gradient by {name}, which must not depend on what is differentiated")
        return None

    @functools.cached_property
    def _names(self) -> list[str]:
        return list(self.operation.signature.parameters)

    @functools.cached_property
    def _unused(self) -> frozenset[str]:
        """A tensor that is only written to, or only a speed hint, is among these."""
        return PLACEMENT.union(self.ignores, self.operation.writes or ())

    def _takes(self, function: Function) -> tuple[list[str], list[str]]:
        count, named, takes_rest = _parameters(function)
        positional = self._names[: count - (function is not self.equivalent)]
        rest = [name for name in self._names[len(positional) :] if name not in self._unused] if takes_rest else []
        return positional, [*named, *rest]

    def _call(self, function: Function, arguments: Mapping[str, Any], *first: Any) -> Any:
        positional, named = self._takes(function)
        given = [arguments[name] for name in positional], {name: arguments[name] for name in named if name in arguments}
        args, kwargs = given if self.as_given else map_leaves(Tensor, _as_operand, given)
        return function(*first, *args, **kwargs)


@functools.cache
def _parameters(function: Function) -> tuple[int, list[str], bool]:
    """How many it takes by position, which it takes by name, and whether it takes the rest."""
    parameters = inspect.signature(function).parameters.values()
    named = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    takes_rest = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return len(parameters) - len(named) - takes_rest, named, takes_rest


def _is_float(x: Tensor) -> bool:
    return x.dtype.is_float and x.device() is not None


def _as_operand(x: Tensor) -> Tensor:
    return workable(x, x.dtype) if x.device() is not None else x


def _declare(ops: Any, ignores: Collection[str] = (), **parts: Any) -> None:
    for op in ops if isinstance(ops, list) else [ops]:
        rule = op._vjp or Rule(op)  # `op.vjp` would check a signature that is made from the op's, which is slow
        op._vjp = attrs.evolve(rule, ignores=rule.ignores.union(ignores), **parts)
        op.spreads_cotangents = op.contract.kind == "tuple"


def derivatives(ops: Any, *each: Function | None, ignores: Collection[str] = (), **facts: bool) -> None:
    """Give an op, or a list of them, a derivative for each of its first parameters."""
    _declare(ops, ignores, derivatives=each, **facts)


def derivative(*ops: Any, ignores: Collection[str] = (), **facts: bool) -> Callable[[F], F]:
    """The function below is the derivative of these ops by their first parameter."""

    def declare(function: F) -> F:
        derivatives(list(ops), function, ignores=ignores, **facts)
        return function

    return declare


def equivalent(*ops: Any, ignores: Collection[str] = (), **facts: bool) -> Callable[[F], F]:
    """The function below computes what these ops do."""

    def declare(function: F) -> F:
        _declare(list(ops), ignores, equivalent=function, **facts)
        return function

    return declare


def flat(*ops: Any) -> None:
    """These ops have a gradient of zero."""
    _declare(list(ops), is_flat=True)
