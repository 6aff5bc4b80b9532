# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names under `ttnn.cluster`."""

from opreg.ttnn.cluster import ClusterType as ClusterType
from opreg.ttnn.cluster import get_cluster_type as get_cluster_type
from opreg.ttnn.cluster import serialize_cluster_descriptor as serialize_cluster_descriptor
