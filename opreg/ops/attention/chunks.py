"""The card's programs for attention, which hold a chunk of the queries and a chunk of the keys at a time."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from opreg.api import Card, Run, card_warning
from opreg.device import Chip
from opreg.ops.attention.scores import Options, SDPAProgramConfig
from opreg.ops.programs.memory import aligned_page
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.cores import largest_divisor
from opreg.tensor import TILE_SIZE, DataType, TensorSpec, ceil_div
from opreg.trees import exact_key

TILE = tile_bytes(DataType.BFLOAT16)  # scores and partial results are bfloat16, whatever the operands are
MASK_TILE = tile_bytes(DataType.BFLOAT4_B)  # of a mask that the card makes
CORES_PER_HEAD = 16  # to decode, unless a program config says otherwise
LONGEST_CHUNK = 512  # of keys that the card chooses to decode

PLAIN, JOINT = "SDPAOperation", "JointSDPADeviceOperation"
WINDOWED, SHARED = "WindowedScaledDotProductAttentionDeviceOperation", "RingDistributedSdpaDeviceOperation"


class Operands(NamedTuple):
    q: TensorSpec
    k: TensorSpec
    v: TensorSpec
    out: TensorSpec
    mask: TensorSpec | None = None
    sink: TensorSpec | None = None
    table: TensorSpec | None = None
    positions: TensorSpec | None = None  # of the first query, or of each user
    joint: TensorSpec | None = None  # the second sequence's queries


class Cut(NamedTuple):
    """The choices of a program on which its values depend."""

    queries: int  # in a chunk
    keys: int
    streams: bool = False  # whether it is the prefill program that overlaps its steps
    team: int = 1  # how many cores share the keys of a head

    def head_start(self, value_size: int) -> tuple[int, int]:
        """How many of a chunk's queries meet the values before all their weights are ready, and in what blocks."""
        rows, columns = _tiles(self.queries), _tiles(self.keys)
        one, two = (largest_divisor(columns, most) for most in (8, 4))
        block = two if rows % 2 == 0 and 2 * two >= one else one
        return _rows_at_once(rows, _tiles(value_size)) * TILE_SIZE if self.streams and block < columns else 0, block


def _tiles(size: int) -> int:
    return ceil_div(size, TILE_SIZE)


def _registers(options: Options) -> int:
    """How many tiles the destination registers hold."""
    return register_tiles(options.compute_kernel_config and options.compute_kernel_config.fp32_dest_acc_en)


def _cores(card: Card | Chip, config: SDPAProgramConfig | None) -> int:
    return max(math.prod(config.compute_with_storage_grid_size if config else card.grid), 1)


def _shorter(chunk: int) -> list[int]:
    """`chunk`, and then the powers of two below it that are whole tiles."""
    return [chunk, *(TILE_SIZE << power for power in reversed(range((_tiles(chunk) - 1).bit_length())))]


def _is_even_batches(tiles: int, options: Options) -> bool:
    """Some kernels fill the registers with a power of two of tiles at a time."""
    return min(tiles, _registers(options)).bit_count() <= 1


def _advice(
    chip: Chip, buffers: Callable[..., dict[str, int]], choices: Iterable[dict[str, int]], lead: str, room: int
) -> str:
    """Name the first choice of a program config's fields whose buffers fit."""
    for choice in choices:
        if Run("product", "", buffers(**choice)).extent(chip) <= room:
            return f"It fits with {lead}{', '.join(f'{name}={value}' for name, value in choice.items())}."
    return "No chunk size fits in this room: free some L1, or use smaller heads or narrower dtypes."


def _lead(card: Card, config: SDPAProgramConfig | None) -> str:
    return "program_config's " if config else f"an SDPAProgramConfig of {card.grid.x}×{card.grid.y} cores and "


def _rows_at_once(rows: int, width: int) -> int:
    """How many rows of tiles a streaming program multiplies by the values at a time, in 8 registers."""
    one, two = (largest_divisor(width, most) for most in (8, 4))
    return 2 if rows > 1 and (one <= 4 or (rows % 2 == 0 and 2 * two >= one)) else 1


