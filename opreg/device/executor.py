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
from numpy.typing import ArrayLike

from opreg.errors import ContractError
from opreg.tensor import Array, DataType, Spread, TensorSpec, quantize
from opreg.tensor.formats import cast, round_in_place

if TYPE_CHECKING:
    from opreg.device.chips import Chip
    from opreg.device.mesh import MeshDevice
    from opreg.device.steps import Run

Kernel: TypeAlias = Callable[..., Any]


@attrs.frozen(eq=False)
class Patch:
    """What a kernel returns for an `out` tensor to have `out[index] = values` done, without copying the rest.

    For several writes to one output, give `Patch` the others as `more`.
    """

    index: Any
    values: ArrayLike
    more: Sequence[Patch] = ()

    def flattened(self) -> list[Patch]:
        return [self, *(patch for each in self.more for patch in each.flattened())]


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
    def bind(self, device: MeshDevice, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Kernel:
        """Check the program against a call, on the caller's thread, and give a kernel that lists its outputs."""

    @abc.abstractmethod
    def run(self, chip: Chip) -> Run:
        """It as a step of a plan. A call raises `OutOfMemoryError` if its buffers do not fit."""


_BFLOAT16 = DataType.BFLOAT16
_set_writable: Callable[[Array, bool], None] = ndarray.setflags  # type: ignore[assignment]  # quicker than by keyword


class Handover(list[Any]):
    """Carries an array with no variable naming it, so that its reference count shows whether anything else has it.

    If nothing does, it is rounded or patched where it is. That saves a copy for each op, and a KV cache relies on it.
    Each method takes the array out.
    """

    __slots__ = ()

    def references(self) -> int:
        array = self.pop()
        return getrefcount(array)

    def conformed(self, spec: TensorSpec, slot: int, rounded: bool) -> Array:
        """A kernel's result as a tensor's values: checked against `spec`, rounded, and read-only."""
        array: Array = self.pop()
        if type(array) is not ndarray:
            array = _as_array(array, slot)
        if array.shape != spec.dims:
            raise ContractError(
                f"the kernel returned shape {list(array.shape)} for output {slot}, "
                f"whose spec has shape {list(spec.dims)}"
            )
        dtype, base = spec.dtype, array.base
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

    def patched(self, first: Patch, spec: TensorSpec) -> Array:
        """A tensor's values with a patch applied."""
        array: Array = self.pop()
        if array.base is not None or getrefcount(array) != _ONE_NAME or weakref.getweakrefcount(array):
            array = array.copy()
        _set_writable(array, True)
        window = array.reshape(spec.dims)  # the output may be a view
        for patch in first.flattened():
            if spec.dtype.is_block_float and not _takes_whole_rows(patch.index, window.ndim):
                window[patch.index] = patch.values
                round_in_place(window, spec.dtype)
            else:
                window[patch.index] = quantize(patch.values, spec.dtype)
        _set_writable(array, False)
        return array


_ONE_NAME = Handover([object()]).references()  # what this interpreter counts for an object that one variable names


def _as_array(result: object, slot: int) -> Array:
    if isinstance(result, Patch):
        raise ContractError("a kernel may return a Patch only for a tensor given as `out`")
    if not isinstance(result, ndarray | np.generic | int | float):
        raise ContractError(f"the kernel must return an array for output {slot}, got {type(result).__name__}")
    return np.array(result)


def _is_frozen(array: Array) -> bool:
    """Whether `array` is as a tensor's stored values are: contiguous, and read-only under every name."""
    owner = array if array.base is None else array.base
    is_owned = type(owner) is ndarray and owner.base is None
    return is_owned and array.flags.c_contiguous and not (array.flags.writeable or owner.flags.writeable)


def _takes_whole_rows(index: Any, rank: int) -> bool:
    """Whether `index` leaves the last axis whole, so that no block of 16 is partly rewritten."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is None or part is ... or np.asarray(part).dtype == bool for part in parts):
        return False
    return len(parts) < rank or (isinstance(parts[-1], slice) and parts[-1] == slice(None))
