"""Streaming weights from DRAM ahead of the matmuls that need them.

Each such matmul is given its weights as well, and reads those. So the stream takes its L1 and carries nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.devices.events import reserve, set_of_cores
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_count
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Layout,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
)

Routes = Sequence[tuple[CoreCoord, CoreRangeSet]]  # each sender, with its receivers


class GlobalCircularBuffer:
    """A ring in L1 through which sender cores feed their receivers. It holds its memory until dropped."""

    def __init__(self, device: MeshDevice, routes: Routes, size: int, buffer_type: BufferType) -> None:
        check_count("size", size)
        self._senders = [sender for sender, _ in routes]
        self._receivers = [core for _, receivers in routes for core in receivers.cores()]
        cores = self._senders + self._receivers
        if not cores or len(set(cores)) != len(cores):
            raise OpError(f"sender_receiver_core_mapping must name some cores, each once; got {list(routes)}")
        self._size = size
        self._buffer = reserve(device, set_of_cores(cores), size, buffer_type)

    def size(self) -> int:
        return self._size

    def sender_cores(self) -> CoreRangeSet:
        return set_of_cores(self._senders)

    def receiver_cores(self) -> CoreRangeSet:
        return set_of_cores(self._receivers)


def create_global_circular_buffer(
    mesh_device: MeshDevice, sender_receiver_core_mapping: Routes, size: int, buffer_type: BufferType = BufferType.L1
) -> GlobalCircularBuffer:
    """Take `size` bytes in every sender and receiver, for `dram_prefetcher` and a matmul's `global_cb`."""
    return GlobalCircularBuffer(mesh_device, sender_receiver_core_mapping, size, buffer_type)


def _check_placed(name: str, spec: TensorSpec, layout: Layout, kind: TensorMemoryLayout, memory: BufferType) -> None:
    checks.require_layout(name, spec, layout)
    config = spec.memory_config
    if (config.memory_layout, config.buffer_type) != (kind, memory):
        card_limit(
            f"{name} is {config.memory_layout.name} in {config.buffer_type.name}; "
            f"the card takes it {kind.name} in {memory.name}"
        )


@cached_rule
def prefetch_plan(specs: list[TensorSpec]) -> Plan:
    *weights, addresses = specs
    for place, spec in enumerate(weights):
        _check_placed(f"tensors[{place}]", spec, Layout.TILE, TensorMemoryLayout.WIDTH_SHARDED, BufferType.DRAM)
        checks.require_dtype(f"tensors[{place}]", spec, (DataType.BFLOAT16, DataType.BFLOAT8_B, DataType.BFLOAT4_B))
    _check_placed("tensors[-1]", addresses, Layout.ROW_MAJOR, TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1)
    checks.require_dtype("tensors[-1]", addresses, [DataType.UINT32])
    unused = TensorSpec([TILE_SIZE, TILE_SIZE], specs[0].dtype, specs[0].layout)
    return Plan(unused, lambda: np.zeros(unused.dims, unused.dtype.numpy), "move")


@register_operation("ttnn.dram_prefetcher", pure=True, writes=())
def dram_prefetcher(
    tensors: Sequence[Tensor],
    num_layers: int,
    global_cb: GlobalCircularBuffer,
    *,
    enable_performance_mode: bool = False,
) -> Tensor:
    """Check that a card could stream these weights through `global_cb`. The whole call is a speed hint.

    `tensors` are one layer's weights, and then a table of every layer's addresses. The result is one unused tile.
    """
    if not isinstance(global_cb, GlobalCircularBuffer):
        raise ArgumentTypeError(f"global_cb must come from create_global_circular_buffer, got {type_name(global_cb)}")
    check_count("num_layers", num_layers)
    checks.hint("enable_performance_mode", enable_performance_mode, bool)
    device = device_of(tensors)
    return launch_plan(prefetch_plan([tensor.spec for tensor in tensors]), [], device=device)