def prefill_cut(options: Options, program: str = PLAIN, has_mask_or_sink: bool = False) -> Cut:
    config = options.program_config
    queries, keys = (
        max(each, TILE_SIZE) for each in ((config.q_chunk_size, config.k_chunk_size) if config else (0, 0))
    )
    return Cut(
        queries, keys, program == PLAIN and _registers(options) == 8 and not (has_mask_or_sink or options.window)
    )


def _prefill_buffers(
    card: Card, program: str, of: Operands, options: Options, q_chunk_size: int, k_chunk_size: int
) -> dict[str, int]:
    (batch, heads, queries, size), keys = of.q.dims, of.k.dims[2]
    rows, columns, width, value_width = map(_tiles, (q_chunk_size, k_chunk_size, size, of.out.dims[3]))
    joint = of.joint.dims[2] if of.joint else 0
    cores = _cores(card, options.program_config)
    for count in batch, heads:  # cores go to the batch, then to the heads, and what is left to chunks of queries
        cores //= min(count, cores) or 1
    has_next = program == SHARED or ceil_div(queries, q_chunk_size) + ceil_div(joint, q_chunk_size) > cores
    streams = prefill_cut(options, program, bool(of.mask or of.sink)).streams

    if of.mask:
        mask = 2 * rows * columns * tile_bytes(of.mask)
    elif program == JOINT:
        mask = rows * columns * MASK_TILE if keys % k_chunk_size or joint % k_chunk_size else 0
    elif options.is_causal and not options.window:  # one tile that hides all, and one for the diagonal
        mask = 2 * TILE
    elif options.is_causal or program == WINDOWED or queries % q_chunk_size or keys % k_chunk_size:
        mask = (2 if keys % TILE_SIZE else 1) * TILE if streams else 2 * rows * columns * MASK_TILE
    else:
        mask = 0
    return {
        "queries": (2 if has_next else 1) * rows * width * tile_bytes(of.q),
        "keys": 2 * columns * width * tile_bytes(of.k),
        "values": 2 * columns * value_width * tile_bytes(of.v),
        "window bounds": tile_bytes(DataType.UINT32) if program == WINDOWED else 0,
        "mask": mask,
        "constants": 2 * TILE,
        "page table": (of.table.page_bytes if of.positions else aligned_page(card, of.table)) if of.table else 0,
        **dict.fromkeys(("start", "the writer's start"), 32 if of.table and of.positions else 0),
        "sinks": rows * tile_bytes(of.sink) if of.sink else 0,
        "reciprocals": TILE if streams else 0,
        "scores": rows * columns * TILE,
        "partial outputs": 2 * rows * value_width * TILE,
        "maxima and sums": 5 * rows * TILE,
        "output": (2 * _rows_at_once(rows, value_width) if streams else rows) * value_width * tile_bytes(of.out),
    }


def prefill_program(card: Card, program: str, of: Operands, options: Options) -> Run:
    config, given = options.program_config, prefill_cut(options)[:2]
    if program == WINDOWED and not all(_is_even_batches(_tiles(each), options) for each in given):
        card_warning(
            f"program_config has chunk sizes {given[0]} and {given[1]}; "
            f"with windows, the card takes powers of two below {_registers(options) * TILE_SIZE}"
        )
    must_divide = of.table or program == SHARED  # the queries start at a multiple of the sizes that were given
    sizes = ([each for each in _shorter(size) if not (must_divide and size % each)] for size in given)
    pairs = sorted(itertools.product(*sizes), key=lambda pair: (-math.prod(pair), max(pair)))
    choices = [{"q_chunk_size": rows, "k_chunk_size": columns} for rows, columns in pairs]
    buffers = functools.partial(_prefill_buffers, card, program, of, options)
    advice = functools.partial(_advice, card.chip, buffers, choices, _lead(card, config))
    return Run("product", program, buffers(*given), advice=advice, config=exact_key(options))


