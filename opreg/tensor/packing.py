"""A tensor's bytes as the card stores them: rows, or tiles of faces, with block floats' exponents first."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from opreg.tensor.dtypes import Array, DataType, Layout
from opreg.tensor.formats import quantize
from opreg.tensor.packed import BLOCK, STRIP, Held, Packed, frozen, new, packed
from opreg.tensor.shape import Shape, Tile
from opreg.tensor.spec import TensorSpec
from opreg.tensor.topology import MeshCoordinate, MeshShape

_BFLOAT8 = DataType.BFLOAT8_B
_SIGN, _INFINITY, _NAN = 0x80, 0x40, 0x60  # in a byte of it. The last two need the highest exponent.


class HostBuffer(bytearray):
    """A copy of one shard's bytes, which NumPy and PyTorch take as a vector of `uint8`."""

    def __dlpack__(self, **options: Any) -> Any:
        return np.frombuffer(self, np.uint8).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.frombuffer(self, np.uint8).__dlpack_device__()


@attrs.frozen
class DistributedHostBuffer:
    """The bytes of each shard of a host tensor."""

    _shape: MeshShape
    _shards: Mapping[MeshCoordinate, HostBuffer]

    def shape(self) -> MeshShape:
        return self._shape

    def is_local(self, coord: MeshCoordinate) -> bool:
        """Whether this process has the place `coord`, as it has every place in the mesh."""
        return self._shape.contains(coord)

    def get_shard(self, coord: MeshCoordinate) -> HostBuffer | None:
        return self._shards.get(MeshCoordinate(coord))


def packed_size(spec: TensorSpec) -> int:
    return spec.num_pages * spec.page_bytes


def pack(padded: Array, spec: TensorSpec) -> Array:
    """The bytes of an array of the padded shape, or of some whole tiles' rows of one."""
    if not padded.size:
        return np.empty(0, np.uint8)
    if spec.layout is Layout.TILE:
        sizes, order = _tiling(spec)
        padded = padded.reshape(sizes).transpose(order)
    flat, dtype = padded.ravel(), spec.dtype
    if dtype.is_block_float:
        return _pack_blocks(flat, dtype, spec.tile)
    if dtype is DataType.BFLOAT16:
        flat = flat.view(np.uint32) >> 16
    return flat.astype(_stored_type(dtype), copy=False).view(np.uint8)


def pack_in_strips(values: Packed, spec: TensorSpec, fill: float) -> Iterator[Array]:
    """The same bytes for logical values and the `fill` of their padding, with no float32 copy of the whole."""
    rows, width = values.reshape(-1, values.shape[-1]), values.shape[-1]
    for is_logical, part in _strips(spec):
        strip = np.full((len(is_logical), spec.padded_shape[-1]), fill, np.float32)
        strip[is_logical, :width] = rows[part]
        yield pack(quantize(strip, spec.dtype) if fill else strip, spec)


def unpack(read: Callable[[int], bytes], spec: TensorSpec) -> Held:
    """A tensor's values, from `packed_size(spec)` bytes, with no float32 copy of those that are stored packed."""
    shares_columns = spec.dtype.is_block_float and spec.tile.transposed  # which only float32 can hold
    values = np.empty(spec.dims, np.float32) if shares_columns else new(spec.dims, spec.dtype)
    if values.size:
        width, row_bytes = (1, *spec.dims)[-1], packed_size(spec) / math.prod(spec.padded_shape[:-1])
        rows = values.reshape(-1, width)
        for is_logical, part in _strips(spec):
            strip = _unpack_rows(read(round(len(is_logical) * row_bytes)), spec)
            strip = strip[slice(None) if is_logical.all() else is_logical, :width]
            if isinstance(rows, Packed):
                rows.write(part, strip)
            else:
                rows[part] = quantize(strip, spec.dtype) if spec.dtype.is_block_float and not shares_columns else strip
    return frozen(values)


