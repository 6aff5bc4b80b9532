# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Drawing the op calls that eager code makes."""

from opreg.ttnn.tracer import disable_tracing as disable_tracing
from opreg.ttnn.tracer import enable_tracing as enable_tracing
from opreg.ttnn.tracer import trace as trace
from opreg.ttnn.tracer import visualize as visualize
