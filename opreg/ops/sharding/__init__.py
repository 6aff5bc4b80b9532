"""Dividing a tensor among cores."""

from opreg.ops.rules.cores import *
from opreg.ops.sharding.configs import *
from opreg.ops.sharding.resharding import *

__all__ = [
    "ShardStrategy",
    "corerange_to_cores",
    "create_sharded_memory_config",
    "create_sharded_memory_config_",
    "get_memory_config",
    "get_optimal_worker_cores_for_sharded_tensor",
    "grid_to_cores",
    "interleaved_to_sharded",
    "interleaved_to_sharded_partial",
    "is_sharded",
    "num_cores_to_corerangeset",
    "num_cores_to_corerangeset_in_subcoregrids",
    "reshard",
    "sharded_to_interleaved",
    "sharded_to_interleaved_partial",
    "split_work_to_cores",
]
