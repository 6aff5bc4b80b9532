"""The gradients of functions of a complex tensor. As in PyTorch, each part of a gradient is that part's derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias

import numpy as np

from opreg.api import Plan, cached_rule, launch_plan
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.backward.binary import add_bw, div_bw, sub_bw
from opreg.ops.backward.optional_outputs import mul_bw
from opreg.ops.backward.unary import abs_bw, reciprocal_bw
from opreg.ops.eltwise.chains import Chain
from opreg.ops.eltwise.complex import ComplexTensor, joined
from opreg.ops.rules import checks, placement
from opreg.ops.rules.members import register_member
from opreg.ops.rules.overloads import overload_of
from opreg.tensor import Array, MemoryConfig, Tensor, TensorSpec

# The parts of the gradients, from those of the result's gradient `g` and then those of the operands.
Partials: TypeAlias = Callable[..., tuple[Array, ...]]
P = ParamSpec("P")


@cached_rule
def complex_plan(
    partials: Partials, parts: Sequence[TensorSpec], operands: int, memory_config: MemoryConfig | None
) -> Plan[list[TensorSpec]]:
    for part in parts:
        checks.require_shape("a part of an operand", part, *parts[0].dims)
    specs = [placement.output_spec(parts[0], memory_config)] * 2 * operands
    names = {3: "gxy", 4: "ghxy", 6: "ghxyuv"}[len(parts)]
    return Plan(
        specs, partials, Chain(_CHAINS[partials], names, specs, memory_config) if partials in _CHAINS else "map"
    )


def _parts(**arguments: ComplexTensor) -> list[Tensor]:
    for name, z in arguments.items():
        if not isinstance(z, ComplexTensor):
            raise ArgumentTypeError(f"{name} must come from ttnn.complex_tensor, got {type_name(z)}")
    return [part for z in arguments.values() for part in z]


def _gradients(
    partials: Partials, parts: list[Tensor], operands: int, memory_config: MemoryConfig | None, *numbers: float
) -> list[ComplexTensor]:
    plan = complex_plan(partials, tuple(each.spec for each in parts), operands, memory_config)
    results = launch_plan(plan, parts, args=numbers)
    return list(map(ComplexTensor, results[::2], results[1::2]))


def _of_real(
    partials: Partials, grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of {}."""
    return _gradients(partials, [grad_tensor, *_parts(input_tensor=input_tensor)], 1, memory_config)


