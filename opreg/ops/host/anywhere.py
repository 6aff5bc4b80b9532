"""Running a plan on a device or, for a host tensor, at once. `to_dtype` is here as the simplest op that does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from opreg.api import Plan, cached_rule, card_limit, launch_plan, register_operation, view
from opreg.config import CONFIG
from opreg.device import Kernel, MeshDevice
from opreg.device.executor import conformed
from opreg.errors import ArgumentTypeError
from opreg.launch.buffers import host_tensor, host_values, read
from opreg.launch.shadows import derived
from opreg.limits import check_fits_host
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    DataType,
    Held,
    Layout,
    Stored,
    Tensor,
    TensorSpec,
    coords_of,
    quantize,
    spread_of,
)
from opreg.tensor.packed import widened
from opreg.tensor.storage import map_shards, shard


def run_plan(plan: Plan, tensor: Tensor, *, out: Tensor | None = None, args: Sequence[object] = ()) -> Tensor:
    """`launch_plan` for an op whose one input may be a host tensor."""
    if plan.kernel is None and out is None:
        return view(tensor, plan.specs)
    if tensor.device() is not None or out is not None:
        return launch_plan(plan, (tensor,), out=out, args=args)

    def compute(values: Stored) -> Stored:
        return map_shards(lambda array: _computed(plan, *args, array if plan.packed else widened(array)), values)

    if (values := host_values(tensor)) is None:
        return host_tensor(plan.specs, None, spread_of(tensor))
    return derived(host_tensor(plan.specs, compute(values), spread_of(tensor)), compute, tensor)


def create(plan: Plan, device: MeshDevice | None, *, args: Sequence[object] = ()) -> Tensor:
    """`launch_plan` for an op with no input, which makes a host tensor if it has no device."""
    if device is not None:
        return launch_plan(plan, (), device=device, args=args)
    spec = plan.specs.replace(memory_config=DRAM_MEMORY_CONFIG)
    return host_tensor(spec, _computed(plan, *args) if CONFIG.compute else None)


def first_values(tensor: Tensor) -> Array:
    """The values on a tensor's first device, waited for. This is for an op whose plan depends on them."""
    return shard(read(tensor), coords_of(tensor)[0])


def _computed(plan: Plan, *arguments: object) -> Held:
    check_fits_host(plan._bytes)
    return conformed(cast(Kernel, plan.kernel)(*arguments), plan.specs, 0, plan.rounded)


@cached_rule
def to_dtype_plan(spec: TensorSpec, dtype: DataType, on_host: bool) -> Plan:
    if not isinstance(dtype, DataType):
        raise ArgumentTypeError(f"dtype must be a ttnn.DataType, got {dtype!r}")
    if not on_host:
        card_limit("tensor is on a device, and must be a host tensor; ttnn.typecast converts on a device")
    result = spec.replace(dtype=dtype, layout=Layout.TILE if dtype.is_block_float else None)
    if result.layout is not spec.layout and result.padded_shape != spec.padded_shape:
        card_limit(f"{dtype.label} needs tiles, and shape {list(spec.dims)} is not whole tiles; use ttnn.to_layout")
    return Plan(result, unchanged, "map", rounded=dtype is spec.dtype, packed=True)


def converted(tensor: Array, dtype: DataType | None = None, output_dtype: DataType | None = None) -> Array:
    """The golden of every copy, whichever name its dtype has. Floats are left for the comparison to round."""
    dtype = dtype or output_dtype
    return tensor if dtype is None or dtype.is_float else quantize(tensor, dtype)


@register_operation("ttnn.to_dtype", golden=converted, pure=True, writes=())
def to_dtype(tensor: Tensor, dtype: DataType) -> Tensor:
    """A host tensor in another dtype. `ttnn.typecast` converts on a device."""
    return run_plan(to_dtype_plan(tensor.spec, dtype, tensor.device() is None), tensor)