def _strips(spec: TensorSpec) -> Iterator[tuple[Array, slice]]:
    """Runs of the padded matrix's rows: which rows of each are logical, and where in the logical matrix those are."""
    padded = (1, 1, *spec.padded_shape)
    is_logical = np.zeros(padded[:-1], bool)
    is_logical[*map(slice, Shape(spec.dims).to_rank(len(padded))[:-1])] = True
    step, done = spec.tile.height * max(STRIP // (spec.tile.height * padded[-1]), 1), 0
    for start in range(0, is_logical.size, step):
        strip = is_logical.ravel()[start : start + step]
        yield strip, slice(done, done := done + int(strip.sum()))


def _unpack_rows(data: bytes, spec: TensorSpec) -> Array:
    dtype = spec.dtype
    if dtype.is_block_float:
        flat = _unpack_blocks(np.frombuffer(data, np.uint8), dtype, spec.tile)
    elif dtype is DataType.BFLOAT16:
        flat = np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32).view(np.float32)
    else:
        flat = np.frombuffer(data, _stored_type(dtype)).astype(dtype.numpy, copy=False)
    if spec.layout is Layout.TILE:
        sizes, order = _tiling(spec)
        flat = flat.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))
    return flat.reshape(-1, (1, *spec.padded_shape)[-1])


def _stored_type(dtype: DataType) -> np.dtype[np.generic]:
    return np.dtype("<u2") if dtype is DataType.BFLOAT16 else dtype.numpy.newbyteorder("<")


def _tiling(spec: TensorSpec) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The padded matrix as (tiles, faces, rows) by (tiles, faces, columns), and the order that those are stored in."""
    tile = spec.tile
    rows, columns = tile.face_shape
    sizes = (-1, tile.height // rows, rows, spec.padded_shape[-1] // tile.width, tile.width // columns, columns)
    return sizes, (0, 3, 4, 1, 5, 2) if tile.transposed else (0, 3, 1, 4, 2, 5)


def _sections(dtype: DataType, tile: Tile) -> tuple[int, int]:
    """How many exponents a tile has, and where its signs and magnitudes start."""
    count = tile.height * tile.width
    return count // BLOCK, tile.get_tile_size(dtype) - count * dtype.bits // 8


def _pack_blocks(flat: Array, dtype: DataType, tile: Tile) -> Array:
    """Both formats pass through a packed `bfloat8_b`, whose mantissas become the card's signs and magnitudes."""
    (count, start), size = _sections(dtype, tile), tile.height * tile.width
    values = flat.reshape(-1, size)  # a transposed tile groups other elements than a row does
    held = packed(values if dtype is _BFLOAT8 else packed(values, dtype), _BFLOAT8).codes
    mantissas = held[:, :size]
    codes = np.abs(mantissas.view(np.int8)).view(np.uint8) | mantissas & _SIGN
    if (held[:, size:] == 0xFF).any():
        codes[mantissas == _SIGN] = _NAN
    tiles = np.zeros((len(held), tile.get_tile_size(dtype)), np.uint8)
    tiles[:, :count] = held[:, size:]
    tiles[:, start:] = codes if dtype is _BFLOAT8 else codes[:, ::2] >> 4 | codes[:, 1::2]
    return tiles.ravel()


def _unpack_blocks(data: Array, dtype: DataType, tile: Tile) -> Array:
    count, start = _sections(dtype, tile)
    tiles = data.reshape(-1, tile.get_tile_size(dtype))
    exponents, codes = tiles[:, :count], tiles[:, start:]
    if dtype is not _BFLOAT8:
        codes = np.stack([codes << 4, codes & 0xF0], axis=-1).reshape(len(tiles), -1)
    sizes, signs = codes & 0x7F, (codes.view(np.int8) >> 7).view(np.uint8)
    mantissas = (sizes ^ signs) - signs
    if (exponents == 0xFF).any():
        mantissas[(exponents == 0xFF).repeat(BLOCK, 1) & (sizes > _INFINITY)] = _SIGN
    return np.asarray(Packed(np.hstack([mantissas, exponents]), _BFLOAT8, count * BLOCK))
