"""From one dtype to another: by value, or by bits."""

from __future__ import annotations

import functools
from typing import Any, Unpack

import numpy as np

from opreg.api import card_limit, card_warning
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.kernels import Twofold
from opreg.ops.eltwise.keywords import UnaryKeywords
from opreg.ops.eltwise.operands import tensors
from opreg.ops.eltwise.unary import ALL_BUT_UINT8
from opreg.ops.host.anywhere import to_dtype
from opreg.ops.rules import card_elementwise, checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.engine import Engine, pack
from opreg.tensor import Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec


def _target(dtype: object) -> DataType:
    if not isinstance(dtype, DataType):
        raise ArgumentTypeError(f"dtype must be a ttnn.DataType, got {dtype!r}")
    return dtype


def _convert(
    op: Eltwise,
    x: Tensor,
    dtype: DataType,
    memory_config: MemoryConfig | None,
    out: Tensor | None,
    on_card: f.Formula,
    cores: CoreRangeSet | None = None,
) -> Tensor:
    if dtype.is_block_float:
        checks.require_layout(f"the input, which is to become {dtype.label},", x.spec, Layout.TILE)
    plain = f.identity if x.dtype.is_float and dtype.is_float else functools.partial(f.convert, dtype=dtype)
    formula = Twofold(plain, functools.partial(on_card, x.dtype))
    return op.launch(formula, tensors(x), memory_config, out, dtype=dtype, sub_core_grids=cores)


def _typecast_on_card(source: DataType, dtype: DataType, x: Array) -> Array:
    return card_elementwise.typecast(x, source, dtype)


def _copy_on_card(source: DataType, dtype: DataType, x: Array) -> Array:
    return np.asarray(x) if source is dtype else pack(Engine().unpack(x), dtype)


def _cast_golden(x: Array, dtype: DataType | None, output_dtype: DataType | None = None) -> Any:
    target = _target(output_dtype or dtype)
    if target is DataType.UINT16:
        return (x.astype(np.float64).clip(0, 65535) + 0.5).astype(np.uint16)
    if target.is_float or x.dtype.kind != "f":
        return x.astype(target.numpy)
    whole = x.astype(np.float64).clip(0, 2**32 - 1) if target is DataType.UINT32 else x
    return whole.astype(np.int64).astype(target.numpy)


def _aligned_rows(x: TensorSpec) -> None:
    if x.memory_config.is_sharded() and x.page_bytes % 16:
        card_warning(f"the input's shards have rows of {x.page_bytes} bytes; the card takes a multiple of 16")


@eltwise("ttnn.typecast", verify=_aligned_rows, golden=_cast_golden, on_card="cast(a, out)")
def typecast(
    op: Eltwise,
    input_tensor: Tensor,
    dtype: DataType | None = None,
    output_dtype: DataType | None = None,
    *,
    input_dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The values as `dtype`, converted as on the card.

    To uint16, anything is rounded and kept in range. Otherwise integers wrap and floats are truncated; a float out of
    range wraps in uint8, is kept in range in uint32, and gives the most negative int32.

    Given two dtypes, the first must be that of the input. A host tensor is converted as by `to_dtype`.
    `sub_core_grids` is a speed hint.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    checks.hint("memory_config", memory_config, MemoryConfig)
    if output_dtype is not None:
        input_dtype, dtype = input_dtype or dtype, output_dtype
    if input_dtype not in (None, input_tensor.dtype):
        raise OpError(f"input_dtype is {_target(input_dtype).label}, and the input has {input_tensor.dtype.label}")
    if input_tensor.device() is None and output_tensor is None and sub_core_grids is None:
        return to_dtype(input_tensor, _target(dtype))
    if sub_core_grids is not None and input_tensor.layout is Layout.ROW_MAJOR:
        card_warning("the input is in ROW_MAJOR layout; the card takes sub_core_grids only for TILE")
    config = memory_config if output_tensor is None else output_tensor.memory_config()
    if config is not None:
        kind = input_tensor.memory_config().memory_layout
        if config.memory_layout is not kind:
            card_limit(f"the input is {kind.name} and the result {config.memory_layout.name}; the card keeps the kind")
        elif config.is_sharded() and not checks.has_shards(config):
            card_limit("memory_config is sharded and has no shard_spec; the card needs one")
    return _convert(op, input_tensor, _target(dtype), memory_config, output_tensor, _typecast_on_card, sub_core_grids)


@eltwise(
    "ttnn.experimental.typecast",
    dtypes=ALL_BUT_UINT8,
    golden=_cast_golden,
    writes="optional_output_tensor",
    on_card="copy(a)",
)
def experimental_typecast(
    op: Eltwise,
    input_tensor: Tensor,
    dtype: DataType,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """As `ttnn.typecast`, for tiles."""
    if dtype is DataType.UINT8:
        card_warning("dtype is uint8, which the card's experimental typecast cannot give; ttnn.typecast can")
    if _target(dtype) is not input_tensor.dtype:
        checks.require_layout("the input", input_tensor.spec, Layout.TILE)
    return _convert(op, input_tensor, dtype, memory_config, optional_output_tensor, _copy_on_card)


def _reinterpret(source: DataType, target: DataType, x: Array) -> Array:
    if source is DataType.BFLOAT16:
        x = np.asarray(x.view(np.uint32) >> 16).astype(np.uint16)
    if target is DataType.BFLOAT16:
        x = np.asarray(x.astype(np.uint32) << 16)
    return x.view(target.numpy)


def _bitcast_golden(x: Array, dtype: DataType) -> Any:
    import ml_dtypes

    narrow = np.dtype(ml_dtypes.bfloat16)
    source = x.astype(narrow) if x.dtype == np.float32 and dtype.bits == 16 else x
    return np.frombuffer(source.tobytes(), narrow if dtype is DataType.BFLOAT16 else dtype.numpy).reshape(x.shape)


@eltwise("ttnn.bitcast", golden=_bitcast_golden)
def bitcast(op: Eltwise, input_tensor: Tensor, dtype: DataType, **output: Unpack[UnaryKeywords]) -> Tensor:
    """The same bits, read as another dtype of the same width. `sub_core_grids` is a speed hint."""
    source = input_tensor.dtype
    if source.bits != _target(dtype).bits or source.is_block_float or dtype.is_block_float:
        raise OpError(
            f"{source.label} cannot be read as {dtype.label}: both must have one width and no shared exponent"
        )
    return op.launch(functools.partial(_reinterpret, source, dtype), tensors(input_tensor), dtype=dtype, **output)
