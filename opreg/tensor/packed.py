"""Floats in as few bits as a card takes for them. `tuned/rows.py` has the encodings."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, TypeAlias, TypeVar, final

import attrs
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from opreg import tuned
from opreg.calls import thread
from opreg.limits import check_fits_host
from opreg.tensor.dtypes import NARROW_FLOATS, Array, DataType
from opreg.tensor.formats import cast, quantize
from opreg.tensor.shape import ceil_div

if TYPE_CHECKING:
    from opreg.tuned.rows import Rows

BLOCK: Final = 16  # elements that share an exponent
SMALLEST = 1 << 16  # elements. Fewer stay in the cache as float32, and packing them would cost more than it saves.
STRIP = 1 << 18  # elements that are converted at a time, where a float32 copy of them is needed
_COLUMNS = 128  # of a transposed matrix, likewise
_FEW = 1 << 14  # elements that NumPy converts sooner than a loop can be called
# NumPy's C interface puts an array's address just after Python's header. `array.ctypes.data` takes five times as long.
_word_at, _DATA = ctypes.c_ssize_t.from_address, object.__basicsize__
_BFLOAT16, _FLOAT32 = DataType.BFLOAT16, np.dtype(np.float32)


@final
class Packed(NDArrayOperatorsMixin):
    """A large tensor's values as they are stored, which a kernel gets if its plan says `packed=True`.

    It reads as a float32 array, and NumPy's functions and operators widen it to one. Its own methods and indexing
    widen nothing, unless they cut across the blocks of a block float, and `card_arithmetic` multiplies it as it is.

    Attributes:
        format: The tensor's dtype.
        codes: For bfloat16 each element's bits, as uint16. For a block float the bytes of each row.
    """

    __slots__ = ("codes", "format", "shape")
    dtype: Final = _FLOAT32

    def __init__(self, codes: Array, format: DataType, width: int) -> None:
        self.codes, self.format = np.ascontiguousarray(codes), format
        self.shape: tuple[int, ...] = (*codes.shape[:-1], width)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def mT(self) -> Transposed:  # as NumPy spells it
        return Transposed(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.format is _BFLOAT16 and self.codes.size < _FEW:
            wide = _wide_bits(self.codes)
        else:
            check_fits_host(4 * self.size)
            convert(self, wide := np.empty(self.shape, _FLOAT32))
        return wide if dtype is None else wide.astype(dtype, copy=False)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if Packed in map(type, keywords.get("out", ())):
            raise ValueError("a tensor's values are read-only")
        return getattr(function, method)(*map(widened, inputs), **keywords)

    def astype(self, dtype: DTypeLike) -> Array:
        return np.asarray(self, dtype)

    def reshape(self, *shape: Any) -> Held:
        dims = np.empty(self.shape, "V0").reshape(*shape).shape  # NumPy's rules, with no memory
        if dims and self.format is _BFLOAT16:
            return Packed(self.codes.reshape(dims), _BFLOAT16, dims[-1])
        if dims[-1:] == self.shape[-1:]:
            return Packed(self.codes.reshape(*dims[:-1], self.codes.shape[-1]), self.format, dims[-1])
        if self.size and dims and dims[-1] % BLOCK == 0 == self.shape[-1] % BLOCK:
            result = _new_packed(dims, self.format)
            source, target = self._planes(), result._planes()
            for plane, into in zip(source, target, strict=True):
                into[...] = plane.reshape(into.shape)
            return result
        return np.asarray(self).reshape(dims)

    def transpose(self, order: Sequence[int]) -> Packed:
        """Block floats whose last axis moves become bfloat16s, which hold the same values."""
        if order[-1] == self.ndim - 1:
            return Packed(self.codes.transpose(order), self.format, self.shape[-1])
        return Packed(bfloat16_codes(self).transpose(order), _BFLOAT16, self.shape[order[-1]])

    def swapaxes(self, first: int, second: int) -> Packed:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def __getitem__(self, index: Any) -> Held:
        if self.format is _BFLOAT16:
            codes = self.codes[index]
            return Packed(codes, _BFLOAT16, codes.shape[-1]) if codes.ndim else _wide_bits(codes)
        if takes_whole_rows(index, self.ndim):
            return Packed(self.codes[index], self.format, self.shape[-1])
        if not (columns := self._columns(index)):
            rows, places = self._touched(index)
            return np.asarray(np.asarray(self._flat()[rows])[places])
        blocks = self._blocks_of(columns)
        parts = [plane[*index[:-1], :] for plane in self._planes(blocks)]
        whole = Packed(np.concatenate(parts, -1), self.format, len(blocks))
        if blocks == columns:
            return whole
        return packed(whole, _BFLOAT16)[..., columns.start - blocks.start : columns.stop - blocks.start : columns.step]

    def write(self, index: Any, values: ArrayLike | Packed) -> None:
        """`self[index] = values`, for the one holder of writable codes. A block that it cuts is rounded anew."""
        given = values if type(values) is Packed else np.asarray(values)
        if self.format is _BFLOAT16:
            self.codes[index] = bfloat16_codes(given)
        elif takes_whole_rows(index, self.ndim):
            self.codes[index] = self._as_rows(given, self.shape[-1]).codes
        elif (columns := self._columns(index)) and self._blocks_of(columns) == columns:
            for plane, part in zip(self._planes(columns), self._as_rows(given, len(columns))._planes(), strict=True):
                plane[*index[:-1], :] = part
        else:
            flat, (rows, places) = self._flat(), self._touched(index)
            wide = np.asarray(flat[rows])
            wide[places] = given
            flat.codes[rows] = packed(wide, self.format).codes

    def _as_rows(self, values: Held, width: int) -> Packed:
        if values.shape[-1:] != (width,):
            values = np.broadcast_to(values, (*values.shape[:-1], width))
        return values if type(values) is Packed and values.format is self.format else packed(values, self.format)

    def _columns(self, index: Any) -> range | None:
        """Those that an index takes from each of its rows, if it ends with a rising slice of the last axis."""
        if type(index) is not tuple or type(index[-1]) is not slice:
            return None
        columns = range(self.shape[-1])[index[-1]]
        return columns if columns.step > 0 and takes_whole_rows((*index[:-1], slice(None)), self.ndim) else None

    def _blocks_of(self, columns: range) -> range:
        """The columns of the blocks that they are in."""
        return range(columns.start & -BLOCK, min(columns[-1] + BLOCK & -BLOCK, self.shape[-1]))

    def _planes(self, columns: range | None = None) -> tuple[Array, Array]:
        """Views of a block float's mantissas and exponents, for all its columns or some whole blocks of them."""
        size, count = 2 * self.format.bits, ceil_div(self.shape[-1], BLOCK)
        first, last = (columns.start // BLOCK, ceil_div(columns.stop, BLOCK)) if columns else (0, count)
        return self.codes[..., first * size : last * size], self.codes[..., count * size + first : count * size + last]

    def _flat(self) -> Packed:
        return Packed(self.codes.reshape(-1, self.codes.shape[-1]), self.format, self.shape[-1])

    def _touched(self, index: Any) -> tuple[Array, tuple[Array, Array]]:
        """The numbers of the rows that an index reaches, and what it is as an index of those alone."""
        numbers = np.arange(math.prod(self.shape[:-1])).reshape(*self.shape[:-1], 1), np.arange(self.shape[-1])
        row, column = (np.broadcast_to(each, self.shape)[index] for each in numbers)
        is_touched = np.zeros(numbers[0].size, bool)
        is_touched[row] = True
        return np.flatnonzero(is_touched), ((np.cumsum(is_touched) - 1)[row], column)

    def __repr__(self) -> str:
        return f"Packed({list(self.shape)}, {self.format.label})"


Held: TypeAlias = Array | Packed
H = TypeVar("H", bound=Held)


@final
@attrs.frozen(eq=False)
class Transposed:
    """`Packed.mT`, which a product reads where it lies."""

    mT: Packed

    @property
    def shape(self) -> tuple[int, ...]:
        *batch, rows, columns = self.mT.shape
        return (*batch, columns, rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.mT, dtype).mT


def _wide_bits(codes: Array) -> Array:
    return np.asarray(np.left_shift(codes, 16, dtype=np.uint32)).view(_FLOAT32)


def bfloat16_codes(values: Held) -> Array:
    """The bits of the nearest bfloat16s. They may be those of `values`, or not contiguous."""
    if type(values) is Packed:
        return values.codes if values.format is _BFLOAT16 else packed(values, _BFLOAT16).codes
    if values.size >= _FEW:
        return packed(values, _BFLOAT16).codes
    return quantize(values, _BFLOAT16)[..., None].view(np.uint16)[..., 1]


def takes_whole_rows(index: Any, rank: int) -> bool:
    """Whether `index` leaves the last axis whole, so that no block is cut."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is None or (type(part) not in (slice, int) and np.asarray(part).dtype == bool) for part in parts):
        return False
    ends_whole = not parts or parts[-1] is ... or (type(parts[-1]) is slice and parts[-1] == slice(None))
    if any(part is ... for part in parts):
        return ends_whole and (parts[-1] is not ... or len(parts) <= rank)
    return len(parts) < rank or ends_whole


def row_size(width: int, bits: int) -> int:
    """In bytes, for any of the encodings."""
    return width * bits // 8 if bits > 8 else ceil_div(width, BLOCK) * (2 * bits + 1)


def is_packed(dims: tuple[int, ...], dtype: DataType) -> bool:
    """Whether such a tensor's values are stored packed."""
    return (
        math.prod(dims) >= SMALLEST
        and dtype in NARROW_FLOATS
        and bool(dims)
        and row_size(dims[-1], dtype.bits) < 4 * dims[-1]
        and not thread.is_ideal
    )


def held_bytes(dims: tuple[int, ...], dtype: DataType) -> int:
    if is_packed(dims, dtype):
        return math.prod(dims[:-1]) * row_size(dims[-1], dtype.bits)
    return math.prod(dims) * dtype.numpy.itemsize


def _new_packed(dims: tuple[int, ...], dtype: DataType, make: Any = np.empty) -> Packed:
    if dtype is _BFLOAT16:
        return Packed(make(dims, np.uint16), dtype, dims[-1])
    return Packed(make((*dims[:-1], row_size(dims[-1], dtype.bits)), np.uint8), dtype, dims[-1])


def new(dims: tuple[int, ...], dtype: DataType, make: Any = np.empty) -> Held:
    """Room for a tensor's values, in the encoding that they are stored in. With `np.zeros` it reads as zeros."""
    return _new_packed(dims, dtype, make) if is_packed(dims, dtype) else make(dims, dtype.numpy)


def _cuts_blocks(dims: tuple[int, ...], dtype: DataType, width: int | None) -> bool:
    return width is not None and dtype.is_block_float and (width,) != dims[-1:]


def room(dims: tuple[int, ...], dtype: DataType, width: int | None = None, make: Any = np.empty) -> Held:
    """`new` for a tuned loop, which writes floats in rows of `width`. It is float32 if `dtype` cannot take those."""
    if not dtype.is_float or _cuts_blocks(dims, dtype, width):
        dtype = DataType.FLOAT32
    return new(dims, dtype, make)


def dense(values: Any, width: int | None = None) -> Held:
    """`values` as a tuned loop can read them, in rows of `width`: packed, or else float32 and contiguous."""
    if type(values) is Packed:
        return packed(values, _BFLOAT16) if _cuts_blocks(values.shape, values.format, width) else values
    if type(values) is Transposed:  # its blocks would be others, and bfloat16 holds the same values
        return turned(values.mT, -2, _new_packed(values.shape, _BFLOAT16))
    array = np.asarray(values)
    return array if array.dtype == _FLOAT32 and array.flags.c_contiguous else _contiguous(array)


def widened(values: Any) -> Any:
    """A packed tensor's values as a read-only array. Anything else is returned as it is."""
    if type(values) is not Packed:
        return values
    wide = np.asarray(values)
    wide.setflags(write=False)
    return wide


def rows_of(values: Held, width: int | None = None, narrow: bool = False) -> Rows:
    """What a tuned loop is given for `dense` values, which the caller must keep alive meanwhile.

    `width` cuts them into other rows than those of the last axis, if `dense` or `room` was told of it. With `narrow`
    the loop rounds what it writes to bfloat16.
    """
    array, bits = (values.codes, values.format.bits) if type(values) is Packed else (values, 32)
    width = values.shape[-1] if width is None else width
    address = _word_at(id(array) + _DATA).value
    return tuned.rows.Rows(
        address, width * bits // 8 if bits > 8 else array.shape[-1], width, bits, +(narrow and not thread.is_ideal)
    )


def rows_alike(*operands: Held) -> tuple[list[Rows], int]:
    """`rows_of` operands of one shape, cut as suits a loop over their elements, and how many rows that makes."""
    size, width = operands[0].size, operands[0].shape[-1]
    if size % 256 == 0 and not any(type(each) is Packed and each.format.is_block_float for each in operands):
        width = math.gcd(size, 4096)
    return [rows_of(each, width) for each in operands], size // width


def convert(source: Held, target: Held) -> None:
    """Write `dense` values into others of that shape, rounded to their format."""
    if size := source.size:
        (rows, into), count = rows_alike(source, target)
        tuned.rows.convert(rows, into, 0, 0, count, tuned.threads.team_for(size))


def packed(values: Held, dtype: DataType) -> Packed:
    """A copy of `values`, rounded to `dtype` and packed whatever its size, with no float32 copy of the whole."""
    if type(values) is Packed and values.format is dtype:
        return Packed(values.codes.copy(), dtype, values.shape[-1])
    result = _new_packed(values.shape, dtype)
    _fill(result, values)
    return result


def _fill(target: Packed, values: Held) -> None:
    if type(values) is Packed or (values.dtype == _FLOAT32 and values.flags.c_contiguous):
        convert(values, target)
    elif values.flags.c_contiguous and values.dtype.name == "bfloat16":
        convert(Packed(values.view(np.uint16), _BFLOAT16, values.shape[-1]), target)
    elif values.size <= STRIP or values.ndim == 1:
        convert(_contiguous(values), target)
    elif values.ndim == 2 and values.strides[0] == values.itemsize and values.shape[1] > _COLUMNS:
        for left in range(0, values.shape[1], _COLUMNS):
            strip = _contiguous(values[:, left : left + _COLUMNS])
            tuned.rows.convert(rows_of(strip), rows_of(target), left, 0, len(strip), tuned.threads.team_for(strip.size))
    else:
        step = STRIP * len(values) // values.size
        for start in range(0, len(values), step or 1):
            part = slice(start, start + step) if step > 1 else start
            _fill(Packed(target.codes[part], target.format, target.shape[-1]), values[part])


def _contiguous(values: Array) -> Array:
    """As float32. A transposed matrix is the usual case, since PyTorch holds weights the other way round."""
    if values.ndim < 2 or values.size < 4096 or values.strides[-2] != values.itemsize or values.shape[-1] == 1:
        return cast(values, DataType.FLOAT32)
    return transposed(
        np.ascontiguousarray(values.mT) if values.dtype == _FLOAT32 else cast(values.mT, DataType.FLOAT32)
    )


def transposed(values: Array) -> Array:
    """The last two axes of contiguous 32-bit `values`, swapped in a new array."""
    return turned(values, -2, np.empty(values.mT.shape, values.dtype))


def turned(values: Held, axis: int, out: H) -> H:
    """Fill `out` with `values.swapaxes(axis, -1)`. Each is packed, or else contiguous and of 32 bits."""
    if values.size:
        loops, between = tuned.movement, math.prod(values.shape[axis + 1 : -1])
        down, across = ceil_div(values.shape[axis], loops.STRIP), ceil_div(values.shape[-1], loops.STRIP)
        items = math.prod(values.shape[:axis]) * between * down * across
        loops.transpose(rows_of(values), rows_of(out), between, 0, items, tuned.threads.team_for(values.size))
    return out


def hold(values: ArrayLike | Packed, dtype: DataType) -> Held:
    """`quantize`, for values that a tensor will keep."""
    given = values if type(values) is Packed else np.asarray(values)
    if is_packed(given.shape, dtype):
        return frozen(packed(given, dtype))
    return widened(given) if type(given) is Packed and given.format is dtype else quantize(given, dtype)


def frozen(values: Held) -> Held:
    (values.codes if isinstance(values, Packed) else values).setflags(write=False)
    return values
