"""Activations in which one operand, or one half of an operand, gates the other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.interface import UNKNOWN, Eltwise, eltwise
from opreg.ops.eltwise.kernels import evaluate, evaluate_fused, is_worth_fusing
from opreg.ops.eltwise.operands import tensors
from opreg.ops.eltwise.references import exact
from opreg.ops.programs import elementwise, slices
from opreg.ops.rules import card_elementwise, checks, placement
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import GeluVariant, is_tanh, nonzero
from opreg.ops.rules.checks import number
from opreg.ops.rules.mapping import Activation, Mode
from opreg.ops.rules.members import register_member
from opreg.tensor import FLOATS, TILE_SIZE, Array, CoreRangeSet, DataType, Held, MemoryConfig, Tensor, TensorSpec


@cached_rule
def halves_plan(gate: f.Formula, source: TensorSpec, dim: int, memory_config: MemoryConfig | None) -> Plan:
    activation = Activation.of(gate, mode=Mode.FAST if gate is f.gelu else Mode.ACCURATE)
    shape, axis = list(source.dims), checks.axis(dim, len(source.dims))
    if shape[axis] % 2:
        raise OpError(f"dimension {dim} of {shape} must have an even size, to be split in two")
    if len(shape) != 4 or source.padded_shape[axis] % (2 * TILE_SIZE):
        card_limit(f"the input has shape {shape}; the card takes rank 4, and splits it into whole tiles")
    shape[axis] //= 2

    spec = placement.output_spec(source, memory_config, shape=shape)
    halves = [(*[slice(None)] * axis, half) for half in (slice(shape[axis]), slice(shape[axis], None))]

    def gated(values: Array, gates: Array) -> Any:
        return values * activation(gates, source.dtype)

    def kernel(x: Held) -> Any:
        compute = evaluate_fused if is_worth_fusing(spec) else evaluate
        return compute(gated, spec, *(x[half] for half in halves))

    def on_card(runs: Sequence[Run], x: Held) -> Array:
        values, gates = (np.asarray(x)[half] for half in halves)
        gates = card_elementwise.unary(activation, gates, source.dtype)
        return card_elementwise.binary("multiply", values, source.dtype, gates, source.dtype)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        middle = [source.padded_shape[axis - len(shape)] // 2 * (place == axis) for place in range(len(shape))]
        values, gates = (slices.slice(card, x, start, None, spec) for start in ([0] * len(shape), middle))
        gated = elementwise.unary(card, gates, config=gate, approximate=activation.is_approximate)
        return elementwise.binary(card, values, gated, spec, function="multiply")

    packed = is_worth_fusing(spec) and source.dtype is DataType.BFLOAT16
    return Plan(spec, kernel, steps, packed=packed, card_kernel=on_card if source.dtype.is_float else None)


def _halves_golden(gate: Callable[[Array], Any], x: Array, dim: int) -> Any:
    half = x.shape[dim] // 2
    return x.take(range(half), dim) * gate(x.take(range(half, 2 * half), dim))


def _gated(
    gate: f.Formula, input_tensor: Tensor, dim: int = -1, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The first half of the input along `dim`, times {} of the second half."""
    return launch_plan(halves_plan(gate, input_tensor.spec, dim, memory_config), [input_tensor])


glu = register_member("ttnn.glu", _gated, f.sigmoid, partial(_halves_golden, ref.sigmoid), "sigmoid")
reglu = register_member("ttnn.reglu", _gated, f.relu, partial(_halves_golden, lambda x: x * (x > 0)), "relu")
swiglu = register_member("ttnn.swiglu", _gated, f.silu, partial(_halves_golden, lambda x: x * ref.sigmoid(x)), "silu")


def _geglu_golden(x: Array, dim: int, variant: GeluVariant) -> Any:
    return _halves_golden(lambda half: ref.gelu(half, variant), x, dim)


@register_operation("ttnn.geglu", golden=_geglu_golden, pure=True, writes=())
def geglu(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    memory_config: MemoryConfig | None = None,
    variant: GeluVariant = GeluVariant.Accurate,
) -> Tensor:
    """The first half of the input along `dim`, times gelu of the second half."""
    gate = f.gelu_tanh if is_tanh(variant) else f.gelu
    return launch_plan(halves_plan(gate, input_tensor.spec, dim, memory_config), [input_tensor])


def _check_cores(sub_core_grids: CoreRangeSet | None, sub_device_id: SubDeviceId | None) -> None:
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    checks.hint("sub_device_id", sub_device_id, SubDeviceId)
    if sub_core_grids is not None and sub_device_id is not None:
        raise OpError("sub_core_grids and sub_device_id both name the cores; give at most one")


def _situ_golden(gate: Array, up: Array, beta1: float, beta2: float) -> Any:
    return beta1 * beta2 * np.tanh(exact(gate) / beta1) * np.tanh(exact(up) / beta2) * ref.sigmoid(gate)


@eltwise("ttnn.situ_glu", dtypes=FLOATS, golden=_situ_golden, writes=(), on_card=UNKNOWN)
def situ_glu(
    op: Eltwise,
    gate: Tensor,
    up: Tensor,
    beta1: float,
    beta2: float,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """`softcap(gate, beta1) * sigmoid(gate) * softcap(up, beta2)`. The last two keywords are speed hints."""
    _check_cores(sub_core_grids, sub_device_id)
    beta1, beta2 = nonzero(beta1, "beta1"), nonzero(beta2, "beta2")
    operands = tensors(gate, up)
    return op.launch(lambda a, b: f.softcap(a, beta1) * f.sigmoid(a) * f.softcap(b, beta2), operands, memory_config)


def _clamped_golden(gate: Array, up: Array, limit: float) -> Any:
    capped = exact(gate).clip(None, limit)
    return capped * ref.sigmoid(capped) * up.clip(-limit, limit)


@eltwise("ttnn.clamped_silu_glu", dtypes=FLOATS, golden=_clamped_golden, writes=(), on_card=UNKNOWN)
def clamped_silu_glu(
    op: Eltwise,
    gate: Tensor,
    up: Tensor,
    limit: float,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """`silu(min(gate, limit)) * clamp(up, -limit, limit)`. The last two keywords are speed hints."""
    _check_cores(sub_core_grids, sub_device_id)
    if not (bound := number(limit, "limit")) > 0:
        raise OpError(f"limit is {bound}, and must be positive")

    def formula(a: Array, b: Array) -> Any:
        return f.silu(np.minimum(a, bound)) * f.clamp(b, -bound, bound)

    return op.launch(formula, tensors(gate, up), memory_config)
