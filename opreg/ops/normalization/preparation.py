"""Host functions that prepare the masks, weights, tables and core grids that the card's norms take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.host.conversion import as_array, from_torch
from opreg.ops.host.mappers import ShardTensor2dMesh
from opreg.ops.rules.cores import as_core_set, largest_divisor
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreGrid,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    ceil_div,
    round_up,
)

if TYPE_CHECKING:
    import torch


def _require_division(whole: int, what: str, parts: int, of: str) -> int:
    if parts < 1 or whole % parts:
        raise OpError(f"{whole} {what} do not divide among {parts} {of}")
    return whole // parts


def find_closest_largest_divisor(num: int, start_divisor: int) -> int:
    """The largest divisor of `num` that is no more than `start_divisor`."""
    return largest_divisor(num, max(start_divisor, 1))


def find_max_tile_span(W: int, group_size: int, tile_width: int = TILE_SIZE) -> int:
    """The most tiles that one group of channels touches, in a row of `W` channels."""
    return max(ceil_div(start % tile_width + group_size, tile_width) for start in range(0, W, group_size))


def _group_mask(
    inside: bool, channels: int, groups: int, cores: int, dtype: DataType, height: int, width: int, last_rows: int = 0
) -> Tensor:
    size = _require_division(channels, "channels", groups, "groups")
    starts = np.arange(groups) % _require_division(groups, "groups", cores, "cores") * size % width
    offsets = np.arange(find_max_tile_span(channels, size, width) * width) - starts[:, None]
    rows = ((offsets >= 0) & (offsets < size)) == inside
    masks = rows[None, :, None].repeat(height, 2)
    if last_rows:
        masks = np.concatenate([masks, masks & (np.arange(height) < last_rows)[:, None]], 1)
    return from_torch(masks.astype(np.float32), dtype, layout=Layout.TILE)


def create_group_norm_input_mask(
    num_channel: int,
    num_groups: int,
    num_cores_across_channel: int,
    data_type: DataType = DataType.BFLOAT16,
    tile_height: int = TILE_SIZE,
    tile_width: int = TILE_SIZE,
    rows_in_last_tile: int = 0,
) -> Tensor:
    """A host tensor with, for each group, ones where its channels lie in the tiles that it touches.

    With `rows_in_last_tile`, a second set of masks follows, which have only that many rows.
    """
    cores = num_cores_across_channel
    return _group_mask(True, num_channel, num_groups, cores, data_type, tile_height, tile_width, rows_in_last_tile)


def create_group_norm_input_negative_mask(
    num_channel: int,
    num_groups: int,
    num_cores_across_channel: int,
    data_type: DataType = DataType.BFLOAT16,
    tile_height: int = TILE_SIZE,
    tile_width: int = TILE_SIZE,
) -> Tensor:
    """The complement of `create_group_norm_input_mask`."""
    return _group_mask(False, num_channel, num_groups, num_cores_across_channel, data_type, tile_height, tile_width)


def create_group_norm_weight_bias_rm(input_tensor: torch.Tensor, num_channels: int, num_cores_x: int) -> torch.Tensor:
    """A weight or bias cut into a run for each core, each padded with zeros to whole tiles, as [1, 1, tiles, 32]."""
    run = _require_division(num_channels, "channels", num_cores_x, "cores")
    runs = input_tensor.reshape(-1, run)[:num_cores_x]
    padded = runs.new_zeros(len(runs), round_up(run, TILE_SIZE))
    padded[:, :run] = runs
    return padded.reshape(1, 1, -1, TILE_SIZE)


def get_group_norm_cores_across_channel(
    memory_layout: TensorMemoryLayout, core_grid: CoreGrid, shard_orientation: ShardOrientation | None = None
) -> int:
    """Among how many cores a sharded input's channels are divided. No orientation means COL_MAJOR."""
    if memory_layout is TensorMemoryLayout.BLOCK_SHARDED:
        return core_grid.x if shard_orientation is ShardOrientation.ROW_MAJOR else core_grid.y
    return 1 if memory_layout is TensorMemoryLayout.HEIGHT_SHARDED else core_grid.num_cores


