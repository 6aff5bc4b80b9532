"""The card's programs that compute each element from the same element of one, two or three tensors.

Each streams tiles through small buffers, unless its tensors are sharded so that it can work on them where they lie.
`out` is the result's spec, or a tensor to write into; by default the result is like the first operand. `function` is
named as TT-NN's op is, and any other keywords are those of `Run`.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.ops.rules import placement, shapes
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.card_elementwise import EXPONENTIAL, LOGICAL, is_on_matrix_unit
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)

Out = TensorSpec | CardTensor
_TILE_VOLUME = TILE_SIZE**2

# The operands that go through a function of their own first, and so through another buffer.
_PREPARED = {
    **dict.fromkeys((*LOGICAL, "logaddexp", "logaddexp2", "hypot"), "ab"),
    **dict.fromkeys(("ldexp", "addalpha", "subalpha"), "b"),
}
_PREPARED_FOR_MATRIX_UNIT = {**_PREPARED, "rsub": "a", "fast_div": "b"}


def spec_of(out: Out) -> TensorSpec:
    return out if isinstance(out, TensorSpec) else out.spec


def result_of(card: Card, *operands: CardTensor | None, memory_config: MemoryConfig | None = None) -> TensorSpec:
    """The spec of a result that takes after the first operand."""
    first, *_ = specs = [each.spec for each in operands if each]
    shape, layout = shapes.broadcast(*(each.dims for each in specs)), placement.joint_layout(specs)
    result = first.replace(shape=shape, layout=layout, memory_config=MemoryConfig())
    return placement.elementwise_spec(result, specs, placement.binary_config(specs, memory_config), card.chip)


def stretches(*operands: TensorSpec) -> list[tuple[bool, bool]]:
    """Whether each operand is broadcast within a tile: as a row, and as a column."""
    sides = [(1, 1, *each.dims)[-2:] for each in operands]
    rows, columns = shapes.broadcast(*sides)
    return [(height == 1 != rows, width == 1 != columns) for height, width in sides]


def _is_even(spec: TensorSpec) -> bool:
    """Whether it is in 2-d shards that are all full."""
    shard, shape = spec.memory_config.shard_spec, (1, 1, *spec.padded_shape)
    if shard is None or not spec.memory_config.is_sharded():
        return False
    return not (math.prod(shape[:-1]) % shard.height or shape[-1] % shard.width)


def _fills_tiles(spec: TensorSpec) -> bool:
    """Whether a shard, even of rows, has as many elements as some whole tiles."""
    shard = spec.memory_config.shard_spec
    return shard is not None and not shard.height * shard.width % _TILE_VOLUME


def _in_l1_together(*specs: TensorSpec) -> bool:
    """Whether all are in 2-d shards on the same cores."""
    configs = [each.memory_config for each in specs]
    grids = {each.shard_spec.grid if each.shard_spec and each.is_sharded() else None for each in configs}
    return len(grids) == 1 and None not in grids and all(each.buffer_type is not BufferType.DRAM for each in configs)


def _alike(first: TensorSpec, *others: TensorSpec) -> bool:
    return all((each.dims, each.memory_config) == (first.dims, first.memory_config) for each in others)


def unary(
    card: Card, x: CardTensor, out: Out | None = None, *, function: str = "", config: Hashable = None, **how: Any
) -> CardTensor:
    """A function of one tensor."""
    specs = source, result = x.spec, spec_of(out := out or x.spec)
    tiles = 0 if _in_l1_together(*specs) and all(_is_even(each) and _fills_tiles(each) for each in specs) else 2
    buffers = {
        "input": tiles * tile_bytes(source.dtype),
        "intermediate": 2 * tile_bytes(source.dtype) * (function == "logit"),
        "output": tiles * tile_bytes(result.dtype),
    }
    return card.run(Run("map", "UnaryDeviceOperation", buffers, config=(function, config), **how), [x], out)


def _is_local(a: TensorSpec, b: TensorSpec | None, result: TensorSpec) -> bool:
    """Whether the binary program works on the sharded ones among its tensors where they lie."""
    if b is not None and _alike(a, b) and a.memory_config == L1_MEMORY_CONFIG:
        return _in_l1_together(result) and _is_even(result)
    if b is not None and b.memory_config.is_sharded():
        is_even = all(map(_is_even, (a, result))) or a.memory_config == result.memory_config
        return _alike(a, b) and _in_l1_together(a, result) and is_even
    if not (_is_even(a) and _is_even(result)):
        return False
    if b is None:
        return True
    by_height = a.memory_config.memory_layout is TensorMemoryLayout.HEIGHT_SHARDED
    return by_height and a.dims == result.dims and stretches(a, b)[1][1]


def binary(
    card: Card, a: CardTensor, b: CardTensor | None, out: Out | None = None,
    *, function: str = "add", activated: str = "", config: Hashable = None, **how: Any,
) -> CardTensor:  # fmt: skip
    """A function of two tensors, or of one and a number. `activated` names those, "a" and "b", with an activation."""
    x, y, result = a.spec, b.spec if b else None, spec_of(out := out or result_of(card, a, b))
    other = (y or x).dtype
    on_matrix_unit = is_on_matrix_unit(function, x.dtype, other)
    if function == "multiply" and on_matrix_unit:
        function = "fast_multiply"
    if y is None and (on_matrix_unit or other.is_block_float):
        other = DataType.BFLOAT16
    tiles = {"a": tile_bytes(x.dtype), "b": tile_bytes(DataType.FLOAT32 if "quant" in function and not y else other)}
    is_local, (of_a, of_b) = _is_local(x, y, result), stretches(x, y or x)
    if is_local and any(each.memory_config.buffer_type is BufferType.DRAM for each in (x, result)):
        card_warning("beside a number or a column, the card takes even shards only in L1, and these are in DRAM")

    batch = 1  # the tiles that it computes at a time
    if is_local and x.memory_config.is_sharded() and not any(of_b) and function != "where":
        batch = 8 if on_matrix_unit else 2
    prepared = activated + (_PREPARED_FOR_MATRIX_UNIT if on_matrix_unit else _PREPARED).get(function, "")
    widened = tile_bytes(DataType.BFLOAT16) if on_matrix_unit and function in EXPONENTIAL else 0
    prepared += "a" if widened and x.dtype.is_block_float else ""
    buffers = {}
    for name, spec in (("a", x), ("b", y)):
        count = 1 if spec is None else 0 if is_local and spec.memory_config.is_sharded() else 2
        buffers[f"input {name}"] = count * tiles[name]
        buffers[f"activated {name}"] = batch * (widened or tiles[name]) * (name in prepared)
    if any(of_a + of_b):
        buffers["broadcast"] = 2 * tiles["a" if of_a[0] or not any(of_b) else "b"]
    buffers["output"] = 0 if is_local else 2 * tile_bytes(result.dtype)
    run = Run("map", "BinaryNgDeviceOperation", buffers, config=(function, config), **how)
    return card.run(run, [a, b], out)


def ternary(
    card: Card, a: CardTensor, b: CardTensor | None, c: CardTensor | None, out: Out | None = None,
    *, function: str = "where", config: Hashable = None, **how: Any,
) -> CardTensor:  # fmt: skip
    """A function of three tensors, or of two and a number. By default the result is like `b`, as that of `where` is."""
    result = spec_of(out := out or result_of(card, b, a, c, memory_config=placement.unless_sharded((b or a).spec)))
    specs = {name: each.spec for name, each in zip("abc", (a, b, c), strict=True) if each}
    sharded = [result] if a.spec.memory_config == L1_MEMORY_CONFIG else [a.spec, result]
    is_local = len(specs) == 3 and _alike(*specs.values()) and _in_l1_together(*sharded) and all(map(_is_even, sharded))
    tiles = 0 if is_local and len(sharded) == 2 else 2
    buffers = {f"input {name}": tiles * tile_bytes(each.dtype) for name, each in specs.items()}
    rows, columns = map(any, zip(*stretches(*specs.values()), strict=True))
    if len(specs) == 3 and rows and not columns:
        buffers |= {f"broadcast {name}": 2 * tile_bytes(each.dtype) for name, each in specs.items()}
    buffers["output"] = 0 if is_local else 2 * tile_bytes(result.dtype)
    return card.run(Run("map", "TernaryDeviceOperation", buffers, config=(function, config), **how), [a, b, c], out)


def typecast(card: Card, x: CardTensor, dtype: DataType, out: Out | None = None, **how: Any) -> CardTensor:
    """The card runs this even if `x` has that dtype already."""
    result = spec_of(out := out or x.spec.replace(dtype=dtype, layout=Layout.TILE if dtype.is_block_float else None))
    source, elements = x.spec, _TILE_VOLUME  # in each half of a buffer
    is_local = _in_l1_together(source) and _fills_tiles(source) and not how.get("cores")
    if is_local and tile_bytes(source.dtype) == tile_bytes(dtype):
        elements = 0
    elif source.layout is Layout.ROW_MAJOR:
        row = source.page_shape[1]
        elements = row if source.memory_config.is_sharded() else round_up(min(row, _TILE_VOLUME), TILE_SIZE)
    buffers = {}
    for name, spec in (("input", source), ("output", result)):
        alignment = card.chip.dram_alignment if spec.memory_config.buffer_type is BufferType.DRAM else 1
        buffers[name] = 2 * round_up(tile_bytes(spec.dtype) * elements // _TILE_VOLUME, alignment)
    return card.run(Run("map", "TypecastDeviceOperation", buffers, **how), [x], out)
