"""The names for collectives that TT-NN also keeps at this path."""

from opreg.ops.devices import Topology as Topology
from opreg.ops.devices import get_num_links as get_num_links
from opreg.ops.devices import get_usable_topology as get_usable_topology
