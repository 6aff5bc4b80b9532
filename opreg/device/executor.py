"""Running a kernel, and turning what it returns into the values of a tensor."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any, TypeAlias, final

import attrs
import numpy as np
from numpy import ndarray

from opreg.device.patches import Patch
from opreg.errors import ContractError
from opreg.tensor import Array, DataType, Held, Packed, Spread, TensorSpec, hold, packed, quantize
from opreg.tensor.formats import cast, round_in_place

if TYPE_CHECKING:
    from opreg.device.chips import Chip
    from opreg.device.mesh import MeshDevice
    from opreg.device.steps import Run

Kernel: TypeAlias = Callable[..., Any]


@final
@attrs.frozen(eq=False)
class AsRounded:
    """What a kernel returns for block floats that a card holds in other blocks than the tensor's rows would make."""

    values: Array


@final
@attrs.frozen
class MeshKernel:
    """A kernel that sees every device at once, as a collective must.

    It takes one `Shards` per input and returns one per output. `spread` places the outputs, if not as the inputs are.
    """

    function: Kernel
    spread: Spread | None = None


class Program(abc.ABC):
    """A kernel that depends on the card it runs on."""

    @abc.abstractmethod
    def bind(self, device: MeshDevice, inputs: Sequence[TensorSpec | None], outputs: Sequence[TensorSpec]) -> Kernel:
        """Check the program against a call, on the caller's thread, and give a kernel that lists its outputs."""

    @abc.abstractmethod
    def run(self, chip: Chip) -> Run:
        """It as a step of a plan. A call raises `OutOfMemoryError` if its buffers do not fit."""


_BFLOAT16 = DataType.BFLOAT16
_set_writable: Callable[[Array, bool], None] = ndarray.setflags  # type: ignore[assignment]  # quicker than by keyword


def _references() -> int:
    array = object()
    return getrefcount(array)


# `conformed` and `patched` change an array where it is if its reference count shows that nothing else has it. That
# saves a copy for each op, and a KV cache relies on it. So pass one that no variable names: a result, or a `pop`.
_ONE_NAME = _references()  # what this interpreter counts for an object that one variable names


def conformed(array: Held | AsRounded, spec: TensorSpec, slot: int, rounded: bool) -> Held:
    """A kernel's result as a tensor's values: checked against `spec`, rounded, packed if large, and read-only."""
    if type(array) is not ndarray and type(array) is not Packed:
        if isinstance(array, AsRounded):
            return packed.frozen(array.values.reshape(spec.dims))
        array = _as_array(array, slot)
    if array.shape != spec.dims:
        raise ContractError(
            f"the kernel returned shape {list(array.shape)} for output {slot}, whose spec has shape {list(spec.dims)}"
        )
    dtype = spec.dtype
    if type(array) is Packed:
        return _kept(array, dtype)
    if spec.volume >= packed.SMALLEST and packed.is_packed(spec.dims, dtype):
        return hold(array, dtype)
    base = array.base
    must_round = not rounded or dtype.is_block_float
    if array.dtype is not dtype.numpy:
        array, must_round = cast(array, dtype), True
    elif not array.flags.carray or getrefcount(array) != _ONE_NAME:
        # Another tensor's values can be shared, unless rounding would change them.
        if not _is_frozen(array) or (must_round and (dtype is _BFLOAT16 or dtype.is_block_float)):
            array = array.copy()
    elif type(base) is ndarray and base.base is None and getrefcount(base) == _ONE_NAME + 1:
        _set_writable(base, False)  # a view of an array that only the view has
    elif base is not None:
        array = array.copy()
    if must_round:
        round_in_place(array, dtype)
    _set_writable(array, False)
    return array


def patched(array: Any, first: Patch, spec: TensorSpec) -> Held:
    """A tensor's values with a patch applied."""
    width, is_packed = array.shape[-1:], type(array) is Packed
    if is_packed and (spec.dims[-1:] == width or (spec.dims and spec.dtype is _BFLOAT16)):
        array = array.codes
    elif is_packed:  # the output is a view with other blocks
        array, is_packed = np.asarray(array), False
    if array.base is not None or getrefcount(array) != _ONE_NAME or weakref.getweakrefcount(array):
        array = array.copy()
    _set_writable(array, True)
    whole: Held = Packed(array, spec.dtype, *width) if is_packed else array
    window = whole.reshape(spec.dims)  # the output may be a view
    for patch in first.flattened():
        if isinstance(window, Packed):
            window.write(patch.index, patch.values)
        elif spec.dtype.is_block_float and not packed.takes_whole_rows(patch.index, window.ndim):
            window[patch.index] = patch.values
            round_in_place(window, spec.dtype)
        else:
            window[patch.index] = quantize(patch.values, spec.dtype)
    _set_writable(array, False)
    return whole


def _kept(values: Packed, dtype: DataType) -> Held:
    """Nothing writes to packed values that another can see, so they are shared, unless they are part of larger ones."""
    owner = values.codes.base
    is_whole = owner is None or (type(owner) is ndarray and owner.nbytes == values.codes.nbytes)
    if is_whole and values.format is dtype and packed.is_packed(values.shape, dtype):
        return packed.frozen(values)
    return hold(values, dtype)


def _as_array(result: object, slot: int) -> Array:
    if isinstance(result, Patch):
        raise ContractError("a kernel may return a Patch only for a tensor given as `out`")
    if not isinstance(result, ndarray | np.generic | int | float | packed.Transposed):
        raise ContractError(f"the kernel must return an array for output {slot}, got {type(result).__name__}")
    return np.array(result)


def _is_frozen(array: Array) -> bool:
    """Whether `array` is as a tensor's stored values are: contiguous, and read-only under every name."""
    owner = array if array.base is None else array.base
    is_owned = type(owner) is ndarray and owner.base is None
    return is_owned and array.flags.c_contiguous and not (array.flags.writeable or owner.flags.writeable)
