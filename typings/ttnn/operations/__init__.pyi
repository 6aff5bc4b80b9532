# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The module paths under `ttnn.operations` that TT-NN programs use."""

from . import activations as activations
from . import ccl as ccl
from . import conv2d as conv2d
from . import core as core
from . import embedding as embedding
from . import losses as losses
from . import matmul as matmul
from . import moreh as moreh
from . import normalization as normalization
from . import pool as pool
from . import reduction as reduction
from . import transformer as transformer
from . import unary as unary
