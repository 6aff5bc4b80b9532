"""Time: the worker, the order of allocations, pending tensors and deferred errors."""

from opreg.launch.arguments import map_tensors, tensors_in
from opreg.launch.bodies import pending
from opreg.launch.buffers import allocate, download, host_tensor, read, release, upload, view
from opreg.launch.kernels import launch_op, launch_plan
from opreg.launch.operands import device_of
from opreg.launch.plans import Plan

__all__ = [
    "Plan",
    "allocate",
    "device_of",
    "download",
    "host_tensor",
    "launch_op",
    "launch_plan",
    "map_tensors",
    "pending",
    "read",
    "release",
    "tensors_in",
    "upload",
    "view",
]
