"""The gradients of functions of a complex tensor. As in PyTorch, each part of a gradient is that part's derivative."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.api import launch_op, register_operation
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.backward.binary import add_bw, div_bw, sub_bw
from opreg.ops.backward.gradients import require_shape
from opreg.ops.backward.optional_outputs import mul_bw
from opreg.ops.backward.unary import abs_bw, reciprocal_bw
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.rules import placement
from opreg.ops.rules.checks import number
from opreg.ops.rules.overloads import overload_of
from opreg.tensor import Array, MemoryConfig, Tensor


def _launch(
    partials: Callable[..., tuple[Array, Array]], grads: list[Tensor], z: ComplexTensor, config: MemoryConfig | None
) -> list[ComplexTensor]:
    """`partials` takes the parts of the result's gradient and then those of `z`."""
    parts = [*grads, *_parts("input_tensor", z)]
    for part in parts:
        require_shape("each part of grad_tensor and input_tensor", part, z.real.spec.dims)
    spec = placement.output_spec(grads[0].spec, config)
    return [ComplexTensor(*launch_op(partials, parts, (spec, spec)))]


def _launch_binary(
    partials: Callable[..., tuple[Array, ...]],
    grad: ComplexTensor, a: ComplexTensor, b: ComplexTensor, config: MemoryConfig | None,
) -> list[ComplexTensor]:  # fmt: skip
    """`partials` takes the parts of `grad`, `a` and `b`, and gives those of the two gradients."""
    parts = [*_parts("grad_tensor", grad), *_parts("input_tensor_a", a), *_parts("input_tensor_b", b)]
    for part in parts:
        require_shape("each part of each operand", part, grad.real.spec.dims)
    results = launch_op(partials, parts, [placement.output_spec(grad.real.spec, config)] * 4)
    return [ComplexTensor(*results[:2]), ComplexTensor(*results[2:])]


