"""Complex numbers, held as two tensors."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from opreg.api import Plan, cached_rule, launch_plan, register_operation
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.eltwise import arithmetic, binary, unary
from opreg.ops.eltwise.chains import Chain
from opreg.ops.eltwise.operands import tensors
from opreg.ops.rules import checks, placement, shapes
from opreg.ops.rules.overloads import overload_of
from opreg.tensor import Array, MemoryConfig, Tensor, TensorSpec


class ComplexTensor(NamedTuple):
    """What `ttnn.complex_tensor` makes."""

    real: Tensor
    imag: Tensor

    def deallocate(self) -> None:
        self.real.deallocate()
        self.imag.deallocate()


def _checked(value: object, memory_config: MemoryConfig | None) -> ComplexTensor:
    checks.hint("memory_config", memory_config, MemoryConfig)
    if not isinstance(value, ComplexTensor):
        raise ArgumentTypeError(f"input_tensor must come from ttnn.complex_tensor, got {type_name(value)}")
    return value


def joined(z: Any) -> Any:
    """A golden's operand, of two parts or complex already, as one complex array."""
    return z.real + 1j * z.imag.astype(np.float64)


def _as_given(result: Any, z: Any) -> Any:
    """`result` in the form of `z`: one complex array, or two parts."""
    return result if isinstance(z, np.ndarray) else (result.real, result.imag)


@register_operation("ttnn.complex_tensor", golden=lambda real, imag: (real, imag), pure=True, writes=())
def complex_tensor(real: Tensor, imag: Tensor) -> ComplexTensor:
    """The two tensors as one, with no copy."""
    return ComplexTensor(*tensors(real, imag))


@register_operation("ttnn.real", golden=lambda z: joined(z).real, pure=True, writes=())
def real(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The real part itself, wherever it is: as in TT-NN, `memory_config` does not move it."""
    return _checked(input_tensor, memory_config).real


@register_operation("ttnn.imag", golden=lambda z: joined(z).imag, pure=True, writes=())
def imag(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The imaginary part itself, wherever it is: as in TT-NN, `memory_config` does not move it."""
    return _checked(input_tensor, memory_config).imag


@register_operation("ttnn.is_real", golden=lambda z: np.isreal(joined(z)), pure=True, writes=())
def is_real(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """1 where the imaginary part is 0, and 0 elsewhere."""
    return unary.eqz(_checked(input_tensor, memory_config).imag, memory_config=memory_config)


@register_operation("ttnn.is_imag", golden=lambda z: np.isreal(joined(z) * 1j), pure=True, writes=())
def is_imag(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """1 where the real part is 0, and 0 elsewhere."""
    return unary.eqz(_checked(input_tensor, memory_config).real, memory_config=memory_config)


@register_operation("ttnn.angle", golden=lambda z: np.angle(joined(z)), pure=True, writes=())
def angle(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The angle from the real axis, in radians."""
    z = _checked(input_tensor, memory_config)
    return binary.atan2(z.imag, z.real, memory_config=memory_config)


@register_operation("ttnn.conj", golden=lambda z: _as_given(np.conj(joined(z)), z), pure=True, writes=())
def conj(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """The conjugate, which shares the real part."""
    z = _checked(input_tensor, memory_config)
    return ComplexTensor(z.real, unary.neg(z.imag, memory_config=memory_config))


@register_operation("ttnn.polar", golden=lambda z: _as_given(z.real * np.exp(1j * z.imag), z), pure=True, writes=())
def polar(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """The numbers whose radius and angle are the input's two parts."""
    radius, turn = _checked(input_tensor, memory_config)
    times = functools.partial(arithmetic.multiply, radius, memory_config=memory_config)
    return ComplexTensor(*(times(side(turn, memory_config=memory_config)) for side in (unary.cos, unary.sin)))


@overload_of(unary.abs, ComplexTensor)
@register_operation("ttnn.experimental.complex_abs", golden=lambda z: np.abs(joined(z)), pure=True, writes=())
def complex_abs(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The distance from the origin, which `ttnn.abs` gives for a complex tensor."""
    return binary.hypot(*_checked(input_tensor, memory_config), memory_config=memory_config)


@cached_rule
def reciprocal_plan(
    real: TensorSpec, imag: TensorSpec, memory_config: MemoryConfig | None
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    def kernel(x: Array, y: Array) -> tuple[Array, Array]:
        square = np.hypot(x, y, dtype=np.float64) ** 2
        return x / square, -(y / square)

    spec = placement.output_spec(real, memory_config, shape=shapes.broadcast(real.dims, imag.dims))
    text = "p = x + y; q = x - y; s = square(x) + square(y); r = reciprocal(s); -y * r; x * r"
    return Plan((spec, spec), kernel, Chain(text, "xy", [spec, spec], memory_config))


@overload_of(unary.reciprocal, ComplexTensor)
@register_operation(
    "ttnn.experimental.complex_reciprocal", golden=lambda z: _as_given(1 / joined(z), z), pure=True, writes=()
)
def complex_reciprocal(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """1 / z, which `ttnn.reciprocal` gives for a complex tensor."""
    z = _checked(input_tensor, memory_config)
    return ComplexTensor(*launch_plan(reciprocal_plan(z.real.spec, z.imag.spec, memory_config), list(z)))
