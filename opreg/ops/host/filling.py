"""`ttnn.full`, and the plan that every op which fills a tensor with one value shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from opreg.api import Plan, cached_rule, launch_plan, register_operation
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.host.anywhere import create
from opreg.ops.host.conversion import is_torch
from opreg.ops.rules import checks, placement
from opreg.tensor import Array, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec, packed, quantize, set_padding


@cached_rule
def full_plan(spec: TensorSpec) -> Plan:
    def kernel(value: float, *_: Held) -> Held:
        held = quantize(value, spec.dtype)
        if held.tobytes().strip(b"\0"):
            return np.broadcast_to(held, spec.dims)
        return packed.new(spec.dims, spec.dtype, np.zeros)  # no host memory until written, as most of a cache never is

    return Plan(spec, kernel, lambda card, *_: card.allocate(spec), rounded=True, packed=True)  # the host writes it


def filled(
    spec: TensorSpec,
    value: float,
    device: MeshDevice | None,
    out: Tensor | None = None,
    like: Sequence[Tensor] = (),
    plan_for: Callable[[TensorSpec], Plan] = full_plan,
) -> Tensor:
    """A tensor with `value` everywhere, even in its padding. It is spread over a mesh as the tensors `like` it are."""
    if is_torch(value):
        value = cast(Any, value).item()
    checks.check_number("fill_value", value)
    if out is None and not like:
        return set_padding(create(plan_for(spec), device, args=[value]), value)
    if out is not None:
        if out.spec.dims != spec.dims:
            raise OpError(f"optional_tensor has shape {list(out.shape)}, and the result has shape {list(spec.dims)}")
        spec, device = out.spec, device or out.device()
    return set_padding(launch_plan(plan_for(spec), like, device=device, out=out, args=[value]), value)


def full_golden(shape: Sequence[int], fill_value: float) -> Array:
    return np.full(tuple(shape), fill_value)


@register_operation("ttnn.full", golden=full_golden, pure=True, writes="optional_tensor")
def full(
    shape: Sequence[int],
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of `fill_value`: bfloat16, row-major and on the host unless told. `optional_tensor` is overwritten."""
    return filled(placement.new_spec(shape, dtype, layout, memory_config), fill_value, device, optional_tensor)
