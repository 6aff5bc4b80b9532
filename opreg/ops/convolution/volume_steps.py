"""What the card does for a convolution in three dimensions, and to prepare its weight."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.device import Arch
from opreg.ops.convolution.configs import Conv3dConfig
from opreg.ops.programs import shapes, slices, transposes
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.image_cores import tiles
from opreg.ops.rules.windows import Axis
from opreg.tensor import TILE_SIZE, BufferType, DataType, TensorSpec, round_up

_MOST_PREFETCHED = 500 * 1024  # bytes of the input that a core keeps, so as to read each pixel once
_KEPT_FREE = 232 * 1024  # of L1, which prefetching may not take


def prepared_weight(
    card: Card, weight: CardTensor, on_host: bool, groups: int, channels: int, block: int
) -> CardTensor:
    """PyTorch's weight as a matrix, for so many padded `channels` in blocks of `block`."""
    outputs, each, *sides = weight.spec.dims
    if on_host or groups > 1:  # the host fills the groups out with zeros
        weight = card.allocate(weight.spec.replace(shape=(outputs, each * groups, *sides)))
    weight = transposes.permute(card, weight, (2, 3, 4, 1, 0))
    if channels != each * groups:
        weight = slices.pad(
            card, weight, (0,) * 5, weight.spec.replace(shape=(*sides, channels, outputs)), multicore=False
        )
    weight = shapes.reshape(card, weight, weight.spec.replace(shape=(*sides, channels // block, block, outputs)))
    weight = transposes.permute(card, weight, (3, 0, 1, 2, 4, 5))
    return shapes.reshape(card, weight, weight.spec.replace(shape=(math.prod(sides) * channels, outputs)))


@attrs.frozen
class VolumeProgram:
    """The one program. A core turns a block of the output's windows into rows, and multiplies them by the weight."""

    source: TensorSpec
    axes: Sequence[Axis]
    outputs: int
    config: Conv3dConfig
    has_bias: bool
    compute: DeviceComputeKernelConfig

    @property
    def parts(self) -> int:
        """The blocks of input channels, whose sums are added up afterwards."""
        return self.source.dims[4] // (self.config.C_in_block or self.source.dims[4])

    @property
    def partial_dtype(self) -> DataType:
        return DataType.FLOAT32 if self.parts > 1 and self.compute.fp32_dest_acc_en else self.source.dtype

    @property
    def columns(self) -> int:
        return tiles(self.config.C_out_block or self.outputs)

    @property
    def registers(self) -> int:
        return register_tiles(self.compute.fp32_dest_acc_en, self.compute.dst_full_sync_en)

    def check(self) -> None:
        config, cores = self.config, math.prod(self.config.compute_with_storage_grid_size)
        if config.C_in_block % 16:
            card_warning(f"config.C_in_block is {config.C_in_block}; the card takes a multiple of 16")
        if config.C_out_block and (config.C_out_block % TILE_SIZE or tiles(self.outputs) % self.columns):
            card_warning(
                f"config.C_out_block is {config.C_out_block}; the card takes a multiple of 32 "
                f"that divides the {round_up(self.outputs, TILE_SIZE)} padded output channels"
            )
        elif self.columns % min(self.columns, self.registers):
            card_warning(
                f"a block of output channels is {self.columns} tiles, and the card takes up to {self.registers} "
                "or a multiple of that; set config.C_out_block"
            )
        if self.parts > cores:
            card_warning(
                f"config.C_in_block gives {self.parts} blocks, each of which needs a core, "
                f"and config.compute_with_storage_grid_size has {cores}"
            )

    def run(self, card: Card) -> Run:
        config, source, chip, columns = self.config, self.source, card.chip, self.columns
        block = [max(each, 1) for each in (config.T_out_block, config.H_out_block, config.W_out_block)]
        channels, patches, taps = source.dims[4] // self.parts, math.prod(block), math.prod(a.kernel for a in self.axes)
        rows, depth, tile = tiles(patches), tiles(taps * channels), tile_bytes(source.dtype)
        at_once = largest_divisor(rows, max(self.registers // columns, 1)) if chip.arch is Arch.WORMHOLE_B0 else 1
        is_split, pixel = self.parts > 1, channels * source.dtype.bits // 8
        sums = rows * columns * tile_bytes(self.partial_dtype)
        in_dram, unit = source.memory_config.buffer_type is BufferType.DRAM, chip.dram_alignment
        buffers = {
            "windows": min(patches, 64 if patches % TILE_SIZE else 32) * depth * tile // TILE_SIZE,
            "tilized windows": at_once * depth * tile,
            "weights": depth * columns * tile,
            "partial sums": sums,
            "output": rows * columns * tile,
            "other cores' sums": is_split * sums,
            "acknowledgement": is_split * tile,
            "bias": self.has_bias * columns * tile,
            "unaligned pixel": (round_up(pixel, unit) + 2 * unit) * bool(in_dram and pixel % unit),
        }
        *lines, width = ((size - 1) * axis.stride + axis.kernel for size, axis in zip(block, self.axes, strict=True))
        room = min(_MOST_PREFETCHED, chip.l1_size - _KEPT_FREE - sum(buffers.values()))
        count, spare = math.prod(lines), room // (width * pixel) - math.prod(lines)
        if taps > 1 and spare >= 0 and all(axis.dilation == 1 for axis in self.axes):
            # Long lines are read a bank at a time, and put in order from as many lines again.
            is_by_bank = in_dram and not (is_split or pixel % unit) and width >= 2 * chip.dram_banks
            count += min(spare, count) * (is_by_bank and spare >= min(count, chip.dram_banks))
            buffers["input"] = count * width * pixel
        advice = "config's C_in_block, C_out_block and the blocks of T, H and W govern their size."
        key = tuple(self.axes), tuple(buffers.values())
        return Run("product", "Conv3dDeviceOperation", buffers, advice=advice, config=key)
