"""The gradients of functions of a complex tensor. As in PyTorch, each part of a gradient is that part's derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.decorators import register_operation
from opreg.errors import ArgumentTypeError
from opreg.launch import launch_op
from opreg.launch.kernels import type_name
from opreg.ops import checks
from opreg.ops.backward.gradients import require_shape
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.tensor import Array, MemoryConfig, Tensor


def _launch(
    partials: Callable[..., tuple[Array, Array]], grads: list[Tensor], z: ComplexTensor, config: MemoryConfig | None
) -> list[ComplexTensor]:
    """`partials` takes the parts of the result's gradient and then those of `z`."""
    parts = [*grads, *_parts("input_tensor", z)]
    for part in parts:
        require_shape("each part of grad_tensor and input_tensor", part, z.real.spec.dims)
    spec = checks.output_spec(grads[0].spec, config)
    return [ComplexTensor(*launch_op(partials, parts, (spec, spec)))]


def _parts(name: str, z: ComplexTensor) -> list[Tensor]:
    if not isinstance(z, ComplexTensor):
        raise ArgumentTypeError(f"{name} must come from ttnn.complex_tensor, got {type_name(z)}")
    return list(z)


def _golden(gradient: Callable[[Any, Any], Any]) -> Callable[[Any, Any], list[tuple[Array, Array]]]:
    """From a formula in NumPy's complex numbers."""

    def golden(grad_tensor: Any, input_tensor: Any) -> list[tuple[Array, Array]]:
        result = gradient(*(each.real + each.imag * np.complex128(1j) for each in (grad_tensor, input_tensor)))
        return [(result.real, result.imag)]

    return golden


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
