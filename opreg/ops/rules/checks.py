"""The rules that many ops share. Each names the argument, what was given and what is allowed."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from opreg.api import card_limit
from opreg.errors import ArgumentTypeError, CardLimitError, OpError, type_name
from opreg.tensor import BufferType, DataType, Layout, MemoryConfig, NdShardSpec, ShardSpec, Tensor, TensorSpec

MATH_FLOATS = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B)
T = TypeVar("T")
INDICES = DataType.INT32, DataType.UINT32


def require_dtype(name: str, spec: TensorSpec, allowed: Collection[DataType]) -> None:
    if spec.dtype not in allowed:
        card_limit(f"{name} has dtype {spec.dtype.label}; the card takes {', '.join(each.label for each in allowed)}")


def require_layout(name: str, spec: TensorSpec, layout: Layout) -> None:
    if spec.layout is not layout:
        card_limit(f"{name} is in {spec.layout.name} layout; the card takes {layout.name}, which ttnn.to_layout gives")


def require_tiled(name: str, spec: TensorSpec, dtypes: Collection[DataType] = MATH_FLOATS) -> None:
    require_layout(name, spec, Layout.TILE)
    require_dtype(name, spec, dtypes)


def require_row_major(name: str, spec: TensorSpec, *dtypes: DataType) -> None:
    require_layout(name, spec, Layout.ROW_MAJOR)
    require_dtype(name, spec, dtypes)


def require_interleaved(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.is_sharded():
        card_limit(f"{name} is {spec.memory_config.memory_layout.name}; the card takes it interleaved")


def shard_spec(name: str, of: TensorSpec | MemoryConfig) -> ShardSpec:
    """The 2-d shards of an operand or a config, for an op that cannot go on without them."""
    config = of.memory_config if isinstance(of, TensorSpec) else of
    if not config.is_sharded() or config.shard_spec is None:
        raise CardLimitError(
            f"{name} is {config.memory_layout.name} and has no 2-d shard_spec; "
            "the card takes it height, width or block sharded"
        )
    return config.shard_spec


def nd_shard_spec(name: str, spec: TensorSpec) -> NdShardSpec:
    """The shards of an operand that must be sharded, in the form that every sharded tensor has."""
    if not spec.memory_config.is_sharded() or spec.memory_config.nd_shard_spec is None:
        raise OpError(f"{name} is interleaved, and must be sharded")
    return spec.memory_config.nd_shard_spec


def is_nd_sharded(of: TensorSpec | MemoryConfig) -> bool:
    """Whether there are N-d shards and no 2-d form of them. Only a spec knows if its config has such a form."""
    config = of.memory_config if isinstance(of, TensorSpec) else of
    return config.shard_spec is None and config.nd_shard_spec is not None


def has_shards(config: MemoryConfig) -> bool:
    """Whether a config is sharded and says how, in either form, so that an op has nothing to fill in."""
    return config.is_sharded() and (config.shard_spec or config.nd_shard_spec) is not None


def axis(dim: int, rank: int, name: str = "dim") -> int:
    """`dim` as an index from the front."""
    dim = operator.index(dim)
    if not -rank <= dim < rank:
        allowed = f"from {-rank} to {rank - 1}" if rank else "none"
        raise OpError(f"{name} is {dim}, and the dimensions of a rank-{rank} tensor are {allowed}")
    return dim % rank


def hint(name: str, value: object, kind: Any) -> None:
    """Validate a keyword that only affects speed on a card."""
    if value is not None and not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be {getattr(kind, '__name__', kind)} or None, got {type_name(value)}")


def spec_of(tensor: Tensor | None) -> TensorSpec | None:
    return None if tensor is None else tensor.spec


def specs_of(tensors: Iterable[Tensor | None]) -> tuple[TensorSpec | None, ...]:
    return tuple([None if each is None else each.spec for each in tensors])


def check_count(name: str, value: int | None) -> None:
    hint(name, value, int)
    if value is not None and value < 1:
        raise OpError(f"{name} must be at least 1, got {value}")


def number(value: Any, name: str, allowed: str = "a number") -> float:
    """A scalar argument as a Python `int` or `float`. As in TT-NN, it may be a PyTorch tensor of one element."""
    if type(value) is float or type(value) is int:
        return value
    if hasattr(value, "__array__") and not isinstance(value, Tensor) and math.prod(value.shape) == 1:
        value = value.item()
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    raise ArgumentTypeError(f"{name} must be {allowed}, got {type_name(value)}")


def check_number(name: str, value: object) -> None:
    if not isinstance(value, Real):
        raise ArgumentTypeError(f"{name} must be a number, got {type_name(value)}")


def either(name: str, *spellings: T | None) -> T | None:
    """The argument that TT-NN's overloads of one op know by several names."""
    given = [each for each in spellings if each is not None]
    if len(given) > 1:
        raise OpError(f"{name} was given twice, under two of its names")
    return given[0] if given else None


def require_rank(name: str, spec: TensorSpec, *axes: str) -> None:
    """`axes` names each dimension, or is "1" for one that must have that size."""
    if len(spec.dims) != len(axes) or any(
        axis == "1" and size != 1 for axis, size in zip(axes, spec.dims, strict=True)
    ):
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be [{', '.join(axes)}]")


def require_rank_4(name: str, spec: TensorSpec) -> None:
    if len(spec.dims) != 4:
        card_limit(f"{name} has shape {list(spec.dims)}; the card takes rank 4")


def require_shape(name: str, spec: TensorSpec, *dims: int) -> None:
    if spec.dims != dims:
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be {list(dims)}")


def require_values(name: str, spec: TensorSpec) -> None:
    if not spec.volume:
        raise OpError(f"{name} must not be empty, got shape {list(spec.dims)}")


def require_dram(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.buffer_type is not BufferType.DRAM:
        card_limit(f"{name} is in {spec.memory_config.buffer_type.name}; the card takes it in DRAM")
