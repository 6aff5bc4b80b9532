"""Ops that work element by element, but to which an element's place matters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.chains import Chain
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.keywords import UnaryKeywords
from opreg.ops.programs import layouts, tiling
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.fusion import fused, is_large
from opreg.ops.rules.members import register_member
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    Array,
    DataType,
    Enum,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
)


@cached_rule
def triangle_plan(keeps: np.ufunc, x: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    """Keep the elements for which `keeps(column - row, diagonal)`. A vector counts as one row."""
    height, width = (1, 1, *x.dims)[-2:]

    def kernel(diagonal: int, values: Array) -> Any:
        kept = keeps(np.arange(width) - np.arange(height)[:, None], diagonal)
        return np.where(kept.reshape(x.dims[-2:]), values, 0)

    def mask(card: Card, _: CardTensor) -> CardTensor:
        return card.allocate(spec.replace(dtype=DataType.BFLOAT16))

    spec = placement.output_spec(x, memory_config, layout=Layout.TILE)
    return Plan(spec, kernel, Chain("a * mask(a)", "a", [spec], others={"mask": mask}), rounded=True)


def _triangle_golden(triangle: Callable[[Array, int], Array]) -> Callable[[Array, int], Array]:
    return lambda x, diagonal: triangle(np.atleast_2d(x), diagonal).reshape(x.shape)


def _triangle(
    keeps: np.ufunc, input_tensor: Tensor, *, diagonal: int = 0, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Each matrix with zeros {} its `diagonal`, in tile layout."""
    plan = triangle_plan(keeps, input_tensor.spec, memory_config)
    return launch_plan(plan, [input_tensor], args=[operator.index(diagonal)])


tril = register_member("ttnn.tril", _triangle, np.less_equal, _triangle_golden(np.tril), "above")
triu = register_member("ttnn.triu", _triangle, np.greater_equal, _triangle_golden(np.triu), "below")


def _even_rows(x: TensorSpec) -> None:
    if not x.dims or x.dims[-1] % 2:
        raise OpError(f"the last dimension must hold pairs of real and imaginary parts, got shape {list(x.dims)}")


def _rotated(x: Array) -> Array:
    return np.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)


@eltwise("ttnn.alt_complex_rotate90", verify=_even_rows, golden=lambda x: (ref.exact(x).view(complex) * 1j).view(float))
def alt_complex_rotate90(op: Eltwise, input_tensor: Tensor, **output: Unpack[UnaryKeywords]) -> Tensor:
    """Each pair (a, b) of neighbours in a row becomes (-b, a). `sub_core_grids` is a speed hint."""
    return op.launch(_rotated, [input_tensor], **output)


class BcastOpMath(Enum):
    """What `bcast` computes."""

    ADD = 0
    SUB = 1
    MUL = 2


class BcastOpDim(Enum):
    """What `bcast` stretches its second operand along: the height, the width or both."""

    H = 0
    W = 1
    HW = 2


def _check_shards(dim: BcastOpDim, source: MemoryConfig, result: MemoryConfig) -> None:
    kinds = source.memory_layout, result.memory_layout
    if dim is BcastOpDim.W and (source.is_sharded() or result.is_sharded()):
        card_warning("input_a or the result is sharded; the card broadcasts along W only over interleaved tensors")
    elif dim is BcastOpDim.HW and source.is_sharded() and kinds[0] is not TensorMemoryLayout.HEIGHT_SHARDED:
        card_warning(f"input_a is {kinds[0].name}; along HW the card takes it interleaved or HEIGHT_SHARDED")
    elif source.is_sharded() != result.is_sharded() or (dim is BcastOpDim.HW and kinds[0] is not kinds[1]):
        card_warning(f"input_a is {kinds[0].name} and the result {kinds[1].name}; the card keeps the kind")


