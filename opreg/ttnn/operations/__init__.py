"""The module paths under `ttnn.operations` that TT-NN programs use."""

from opreg.ttnn.operations import moreh as moreh
