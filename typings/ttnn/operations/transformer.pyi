# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for attention that TT-NN also keeps at this path."""

from opreg.ttnn.operations.transformer import SDPAProgramConfig as SDPAProgramConfig
