"""TT-NN's types and constants, which are also at the top of `ttnn`."""

from opreg.device import Arch, MeshDevice, SubDeviceId
from opreg.device.chips import NOC
from opreg.ops.devices.settings import QueueId
from opreg.ops.eltwise import BcastOpDim, BcastOpMath, BinaryOpType, UnaryOpType, UnaryWithParam
from opreg.ops.host.files import DumpTensorMode
from opreg.ops.host.shards import MeshCoordinateRangeSet
from opreg.ops.host.transfer import DEVICE_STORAGE_TYPE
from opreg.ops.rules.compute_config import *
from opreg.ops.sharding import ShardStrategy, corerange_to_cores, get_optimal_worker_cores_for_sharded_tensor
from opreg.tensor import *

__all__ = [
    "DEVICE_STORAGE_TYPE",
    "DRAM_MEMORY_CONFIG",
    "L1_BLOCK_SHARDED_MEMORY_CONFIG",
    "L1_HEIGHT_SHARDED_MEMORY_CONFIG",
    "L1_MEMORY_CONFIG",
    "L1_WIDTH_SHARDED_MEMORY_CONFIG",
    "NOC",
    "ROW_MAJOR_LAYOUT",
    "TILE_LAYOUT",
    "TILE_SIZE",
    "Arch",
    "BcastOpDim",
    "BcastOpMath",
    "BinaryOpType",
    "BlackholeComputeKernelConfig",
    "BufferType",
    "CoreCoord",
    "CoreGrid",
    "CoreRange",
    "CoreRangeSet",
    "DataType",
    "Device",
    "DeviceComputeKernelConfig",
    "DumpTensorMode",
    "Layout",
    "MathFidelity",
    "MemoryConfig",
    "MeshCoordinate",
    "MeshCoordinateRange",
    "MeshCoordinateRangeSet",
    "MeshDevice",
    "MeshShape",
    "NdShardSpec",
    "PlacementReplicate",
    "PlacementShard",
    "QueueId",
    "Shape",
    "ShardDistributionStrategy",
    "ShardOrientation",
    "ShardShapeAlignment",
    "ShardSpec",
    "ShardStrategy",
    "StorageType",
    "SubDeviceId",
    "Tensor",
    "TensorMemoryLayout",
    "TensorSpec",
    "TensorTopology",
    "ThrottleLevel",
    "Tile",
    "UnaryOpType",
    "UnaryWithParam",
    "WormholeComputeKernelConfig",
    "bfloat4_b",
    "bfloat8_b",
    "bfloat16",
    "corerange_to_cores",
    "float32",
    "get_optimal_worker_cores_for_sharded_tensor",
    "int32",
    "uint8",
    "uint16",
    "uint32",
]

bfloat16 = DataType.BFLOAT16
float32 = DataType.FLOAT32
bfloat8_b = DataType.BFLOAT8_B
bfloat4_b = DataType.BFLOAT4_B
int32 = DataType.INT32
uint32 = DataType.UINT32
uint16 = DataType.UINT16
uint8 = DataType.UINT8

ROW_MAJOR_LAYOUT = Layout.ROW_MAJOR
TILE_LAYOUT = Layout.TILE

Device = MeshDevice
