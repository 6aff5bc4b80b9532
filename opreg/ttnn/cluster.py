"""The names under `ttnn.cluster`."""

from opreg.ops.devices.machine import ClusterType, get_cluster_type, serialize_cluster_descriptor

__all__ = ["ClusterType", "get_cluster_type", "serialize_cluster_descriptor"]
