"""The names under `ttnn.cluster`."""

from opreg.ops.devices.machine import ClusterType, get_cluster_type

__all__ = ["ClusterType", "get_cluster_type"]