def broadcasting(card: Card, x: CardTensor, y: CardTensor, dim: BcastOpDim, out: TensorSpec) -> CardTensor:
    """The steps of `bcast`. Except along W, it works on shards where they lie."""
    x, y = (
        each
        if each.spec.layout is Layout.TILE
        else tiling.tilize(card, each, layouts.tiled(each.spec, None, None), pads=True)
        for each in (x, y)
    )
    a, b, shard = x.spec, y.spec, x.spec.memory_config.shard_spec
    tiles = [0 if each.memory_config.is_sharded() and dim is BcastOpDim.HW else 2 for each in (a, out)]
    operand = 2
    if dim is BcastOpDim.H and shard and a.memory_config.is_sharded():
        tiles, is_paired = [0, 0], b.padded_shape[0] in (1, a.padded_shape[0])
        row = ceil_div(b.padded_shape[-1] * max(out.dtype.bits // 8, 1), TILE_SIZE**2)
        operand = min(shard.width // TILE_SIZE, 8) if is_paired else row
    buffers = {"input a": tiles[0] * tile_bytes(a), "input b": operand * tile_bytes(b)}
    buffers["output"] = tiles[1] * tile_bytes(out)
    return card.run(Run("map", "BcastDeviceOperation", buffers, config=dim), [x, y], out)


@cached_rule
def bcast_plan(
    a: TensorSpec,
    b: TensorSpec,
    math_op: BcastOpMath,
    dim: BcastOpDim,
    config: MemoryConfig | None,
    out: TensorSpec | None,
) -> Plan:
    if not isinstance(math_op, BcastOpMath) or not isinstance(dim, BcastOpDim):
        raise ArgumentTypeError(f"math_op and dim must be a BcastOpMath and a BcastOpDim, got {math_op!r} and {dim!r}")
    checks.require_dtype("input_a", a, FLOATS)
    checks.require_dtype("input_b", b, FLOATS)
    if dim is BcastOpDim.H and a.memory_config.memory_layout is TensorMemoryLayout.HEIGHT_SHARDED:
        card_limit("input_a is HEIGHT_SHARDED; the card broadcasts along H only over other memory layouts")
    _check_shards(dim, a.memory_config, (out.memory_config if out else config) or a.memory_config)
    matrices, others = ((math.prod(each.dims[:-2]), *(1, 1, *each.dims)[-2:]) for each in (a, b))
    if dim is BcastOpDim.H and a.memory_config.is_sharded() and matrices[0] == 1 and not matrices[1] % (others[0] or 1):
        matrices = (others[0], matrices[1] // (others[0] or 1), matrices[2])
    stretched = (False, "H" in dim.name, "W" in dim.name)
    for place, (size, other, stretches) in enumerate(zip(matrices, others, stretched, strict=True)):
        if not (other > 0 if stretches else other in (1, size)):
            raise OpError(f"input_b of shape {list(b.dims)} does not broadcast along {dim.name} over {list(a.dims)}")
        if other > TILE_SIZE if stretches else place and other != size > TILE_SIZE:
            card_limit(
                f"input_b has shape {list(b.dims)}; the card takes one tile along {dim.name}, the rest as in input_a"
            )
    function = {BcastOpMath.ADD: np.add, BcastOpMath.SUB: np.subtract, BcastOpMath.MUL: np.multiply}[math_op]
    first = tuple(slice(1 if stretches else None) for stretches in stretched)

    def kernel(x: Held, y: Held) -> Any:
        operands = x.reshape(matrices), y.reshape(others)[first]
        result = fused(function, operands, None, spec.dtype) if is_large(a.volume) and spec.dtype.is_float else None
        return (function(*operands) if result is None else result).reshape(x.shape)

    def on_card(runs: Sequence[Run], x: Held, y: Held) -> Array:
        registers = getattr(Engine(), function.__name__)(x.reshape(matrices), y.reshape(others)[first])
        return pack(registers, spec.dtype).reshape(x.shape)

    config = config if out is None else out.memory_config
    spec = placement.output_spec(a, config, dtype=(out or a).dtype, layout=Layout.TILE)
    return Plan(spec, kernel, lambda card, x, y: broadcasting(card, x, y, dim, spec), packed=True, card_kernel=on_card)


def _bcast_golden(a: Array, b: Array, math_op: BcastOpMath, dim: BcastOpDim) -> Any:
    b = np.atleast_2d(ref.exact(b))
    b = b.take([0], -2) if "H" in dim.name else b
    b = b.take([0], -1) if "W" in dim.name else b
    if math.prod(a.shape[:-2]) == 1 < math.prod(b.shape[:-2]):
        b = np.repeat(b.reshape(-1, b.shape[-1]), a.shape[-2] // math.prod(b.shape[:-2]), 0)
    b = b.reshape(*(a.shape[:-2] if math.prod(b.shape[:-2]) > 1 else ()), *b.shape[-2:])
    return {"ADD": a + b, "SUB": a - b, "MUL": a * b}[math_op.name].reshape(a.shape)


@register_operation("ttnn.bcast", golden=_bcast_golden, pure=True, writes="output_tensor")
def bcast(
    input_a: Tensor,
    input_b: Tensor,
    math_op: BcastOpMath,
    dim: BcastOpDim,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Combine each matrix of `input_a` with the first row (H), column (W) or element (HW) of a matrix of `input_b`.

    Along H, a sharded `input_a` of one matrix is cut into a band of rows for each matrix of `input_b`.
    """
    plan = bcast_plan(input_a.spec, input_b.spec, math_op, dim, memory_config, checks.spec_of(output_tensor))
    return launch_plan(plan, [input_a, input_b], out=output_tensor)
