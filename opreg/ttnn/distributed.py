"""The names under `ttnn.distributed`."""

from opreg.device import MeshDevice
from opreg.ops.devices.machine import get_device_ids, get_num_devices, get_num_pcie_devices, get_pcie_device_ids
from opreg.ops.devices.opening import close_mesh_device, create_mesh_device, open_mesh_device
from opreg.ops.devices.settings import DispatchCoreType
from opreg.ops.mesh.mappers import (
    ConcatMesh2dToTensor,
    ConcatMeshToTensor,
    MeshToTensor,
    ReplicateTensorToMesh,
    ReplicateTensorToMeshWrapper,
    ShardTensor2dMesh,
    ShardTensorToMesh,
    TensorToMesh,
    distribute,
)

__all__ = [
    "ConcatMesh2dToTensor",
    "ConcatMeshToTensor",
    "DispatchCoreType",
    "MeshDevice",
    "MeshToTensor",
    "ReplicateTensorToMesh",
    "ReplicateTensorToMeshWrapper",
    "ShardTensor2dMesh",
    "ShardTensorToMesh",
    "TensorToMesh",
    "close_mesh_device",
    "create_mesh_device",
    "distribute",
    "get_device_ids",
    "get_num_devices",
    "get_num_pcie_devices",
    "get_pcie_device_ids",
    "open_mesh_device",
]
