# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""What TT-NN keeps beside its unary ops."""

from opreg.ttnn.operations.unary import GeluVariant as GeluVariant
from opreg.ttnn.operations.unary import SigmoidMode as SigmoidMode