def _groups(of: Operands, options: Options) -> int:
    """In latent attention each shard of a user's heads is decoded as a user of its own."""
    shards = of.q.memory_config.shard_spec
    return max(ceil_div(of.q.dims[2], shards.height), 1) if shards and options.value_size is not None else 1


def _team(card: Card | Chip, of: Operands, options: Options, most: int) -> int:
    heads = of.q.dims[1] * _groups(of, options) * of.k.dims[1]
    return max(min(_cores(card, options.program_config) // (heads or 1), most), 1)


def decode_cut(card: Card | Chip, of: Operands, options: Options) -> Cut:
    config, length = options.program_config, of.k.dims[2]
    chunk = max(config.k_chunk_size, 0) if config else 0
    if not chunk:  # with pages it follows the position, up to what the registers hold
        chunk = _registers(options) * TILE_SIZE if of.table else min(length & -length, LONGEST_CHUNK)
    return Cut(
        1, chunk, team=_team(card, of, options, config.max_cores_per_head_batch if config else _cores(card, None))
    )


def _decode_buffers(
    card: Card, of: Operands, options: Options, k_chunk_size: int, max_cores_per_head_batch: int = CORES_PER_HEAD
) -> dict[str, int]:
    (heads, size), block, groups = of.q.dims[2:], of.k.dims[2], _groups(of, options)
    rows, columns, width, value_width = _tiles(heads) // groups, *map(_tiles, (k_chunk_size, size, of.out.dims[3]))
    team = _team(card, of, options, max_cores_per_head_batch)
    share = 2 if options.is_causal and heads <= 16 and of.q.dtype is DataType.BFLOAT16 else 1  # few heads: half tiles
    tile, queries = TILE // share, rows * width * tile_bytes(of.q.dtype) // share
    mask = rows * columns * (tile_bytes(of.mask) if of.mask else TILE) // share
    positions, table = (
        aligned_page(card, each) if each and not each.memory_config.is_sharded() else 0
        for each in (of.positions, of.table)
    )
    return {
        "queries": queries,
        "keys": 2 * columns * width * tile_bytes(of.k),
        "values": 2 * columns * value_width * tile_bytes(of.v),
        "mask": mask,
        "sinks": rows * tile if of.sink else 0,
        "scale": tile,
        "other cores' maxima and sums": 2 * rows * tile,
        "positions": positions,
        "page table": table,
        "tilized queries": queries,
        "constants": TILE + tile,
        "window mask": mask if options.window else 0,
        "block mask": mask if of.table and block < TILE_SIZE else 0,
        "scores": rows * columns * tile,
        "partial outputs": 4 * rows * value_width * tile,
        "maxima and sums": 9 * rows * tile,
        "other cores' outputs": (team - 1) * rows * (value_width + 2) * tile,
        "output": 0 if of.out.memory_config.is_sharded() else rows * value_width * tile_bytes(of.out.dtype),
    }


def decode_program(card: Card, of: Operands, options: Options) -> Run:
    config, rows = options.program_config, _tiles(of.q.dims[2]) // _groups(of, options)
    chunk = decode_cut(card, of, options).keys
    if not _is_even_batches(rows * _tiles(chunk), options):
        card_warning(
            f"the heads fill {rows} tiles and a chunk of {chunk} keys {_tiles(chunk)}; "
            f"the card takes a product that is a power of two, or at least {_registers(options)}"
        )
    teams = config.max_cores_per_head_batch if config else _cores(card, None)
    sizes = [each for each in _shorter(chunk) if _is_even_batches(rows * _tiles(each), options)]
    choices = [{"k_chunk_size": each} for each in sizes if not config or teams == CORES_PER_HEAD]
    choices += [
        {"k_chunk_size": each, "max_cores_per_head_batch": team}
        for team in (teams, 8, 4, 2, 1)
        for each in sizes
        if team <= teams
    ]
    buffers = functools.partial(_decode_buffers, card, of, options)
    advice = functools.partial(_advice, card.chip, buffers, choices, _lead(card, config))
    return Run("product", "SdpaDecodeDeviceOperation", buffers(chunk, teams), advice=advice, config=exact_key(options))
