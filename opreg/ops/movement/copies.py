"""Copies of a tensor, and moves between memories."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from opreg.api import CardTensor, Plan, cached_rule, card_limit, card_warning, launch_plan, register_operation, view
from opreg.errors import ArgumentTypeError
from opreg.ops.host.anywhere import converted
from opreg.ops.host.transfer import is_shared
from opreg.ops.movement.moving import moving_plan
from opreg.ops.programs import memory
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import either
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import (
    Array,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    padding_of,
    set_padding,
)

COPIED = tuple(dtype for dtype in DataType if dtype is not DataType.UINT8)


def copying_plan(source: TensorSpec, result: TensorSpec, program: Callable[..., CardTensor], **options: Any) -> Plan:
    """The plan of a copy that `program(card, x, result, **options)` makes."""
    return moving_plan(source, result, steps=lambda card, x: program(card, x, result, **options))


def launch_copy(plan: Plan, tensor: Tensor, out: Tensor | None = None) -> Tensor:
    """`launch_plan` for a copy. The card copies whole pages, so the padding comes too."""
    result, fill = launch_plan(plan, (tensor,), out=out), padding_of(tensor)
    return set_padding(result, fill) if fill or out is not None else result


def copied_spec(spec: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None = None) -> TensorSpec:
    """The spec of a copy. One between interleaved memories has all the padding of its source."""
    require_convertible(spec, dtype)
    result = placement.output_spec(spec, memory_config, dtype=dtype)
    is_sharded = spec.memory_config.is_sharded() or result.memory_config.is_sharded()
    return result if is_sharded else result.replace(padded_shape=spec.padded_shape)


def require_convertible(spec: TensorSpec, dtype: DataType | None) -> None:
    checks.hint("dtype", dtype, DataType)
    if dtype not in (None, spec.dtype):
        checks.require_layout("a tensor whose dtype changes", spec, Layout.TILE)


@cached_rule
def clone_plan(
    spec: TensorSpec, dtype: DataType | None, memory_config: MemoryConfig | None, is_wide: bool = False
) -> Plan:
    result = copied_spec(spec, memory_config, dtype)
    old, new = spec.memory_config, result.memory_config
    if (old.is_sharded() or new.is_sharded()) and old != new:
        card_limit("a sharded tensor is cloned to or from the same shards only; ttnn.to_memory_config changes them")
    if checks.is_nd_sharded(spec):
        card_warning("input has N-d shards with no 2-d form, which the card cannot clone; ttnn.assign copies them")
    plan = copying_plan(spec, result, memory.clone)
    if is_wide and plan.card_kernel:
        return attrs.evolve(plan, card_kernel=lambda runs, values: pack(values, result.dtype))
    return plan


@register_operation("ttnn.clone", golden=converted, pure=True, writes=())
def clone(
    input: Tensor,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A copy in new memory.

    Under card arithmetic, float32 is cut short as it is converted, unless with `fp32_dest_acc_en`.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    is_wide = compute_kernel_config is not None and bool(compute_kernel_config.fp32_dest_acc_en)
    return launch_copy(clone_plan(input.spec, dtype, memory_config, is_wide), input)


def check_width_shards(spec: TensorSpec, result: TensorSpec) -> None:
    """The card's program for these needs the result's shards in L1, though its checks let DRAM through."""
    is_by_width = spec.memory_config.memory_layout is result.memory_config.memory_layout is shards.WIDTH
    if is_by_width and spec.layout is Layout.TILE and memory.in_dram(result) and not memory.in_dram(spec):
        card_warning("width shards of tiles cannot be resharded from L1 to DRAM; ttnn.assign copies them")


def _copy_of(spec: TensorSpec, memory_config: MemoryConfig, dtype: DataType | None) -> TensorSpec:
    result = copied_spec(spec, memory_config, dtype)
    if not (spec.memory_config.is_sharded() or memory_config.is_sharded()):
        checks.require_dtype("the input", spec, COPIED)
        checks.require_dtype("the result", result, COPIED)
    return result


@cached_rule
def copy_plan(spec: TensorSpec, memory_config: MemoryConfig, dtype: DataType | None) -> Plan:
    result = _copy_of(spec, memory_config, dtype)
    if DataType.UINT8 in (spec.dtype, result.dtype) and (spec.memory_config.is_sharded() or memory_config.is_sharded()):
        card_warning("the card does not copy uint8; ttnn.to_memory_config moves it into and out of shards")
    return copying_plan(spec, result, memory.copy)


@cached_rule
def transfer_plan(spec: TensorSpec, memory_config: MemoryConfig, dtype: DataType | None, out: DataType | None) -> Plan:
    result = _copy_of(spec, memory_config, dtype or out)
    if dtype is None:
        check_width_shards(spec, result)
    return copying_plan(spec, result, memory.transfer, converts=dtype is not None)


@register_operation("ttnn.to_memory_config", golden=converted, pure=True, writes="output_tensor")
def to_memory_config(
    tensor: Tensor, memory_config: MemoryConfig, dtype: DataType | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Copy a device tensor to another memory, or shard it another way, converting to `dtype` as it goes.

    A tensor that is there already gives a view and, as in TT-NN, keeps its dtype.
    """
    if not isinstance(memory_config, MemoryConfig):
        raise ArgumentTypeError(f"memory_config must be a ttnn.MemoryConfig, got {memory_config!r}")
    if output_tensor is None and tensor.spec.memory_config == memory_config:
        return view(tensor)
    out_dtype = None if output_tensor is None else output_tensor.dtype
    return launch_copy(transfer_plan(tensor.spec, memory_config, dtype, out_dtype), tensor, output_tensor)


