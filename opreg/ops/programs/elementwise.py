"""The card's programs that compute each element from the same element of one, two or three tensors.

Each streams tiles through small buffers, unless its tensors are sharded so that it can work on them where they lie.
`out` is the result's spec, or a tensor to write into; by default the result is like the first operand.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from opreg.api import Card, CardTensor, Run
from opreg.ops.rules import placement, shapes
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import TILE_SIZE, BufferType, DataType, Layout, MemoryConfig, TensorSpec, round_up

Out = TensorSpec | CardTensor


def spec_of(out: Out) -> TensorSpec:
    return out if isinstance(out, TensorSpec) else out.spec


def result_of(*operands: CardTensor | None) -> TensorSpec:
    """The spec that a result has by default."""
    first, *_ = specs = [each.spec for each in operands if each]
    shape, layout = shapes.broadcast(*(each.dims for each in specs)), placement.joint_layout(specs)
    result = first.replace(shape=shape, layout=layout, memory_config=MemoryConfig())
    return placement.elementwise_spec(result, specs, placement.unless_sharded(first), None)


def _in_even_shards(*specs: TensorSpec) -> bool:
    """Whether all are in L1, on the same cores, in shards that are full and hold whole tiles."""
    for spec in specs:
        config, shape = spec.memory_config, (1, 1, *spec.padded_shape)
        shard, first = config.shard_spec, specs[0].memory_config.shard_spec
        if not (config.is_sharded() and shard and first) or config.buffer_type is BufferType.DRAM:
            return False
        if shard.grid != first.grid or math.prod(shape[:-1]) % shard.height or shape[-1] % shard.width:
            return False
        if spec.layout is Layout.ROW_MAJOR and shard.height * shard.width % TILE_SIZE**2:
            return False
    return True


def _stretches(operand: TensorSpec, result: TensorSpec) -> tuple[bool, bool]:
    """Whether an operand is broadcast within a tile: as a row, and as a column."""
    (height, width), (full_height, full_width) = ((1, 1, *each.dims)[-2:] for each in (operand, result))
    return height == 1 < full_height, width == 1 < full_width


def unary(card: Card, x: CardTensor, out: Out | None = None, *, config: Hashable = None) -> CardTensor:
    """A function of one tensor. `config` says which."""
    result = spec_of(out := out or x.spec)
    tiles = 0 if _in_even_shards(x.spec, result) else 2
    buffers = {"input": tiles * tile_bytes(x.spec.dtype), "output": tiles * tile_bytes(result.dtype)}
    return card.run(Run("map", "UnaryDeviceOperation", buffers, config=config), [x], out)


def binary(
    card: Card, a: CardTensor, b: CardTensor | None, out: Out | None = None, *, config: Hashable = None
) -> CardTensor:
    """A function of two tensors, or of a tensor and a number if `b` is `None`."""
    result = spec_of(out := out or result_of(a, b))
    specs = [each.spec for each in (a, b) if each]
    tiles = 0 if _in_even_shards(*specs, result) and a.spec.dims == specs[-1].dims else 2
    buffers = {"a": tiles * tile_bytes(a.spec.dtype)}
    number = DataType.BFLOAT16 if a.spec.dtype.is_block_float else a.spec.dtype
    buffers["b"] = tiles * tile_bytes(b.spec.dtype) if b else tile_bytes(number)
    stretched = [each for each in specs if any(_stretches(each, result))]
    buffers["broadcast"] = 2 * tile_bytes(stretched[0].dtype) if stretched else 0
    buffers["output"] = tiles * tile_bytes(result.dtype)
    return card.run(Run("map", "BinaryNgDeviceOperation", buffers, config=config), [a, b], out)


def ternary(
    card: Card, a: CardTensor, b: CardTensor, c: CardTensor | None, out: Out | None = None, *, config: Hashable = None
) -> CardTensor:
    """A function of three tensors, such as `where`, or of two and a number."""
    result = spec_of(out := out or result_of(b, a, c))
    specs = {name: each.spec for name, each in zip("abc", (a, b, c), strict=True) if each}
    tiles = 0 if _in_even_shards(*specs.values(), result) else 2
    buffers = {name: tiles * tile_bytes(each.dtype) for name, each in {**specs, "output": result}.items()}
    return card.run(Run("map", "TernaryDeviceOperation", buffers, config=config), [a, b, c], out)


def typecast(card: Card, x: CardTensor, dtype: DataType, out: Out | None = None) -> CardTensor:
    """The card runs this even if `x` has that dtype already."""
    result = spec_of(out := out or x.spec.replace(dtype=dtype, layout=Layout.TILE if dtype.is_block_float else None))
    pages = [tile_bytes(each.dtype) for each in (x.spec, result)]
    if x.spec.memory_config.is_sharded() and pages[0] == pages[1]:
        pages = [0, 0]
    elif x.spec.layout is Layout.ROW_MAJOR:
        chunk = round_up(min((1, *x.spec.dims)[-1], TILE_SIZE**2), TILE_SIZE)
        pages = [page * chunk // TILE_SIZE**2 for page in pages]
    return card.run(Run("map", "TypecastDeviceOperation", {"input": 2 * pages[0], "output": 2 * pages[1]}), [x], out)
