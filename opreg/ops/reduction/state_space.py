"""The fused steps of Mamba's state-space block, whose state has a tile's width for each hidden unit."""

from __future__ import annotations

import itertools
from typing import Any, TypedDict, Unpack

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import BFLOAT16_TILE, tile_bytes
from opreg.ops.rules.compute_config import MathFidelity
from opreg.ops.rules.members import spelled_out
from opreg.tensor import FLOATS, TILE_SIZE, Array, DataType, Dims, MemoryConfig, Tensor, TensorSpec, quantize, round_up

_HIDDEN = 5120  # the only size that the card's multiply is built for


class ResultKeywords(TypedDict, total=False):
    memory_config: MemoryConfig | None
    dtype: DataType | None
    math_fidelity: MathFidelity | None


def _rows_and_width(name: str, spec: TensorSpec) -> Dims:
    checks.require_tiled(name, spec, FLOATS)
    if len(spec.dims) != 4 or spec.dims[:2] != (1, 1) or spec.dims[3] % TILE_SIZE or not spec.volume:
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be [1, 1, rows, a multiple of {TILE_SIZE}]")
    return spec.dims[2:]


def _warn_of_dtypes(**specs: TensorSpec) -> None:
    for name, spec in specs.items():
        if spec.dtype not in (DataType.BFLOAT16, DataType.BFLOAT8_B):
            card_warning(f"{name} is {spec.dtype.label}; the card takes bfloat16 or bfloat8_b")


@cached_rule
def sum_plan(x: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None) -> Plan:
    rows, width = _rows_and_width("input", x)
    output = placement.output_spec(x, memory_config, shape=(1, 1, rows, width // TILE_SIZE), dtype=dtype)
    _warn_of_dtypes(input=x, dtype=output)
    buffers = {"input": 2 * tile_bytes(x), "scratch": 8 * BFLOAT16_TILE, "output": 2 * tile_bytes(x)}
    run = Run("reduce", "HCSumReduceDeviceOperation", buffers)
    return Plan(output, lambda values: values.reshape(*output.dims, TILE_SIZE).sum(-1), run)


def _sum_golden(input: Array) -> Any:
    return np.add.reduceat(input.astype(np.float64), range(0, input.shape[3], TILE_SIZE), 3)


@register_operation("ttnn.experimental.hc_sum_reduce", golden=_sum_golden, pure=True, writes=())
@spelled_out
def hc_sum_reduce(input: Tensor, **keywords: Unpack[ResultKeywords]) -> Tensor:
    """The sum of each run of 32 along the last dimension. `math_fidelity` is a speed hint."""
    return launch_plan(sum_plan(input.spec, keywords["memory_config"], keywords["dtype"]), [input])


@cached_rule
def multiply_plan(a: TensorSpec, b: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None) -> Plan:
    (rows, left), (others, right), width = _rows_and_width("a", a), _rows_and_width("b", b), _HIDDEN * TILE_SIZE
    if rows != others or left not in (TILE_SIZE, width) or right not in (_HIDDEN, width):
        raise OpError(
            f"a must be {TILE_SIZE} or {width} wide, and b {_HIDDEN} or {width} wide with as many rows; "
            f"got {list(a.dims)} and {list(b.dims)}"
        )

    def kernel(x: Array, y: Array) -> Array:
        return (x.reshape(rows, -1, TILE_SIZE) * y.reshape(rows, _HIDDEN, -1)).reshape(1, 1, rows, width)

    output = placement.output_spec(a, memory_config, shape=(1, 1, rows, width), dtype=dtype)
    _warn_of_dtypes(a=a, b=b, dtype=output)
    buffers = {name: 2 * tile_bytes(each) for name, each in (("a", a), ("b", b), ("output", output))}
    run = Run("map", "RepeatAndInterleaveEltwiseMulDeviceOperation", buffers | {"scratch": 8 * BFLOAT16_TILE})
    return Plan(output, kernel, run)


def _multiply_golden(a: Array, b: Array) -> Any:
    width = _HIDDEN * TILE_SIZE
    return np.tile(a.astype(np.float64), width // a.shape[3]) * b.repeat(width // b.shape[3], 3)


@register_operation(
    "ttnn.experimental.repeat_and_interleave_eltwise_mul", golden=_multiply_golden, pure=True, writes=()
)
@spelled_out
def repeat_and_interleave_eltwise_mul(a: Tensor, b: Tensor, **keywords: Unpack[ResultKeywords]) -> Tensor:
    """`a * b`, 5120 × 32 wide. If `a` is 32 wide it is repeated, and if `b` is 5120 wide each element is.

    `math_fidelity` is a speed hint.
    """
    return launch_plan(multiply_plan(a.spec, b.spec, keywords["memory_config"], keywords["dtype"]), [a, b])


@cached_rule
def prefix_scan_plan(
    a: TensorSpec, bx: TensorSpec, h_prev: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    rows, width = _rows_and_width("a", a)
    if _rows_and_width("bx", bx) != (rows, width) or (h_prev.volume, *h_prev.dims[-1:]) != (width, width):
        raise OpError(
            f"bx must be like a, {list(a.dims)}, and h_prev one row; got {list(bx.dims)}, {list(h_prev.dims)}"
        )
    output = placement.output_spec(a, memory_config, dtype=dtype)

    def kernel(decays: Array, inputs: Array, state: Array) -> tuple[Array, Array]:
        states = np.empty_like(decays)
        for row in range(rows):
            state = states[:, :, row] = decays[:, :, row] * state.ravel() + inputs[:, :, row]
        return states, quantize(state, output.dtype).reshape(h_prev.dims)

    buffers = {"tiles": TILE_SIZE * tile_bytes(a), "rows": 3 * TILE_SIZE * BFLOAT16_TILE, "scratch": 6 * BFLOAT16_TILE}
    shard = a.memory_config.shard_spec
    state = 2 * (shard.width if shard else width)
    buffers |= {"state": round_up(state, BFLOAT16_TILE), "first state": state}
    return Plan((output, h_prev), kernel, Run("reduce", "PrefixScanDeviceOperation", buffers))


def _scan_golden(a: Array, bx: Array, h_prev: Array) -> Any:
    steps = zip(a[0, 0].astype(np.float64), bx[0, 0], strict=True)
    states = itertools.accumulate(steps, lambda state, step: step[0] * state + step[1], initial=h_prev.ravel())
    return np.reshape(list(states)[1:], a.shape)


@register_operation("ttnn.experimental.prefix_scan", golden=_scan_golden, pure=True, writes="h_prev")
@spelled_out
def prefix_scan(a: Tensor, bx: Tensor, h_prev: Tensor, **keywords: Unpack[ResultKeywords]) -> Tensor:
    """Each `h[i] = a[i] * h[i - 1] + bx[i]` down the rows, from `h_prev`, which is left holding the last of them.

    `math_fidelity` is a speed hint.
    """
    plan = prefix_scan_plan(a.spec, bx.spec, h_prev.spec, keywords["memory_config"], keywords["dtype"])
    return launch_plan(plan, [a, bx, h_prev], out=(None, h_prev))[0]
