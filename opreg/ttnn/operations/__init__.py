"""The module paths under `ttnn.operations` that TT-NN programs use."""

from opreg.ttnn.operations import activations as activations
from opreg.ttnn.operations import ccl as ccl
from opreg.ttnn.operations import conv2d as conv2d
from opreg.ttnn.operations import core as core
from opreg.ttnn.operations import embedding as embedding
from opreg.ttnn.operations import losses as losses
from opreg.ttnn.operations import matmul as matmul
from opreg.ttnn.operations import moreh as moreh
from opreg.ttnn.operations import normalization as normalization
from opreg.ttnn.operations import pool as pool
from opreg.ttnn.operations import reduction as reduction
from opreg.ttnn.operations import transformer as transformer
from opreg.ttnn.operations import unary as unary
