"""The card's programs that several moreh ops are made of, and the way that all of them state their buffers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from opreg.api import Card, CardTensor, Run
from opreg.device.steps import Work
from opreg.ops.backward.moreh.operands import ComputeConfig
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import DataType, Dims, Layout, MemoryConfig, TensorSpec


def program(
    work: Work, name: str, like: TensorSpec, config: ComputeConfig = None, variant: Hashable = None, **tiles: int
) -> Run:
    """`Moreh{name}Operation`, with a buffer of so many tiles of `like`'s dtype for each keyword.

    The tiles of `sums` are float32 if `config` accumulates in that, and those of `target` are int32.
    """
    is_wide = bool(config and config.fp32_dest_acc_en)
    dtypes = {"sums": DataType.FLOAT32 if is_wide else like.dtype, "target": DataType.INT32}
    buffers = {
        each.replace("_", " "): count * tile_bytes(dtypes.get(each, like.dtype)) for each, count in tiles.items()
    }
    return Run(work, f"Moreh{name}Operation", buffers, config=(is_wide, variant))


def fits(card: Card, run: Run) -> bool:
    """Whether TT-NN keeps a whole row in L1. It goes by the size of L1, whatever tensors are there."""
    return run.extent(card.chip) < card.l1 + card.l1_small


# For each reduction, its tiles when it runs across a tile, down a tile, and through tiles.
_REDUCTIONS = {
    "Sum": [
        {"input": 2, "constants": 3, "sums": 1, "masked_input": 1, "output": 2},
        {"input": 2, "constants": 2, "sums": 1, "masked_input": 1, "output": 2},
        {"input": 2, "constants": 1, "sums": 1, "output": 2},
    ],
    "integer Sum": [{"input": 2, "mask": masks, "total": 1, "output": 2} for masks in (1, 1, 0)],
    "Mean": [
        *[{"input": 2, "constants": 2, "sums": 1, "masked_input": 1, "output": 1}] * 2,
        {"input": 2, "constants": 2, "total": 1, "output": 2},
    ],
    "Norm": [{"input": 1, "constants": 1 + masks, "output": 1, "sums": 2 + masks} for masks in (1, 1, 0)],
}


class Stages(NamedTuple):
    """The settings that the programs of one call share."""

    card: Card
    memory_config: MemoryConfig | None
    config: ComputeConfig

    def temporary(self, like: CardTensor, dims: Dims | None = None, dtype: DataType | None = None) -> TensorSpec:
        memory = MemoryConfig(buffer_type=(self.memory_config or like.spec.memory_config).buffer_type)
        return like.spec.replace(shape=dims, dtype=dtype, layout=Layout.TILE, memory_config=memory)

    def reduce(self, name: str, x: CardTensor, axes: Sequence[int], out: TensorSpec | None = None) -> CardTensor:
        """One program for each axis, from the last."""
        rank, is_integer = len(x.spec.dims), name == "Sum" and x.spec.dtype is DataType.INT32
        y = x  # the input lives to the end
        for axis in sorted(axes, reverse=True) or [rank - 1]:
            tiles = _REDUCTIONS["integer Sum" if is_integer else name][min(rank - 1 - axis, 2)]
            dims = tuple(1 if each == axis else size for each, size in enumerate(y.spec.dims))
            result = out if out and axis == min(axes, default=axis) else self.temporary(x, dims)
            y = self.card.run(program("reduce", name, x.spec, self.config, axis, **tiles), [y], result)
        return y

    def power(self, x: CardTensor, out: TensorSpec | None = None) -> CardTensor:
        run = program("map", "AbsPow", x.spec, self.config, input=1, constants=3, output=1, sums=4)
        return self.card.run(run, [x], out or self.temporary(x))

    def matmul(self, inputs: Sequence[CardTensor | None], out: TensorSpec, transposes: tuple[bool, bool]) -> CardTensor:
        tiles = {"input": 2, "other": 2, "masks": 6, "bias": 2, "sums": 2, "transposed": 4, "output": 2}
        return self.card.run(program("product", "Matmul", out, self.config, transposes, **tiles), inputs, out)
