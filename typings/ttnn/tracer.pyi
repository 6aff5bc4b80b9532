# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Tracing the ops and the PyTorch calls that eager code makes."""
