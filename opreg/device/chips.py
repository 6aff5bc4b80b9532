"""The chips that opreg models."""

import attrs

from opreg.tensor import CoreCoord, Enum
from opreg.trees import register_leaf

L1_ALIGNMENT = 16  # bytes, on every chip


class Arch(Enum):
    WORMHOLE_B0 = 2
    BLACKHOLE = 3


class NOC(Enum):
    """One of the two networks between a chip's cores."""

    RISCV_0_default = 0
    RISCV_1_default = 1
    NOC_0 = 0
    NOC_1 = 1


@register_leaf
@attrs.frozen(eq=False)
class Chip:
    """A chip's grid and memories, in bytes, as TT-NN 0.71.2 reports them."""

    arch: Arch
    grid: CoreCoord
    l1_size: int  # per core; firmware keeps the bottom
    l1_allocatable: int
    dram_banks: int
    dram_allocatable: int  # per bank, starting one alignment unit up
    dram_alignment: int
    circular_buffers: int  # that a program may have on one core
    worker_columns: tuple[int, ...]  # the network's address of each column of compute cores
    worker_rows: tuple[int, ...]
    dram_readers: tuple[tuple[int, int], ...]  # the compute core nearest to each bank; it varies a little between chips


CHIPS = {
    "wormhole": Chip(
        Arch.WORMHOLE_B0, CoreCoord(8, 8), 1_499_136, 1_395_392, 12, 1_073_741_792, 32, circular_buffers=32,
        worker_columns=tuple(range(18, 26)), worker_rows=tuple(range(18, 26)),
        dram_readers=((0, 7), (3, 0), (0, 3), (0, 4), (7, 2), (4, 7), (4, 0), (4, 5), (6, 2), (4, 1), (4, 3), (4, 4)),
    ),
    "blackhole": Chip(
        Arch.BLACKHOLE, CoreCoord(11, 10), 1_572_864, 1_461_760, 8, 4_278_190_016, 64, circular_buffers=64,
        worker_columns=(*range(1, 8), *range(10, 14)), worker_rows=tuple(range(2, 12)),
        dram_readers=((0, 9), (0, 0), (0, 7), (0, 3), (6, 9), (6, 1), (6, 6), (6, 4)),
    ),
}  # fmt: skip
