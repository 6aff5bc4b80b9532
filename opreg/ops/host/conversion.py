"""Between tensors and the arrays of NumPy and PyTorch."""

from __future__ import annotations

import inspect
import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from opreg.api import Operation, register_operation, view
from opreg.config import CONFIG
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.launch import download, host_tensor, read, shadows, upload
from opreg.launch.buffers import stored
from opreg.limits import check_fits_host
from opreg.ops.host.mappers import MeshToTensor, TensorToMesh, default_composer, default_mapper
from opreg.ops.host.padding import padded_tensor, quantize_padded
from opreg.ops.host.staging import conversion_plan, held_on_card
from opreg.ops.rules import checks
from opreg.tensor import (
    Array,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    Packed,
    Shape,
    Tensor,
    TensorSpec,
    Tile,
    coords_of,
    hold,
    integers,
    set_padding,
    spread_of,
)
from opreg.tensor.packed import held_bytes
from opreg.tensor.storage import shard
from opreg.tensor.topology import listed

__all__ = ["from_numpy", "from_torch", "to_numpy", "to_torch", "ttnn_dtype_to_torch_dtype"]

if TYPE_CHECKING:
    import torch
    from torch import Tensor as TorchTensor

    TensorIfGiven = Tensor  # only `None` gives `None`, and no other caller should have to rule that out
else:
    TensorIfGiven = Tensor | None

    class _Torch(type):
        def __instancecheck__(cls, value):
            return is_torch(value)

    class TorchTensor(metaclass=_Torch):
        """Stands for `torch.Tensor` in a return contract, which is read before PyTorch is imported."""