def determine_expected_group_norm_sharded_config_and_grid_size(
    *, device: MeshDevice, num_channels: int, num_groups: int, input_nhw: int, is_height_sharded: bool,
    is_row_major: bool = False,
) -> tuple[MemoryConfig, CoreGrid]:  # fmt: skip
    """The shards and the grid that spread an input over the most cores without dividing a group."""
    _require_division(num_channels, "channels", num_groups, "groups")
    tiles, tile_rows = (
        _require_division(num_channels, "channels", TILE_SIZE, "columns of a tile"),
        ceil_div(input_nhw, TILE_SIZE),
    )
    x, y = device.compute_with_storage_grid_size()
    if is_height_sharded:
        down = find_closest_largest_divisor(tile_rows, x * y)
        kind, orientation = TensorMemoryLayout.HEIGHT_SHARDED, ShardOrientation.ROW_MAJOR
        grid, shape = CoreGrid(x=min(down, x), y=ceil_div(down, x)), [tile_rows // down * TILE_SIZE, num_channels]
    else:
        # A core's part of a row must be whole groups, and a multiple of 16 bytes.
        across = find_closest_largest_divisor(
            np.gcd(num_groups, num_channels // 8), min(tiles, x if is_row_major else y)
        )
        down = find_closest_largest_divisor(tile_rows, y if is_row_major else x)
        kind, orientation = TensorMemoryLayout.BLOCK_SHARDED, ShardOrientation.ROW_MAJOR
        grid, shape = CoreGrid(x=across, y=down), [tile_rows // down * TILE_SIZE, num_channels // across]
        if not is_row_major:
            grid, shape, orientation = CoreGrid(x=down, y=across), shape[::-1], ShardOrientation.COL_MAJOR
    return MemoryConfig(kind, BufferType.L1, ShardSpec(as_core_set(grid, "the grid"), shape, orientation)), grid


def dram_group_norm_virtual_columns(core_grid: CoreGrid, num_channels: int, num_groups: int) -> int:
    """Among how many cores an interleaved input's channels are divided, in whole groups and whole tiles."""
    tiles = _require_division(num_channels, "channels", TILE_SIZE, "columns of a tile")
    return find_closest_largest_divisor(np.gcd(tiles, num_groups), core_grid.x)


def dram_group_norm_rows(core_grid: CoreGrid, num_channels: int, num_groups: int) -> int:
    """Among how many cores an interleaved input's pixels are divided."""
    return core_grid.x // dram_group_norm_virtual_columns(core_grid, num_channels, num_groups) * core_grid.y


def determine_expected_group_norm_dram_grid_size(
    *, device: MeshDevice, num_channels: int, num_groups: int, input_nhw: int, num_batches: int = 1
) -> CoreGrid:
    """The widest, then tallest, grid among whose cores an interleaved input divides evenly."""
    return even_dram_grid(device.compute_with_storage_grid_size(), num_channels, num_groups, input_nhw, num_batches)


def even_dram_grid(cores: CoreCoord, num_channels: int, num_groups: int, input_nhw: int, num_batches: int) -> CoreGrid:
    width, height = cores

    def fits(grid: CoreGrid) -> bool:
        columns = dram_group_norm_virtual_columns(grid, num_channels, num_groups)
        rows = grid.num_cores // columns
        return not (
            grid.x % columns or ceil_div(input_nhw, TILE_SIZE) % rows or (rows >= num_batches and rows % num_batches)
        )

    return next(filter(fits, (CoreGrid(x=x, y=y) for x in range(width, 0, -1) for y in range(height, 0, -1))))


def dram_group_norm_params_from_torch(
    torch_params: torch.Tensor | list[torch.Tensor],
    channels_per_device: int,
    groups_per_device: int,
    device: MeshDevice,
    mesh_axis: int | None = None,
    core_grid: CoreGrid | None = None,
    return_mask: bool = True,
    dtype: DataType = DataType.BFLOAT16,
) -> Any:
    """A weight or bias, or a list of them, on the device for an interleaved input; with `return_mask`, and the mask."""
    cores = dram_group_norm_virtual_columns(core_grid or device.core_grid, channels_per_device, groups_per_device)
    dims = [0 if axis == mesh_axis else None for axis in range(2)]
    mapper = None if mesh_axis is None else ShardTensor2dMesh(device, mesh_shape=tuple(device.shape), dims=dims)

    def place(values: torch.Tensor) -> Tensor:
        rows = as_array(values).reshape(-1, 1, channels_per_device // TILE_SIZE, TILE_SIZE)
        return from_torch(rows, dtype, layout=Layout.ROW_MAJOR, device=device, mesh_mapper=mapper)

    placed = list(map(place, torch_params)) if isinstance(torch_params, list | tuple) else place(torch_params)
    if not return_mask:
        return placed
    return placed, create_group_norm_input_mask(channels_per_device, groups_per_device, cores, dtype).to(device)


def create_group_norm_reciprocals(N: int, C: int, H: int, W: int, num_groups: int, core_grid: CoreGrid) -> torch.Tensor:
    """For each core, 1/1, 1/2, ... up to the number of a group's tile columns that it sees."""
    import torch

    rows = dram_group_norm_rows(core_grid, C, num_groups)
    count = C // num_groups * ceil_div(H * W, TILE_SIZE) // max(rows // N, 1)
    return (1 / torch.arange(1, count + 1, dtype=torch.float32)).repeat(core_grid.num_cores, 1)


def create_layer_norm_reciprocals(device: MeshDevice, core_range_set: CoreRangeSet, width: int) -> Tensor:
    """A row of 1/1, 1/2, ... 1/width in the L1 of each core."""
    shard = ShardSpec(core_range_set, [1, width], ShardOrientation.ROW_MAJOR)
    config = MemoryConfig(TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1, shard)
    rows = np.tile(1 / np.arange(1, width + 1), (core_range_set.num_cores(), 1))
    return from_torch(rows, DataType.FLOAT32, layout=Layout.ROW_MAJOR, device=device, memory_config=config)
