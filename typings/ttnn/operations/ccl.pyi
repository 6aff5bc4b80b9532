# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for collectives that TT-NN also keeps at this path."""

from opreg.ttnn.operations.ccl import Topology as Topology
from opreg.ttnn.operations.ccl import get_num_links as get_num_links
from opreg.ttnn.operations.ccl import get_usable_topology as get_usable_topology
