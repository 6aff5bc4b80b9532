# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names under `ttnn.distributed`."""

from . import distributed as distributed
from opreg.ttnn.distributed import ConcatMesh2dToTensor as ConcatMesh2dToTensor
from opreg.ttnn.distributed import ConcatMeshToTensor as ConcatMeshToTensor
from opreg.ttnn.distributed import DispatchCoreType as DispatchCoreType
from opreg.ttnn.distributed import MeshDevice as MeshDevice
from opreg.ttnn.distributed import MeshDeviceView as MeshDeviceView
from opreg.ttnn.distributed import MeshToTensor as MeshToTensor
from opreg.ttnn.distributed import ReplicateTensorToMesh as ReplicateTensorToMesh
from opreg.ttnn.distributed import ReplicateTensorToMeshWrapper as ReplicateTensorToMeshWrapper
from opreg.ttnn.distributed import ShardTensor2dMesh as ShardTensor2dMesh
from opreg.ttnn.distributed import ShardTensorToMesh as ShardTensorToMesh
from opreg.ttnn.distributed import SystemMeshDescriptor as SystemMeshDescriptor
from opreg.ttnn.distributed import TensorToMesh as TensorToMesh
from opreg.ttnn.distributed import close_mesh_device as close_mesh_device
from opreg.ttnn.distributed import create_mesh_device as create_mesh_device
from opreg.ttnn.distributed import distribute as distribute
from opreg.ttnn.distributed import get_device_ids as get_device_ids
from opreg.ttnn.distributed import get_num_devices as get_num_devices
from opreg.ttnn.distributed import get_num_pcie_devices as get_num_pcie_devices
from opreg.ttnn.distributed import get_pcie_device_ids as get_pcie_device_ids
from opreg.ttnn.distributed import open_mesh_device as open_mesh_device
from opreg.ttnn.distributed import visualize_mesh_device as visualize_mesh_device
from opreg.ttnn.distributed import visualize_system_mesh as visualize_system_mesh
from opreg.ttnn.distributed import visualize_tensor as visualize_tensor
