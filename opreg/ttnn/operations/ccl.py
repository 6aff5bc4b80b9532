"""The names for collectives that TT-NN also keeps at this path."""

from opreg.ops.mesh import Topology as Topology
