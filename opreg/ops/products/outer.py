"""The outer product, which the card computes as a column times a row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.devices.opening import GetDefaultDevice
from opreg.ops.host.transfer import to_device
from opreg.ops.products.matmul import Options, matmul_arithmetic
from opreg.ops.products.steps import linear
from opreg.ops.programs import layouts, shapes
from opreg.ops.rules import checks, placement
from opreg.ops.rules.engine import pack
from opreg.tensor import DRAM_MEMORY_CONFIG, FLOATS, Array, Layout, MemoryConfig, Tensor, TensorSpec


@cached_rule
def outer_plan(a: TensorSpec, b: TensorSpec, memory_config: MemoryConfig | None, chip: Chip) -> Plan:
    for name, spec in (("input_tensor_a", a), ("input_tensor_b", b)):
        if sum(size != 1 for size in spec.dims) > 1:
            raise OpError(f"{name} must be a vector, with every dimension but one of size 1, got {list(spec.dims)}")
        checks.require_rank_4(name, spec)
        checks.require_dtype(name, spec, FLOATS)
    shape = (1, 1, a.volume, b.volume)
    spec = placement.output_spec(a, memory_config or DRAM_MEMORY_CONFIG, shape=shape, layout=Layout.TILE)

    def steps(card: Card, x: CardTensor, y: CardTensor) -> CardTensor:
        x, y = shapes.reshape(card, x, (1, 1, a.volume, 1)), shapes.reshape(card, y, (1, 1, 1, b.volume))
        x = layouts.to_layout(card, x, Layout.TILE)
        y = layouts.to_layout(card, y, Layout.TILE)
        return linear(card, x, y, None, spec)

    def card_kernel(runs: Sequence[Run], x: Array, y: Array) -> Array:
        engine = matmul_arithmetic(a, b, spec.dtype, Options(), chip).engine
        return pack(engine.product(x.reshape(1, 1, -1, 1), y.reshape(1, -1)), spec.dtype)

    return Plan(spec, lambda x, y: x.reshape(1, 1, x.size, 1) * y.ravel(), steps, card_kernel=card_kernel)


@register_operation(
    "ttnn.outer", golden=lambda a, b: np.outer(a.astype(np.float64), b)[None, None], pure=True, writes=()
)
def outer(input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The outer product of two vectors of rank 4, with shape [1, 1, M, N], in tile layout and by default in DRAM.

    A host operand goes to the default device, if there is one.
    """
    operands = [input_tensor_a, input_tensor_b]
    if (device := GetDefaultDevice()) is not None:
        operands = [to_device(each, device) if each.device() is None else each for each in operands]
    plan = outer_plan(input_tensor_a.spec, input_tensor_b.spec, memory_config, device_of(operands).chip)
    return launch_plan(plan, operands)
