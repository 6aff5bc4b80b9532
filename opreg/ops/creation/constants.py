"""Tensors that hold one value, or nothing yet."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError
from opreg.ops.host.filling import filled, full_golden, full_plan
from opreg.ops.host.transfer import allocate_tensor_on_device
from opreg.ops.programs.elementwise import unary
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.members import register_member
from opreg.ops.rules.placement import new_spec
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec

MOREH_DTYPES = (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32)
_FILLED_ON_CARD = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B)  # the host writes the others


def _spec_like(tensor: Tensor, dtype: DataType | None, layout: Layout | None, asked: MemoryConfig | None) -> TensorSpec:
    rule = shards.kept_if_they_fit if tensor.is_sharded() else None
    return placement.output_spec(tensor.spec, asked, dtype=dtype, layout=layout, shard_rule=rule)


@cached_rule
def unary_fill_plan(spec: TensorSpec) -> Plan:
    return attrs.evolve(full_plan(spec), steps=lambda card, x: unary(card, x, spec, function="fill"))


def _filled_like(
    tensor: Tensor, spec: TensorSpec, value: float, device: MeshDevice | None, out: Tensor | None
) -> Tensor:
    home, result = tensor.device(), spec if out is None else out.spec
    if home is None or device not in (None, home):
        return filled(spec, value, device, out)
    is_unary = tensor.layout is result.layout is Layout.TILE and result.dtype in _FILLED_ON_CARD
    # `tensor` is an operand, though its values go unread, so that the result is spread over a mesh as it is.
    return filled(spec, value, home, out, [tensor], unary_fill_plan if is_unary else full_plan)


def _constant(
    value: int,
    shape: Sequence[int],
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A tensor of {}: bfloat16, row-major and on the host unless told."""
    return filled(new_spec(shape, dtype, layout, memory_config), value, device)


zeros = register_member("ttnn.zeros", _constant, 0, lambda shape: np.zeros(tuple(shape)), "zeros")
ones = register_member("ttnn.ones", _constant, 1, lambda shape: np.ones(tuple(shape)), "ones")


def _full_like_golden(tensor: Array, fill_value: float) -> Array:
    return np.full(tensor.shape, fill_value)


@register_operation("ttnn.full_like", golden=_full_like_golden, pure=True, writes="optional_tensor")
def full_like(
    tensor: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of `fill_value` that takes after `tensor` wherever it is not told otherwise."""
    return _filled_like(tensor, _spec_like(tensor, dtype, layout, memory_config), fill_value, device, optional_tensor)


def _constant_like(
    value: int,
    tensor: Tensor,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of {} that takes after `tensor` wherever it is not told otherwise."""
    return _filled_like(tensor, _spec_like(tensor, dtype, layout, memory_config), value, device, optional_tensor)


_OUT = ("optional_tensor",)
zeros_like = register_member("ttnn.zeros_like", _constant_like, 0, lambda x: np.zeros(x.shape), "zeros", _OUT)
ones_like = register_member("ttnn.ones_like", _constant_like, 1, lambda x: np.ones(x.shape), "ones", _OUT)


@register_operation("ttnn.empty", writes=())
def empty(
    shape: Sequence[int],
    dtype: DataType = DataType.BFLOAT16,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
) -> Tensor:
    """A tensor on `device` that nothing has written. It reads as zeros here, and as anything on a card."""
    if device is None:
        raise ArgumentTypeError("device is required, and none was given")
    return allocate_tensor_on_device(new_spec(shape, dtype, layout, memory_config), mesh_device=device)


@register_operation("ttnn.empty_like", writes=())
def empty_like(
    tensor: Tensor,
    *,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """An unwritten device tensor that takes after `tensor` wherever it is not told otherwise."""
    spec = _spec_like(tensor, dtype, layout, memory_config)
    return allocate_tensor_on_device(spec, mesh_device=device or tensor.device())


@cached_rule
def moreh_full_plan(spec: TensorSpec) -> Plan:
    checks.require_dtype("the result", spec, MOREH_DTYPES)
    if len(spec.dims) < 2:
        card_limit(f"the result has shape {list(spec.dims)}; the card takes rank 2 or more")

    def steps(card: Card, *like: CardTensor) -> CardTensor:
        is_busy = spec.num_pages > math.prod(card.grid) and not spec.memory_config.is_sharded()
        buffers = {"page": spec.page_bytes, "second mover's page": spec.page_bytes * is_busy}
        return card.run(Run("move", "FullDeviceOperation", buffers), [], spec)

    return attrs.evolve(full_plan(spec), steps=steps)


@register_operation("ttnn.moreh_full", golden=full_golden, pure=True, writes=())
def moreh_full(
    shape: Sequence[int],
    fill_value: float,
    device: MeshDevice,
    *,
    dtype: DataType = DataType.BFLOAT16,
    layout: Layout = Layout.TILE,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
) -> Tensor:
    """A device tensor of `fill_value`."""
    return filled(new_spec(shape, dtype, layout, memory_config), fill_value, device, plan_for=moreh_full_plan)


@register_operation("ttnn.moreh_full_like", golden=_full_like_golden, pure=True, writes=())
def moreh_full_like(
    input: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A device tensor of `fill_value` that takes after `input` wherever it is not told otherwise."""
    return filled(_spec_like(input, dtype, layout, memory_config), fill_value, None, None, [input], moreh_full_plan)
