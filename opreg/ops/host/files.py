"""TT-NN's tensor files: the header's size in 8 bytes, the header, and each distinct shard's bytes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, cast

from opreg.api import Operation, card_limit, register_operation
from opreg.config import CONFIG
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch import download, host_tensor, shadows, upload
from opreg.launch.buffers import stored, stored_padding
from opreg.limits import check_fits_host
from opreg.ops.host.conversion import TensorIfGiven, from_torch
from opreg.ops.host.mappers import ReplicateTensorToMesh, TensorToMesh
from opreg.ops.host.padding import check_on_host, padded_values
from opreg.ops.host.transfer import to_device
from opreg.ops.rules import checks
from opreg.tensor import (
    DataType,
    Enum,
    Layout,
    MemoryConfig,
    Packed,
    Shards,
    Stored,
    Tensor,
    full_spread_of,
)
from opreg.tensor.packing import DistributedHostBuffer, HostBuffer, pack, pack_in_strips, packed_size, unpack
from opreg.tensor.storage import shard
from opreg.verdicts import warn_caller

__all__ = ["DumpTensorMode", "as_tensor", "dump_tensor", "load_tensor"]

_SUFFIX = ".tensorbin"
_SIZE_BYTES = 8  # bytes that give the header's size
_MAX_HEADER = 1 << 20  # a mesh of 32 needs about 4 KB


class DumpTensorMode(Enum):
    """Whether a file has the shards of every host process or of this one. opreg has only one."""

    DISTRIBUTED_GATHER = 0
    LOCAL = 1


def _path(file_name: str | os.PathLike[str]) -> Path:
    path = Path(file_name)
    if not path.name.endswith(_SUFFIX):
        raise OpError(f"file_name must end in {_SUFFIX}, got {path}")
    return path


@register_operation("ttnn.dump_tensor", writes=())
def dump_tensor(
    file_name: str | os.PathLike[str], tensor: Tensor, *, mode: DumpTensorMode = DumpTensorMode.DISTRIBUTED_GATHER
) -> None:
    """Write a tensor to a `.tensorbin` file that TT-NN can load. If the write fails, any old file is left whole."""
    from opreg.tensor.tensorbin import Header, write_header

    path = _path(file_name)
    checks.hint("mode", mode, DumpTensorMode)
    if not CONFIG.compute:
        warn_caller("no-compute mode has no values, so ttnn.dump_tensor writes no file", UserWarning)
        return
    host = download(tensor)
    spec, spread, size = host.spec, full_spread_of(host), packed_size(host.spec)
    values, padding = stored(host), stored_padding(host)
    in_strips = padding.whole is None and all(type(shard(values, coord)) is Packed for coord in spread.coords)
    values = values if in_strips else padded_values(host)
    arrays = [shard(values, coord) for coord in spread.coords]
    distinct = {id(array): array for array in arrays}
    offsets = {key: place * size for place, key in enumerate(distinct)}
    header = write_header(Header(spec, spread, [(offsets[id(array)], size) for array in arrays]))
    parts = (pack_in_strips(a, spec, padding.fill) if type(a) is Packed else [pack(a, spec)] for a in distinct.values())
    shards = (part.data for part in itertools.chain.from_iterable(parts))
    try:
        _write_atomically(path, itertools.chain([len(header).to_bytes(_SIZE_BYTES, "little"), header], shards))
    except OSError as error:
        raise OpError(f"cannot write {path}: {error.strerror or error}") from error


def host_buffer(tensor: Tensor) -> DistributedHostBuffer:
    check_on_host("host_buffer", tensor)
    spread, values = full_spread_of(tensor), padded_values(tensor)
    shards = {coord: HostBuffer(pack(shard(values, coord), tensor.spec).data) for coord in spread.coords}
    return DistributedHostBuffer(spread.mesh_shape, shards)


def _write_atomically(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Write beside `path` and then rename, so that a reader sees the old file or the new one and never a part."""
    path = path.resolve()  # a link is written through
    draft = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@register_operation("ttnn.load_tensor", writes=())