def _of_complex(
    partials: Partials, grad_tensor: ComplexTensor, input_tensor: ComplexTensor,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradient, in a list, of {}."""
    return _gradients(partials, _parts(grad_tensor=grad_tensor, input_tensor=input_tensor), 1, memory_config)


def _of_pair(
    partials: Partials, grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of {}."""
    parts = _parts(grad_tensor=grad_tensor, input_tensor_a=input_tensor_a, input_tensor_b=input_tensor_b)
    return _gradients(partials, parts, 2, memory_config)


def _sum(alpha: float, gx: Array, gy: Array, *operands: Array) -> tuple[Array, ...]:
    return gx, gy, gx * alpha, gy * alpha


def _of_sum(
    sign: int, grad_tensor: ComplexTensor, input_tensor_a: ComplexTensor, input_tensor_b: ComplexTensor, alpha: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:  # fmt: skip
    """The gradients of {}."""
    parts = _parts(grad_tensor=grad_tensor, input_tensor_a=input_tensor_a, input_tensor_b=input_tensor_b)
    return _gradients(_sum, parts, 2, memory_config, sign * checks.number(alpha, "alpha"))


def _times_conjugate(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    x, y = x.astype(np.float64), y.astype(np.float64)
    return gx * x + gy * y, gy * x - gx * y


def _over_conjugate(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    square = np.hypot(x, y, dtype=np.float64) ** 2
    return _times_conjugate(gx, gy, x / square, -(y / square))


def _real(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return g, np.zeros_like(g)


def _imag(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return np.zeros_like(g), g


def _conj(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return gx, -gy


def _angle(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
    square = np.hypot(x, y, dtype=np.float64) ** 2
    scale = np.where(square == 0, 0, g / square)
    return -y * scale, x * scale


def _abs(g: Array, x: Array, y: Array) -> tuple[Array, Array]:
    radius = np.hypot(x, y, dtype=np.float64)
    scale = np.where(radius == 0, 0, g / radius)
    return x * scale, y * scale


def _polar(gx: Array, gy: Array, radius: Array, angle: Array) -> tuple[Array, Array]:
    cos, sin = np.cos(angle), np.sin(angle)
    return gx * cos + gy * sin, radius * (gy * cos - gx * sin)


def _reciprocal(gx: Array, gy: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return _over_conjugate(*_over_conjugate(-gx, -gy, x, y), x, y)


def _product(gx: Array, gy: Array, ax: Array, ay: Array, bx: Array, by: Array) -> tuple[Array, ...]:
    return *_times_conjugate(gx, gy, bx, by), *_times_conjugate(gx, gy, ax, ay)


def _quotient(gx: Array, gy: Array, ax: Array, ay: Array, bx: Array, by: Array) -> tuple[Array, ...]:
    of_a = _over_conjugate(gx, gy, bx, by)
    return *of_a, *_over_conjugate(*_times_conjugate(*of_a, -ax, -ay), bx, by)


# What a card runs, over the gradient's parts `g` and `h` and the operands' `x`, `y`, `u` and `v`.
# The others are not modelled.
_CHAINS: dict[Partials, str] = {
    _real: "g; full(x)",
    _imag: "full(x); g",
    _conj: "g; -h",
    _sum: "g; h; g * alpha; h * alpha",
    _product: "n = -v; g * u - h * n; g * n + h * u; del n; n = -y; g * x - h * n; g * n + h * x",
    _abs: "r = hypot(x, y); where(eqz(r), 0, g * (x * reciprocal(r))); where(eqz(r), 0, g * (y * reciprocal(r)))",
    _angle: "z = eqz(x) & eqz(y); r = reciprocal(square(x) + square(y)); "
    "where(z, 0, g * (-y * r)); where(z, 0, g * (x * r))",
}


def _golden(gradient: Callable[[Any, Any], Any]) -> Callable[[Any, Any], list[Any]]:
    """From a formula in NumPy's complex numbers."""

    def golden(grad_tensor: Any, input_tensor: Any) -> list[Any]:
        return _as_given(input_tensor, gradient(joined(grad_tensor), joined(input_tensor)))

    return golden


def _binary_golden(gradients: Callable[..., tuple[Any, Any]]) -> Callable[..., list[Any]]:
    def golden(grad_tensor: Any, input_tensor_a: Any, input_tensor_b: Any, alpha: float = 1.0) -> list[Any]:
        operands = map(joined, (grad_tensor, input_tensor_a, input_tensor_b))
        return _as_given(input_tensor_a, *gradients(*operands, alpha))

    return golden


def _as_given(z: Any, *gradients: Any) -> list[Any]:
    """Two parts for a `z` of two parts. For a complex array they are side by side, as TT-NN's tests compare them."""
    pairs = [(each.real, each.imag) for each in gradients]
    return [np.concatenate(pair, -1) if isinstance(z, np.ndarray) else pair for pair in pairs]


_angle_golden = _golden(lambda g, z: np.where(z == 0, 0, g * 1j / np.conj(z)))
_abs_golden = _golden(lambda g, z: np.where(z == 0, 0, g * z / abs(z)))
_product_golden = _binary_golden(lambda g, a, b, _: (g * b.conj(), g * a.conj()))
_quotient_golden = _binary_golden(lambda g, a, b, _: (g / b.conj(), -g * np.conj(a / b / b)))


@_golden
def _polar_golden(g: Any, z: Any) -> Any:
    turned_back = g * np.exp(-1j * z.imag)
    return turned_back.real + 1j * z.real * turned_back.imag


def _reciprocal_golden(grad_tensor: Any, input_tensor: Any) -> list[Any]:
    """Unlike the others, and as in TT-NN, it gives a complex array for one."""
    gradient = -joined(grad_tensor) / np.conj(joined(input_tensor) ** 2)
    return [gradient if isinstance(input_tensor, np.ndarray) else (gradient.real, gradient.imag)]


def _overload(
    op: Any, signature: Callable[Concatenate[Any, P], list[ComplexTensor]], partials: Any, golden: Any, formula: str
) -> Callable[P, list[ComplexTensor]]:
    """Register the op that takes over the calls of `op` on complex tensors."""
    name = op.name.replace("ttnn.", "ttnn.experimental.complex_")
    subject = f"{formula}, which `{op.name}` gives for complex tensors"
    return overload_of(op, ComplexTensor)(register_member(name, signature, partials, golden, subject))


real_bw = register_member("ttnn.real_bw", _of_real, _real, _golden(lambda g, z: g), "`real`")
imag_bw = register_member("ttnn.imag_bw", _of_real, _imag, _golden(lambda g, z: g * 1j), "`imag`")
conj_bw = register_member("ttnn.conj_bw", _of_complex, _conj, _golden(lambda g, z: np.conj(g)), "`conj`")
angle_bw = register_member("ttnn.angle_bw", _of_real, _angle, _angle_golden, "`angle` (zero at the origin)")
polar_bw = register_member("ttnn.polar_bw", _of_complex, _polar, _polar_golden, "`polar`'s radius and angle")

complex_abs_bw = _overload(abs_bw, _of_real, _abs, _abs_golden, "`abs` (zero at the origin)")
complex_reciprocal_bw = _overload(reciprocal_bw, _of_complex, _reciprocal, _reciprocal_golden, "`1 / z`")
complex_add_bw = _overload(add_bw, _of_sum, 1, _binary_golden(lambda g, a, b, k: (g, g * k)), "`a + alpha * b`")
complex_sub_bw = _overload(sub_bw, _of_sum, -1, _binary_golden(lambda g, a, b, k: (g, -g * k)), "`a - alpha * b`")
complex_mul_bw = _overload(mul_bw, _of_pair, _product, _product_golden, "`a * b`")
complex_div_bw = _overload(div_bw, _of_pair, _quotient, _quotient_golden, "`a / b`")
