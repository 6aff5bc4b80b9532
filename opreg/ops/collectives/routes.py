"""How a collective crosses the fabric: along which lines of devices, and with what to count its packets."""

from __future__ import annotations

import functools

import attrs

from opreg.api import Card, card_warning
from opreg.device.fabric import Fabric
from opreg.ops.collectives.groups import Groups
from opreg.ops.devices.fabric import Topology, spans_a_ring
from opreg.tensor import (
    BufferType,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
)


@attrs.frozen(eq=False)
class Route:
    """The options of a call that change what a card does, but no value. `route_of` shares them, so a rule can take one.

    Attributes:
        semaphores: How many the program gave to an `_async` op. With `None` the op makes its own.
        in_l1_small: Where it makes them.
        on_sub_grid: Whether the call names the cores to use.
    """

    groups: Groups
    topology: Topology | None = None
    links: int | None = None
    semaphores: int | None = None
    in_l1_small: bool = False
    on_sub_grid: bool = False

    @property
    def size(self) -> int:
        return self.groups.size

    @property
    def fabric(self) -> Fabric:
        return self.groups.fabric or Fabric()

    @property
    def is_async(self) -> bool:
        return self.semaphores is not None

    @property
    def is_ring(self) -> bool:
        wraps = self.fabric.wraps if self.topology is None else self.topology in (Topology.Ring, Topology.Torus)
        return wraps and spans_a_ring(self.groups.spread.mesh_shape, self.groups.spread.coords, self.groups.axis)

    @property
    def key(self) -> tuple[object, ...]:
        """What makes a card compile a program anew."""
        return self.groups.axis, self.is_ring, self.links

    @property
    def legs(self) -> list[Route]:
        """The plain ops cover a whole mesh one axis at a time."""
        axes = self.groups.long_axes
        if self.is_async or self.groups.axis is not None or len(axes) < 2:
            return [self]
        return [attrs.evolve(self, groups=self.groups.along(axis)) for axis in axes]

    def own_semaphores(self, card: Card, count: int) -> list[TensorSpec]:
        """Those that the op makes, which live as long as its program."""
        cores = CoreRangeSet([CoreRange((0, 0), (card.grid.x - 1, card.grid.y - 1))])
        memory = BufferType.L1_SMALL if self.in_l1_small else BufferType.L1
        place = TensorMemoryLayout.HEIGHT_SHARDED, memory, ShardSpec(cores, [1, 1], ShardOrientation.ROW_MAJOR)
        word = TensorSpec([cores.num_cores(), 1], DataType.UINT32, Layout.ROW_MAJOR, *place)
        return [] if self.is_async else [word] * count

    def check_semaphores(self, work: str, count: int) -> None:
        if self.semaphores not in (None, count):
            card_warning(f"the card's {work} takes a list of {count} global semaphores, got {self.semaphores}")

    def check_ring(self) -> None:
        """The ends of a lone line may be neighbours, as on a T3000. Those of a row or column never are."""
        fabric = self.groups.fabric
        if fabric and not (fabric.wraps or fabric.is_2d) and self.is_ring and len(self.groups.long_axes) > 1:
            card_warning(
                "topology is Ring, and this fabric does not join the ends of a mesh's rows or columns. "
                "Pass topology=ttnn.Topology.Linear, or set FABRIC_1D_RING on a machine that has those links"
            )


route_of = functools.lru_cache(maxsize=256)(Route)
