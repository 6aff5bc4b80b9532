"""Dividing a tensor among cores."""

from opreg.ops.sharding.configs import (
    ShardStrategy,
    create_sharded_memory_config,
    create_sharded_memory_config_,
    get_memory_config,
    is_sharded,
)

__all__ = [
    "ShardStrategy",
    "create_sharded_memory_config",
    "create_sharded_memory_config_",
    "get_memory_config",
    "is_sharded",
]
