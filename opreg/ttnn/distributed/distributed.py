"""The names under `ttnn.distributed`, which programs also import from this path."""

from opreg.device import MeshDevice
from opreg.device.mesh import MeshDeviceView
from opreg.ops.devices import *
from opreg.ops.devices.machine import SystemMeshDescriptor
from opreg.ops.host.mappers import *

__all__ = [
    "ConcatMesh2dToTensor",
    "ConcatMeshToTensor",
    "DispatchCoreType",
    "MeshDevice",
    "MeshDeviceView",
    "MeshToTensor",
    "ReplicateTensorToMesh",
    "ReplicateTensorToMeshWrapper",
    "ShardTensor2dMesh",
    "ShardTensorToMesh",
    "SystemMeshDescriptor",
    "TensorToMesh",
    "close_mesh_device",
    "create_mesh_device",
    "distribute",
    "get_device_ids",
    "get_num_devices",
    "get_num_pcie_devices",
    "get_pcie_device_ids",
    "open_mesh_device",
    "visualize_mesh_device",
    "visualize_system_mesh",
    "visualize_tensor",
]
