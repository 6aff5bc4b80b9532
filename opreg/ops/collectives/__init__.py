"""The basic ways to move values between the devices of a mesh, which other families build on."""

from opreg.ops.collectives.asynchronous import ReduceType
from opreg.ops.collectives.basic import *

__all__ = [
    "ReduceType",
    "all_broadcast",
    "all_gather",
    "all_reduce",
    "broadcast",
    "mesh_partition",
    "point_to_point",
    "reduce_scatter",
]
