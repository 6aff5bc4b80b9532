# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""What TT-NN keeps beside its losses."""

from opreg.ttnn.operations.losses import LossReductionMode as LossReductionMode
