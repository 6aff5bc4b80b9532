"""What TT-NN keeps beside its unary ops."""

from opreg.ops.eltwise.activations import GeluVariant as GeluVariant
from opreg.ops.eltwise.rectifiers import SigmoidMode as SigmoidMode
