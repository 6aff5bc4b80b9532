"""What TT-NN keeps beside its unary ops."""

from opreg.ops.eltwise.parametric import SigmoidMode as SigmoidMode
from opreg.ops.rules.activations import GeluVariant as GeluVariant