@register_operation("ttnn.copy", golden=unchanged, pure=True, writes="input_b")
def copy(input_a: Tensor, input_b: Tensor) -> Tensor:
    """Overwrite `input_b` with `input_a`, in the dtype of `input_b`, and return it."""
    return launch_copy(copy_plan(input_a.spec, input_b.memory_config(), input_b.dtype), input_a, input_b)


def _assign_golden(input_tensor: Array | None, input_a: Array, dtype: DataType | None) -> Array:
    return converted(input_a if input_tensor is None else input_tensor, dtype)


@register_operation("ttnn.assign", golden=_assign_golden, pure=True, writes=("input_b", "output_tensor"))
def assign(
    input_tensor: Tensor | None = None,
    input_b: Tensor | None = None,
    *,
    input_a: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Copy a tensor: over `input_b` or `output_tensor`, or into a new one in `memory_config`."""
    source, out = either("input_tensor", input_tensor, input_a), either("output_tensor", output_tensor, input_b)
    config = memory_config if out is None else out.memory_config()
    if source is None or config is None:
        raise ArgumentTypeError("the arguments are an input tensor, and a tensor to overwrite or a memory_config")
    return launch_copy(copy_plan(source.spec, config, dtype or (out or source).dtype), source, out)


@cached_rule
def move_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    checks.hint("memory_config", memory_config, MemoryConfig)
    if checks.is_nd_sharded(spec):
        card_warning("the card cannot move N-d shards with no 2-d form; ttnn.assign copies them")
    if memory_config is not None and spec.memory_config.is_sharded():
        if not memory_config.is_sharded():
            card_limit("a sharded tensor moves only to a sharded memory_config; ttnn.to_memory_config goes anywhere")
        elif memory_config.buffer_type is spec.memory_config.buffer_type:
            if memory_config.shard_spec not in (None, spec.memory_config.shard_spec):
                card_warning("a tensor that moves keeps its shards, not memory_config's; ttnn.reshard changes them")
            memory_config = None
    result = copied_spec(spec, memory_config)
    return moving_plan(spec, result, steps=lambda card, x: memory.move(card, x, result.memory_config))


def _moved(tensor: Tensor, memory_config: MemoryConfig | None) -> Tensor:
    plan = move_plan(tensor.spec, memory_config)
    if is_shared(tensor):
        if tensor.is_sharded():
            card_warning(
                "the card cannot move a sharded tensor while another tensor, such as a view, shares its memory"
            )
        return view(tensor)
    result = launch_copy(plan, tensor)
    tensor.deallocate()
    return result


@register_operation("ttnn.move", golden=unchanged, pure=True, writes="input_tensor")
def move(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Free a tensor, and give its values in the first place that then has room.

    One that has a view stays put, and a sharded one keeps its shards.
    """
    return _moved(input_tensor, memory_config)


@register_operation("ttnn.reallocate", golden=unchanged, pure=True, writes="tensor")
def reallocate(tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    """`move`, as programs call it to close the gaps in a memory."""
    return _moved(tensor, memory_config)
