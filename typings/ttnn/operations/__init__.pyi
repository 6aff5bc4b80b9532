# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The module paths under `ttnn.operations` that TT-NN programs use."""

from . import moreh as moreh
