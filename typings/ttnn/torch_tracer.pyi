# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""TT-NN's name for the part of its tracer that follows PyTorch. Here one tracer follows both libraries."""
