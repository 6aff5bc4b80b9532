"""What TT-NN keeps beside its losses."""

from opreg.ops.eltwise.losses import LossReductionMode as LossReductionMode
