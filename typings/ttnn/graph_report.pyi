# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Make a folder for ttnn-visualizer from the files of `ttnn.graph.end_graph_capture_to_file`."""

from opreg.ttnn.graph_report import import_report as import_report