def load_tensor(file_name: str | os.PathLike[str], *, device: MeshDevice | None = None) -> Tensor:
    """Read a `.tensorbin` file, to the host or to `device` in the memory config that the file has."""
    host = _load(_path(file_name))
    return host if device is None else upload(host, device, host.spec)


def _load(path: Path) -> Tensor:
    if not path.is_file():
        raise OpError(f"cannot load {path}: {'it is not a file' if path.exists() else 'the file does not exist'}")
    try:
        with path.open("rb") as file:
            return _read(file, os.fstat(file.fileno()).st_size)
    except (OpError, OSError, ValueError) as error:  # NumPy refuses an empty shape whose other sizes overflow
        raise OpError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from None


def _read(file: BinaryIO, length: int) -> Tensor:
    from opreg.tensor.tensorbin import read_header

    if length < _SIZE_BYTES:
        raise OpError(f"it has only {length} bytes")
    claimed = int.from_bytes(file.read(_SIZE_BYTES), "little")
    if claimed > min(length - _SIZE_BYTES, _MAX_HEADER):
        raise OpError(f"it has {length:,} bytes and claims a header of {claimed:,}: it is cut or is not a tensor file")
    spec, spread, extents = read_header(file.read(claimed))
    start, needed, end = _SIZE_BYTES + claimed, packed_size(spec), 0
    distinct = sorted(set(extents))
    for offset, size in distinct:
        if size != needed:
            raise OpError(f"its header gives a shard {size:,} bytes, and {spec} takes {needed:,}")
        if offset < end:
            raise OpError("its shards overlap")
        end = offset + size
    if start + end > length:
        raise OpError(f"it is cut: its header claims {start + end:,} bytes, and it has {length:,}")

    values: Stored | None = None
    if CONFIG.compute:
        check_fits_host(spec.host_bytes * len(distinct))
        arrays = {}
        for offset, _ in distinct:
            file.seek(start + offset)
            arrays[offset] = unpack(file.read, spec)
        shards = Shards({coord: arrays[offset] for coord, (offset, _) in zip(spread.coords, extents, strict=True)})
        values = shards if len(arrays) > 1 else shards[spread.coords[0]]
    return host_tensor(spec, values, spread if spread.mesh_shape.mesh_size() > 1 else None)


@register_operation("ttnn.as_tensor", writes=())
def as_tensor(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = Layout.ROW_MAJOR,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cache_dump_mode: DumpTensorMode = DumpTensorMode.DISTRIBUTED_GATHER,
) -> TensorIfGiven:
    """`from_torch` of `preprocess(tensor)`, kept in a file that is named for `cache_file_name`, dtype and layout.

    If that file exists, it is loaded and `tensor` is not looked at. One that cannot be loaded is made again.
    """
    if device is not None and memory_config is None:
        card_limit("memory_config must be given with device")

    def convert(device: MeshDevice | None, mapper: TensorToMesh | None) -> Tensor:
        source = tensor if preprocess is None else preprocess(tensor)
        return from_torch(source, dtype, layout=layout, device=device, memory_config=memory_config, mesh_mapper=mapper)

    if cache_file_name is None:
        return convert(device, mesh_mapper)
    checks.hint("dtype", dtype, DataType)
    checks.hint("layout", layout, Layout)
    path = Path(f"{os.fspath(cache_file_name)}_dtype_{dtype and dtype.name}_layout_{layout and layout.name}{_SUFFIX}")
    # A replicated tensor is cached whole, and so suits any mesh.
    host, mapper = None, None if isinstance(mesh_mapper, ReplicateTensorToMesh) else mesh_mapper
    if path.exists():
        try:
            host = _load(path)
        except OpError as error:
            warn_caller(f"ttnn.as_tensor: {error}; it is made again", UserWarning)
    if host is None:
        host = convert(None, mapper)
        if host is None:
            raise OpError(f"tensor is None, and there is no cached {path}")
        if CONFIG.compute:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise OpError(f"cannot write {path}: {error.strerror or error}") from error
            dump_tensor(path, host, mode=cache_dump_mode)
    elif shadows.allowance.limit and preprocess is None:
        shadows.adopt(host, lambda: convert(None, mapper))
    return host if device is None else to_device(host, device, memory_config)


cast(Operation, as_tensor)._borrow_arrays()
