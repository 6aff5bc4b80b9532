"""The programs that copy a tensor to another place: between memories, into shards and out of them."""

from __future__ import annotations

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import alignment
from opreg.ops.rules.shards import BLOCK, HEIGHT
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    TensorSpec,
    ceil_div,
    round_up,
)

_LONGEST_PIECE = 256 * 1024  # bytes of a row that a copy moves at once
_READS_IN_FLIGHT = 4
_SMALLER_SHARDS = "They hold a whole shard: use more cores, or change the dtype or the memory in a call of its own."


def in_dram(spec: TensorSpec) -> bool:
    return spec.memory_config.buffer_type is BufferType.DRAM


def aligned_page(card: Card, spec: TensorSpec, like: TensorSpec | None = None) -> int:
    """The bytes of a page, aligned as the tensor's own memory needs, or that of `like`."""
    return round_up(spec.page_bytes, alignment(card, like or spec))


def _shard_bytes(card: Card, spec: TensorSpec, sharded: TensorSpec) -> int:
    """What one shard of `sharded` takes in a buffer, in the dtype and with the alignment of `spec`."""
    shard, (height, width) = checks.shard_spec("the tensor", sharded), sharded.page_shape
    page = spec if spec.layout is Layout.TILE else sharded
    return (shard.height // height) * (shard.width // width) * aligned_page(card, page, spec)


def _two_pages(card: Card, x: TensorSpec, out: TensorSpec, like: TensorSpec | None = None) -> dict[str, int]:
    """Pages go out from the buffer that they came in to, unless their dtype changes."""
    return {"input": 2 * aligned_page(card, x), "output": 2 * aligned_page(card, out, like) * (out.dtype != x.dtype)}


def copy(card: Card, x: CardTensor, target: TensorSpec | CardTensor) -> CardTensor:
    if isinstance(target, TensorSpec):  # the card gives it only the padding that it needs
        least = target if target.memory_config.is_sharded() else target.replace()
        return copy(card, x, card.allocate(least)).view(target)
    spec, out = x.spec, target.spec
    buffers = _two_pages(card, spec, out)
    is_alike = spec.memory_config == out.memory_config and not checks.is_nd_sharded(out)
    if out.layout is Layout.ROW_MAJOR and not (is_alike and buffers["input"] < card.l1):
        pieces = min(spec.page_bytes, _LONGEST_PIECE), min(aligned_page(card, out), _LONGEST_PIECE)
        buffers = {"input": pieces[0], "output": 2 * pieces[1]}
    return card.run(Run("move", "CopyDeviceOperation", buffers if out.volume else {}), [x], target)


def clone(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    buffers = _two_pages(card, x.spec, out, x.spec) if out.volume else {}
    advice = "They hold two rows: ttnn.assign copies longer ones in pieces."
    return card.run(Run("move", "CloneOperation", buffers, advice=advice), [x], out)


def sharding_buffers(card: Card, x: TensorSpec, out: TensorSpec) -> dict[str, int]:
    """Those of a copy into shards. One in L1 is its own buffer."""
    page, unit = (x if x.layout is Layout.TILE else out).page_bytes, card.chip.dram_alignment
    return {
        "input": _shard_bytes(card, x, out) * (out.dtype is not x.dtype),
        "output": _shard_bytes(card, out, out) * in_dram(out),
        "realignment": _READS_IN_FLIGHT * round_up(page + unit, unit),
    }


def interleaved_to_sharded(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    buffers = sharding_buffers(card, x.spec, out)
    return card.run(Run("move", "InterleavedToShardedDeviceOperation", buffers, advice=_SMALLER_SHARDS), [x], out)


def unsharding_buffers(card: Card, x: TensorSpec, out: TensorSpec) -> dict[str, int]:
    return {"output": _shard_bytes(card, out, x) * (out.dtype is not x.dtype)}


def sharded_to_interleaved(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    if x.spec.memory_config.shard_spec is None:
        return x
    run = Run(
        "move", "ShardedToInterleavedDeviceOperation", unsharding_buffers(card, x.spec, out), advice=_SMALLER_SHARDS
    )
    # Rows keep the padding that their last shard gave them.
    stored = out.replace(padded_shape=x.spec.padded_shape) if out.dims == x.spec.dims else out
    return card.run(run, [x], stored).view(out)


def _reshards_by_core(x: TensorSpec, out: TensorSpec) -> bool:
    """Whether each core can gather or scatter its own 2-d shard. If not, the card reshards page by page."""
    old, new = x.memory_config, out.memory_config
    is_same_kind = old.memory_layout is new.memory_layout and old.memory_layout is not BLOCK
    return bool(old.shard_spec and new.shard_spec) and (not in_dram(out) or (is_same_kind and not in_dram(x)))


def _both_by_height(x: TensorSpec, out: TensorSpec) -> bool:
    return x.memory_config.memory_layout is HEIGHT and out.memory_config.memory_layout is HEIGHT


def reshard(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    spec, buffers = x.spec, {}
    if in_dram(spec) and in_dram(out):
        buffers = {"page": aligned_page(card, spec)}
    elif _both_by_height(spec, out):
        local, remote = (spec, out) if in_dram(out) else (out, spec)
        if (row := aligned_page(card, local, remote)) > local.page_bytes:
            buffers = {"realignment": checks.shard_spec("the tensor", remote).height * row}
    return card.run(Run("move", "ReshardDeviceOperation", buffers), [x], out)


def has_aligned_pages(spec: TensorSpec) -> bool:
    return spec.page_bytes % L1_ALIGNMENT == 0


def has_whole_tiles(spec: TensorSpec) -> bool:
    return spec.layout is Layout.ROW_MAJOR or spec.page_shape == (TILE_SIZE, TILE_SIZE)


def reshard_fault(x: TensorSpec, out: TensorSpec, input_alignment: int = L1_ALIGNMENT) -> str | None:
    """Why the card would refuse to reshard `x` as `out`."""
    is_padded = x.page_bytes % input_alignment or not has_aligned_pages(out)
    if is_padded and x.layout is Layout.ROW_MAJOR and not _both_by_height(x, out):
        sizes = f"{x.page_bytes} and {out.page_bytes}"
        return f"rows of shards must be multiples of 16 bytes, unless both are height shards; got {sizes}"
    if _reshards_by_core(x, out):
        return None if has_whole_tiles(x) else f"tiles must be 32×32, got {x.tile.height}×{x.tile.width}"
    if (x.num_pages, x.page_bytes) != (out.num_pages, out.page_bytes):
        return f"these shards are copied page by page, so they must be as wide; got {x} and {out}"
    return None


def _fits(card: Card, buffers: dict[str, int]) -> bool:
    return sum(buffers.values()) < card.l1


def _can_shard(card: Card, x: TensorSpec, out: TensorSpec) -> bool:
    config = out.memory_config
    if config.shard_spec is None or (config.memory_layout is BLOCK and in_dram(out)):
        return False
    return has_aligned_pages(out) and has_whole_tiles(x) and _fits(card, sharding_buffers(card, x, out))


def _can_unshard(card: Card, x: TensorSpec, out: TensorSpec) -> bool:
    if x.memory_config.shard_spec is None or in_dram(x):
        return False
    return has_aligned_pages(x) and has_whole_tiles(x) and _fits(card, unsharding_buffers(card, x, out))


def transfer(card: Card, x: CardTensor, out: TensorSpec, *, converts: bool = False) -> CardTensor:
    """A copy by the program that is made for these two places, or else by the one that takes any.

    `converts` says that the call named a dtype, even the tensor's own.
    """
    spec, old, new = x.spec, x.spec.memory_config, out.memory_config
    if old.is_sharded() and new.is_sharded():
        is_recut = spec.page_shape != out.page_shape and old.memory_layout is not new.memory_layout
        if not (is_recut and old.shard_spec and not new.created_with_nd_shard_spec):
            if converts:
                return copy(card, x, out)
            if not reshard_fault(spec, out, alignment(card, spec)):
                return reshard(card, x, out)
        if _can_unshard(card, spec, between := spec.replace(memory_config=DRAM_MEMORY_CONFIG)):
            if _can_shard(card, between, out):
                return interleaved_to_sharded(card, sharded_to_interleaved(card, x, between), out)
            sharded_to_interleaved(card, x, between)  # only then does the card find that it cannot go on
    elif new.is_sharded() and _can_shard(card, spec, out):
        return interleaved_to_sharded(card, x, out)
    elif old.is_sharded() and _can_unshard(card, spec, out):
        return sharded_to_interleaved(card, x, out)
    return copy(card, x, out)


def to_memory_config(card: Card, x: CardTensor, config: MemoryConfig, dtype: DataType | None = None) -> CardTensor:
    if x.spec.memory_config == config:
        return x
    return transfer(card, x, x.spec.replace(memory_config=config, dtype=dtype), converts=dtype is not None)


def move(card: Card, x: CardTensor, config: MemoryConfig | None = None) -> CardTensor:
    """Free `x`, and copy it to the first place that then has room, unless that is where it was."""
    spec, source = x.spec, card.address_of(x)
    card.free(x)
    out = card.allocate(spec if config is None else spec.replace(memory_config=config))
    is_same_memory = out.spec.memory_config.buffer_type is spec.memory_config.buffer_type
    target = card.address_of(out)
    if is_same_memory and target == source:
        return out
    buffers = {} if spec.memory_config.is_sharded() else _two_pages(card, spec, spec)
    if buffers and is_same_memory:
        cores = card.grid.x * card.grid.y
        size = ceil_div(spec.num_pages, card.chip.dram_banks if in_dram(spec) else cores) * aligned_page(card, spec)
        share = ceil_div(spec.num_pages, cores) * round_up(spec.page_bytes, L1_ALIGNMENT)
        overlaps = (source - target if in_dram(spec) else target - source) < size
        bottom = card.chip.l1_size - card.l1 - card.l1_small
        if overlaps and bottom + share <= (card.chip.l1_size if in_dram(spec) else target):
            buffers = {"all of a core's pages": share}  # they are all read before any is written
    return card.run(Run("move", "MoveDeviceOperation", buffers), [x], out)
