# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The name for reductions that TT-NN also keeps at this path."""

from opreg.ttnn.operations.reduction import ReduceType as ReduceType