# The dtype that TT-NN gives each source type when it is not told one.
_DEFAULT_DTYPES = {
    "float64": DataType.FLOAT32,
    "float32": DataType.FLOAT32,
    "float16": DataType.BFLOAT16,
    "bfloat16": DataType.BFLOAT16,
    "int64": DataType.UINT32,
    "uint64": DataType.UINT32,
    "uint32": DataType.UINT32,
    "int32": DataType.INT32,
    "int16": DataType.UINT16,
    "uint16": DataType.UINT16,
    "int8": DataType.INT32,
    "uint8": DataType.UINT8,
    "bool": DataType.UINT8,
}


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_array(source: Any) -> Array:
    """A NumPy view of a PyTorch tensor or an array, with no copy where none is needed."""
    if not is_torch(source):
        return np.asarray(source)
    import ml_dtypes
    import torch

    if source.is_meta:
        raise OpError("tensor is on PyTorch's meta device and has no values; only no-compute mode can take it")
    source = source.detach().cpu().resolve_neg()
    if source.dtype is torch.bfloat16:
        return np.asarray(source.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(source.numpy())


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _source_dtype(tensor: Any) -> DataType:
    if not is_torch(tensor) and not isinstance(tensor, np.ndarray | np.generic):
        raise ArgumentTypeError(f"tensor must be a torch.Tensor or a NumPy array, got {type_name(tensor)}")
    source_type = _type_name(tensor)
    if source_type not in _DEFAULT_DTYPES:
        raise OpError(f"tensor has dtype {source_type}; the types that convert are {', '.join(_DEFAULT_DTYPES)}")
    return _DEFAULT_DTYPES[source_type]


@register_operation("ttnn.from_torch", writes=())
def from_torch(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    pad_value: float | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cq_id: int | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> TensorIfGiven:
    """Copy a PyTorch tensor or a NumPy array into a new tensor, on the host or on `device`. `None` gives `None`.

    `mesh_mapper` divides it among the devices of a mesh; without one each gets all of it. `col_tilize` transposes the
    last two dimensions of a block float first. With a `mesh_mapper` the card converts floats itself, unless told to
    `preserve_nan_values`, and block floats too with `enable_bfloat_opt`. Only card arithmetic shows that in the values.
    """
    if tensor is None:
        return cast(Tensor, None)
    if not is_torch(tensor) and not isinstance(tensor, np.ndarray) and hasattr(tensor, "__dlpack__"):
        tensor = np.from_dlpack(tensor)
    default_dtype, dims, spread = _source_dtype(tensor), tuple(tensor.shape), None
    mapper = mesh_mapper or default_mapper.get()
    checks.hint("mesh_mapper", mapper, TensorToMesh)
    checks.hint("dtype", dtype, DataType)
    checks.hint("pad_value", pad_value, Real)
    if col_tilize:
        if dtype is None or not dtype.is_block_float or len(dims) < 2:
            raise OpError(f"col_tilize needs a block float dtype and rank 2 or more, got {dtype} and rank {len(dims)}")
        dims = (*dims[:-2], dims[-1], dims[-2])
    if spec is not None:
        if any(each is not None for each in (dtype, layout, memory_config, tile)) or spec.dims != dims:
            raise OpError(
                f"spec must have the tensor's shape, {list(dims)}, "
                "and stands in for dtype, layout, memory_config and tile"
            )
        dtype, layout, memory_config, tile = spec.dtype, spec.layout, spec.memory_config, spec.tile
    if mapper is not None:
        dims, spread = mapper.divide(dims)
    dtype = dtype or default_dtype
    layout = layout or (Layout.TILE if dtype.is_block_float else Layout.ROW_MAJOR)
    if spec is None or spec.dims != dims:
        spec = TensorSpec(dims, dtype, layout, memory_config=memory_config, tile=tile)

    # A block float shares an exponent among 16 elements. If the tile is transposed, or the padding is not zero, which
    # those are shows only in the padded shape.
    padded = dtype.is_block_float and (spec.tile.transposed or (bool(pad_value) and spec.padded_shape != dims))
    values, fill, plan = None, pad_value or 0, None
    if device is not None and mapper is not None and not preserve_nan_values:
        plan = conversion_plan(spec, _type_name(tensor), bool(enable_bfloat_opt))
    if CONFIG.compute:
        check_fits_host(4 * math.prod(tensor.shape) if padded else held_bytes(tuple(tensor.shape), dtype))
        array = as_array(tensor).swapaxes(-1, -2) if col_tilize else as_array(tensor)
        convert = partial(quantize_padded, spec=spec, pad_value=fill) if padded else partial(hold, dtype=dtype)
        if CONFIG.card_arithmetic and not padded:
            convert = partial(held_on_card, dtype=dtype, is_converted_there=plan is not None)
        values = convert(array) if mapper is None else mapper.split(array, convert)
    host = padded_tensor(spec, values, spread, fill) if padded else host_tensor(spec, values, spread)
    if CONFIG.compute and shadows.allowance.limit:
        shadows.start(host, array, mapper.split if mapper else None)
    if fill and not padded:
        set_padding(host, fill)
    return host if device is None else upload(host, device, spec, plan=plan)


cast(Operation, from_torch)._borrow_arrays()
from_numpy = from_torch


def _joined_values(tensor: Tensor, composer: MeshToTensor | None) -> Held:
    """All of a tensor's values, which may be shared."""
    composer = composer or default_composer.get()
    checks.hint("mesh_composer", composer, MeshToTensor)
    coords = coords_of(tensor)
    if composer is not None:
        host = download(tensor)
        return composer.join(read(host), spread_of(host))
    values = stored(tensor)
    if len(coords) > 1:
        raise OpError(
            f"the tensor has a shard on each of {len(coords)} devices, {listed(coords)}, and no mesh_composer; "
            "pass one to join them, or read one of ttnn.get_device_tensors"
        )
    return shard(values, coords[0])


@register_operation("ttnn.to_numpy", writes=())
def to_numpy(tensor: Tensor, *, mesh_composer: MeshToTensor | None = None) -> Array:
    """Copy a tensor's values into a NumPy array. Every float dtype comes back as float32."""
    return np.array(_joined_values(tensor, mesh_composer))


@register_operation("ttnn.to_torch", writes=())
def to_torch(
    tensor: Tensor,
    dtype: torch.dtype | None = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: MeshToTensor | None = None,
    device: MeshDevice | None = None,
    cq_id: int | None = None,
) -> TorchTensor:
    """Copy a tensor's values into a PyTorch tensor. Block floats come back as float32.

    `torch_rank` drops leading dimensions of 1 until the rank is no more than that. `device` is a speed hint.
    """
    import torch

    checks.hint("device", device, MeshDevice)
    array = _joined_values(tensor, mesh_composer)
    if torch_rank is not None and torch_rank < array.ndim:
        array = array.reshape(Shape(array.shape).to_rank(torch_rank))
    if dtype is None and tensor.dtype is DataType.BFLOAT16:
        dtype = torch.bfloat16
    if type(array) is not Packed:
        return torch.tensor(array, dtype=dtype, device="cpu")
    if array.format is DataType.BFLOAT16:
        return torch.from_numpy(array.codes.view(np.int16).copy()).view(torch.bfloat16).to(dtype)
    return torch.from_numpy(np.asarray(array)).to(dtype or torch.float32)


def ttnn_dtype_to_torch_dtype(dtype: DataType) -> torch.dtype:
    """The dtype that `to_torch` gives a tensor of `dtype`."""
    import torch

    return getattr(torch, "float32" if dtype.is_block_float else dtype.label)


def _from_array(
    tensor: Any,
    data_type: DataType | None = None,
    device: MeshDevice | None = None,
    layout: Layout | None = None,
    mem_config: MemoryConfig | None = None,
    tile: Tile | None = None,
    cq_id: int | None = None,
    pad_value: float | None = None,
    mesh_mapper: TensorToMesh | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> Tensor:
    return from_torch(
        tensor, data_type, device=device, layout=layout, memory_config=mem_config, tile=tile, cq_id=cq_id,
        pad_value=pad_value, mesh_mapper=mesh_mapper, preserve_nan_values=preserve_nan_values, col_tilize=col_tilize,
        enable_bfloat_opt=enable_bfloat_opt,
    )  # fmt: skip


def _from_list(
    data: Sequence[float],
    shape: Sequence[int],
    data_type: DataType,
    layout: Layout,
    *rest: MeshDevice | MemoryConfig | Tile | float | None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    tile: Tile | None = None,
    pad_value: float = 0,
) -> Tensor:
    for each in rest:  # TT-NN has a constructor for each selection of these, so they are told apart by type
        match each:
            case MeshDevice():
                device = each
            case MemoryConfig():
                memory_config = each
            case Tile():
                tile = each
            case _:
                pad_value = pad_value if each is None else each
    dims = integers(shape, "shape")
    check_fits_host(8 * operator.length_hint(data))
    values = np.asarray(data)
    if values.shape != (math.prod(dims),) or min(dims, default=0) < 0:
        raise OpError(f"ttnn.Tensor: shape {list(dims)} needs a flat list of {math.prod(dims)}, got {values.shape}")
    return _from_array(values.reshape(dims), data_type, device, layout, memory_config, tile, pad_value=pad_value)


def construct_tensor(*args: Any, **kwargs: Any) -> Tensor:
    """`ttnn.Tensor(...)`: from another tensor, from an array, or from a flat list and a shape."""
    if len(args) == 1 and isinstance(args[0], Tensor) and not kwargs:
        return view(args[0])
    is_flat = "data" in kwargs or "shape" in kwargs or (len(args) > 1 and isinstance(args[1], Sequence))
    form: Callable[..., Tensor] = _from_list if is_flat else _from_array
    try:
        source = inspect.signature(form).bind(*args, **kwargs).args[0]
    except TypeError as error:
        raise ArgumentTypeError(
            f"ttnn.Tensor takes (array, data_type, device, ...) or (data, shape, data_type, layout, ...): {error}"
        ) from None
    if source is None:
        raise ArgumentTypeError("ttnn.Tensor needs an array or a list of values, got None")
    return form(*args, **kwargs)
