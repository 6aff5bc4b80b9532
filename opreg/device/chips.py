"""The chips that opreg models."""

import attrs

from opreg.tensor import CoreCoord, Enum


class Arch(Enum):
    WORMHOLE_B0 = 2
    BLACKHOLE = 3


@attrs.frozen(eq=False)
class Chip:
    """A chip's grid and memories, in bytes, as TT-NN 0.71.2 reports them."""

    arch: Arch
    grid: CoreCoord
    l1_size: int  # per core; firmware keeps the bottom
    l1_allocatable: int
    l1_alignment: int
    dram_banks: int
    dram_allocatable: int  # per bank, starting one alignment unit up
    dram_alignment: int


CHIPS = {
    "wormhole": Chip(Arch.WORMHOLE_B0, CoreCoord(8, 8), 1_499_136, 1_395_392, 16, 12, 1_073_741_792, 32),
    "blackhole": Chip(Arch.BLACKHOLE, CoreCoord(11, 10), 1_572_864, 1_461_760, 16, 8, 4_278_190_016, 64),
}
