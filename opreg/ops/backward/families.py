"""The signatures that several elementwise backward ops share. Each builder registers `ttnn.<name>_bw`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from opreg.api import device_of, register_operation
from opreg.ops.backward.derivative import Derivative, Partial, require_some
from opreg.tensor import MemoryConfig, Tensor

F = TypeVar("F", bound=Callable[..., Any])


class UnaryBackward(Protocol):
    def __call__(
        self, grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
    ) -> list[Tensor]: ...


class UnaryBackwardInto(Protocol):
    def __call__(
        self, grad_tensor: Tensor, input_tensor: Tensor,
        *, memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
    ) -> list[Tensor]: ...  # fmt: skip


class BinaryBackward(Protocol):
    def __call__(
        self, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | float,
        *, memory_config: MemoryConfig | None = None,
    ) -> list[Tensor]: ...  # fmt: skip


class BinaryBackwardInto(Protocol):
    def __call__(
        self, grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
        *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
        input_grad: Tensor | None = None, other_grad: Tensor | None = None,
    ) -> list[Tensor | None]: ...  # fmt: skip


def backward(name: str, derivative: Derivative, doc: str | None = None) -> Callable[[F], F]:
    """Register a function as `ttnn.<name>_bw`, with the golden of `derivative`."""

    def register(body: F) -> F:
        body.__doc__ = body.__doc__ or doc
        return register_operation(f"ttnn.{name}_bw", golden=derivative.golden, pure=True)(body)

    return register


def of_unary(name: str, partial: Partial, *, tiled: bool = False) -> UnaryBackward:
    derivative = Derivative(partial, tiled=tiled)

    @backward(name, derivative, f"The gradient of `{name}` with respect to its input, in a list.")
    def op(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
        return derivative.launch(grad_tensor, [input_tensor], memory_config)

    return op


def of_unary_into(name: str, partial: Partial, *, tiled: bool = False) -> UnaryBackwardInto:
    derivative = Derivative(partial, tiled=tiled)

    @backward(name, derivative, f"The gradient of `{name}`, in a list. It is written into `input_grad`, if given.")
    def op(
        grad_tensor: Tensor, input_tensor: Tensor,
        *, memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
    ) -> list[Tensor]:  # fmt: skip
        return derivative.launch(grad_tensor, [input_tensor], memory_config, out={"input_grad": input_grad})

    return op


def of_binary(
    name: str, of_a: Partial, of_b: Partial, *, tiled: bool = False, takes_number: bool = False
) -> BinaryBackward:
    derivative = Derivative(of_a, of_b, tiled=tiled)
    note = " The second may be a number, which has no gradient." * takes_number

    @backward(name, derivative, f"The gradients of `{name}` with respect to its two operands.{note}")
    def op(
        grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | float,
        *, memory_config: MemoryConfig | None = None,
    ) -> list[Tensor]:  # fmt: skip
        operands: list[Any] = [input_tensor_a, input_tensor_b]
        if not takes_number:
            device_of(operands)
        return derivative.launch(grad_tensor, operands, memory_config)

    return op


def of_binary_into(name: str, of_a: Partial, of_b: Partial) -> BinaryBackwardInto:
    derivative = Derivative(of_a, of_b, tiled=True)
    doc = (
        f"The gradients of `{name}`, with `None` for one that is not required, and none for an operand that is a "
        "number. They are written into `input_grad` and `other_grad`, if given."
    )

    @backward(name, derivative, doc)
    def op(
        grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
        *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
        input_grad: Tensor | None = None, other_grad: Tensor | None = None,
    ) -> list[Tensor | None]:  # fmt: skip
        out = {"input_grad": input_grad, "other_grad": other_grad}
        required = require_some(are_required_outputs)
        return derivative.launch(grad_tensor, [input_tensor, other_tensor], memory_config, required, out)

    return op
