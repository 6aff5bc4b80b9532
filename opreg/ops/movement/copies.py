"""Copies of a tensor, and moves between memories."""

from __future__ import annotations

from opreg.api import cached_rule, card_limit, card_warning, launch_op, register_operation, view
from opreg.errors import ArgumentTypeError
from opreg.launch import release
from opreg.ops.host.anywhere import converted
from opreg.ops.movement.moving import require_convertible
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import either
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    DataType,
    MemoryConfig,
    Tensor,
    TensorSpec,
    padding_of,
    set_padding,
)

COPIED = tuple(dtype for dtype in DataType if dtype is not DataType.UINT8)


def launch_copy(tensor: Tensor, spec: TensorSpec, out: Tensor | None = None) -> Tensor:
    """The same elements under another spec. The card copies whole pages, so the padding comes too."""
    result = launch_op(unchanged, [tensor], spec, out=out, rounded=spec.dtype is tensor.spec.dtype)
    fill = padding_of(tensor)
    return set_padding(result, fill) if fill or out is not None else result


def _copied(spec: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None = None) -> TensorSpec:
    """A copy between interleaved memories has all the padding of its source."""
    require_convertible(spec, dtype)
    result = placement.output_spec(spec, memory_config, dtype=dtype)
    is_sharded = spec.memory_config.is_sharded() or result.memory_config.is_sharded()
    return result if is_sharded else result.replace(padded_shape=spec.padded_shape)


@cached_rule
def _clone_spec(spec: TensorSpec, dtype: DataType | None, memory_config: MemoryConfig | None) -> TensorSpec:
    result = _copied(spec, memory_config, dtype)
    old, new = spec.memory_config, result.memory_config
    if (old.is_sharded() or new.is_sharded()) and old != new:
        card_limit("a sharded tensor is cloned to or from the same shards only; ttnn.to_memory_config changes them")
    return result


@register_operation("ttnn.clone", golden=converted, pure=True)
def clone(
    input: Tensor,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A copy in new memory. `compute_kernel_config` is a speed hint."""
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    return launch_copy(input, _clone_spec(input.spec, dtype, memory_config))


@cached_rule
def _copy_spec(spec: TensorSpec, memory_config: MemoryConfig, dtype: DataType | None) -> TensorSpec:
    result = _copied(spec, memory_config, dtype)
    if not (spec.memory_config.is_sharded() or memory_config.is_sharded()):
        checks.require_dtype("the input", spec, COPIED)
        checks.require_dtype("the result", result, COPIED)
    return result


@register_operation("ttnn.to_memory_config", golden=converted, pure=True)
def to_memory_config(
    tensor: Tensor, memory_config: MemoryConfig, dtype: DataType | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Copy a device tensor to another memory, or shard it another way, converting to `dtype` as it goes.

    A tensor that is there already gives a view and, as in TT-NN, keeps its dtype.
    """
    if not isinstance(memory_config, MemoryConfig):
        raise ArgumentTypeError(f"memory_config must be a ttnn.MemoryConfig, got {memory_config!r}")
    if output_tensor is not None:
        dtype = dtype or output_tensor.dtype
    elif tensor.spec.memory_config == memory_config:
        return view(tensor)
    return launch_copy(tensor, _copy_spec(tensor.spec, memory_config, dtype), output_tensor)


@register_operation("ttnn.copy", golden=lambda input_a: input_a)
def copy(input_a: Tensor, input_b: Tensor) -> Tensor:
    """Overwrite `input_b` with `input_a`, in the dtype of `input_b`, and return it."""
    return launch_copy(input_a, _copy_spec(input_a.spec, input_b.memory_config(), input_b.dtype), input_b)


def _assign_golden(input_tensor: Array | None, input_a: Array, dtype: DataType | None) -> Array:
    return converted(input_a if input_tensor is None else input_tensor, dtype)


@register_operation("ttnn.assign", golden=_assign_golden, pure=True)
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
    return launch_copy(source, _copy_spec(source.spec, config, dtype or (out or source).dtype), out)


def _moved(tensor: Tensor, memory_config: MemoryConfig | None) -> Tensor:
    """The card frees the input before it allocates the result, so the values wait in DRAM between the two."""
    spec = tensor.spec
    checks.hint("memory_config", memory_config, MemoryConfig)
    if memory_config is not None and spec.memory_config.is_sharded():
        if not memory_config.is_sharded():
            card_limit("a sharded tensor moves only to a sharded memory_config; ttnn.to_memory_config goes anywhere")
        elif memory_config.buffer_type is spec.memory_config.buffer_type:
            if memory_config.shard_spec not in (None, spec.memory_config.shard_spec):
                card_warning("a tensor that moves keeps its shards, not memory_config's; ttnn.reshard changes them")
            memory_config = None
    result = _copied(spec, memory_config)
    in_dram = spec.replace(memory_config=DRAM_MEMORY_CONFIG)
    # The first copy takes the gap that the result may want, so the second is out of its way.
    waiting = launch_copy(launch_copy(tensor, in_dram), in_dram)
    release(tensor, force=False)
    return view(tensor) if tensor.is_allocated() else launch_copy(waiting, result)


@register_operation("ttnn.move", golden=lambda input_tensor: input_tensor)
def move(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Free a tensor, and give its values in the first place that then has room.

    One that has a view stays put, and a sharded one keeps its shards.
    """
    return _moved(input_tensor, memory_config)


@register_operation("ttnn.reallocate", golden=lambda tensor: tensor)
def reallocate(tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    """`move`, as programs call it to close the gaps in a memory."""
    return _moved(tensor, memory_config)
