"""Values: dtypes, layouts, memory configs, specs, tensors and what is behind them."""

from opreg.tensor.cores import CoreCoord, CoreGrid, CoreRange, CoreRangeSet
from opreg.tensor.dtypes import FLOATS, INTEGERS, Array, DataType, Enum, Layout
from opreg.tensor.formats import quantize
from opreg.tensor.memory_config import *
from opreg.tensor.packed import Held, Packed, hold
from opreg.tensor.shape import TILE_SIZE, Dims, Shape, Tile, ceil_div, integers, round_up
from opreg.tensor.spec import TensorSpec
from opreg.tensor.storage import Shards, StorageType, Stored, Values
from opreg.tensor.tensor import Tensor, coords_of, full_spread_of, padding_of, set_padding, spread_of
from opreg.tensor.topology import *

__all__ = [
    "DRAM_MEMORY_CONFIG",
    "FLOATS",
    "INTEGERS",
    "L1_BLOCK_SHARDED_MEMORY_CONFIG",
    "L1_HEIGHT_SHARDED_MEMORY_CONFIG",
    "L1_MEMORY_CONFIG",
    "L1_WIDTH_SHARDED_MEMORY_CONFIG",
    "TILE_SIZE",
    "Array",
    "BufferType",
    "CoreCoord",
    "CoreGrid",
    "CoreRange",
    "CoreRangeSet",
    "DataType",
    "Dims",
    "Enum",
    "Held",
    "Layout",
    "MemoryConfig",
    "MeshCoordinate",
    "MeshCoordinateRange",
    "MeshShape",
    "NdShardSpec",
    "Packed",
    "PlacementReplicate",
    "PlacementShard",
    "Shape",
    "ShardDistributionStrategy",
    "ShardOrientation",
    "ShardShapeAlignment",
    "ShardSpec",
    "Shards",
    "Spread",
    "StorageType",
    "Stored",
    "Tensor",
    "TensorMemoryLayout",
    "TensorSpec",
    "TensorTopology",
    "Tile",
    "Values",
    "ceil_div",
    "coords_of",
    "full_spread_of",
    "hold",
    "integers",
    "padding_of",
    "quantize",
    "round_up",
    "set_padding",
    "spread_of",
]
