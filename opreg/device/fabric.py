"""The fabric, which is the network between chips, and how it names them."""

import attrs


@attrs.frozen
class Fabric:
    """The network that a mesh was opened with.

    Attributes:
        wraps: Whether it joins the ends of a line of chips.
        is_2d: Whether a packet can turn a corner.
        payload: The most bytes of data in a packet.
    """

    wraps: bool = False
    is_2d: bool = False
    payload: int = 4352

    @property
    def header(self) -> int:
        return 96 if self.is_2d else 48

    @property
    def packet(self) -> int:
        return self.payload + self.header


class MeshId(int):
    """One mesh of a fabric. A machine here has only mesh 0."""


@attrs.frozen
class FabricNodeId:
    """A chip's address in the fabric."""

    mesh_id: MeshId
    chip_id: int
