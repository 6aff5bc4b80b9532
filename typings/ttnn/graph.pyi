# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Capturing what a run does on the card, and reading a capture."""

from opreg.ttnn.graph import RunMode as RunMode
from opreg.ttnn.graph import begin_graph_capture as begin_graph_capture
from opreg.ttnn.graph import end_graph_capture as end_graph_capture
