"""The module paths under `ttnn.operations` that TT-NN programs use."""

from opreg.ttnn.operations import activations as activations
from opreg.ttnn.operations import ccl as ccl
from opreg.ttnn.operations import conv2d as conv2d
from opreg.ttnn.operations import core as core
from opreg.ttnn.operations import matmul as matmul
from opreg.ttnn.operations import moreh as moreh
from opreg.ttnn.operations import normalization as normalization
from opreg.ttnn.operations import transformer as transformer