def _times_conjugate(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    x, y = x.astype(np.float64), y.astype(np.float64)
    return gx * x + gy * y, gy * x - gx * y


def _over_conjugate(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    square = np.hypot(x, y, dtype=np.float64) ** 2
    return _times_conjugate(gx, gy, x / square, -(y / square))


def _parts(name: str, z: ComplexTensor) -> list[Tensor]:
    if not isinstance(z, ComplexTensor):
        raise ArgumentTypeError(f"{name} must come from ttnn.complex_tensor, got {type_name(z)}")
    return list(z)


def _golden(gradient: Callable[[Any, Any], Any]) -> Callable[[Any, Any], list[Any]]:
    """From a formula in NumPy's complex numbers."""

    def golden(grad_tensor: Any, input_tensor: Any) -> list[Any]:
        return _as_given(input_tensor, gradient(_joined(grad_tensor), _joined(input_tensor)))

    return golden


def _binary_golden(gradients: Callable[..., tuple[Any, Any]]) -> Callable[..., list[Any]]:
    def golden(grad_tensor: Any, input_tensor_a: Any, input_tensor_b: Any, alpha: float = 1.0) -> list[Any]:
        operands = map(_joined, (grad_tensor, input_tensor_a, input_tensor_b))
        return _as_given(input_tensor_a, *gradients(*operands, alpha))

    return golden


def _joined(z: Any) -> Any:
    return z.real + z.imag * np.complex128(1j)


def _as_given(z: Any, *gradients: Any) -> list[Any]:
    """Two parts for a `z` of two parts. For a complex array they are side by side, as TT-NN's tests compare them."""
    pairs = [(each.real, each.imag) for each in gradients]
    return [np.concatenate(pair, -1) if isinstance(z, np.ndarray) else pair for pair in pairs]


@register_operation("ttnn.real_bw", golden=_golden(lambda g, z: g), pure=True)
def real_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `real`, in a list."""
    return _launch(lambda g, x, y: (g, np.zeros_like(g)), [grad_tensor], input_tensor, memory_config)


@register_operation("ttnn.imag_bw", golden=_golden(lambda g, z: g * 1j), pure=True)
def imag_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `imag`, in a list."""
    return _launch(lambda g, x, y: (np.zeros_like(g), g), [grad_tensor], input_tensor, memory_config)


@register_operation("ttnn.angle_bw", golden=_golden(lambda g, z: np.where(z == 0, 0, g * 1j / np.conj(z))), pure=True)
def angle_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `angle`, in a list. It is zero at the origin."""

    def partials(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
        square = np.hypot(x, y, dtype=np.float64) ** 2
        scale = np.where(square == 0, 0, g / square)
        return -y * scale, x * scale

    return _launch(partials, [grad_tensor], input_tensor, memory_config)


@register_operation("ttnn.conj_bw", golden=_golden(lambda g, z: np.conj(g)), pure=True)
def conj_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `conj`, in a list."""
    return _launch(lambda gx, gy, x, y: (gx, -gy), _parts("grad_tensor", grad_tensor), input_tensor, memory_config)


def _polar_golden(g: Any, z: Any) -> Any:
    turned_back = g * np.exp(-1j * z.imag)
    return turned_back.real + 1j * z.real * turned_back.imag


@register_operation("ttnn.polar_bw", golden=_golden(_polar_golden), pure=True)
def polar_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `polar`, in a list. Its parts are those of the radius and the angle."""

    def partials(gx: Array, gy: Array, radius: Array, angle: Array) -> tuple[Array, Array]:
        cos, sin = np.cos(angle), np.sin(angle)
        return gx * cos + gy * sin, radius * (gy * cos - gx * sin)

    return _launch(partials, _parts("grad_tensor", grad_tensor), input_tensor, memory_config)


@overload_of(abs_bw, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_abs_bw", golden=_golden(lambda g, z: np.where(z == 0, 0, g * z / abs(z))), pure=True
)
def complex_abs_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `abs`, which `ttnn.abs_bw` gives for a complex tensor. It is zero at the origin."""

    def partials(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
        radius = np.hypot(x, y, dtype=np.float64)
        scale = np.where(radius == 0, 0, g / radius)
        return x * scale, y * scale

    return _launch(partials, [grad_tensor], input_tensor, memory_config)


def _reciprocal_golden(grad_tensor: Any, input_tensor: Any) -> list[Any]:
    """Unlike the others, and as in TT-NN, it gives a complex array for one."""
    gradient = -_joined(grad_tensor) / np.conj(_joined(input_tensor) ** 2)
    return [gradient if isinstance(input_tensor, np.ndarray) else (gradient.real, gradient.imag)]


@overload_of(reciprocal_bw, ComplexTensor)
@register_operation("ttnn.experimental.complex_reciprocal_bw", golden=_reciprocal_golden, pure=True)
def complex_reciprocal_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `1 / z`, which `ttnn.reciprocal_bw` gives for a complex tensor."""

    def partials(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
        return _over_conjugate(*_over_conjugate(-gx, -gy, x, y), x, y)

    return _launch(partials, _parts("grad_tensor", grad_tensor), input_tensor, memory_config)


def _of_sum(alpha: float, gx: Array, gy: Array, *operands: Array) -> tuple[Array, ...]:
    return gx, gy, gx * alpha, gy * alpha


@overload_of(add_bw, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_add_bw", golden=_binary_golden(lambda g, a, b, alpha: (g, g * alpha)), pure=True
)
def complex_add_bw(
    grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor, alpha: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of `a + alpha * b`, which `ttnn.add_bw` gives for complex tensors."""
    partials = functools.partial(_of_sum, number(alpha, "alpha"))
    return _launch_binary(partials, grad_tensor, input_tensor_a, input_tensor_b, memory_config)


@overload_of(sub_bw, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_sub_bw", golden=_binary_golden(lambda g, a, b, alpha: (g, -g * alpha)), pure=True
)
def complex_sub_bw(
    grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor, alpha: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of `a - alpha * b`, which `ttnn.sub_bw` gives for complex tensors."""
    partials = functools.partial(_of_sum, -number(alpha, "alpha"))
    return _launch_binary(partials, grad_tensor, input_tensor_a, input_tensor_b, memory_config)


@overload_of(mul_bw, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_mul_bw",
    golden=_binary_golden(lambda g, a, b, _: (g * b.conj(), g * a.conj())),
    pure=True,
)
def complex_mul_bw(
    grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of `a * b`, which `ttnn.mul_bw` gives for complex tensors."""

    def partials(gx: Array, gy: Array, ax: Array, ay: Array, bx: Array, by: Array) -> tuple[Array, ...]:
        return *_times_conjugate(gx, gy, bx, by), *_times_conjugate(gx, gy, ax, ay)

    return _launch_binary(partials, grad_tensor, input_tensor_a, input_tensor_b, memory_config)


@overload_of(div_bw, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_div_bw",
    golden=_binary_golden(lambda g, a, b, _: (g / b.conj(), -g * np.conj(a / b / b))),
    pure=True,
)
def complex_div_bw(
    grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of `a / b`, which `ttnn.div_bw` gives for complex tensors."""

    def partials(gx: Array, gy: Array, ax: Array, ay: Array, bx: Array, by: Array) -> tuple[Array, ...]:
        of_a = _over_conjugate(gx, gy, bx, by)
        return *of_a, *_over_conjugate(*_times_conjugate(*of_a, -ax, -ay), bx, by)

    return _launch_binary(partials, grad_tensor, input_tensor_a, input_tensor_b, memory_config)
