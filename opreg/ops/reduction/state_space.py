"""The fused steps of Mamba's state-space block, whose state has a tile's width for each hidden unit."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from opreg.api import launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import MathFidelity
from opreg.tensor import FLOATS, TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor

_HIDDEN = 5120  # the only size that the card's multiply is built for


def _size(name: str, tensor: Tensor) -> tuple[int, ...]:
    checks.require_layout(name, tensor.spec, Layout.TILE)
    checks.require_dtype(name, tensor.spec, FLOATS)
    dims = tensor.spec.dims
    if len(dims) != 4 or dims[:2] != (1, 1) or dims[3] % TILE_SIZE or not tensor.spec.volume:
        raise OpError(f"{name} has shape {list(dims)}, and must be [1, 1, rows, a multiple of {TILE_SIZE}]")
    return dims[2:]


@register_operation(
    "ttnn.experimental.hc_sum_reduce",
    golden=lambda input: np.add.reduceat(input.astype(np.float64), range(0, input.shape[3], TILE_SIZE), 3),
    pure=True,
)
def hc_sum_reduce(
    input: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """The sum of each run of 32 along the last dimension. `math_fidelity` is a speed hint."""
    rows, width = _size("input", input)
    spec = placement.output_spec(input.spec, memory_config, shape=(1, 1, rows, width // TILE_SIZE), dtype=dtype)
    return launch_op(lambda values: values.reshape(*spec.dims, TILE_SIZE).sum(-1), [input], spec)


def _multiply_golden(a: Array, b: Array) -> Any:
    width = _HIDDEN * TILE_SIZE
    return np.tile(a.astype(np.float64), width // a.shape[3]) * b.repeat(width // b.shape[3], 3)


@register_operation("ttnn.experimental.repeat_and_interleave_eltwise_mul", golden=_multiply_golden, pure=True)
def repeat_and_interleave_eltwise_mul(
    a: Tensor,
    b: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """`a * b`, 5120 × 32 wide. If `a` is 32 wide it is repeated, and if `b` is 5120 wide each element is.

    `math_fidelity` is a speed hint.
    """
    (rows, left), (others, right), width = _size("a", a), _size("b", b), _HIDDEN * TILE_SIZE
    if rows != others or left not in (TILE_SIZE, width) or right not in (_HIDDEN, width):
        raise OpError(
            f"a must be {TILE_SIZE} or {width} wide, and b {_HIDDEN} or {width} wide with as many rows; "
            f"got {list(a.shape)} and {list(b.shape)}"
        )
    spec = placement.output_spec(a.spec, memory_config, shape=(1, 1, rows, width), dtype=dtype)
    return launch_op(
        lambda x, y: (x.reshape(rows, -1, TILE_SIZE) * y.reshape(rows, _HIDDEN, -1)).reshape(spec.dims), [a, b], spec
    )


def _scan_golden(a: Array, bx: Array, h_prev: Array) -> Any:
    steps = zip(a[0, 0].astype(np.float64), bx[0, 0], strict=True)
    states = itertools.accumulate(steps, lambda state, step: step[0] * state + step[1], initial=h_prev.ravel())
    return np.reshape(list(states)[1:], a.shape)


def _scan(a: Array, bx: Array, state: Array) -> Array:
    states = np.empty_like(a)
    for row in range(a.shape[2]):
        state = states[:, :, row] = a[:, :, row] * state.ravel() + bx[:, :, row]
    return states


@register_operation("ttnn.experimental.prefix_scan", golden=_scan_golden)
def prefix_scan(
    a: Tensor,
    bx: Tensor,
    h_prev: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """Each `h[i] = a[i] * h[i - 1] + bx[i]` down the rows, from `h_prev`, which is left holding the last of them.

    `math_fidelity` is a speed hint.
    """
    size, state = _size("a", a), h_prev.spec
    if _size("bx", bx) != size or (state.volume, *state.dims[-1:]) != (size[1], size[1]):
        raise OpError(
            f"bx must be like a, {list(a.shape)}, and h_prev one row; got {list(bx.shape)}, {list(state.dims)}"
        )
    states = launch_op(_scan, [a, bx, h_prev], placement.output_spec(a.spec, memory_config, dtype=dtype))
    launch_op(lambda values: values[0, 0, -1].reshape(state.dims).copy(), [states], state, out=h_prev)
    return states
