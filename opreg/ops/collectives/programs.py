"""The card's programs that use the fabric, and the tensors that each refuses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.device.chips import L1_ALIGNMENT
from opreg.device.fabric import Fabric
from opreg.ops.collectives.routes import Route
from opreg.ops.programs.memory import aligned_page, in_dram
from opreg.ops.programs.rows import WHOLE_ROWS, row_batch_bytes
from opreg.ops.programs.shapes import spec_like
from opreg.ops.rules import checks, shards
from opreg.ops.rules.buffers import alignment, element_bytes, register_tiles, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    DataType,
    Layout,
    MemoryConfig,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)

# The gathers of Llama on a Galaxy have a program of their own. Each is known by its input's shape, and by the shard
# shape and number of cores of its input and its output.
_LLAMA_GATHERS = {
    ((1, 1, 32, 960), (32, 32, 30), (32, 160, 24)),
    ((1, 8, 32, 128), (32, 128, 8), (32, 128, 32)),
    ((1, 1, 32, 32), (32, 32, 1), (32, 128, 1)),
}
_MORE_LINKS = "They hold each link's whole share: num_links governs their size."


class Scratch(NamedTuple):
    """How a reduce-scatter keeps its partial sums."""

    config: MemoryConfig | None = None
    compute: DeviceComputeKernelConfig | None = None
    given: bool = False  # whether the call brings a tensor: the intermediate if it is async, or else the output


def resized(spec: TensorSpec, axis: int, size: int, config: MemoryConfig) -> TensorSpec:
    return spec_like(spec, [*spec.dims[:axis], size, *spec.dims[axis + 1 :]], config)


def _check(work: str, *specs: TensorSpec, least_rank: int = 2) -> None:
    if len(specs[0].dims) < least_rank:
        card_warning(f"the card's {work} takes tensors of rank 2 or more, got shape {list(specs[0].dims)}")
    if any(map(checks.is_nd_sharded, specs)):
        card_warning(f"the card's {work} takes interleaved tensors or 2-d shards, got N-d shards")
    if least_rank and specs[0].memory_config.memory_layout is TensorMemoryLayout.BLOCK_SHARDED and in_dram(specs[0]):
        card_warning(f"the card's {work} takes block shards only in L1, got them in DRAM")


def _packet_bytes(fabric: Fabric, spec: TensorSpec) -> int:
    """Rows of bfloat16 go in packets whose size is a power of two."""
    return 1 << fabric.packet.bit_length() - 1 if spec.dtype is DataType.BFLOAT16 else fabric.packet


def is_llama_gather(x: TensorSpec, out: TensorSpec, route: Route) -> bool:
    forms = [(*each.shape, each.num_cores()) for spec in (x, out) if (each := spec.memory_config.shard_spec)]
    return route.is_async and x.layout is Layout.TILE and (x.padded_shape, *forms) in _LLAMA_GATHERS


def gather_tiles(card: Card, x: CardTensor, axis: int, out: TensorSpec, route: Route) -> CardTensor:
    tile, fabric = tile_bytes(x.spec), route.fabric
    _check("all-gather", x.spec, out)
    route.check_ring()
    if is_llama_gather(x.spec, out, route):
        buffers = {"tiles": (x.spec.num_pages // (route.links or 1) + 1) * tile, "headers": 16 * fabric.header}
    else:
        route.check_semaphores("all-gather", 2)
        buffers = {"packets": 3 * min(fabric.packet // tile, 4) * tile}
    name = f"AllGather{'Async' * route.is_async}DeviceOperation"
    run = Run("collective", name, buffers, tables=route.own_semaphores(card, 3), config=(axis, route.key))
    return card.run(run, [x], out)


def scatter_tiles(card: Card, x: CardTensor, axis: int, out: TensorSpec, route: Route, scratch: Scratch) -> CardTensor:
    spec, tile = x.spec, tile_bytes(x.spec)
    _check("reduce-scatter", spec, out)
    route.check_ring()
    route.check_semaphores("reduce-scatter", 3)
    copies = 1 if route.is_ring else 2  # a line sums from both its ends
    config = scratch.config or (spec.memory_config if route.is_async else DRAM_MEMORY_CONFIG)
    if scratch.config is None and (shard := config.shard_spec):
        config = shards.with_shard_shape(config, shard, shard.height * copies, shard.width)
    partial = resized(spec, 0, (spec.padded_shape if route.is_async else spec.dims)[-len(spec.dims)] * copies, config)
    if route.is_async:
        sums, result = None if scratch.given else card.allocate(partial), card.allocate(out)
    else:
        if scratch.given:
            card.allocate(out)  # TT-NN makes an output, and drops it for the one that it was given
        result, sums = card.allocate(out), card.allocate(partial)
    registers = register_tiles(scratch.compute and scratch.compute.fp32_dest_acc_en)
    batch = min(4 * (route.fabric.packet // tile), registers) * tile
    names = "input", "received sums", "first hop", "output", *["sums from the other way"] * route.is_ring
    buffers = dict.fromkeys(names, (2 if route.is_ring else 3) * batch)
    name = f"ReduceScatter{'MinimalAsync' * route.is_async}DeviceOperation"
    run = Run("collective", name, buffers, tables=route.own_semaphores(card, 4), config=(axis, route.key))
    return card.run(run, [x], result, *[sums] if sums else [])


def reduce_shards(card: Card, x: CardTensor, out: TensorSpec, route: Route) -> CardTensor:
    """The all-reduce that sums in a buffer of the caller's, between width shards."""
    route.check_ring()
    shard = out.memory_config.shard_spec
    if shard is None or not x.spec.memory_config.memory_layout is out.memory_config.memory_layout is shards.WIDTH:
        card_warning("with a buffer_tensor, the card's all-reduce takes and gives only width shards")
        return card.run(Run("collective", "AllReduceAsyncDeviceOperation"), [x], out)
    high, wide = x.spec.tile.tile_shape
    tiles = ceil_div(shard.num_cores(), route.links or 1) * (shard.height * shard.width // (high * wide))
    buffers = {"tiles": tiles * tile_bytes(x.spec), "headers": 16 * route.fabric.header}
    run = Run("collective", "AllReduceAsyncDeviceOperation", buffers, advice=_MORE_LINKS, config=route.key)
    return card.run(run, [x], out)


def broadcast(
    card: Card, x: CardTensor, out: TensorSpec, route: Route, sender: int | None = None
) -> Sequence[CardTensor]:
    """The tensor of the `sender`, or with none that of each device of a group."""
    spec, fabric = x.spec, route.fabric
    _check("broadcast", spec, out, least_rank=0)
    route.check_ring()
    page = aligned_page(card, spec)
    if spec.layout is Layout.TILE:
        buffers = {"packets": 3 * (fabric.packet // page) * page}
    else:
        page = spec.page_bytes if spec.dims and spec.dims[-1] >= 2 * spec.page_shape[1] else page
        buffers = {"rows": 3 * page * (2 if 2 * page <= _packet_bytes(fabric, spec) else 1)}
    name = f"{'All' * (sender is None)}BroadcastDeviceOperation"
    tables, advice = route.own_semaphores(card, 2), WHOLE_ROWS * ("rows" in buffers)
    results = [card.allocate(out) for _ in range(route.size if sender is None else 1)]
    card.run(Run("collective", name, buffers, tables=tables, advice=advice, config=(sender, route.key)), [x], *results)
    return results


def partition(card: Card, x: CardTensor, axis: int, out: TensorSpec) -> CardTensor:
    """A slice that starts elsewhere on each device. A device that is alone keeps its tensor."""
    spec = x.spec
    if out is spec:
        return x
    if spec.layout is Layout.TILE:
        buffers = {"tiles": 2 * tile_bytes(spec)}
    else:
        is_shifted = axis == len(out.dims) - 1 and out.dims[-1] * element_bytes(spec) % alignment(card, spec) != 0
        rows = 0 if spec.memory_config.is_sharded() else row_batch_bytes(card, out, spec, None, is_shifted=is_shifted)
        buffers = {"rows": 2 * rows}
    advice = WHOLE_ROWS * ("rows" in buffers)
    return card.run(Run("move", "MeshPartitionDeviceOperation", buffers, advice=advice, config=axis), [x], out)


def packets_of(spec: TensorSpec, fabric: Fabric) -> tuple[int, int]:
    """How many packets a tensor goes in from one device to another, and the bytes of each."""
    page, most = max(round_up(spec.page_bytes, L1_ALIGNMENT), L1_ALIGNMENT), _packet_bytes(fabric, spec)
    if page > most:
        return spec.num_pages * ceil_div(page, most), most
    pages = max(min(most // page, spec.num_pages), 1)
    return ceil_div(spec.num_pages, pages), pages * page


def send(card: Card, x: CardTensor, route: Route, ends: object, has_scratch: bool, has_output: bool) -> CardTensor:
    """`point_to_point`. The buffers are the receiver's, which are the larger."""
    spec, (count, packet) = x.spec, packets_of(x.spec, route.fabric)
    landing = card.allocate(spec_like(spec, [count, packet // element_bytes(spec)]))
    if has_scratch:  # TT-NN makes both tensors, and drops each that it was given
        del landing
    if has_output:
        card.allocate(spec)
    pages = 3 * max(packet // max(spec.page_bytes, 1), 1) * spec.page_bytes
    buffers = {"headers": 4 * route.fabric.header, "packet": packet, "pages": pages}
    run = Run("collective", "PointToPointOp", buffers, tables=route.own_semaphores(card, 1), config=ends)
    return card.run(run, [x], spec, *[] if has_scratch else [landing])
