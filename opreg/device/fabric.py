"""How the fabric, which is the network between chips, names them."""

import attrs


class MeshId(int):
    """One mesh of a fabric. A machine here has only mesh 0."""


@attrs.frozen
class FabricNodeId:
    """A chip's address in the fabric."""

    mesh_id: MeshId
    chip_id: int
