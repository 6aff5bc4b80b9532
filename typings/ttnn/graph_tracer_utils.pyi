# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The arguments in a captured graph, as data in place of text."""

from opreg.ttnn.graph_tracer_utils import GraphTracerUtils as GraphTracerUtils
