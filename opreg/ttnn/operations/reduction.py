"""The name for reductions that TT-NN also keeps at this path."""

from opreg.ops.mesh import ReduceType as ReduceType
