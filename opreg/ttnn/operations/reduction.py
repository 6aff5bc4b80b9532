"""The name for reductions that TT-NN also keeps at this path."""

from opreg.ops.collectives import ReduceType as ReduceType
