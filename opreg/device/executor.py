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
    from opreg.device.memory import Memory
    from opreg.device.mesh import MeshDevice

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
    def admit(self, memory: Memory) -> None:
        """Refuse to run beside what is now allocated, the call's outputs included."""


class Handover(list[Any]):
    """Carries one value with no variable naming it, so that its reference count shows whether anything else has it.

    An array that nothing else has can be rounded or patched where it is, which saves a copy for each op.
    """

    __slots__ = ()

    def take(self) -> tuple[Any, bool]:
        """The value, and whether it is an array whose memory nothing else can reach."""
        value = self.pop()
        if type(value) is not ndarray or getrefcount(value) != _ONE_NAME:
            return value, False
        base = value.base
        return value, base is None or (
            type(base) is ndarray and base.base is None and getrefcount(base) == _ONE_NAME + 1
        )

    def _references(self) -> int:
        value = self.pop()
        return getrefcount(value)


_ONE_NAME = Handover((object(),))._references()  # what this interpreter counts for an object that only one local names
_BFLOAT16 = DataType.BFLOAT16
_set_writable: Callable[[Array, bool], None] = ndarray.setflags  # type: ignore[assignment]  # quicker than by keyword


def conform(result: Handover, spec: TensorSpec, slot: int, rounded: bool) -> Array:
    """Check a kernel's result against its spec, round it, and make it read-only. What others can change is copied."""
    array: Array
    array, is_ours = result.take()
    if type(array) is not ndarray:
        if isinstance(array, Patch):
            raise ContractError("a kernel may return a Patch only for a tensor given as `out`")
        if not isinstance(array, ndarray | np.generic | int | float):
            raise ContractError(f"the kernel must return an array for output {slot}, got {type(array).__name__}")
        array, is_ours = np.array(array), True
    if array.shape != spec.dims:
        raise ContractError(
            f"the kernel returned shape {list(array.shape)} for output {slot}, whose spec has shape {list(spec.dims)}"
        )
    dtype, flags, base = spec.dtype, array.flags, array.base
    must_round = dtype.is_block_float or not rounded
    if array.dtype is not dtype.numpy:
        array, must_round = cast(array, dtype), True
    elif is_ours and flags.carray:
        if base is not None:
            _set_writable(base, False)
    elif not (flags.c_contiguous and is_frozen(array)) or (must_round and (dtype.is_block_float or dtype is _BFLOAT16)):
        array = array.copy()
    if must_round:
        round_in_place(array, dtype)
    _set_writable(array, False)
    return array


def is_frozen(array: Array) -> bool:
    """Whether `array` is read-only, and so is the array that it is a view of, as a tensor's stored values are."""
    owner = array if array.base is None else array.base
    return type(owner) is ndarray and owner.base is None and not (array.flags.writeable or owner.flags.writeable)


def patched(old: Handover, first: Patch, spec: TensorSpec) -> Array:
    """Apply a patch to an array: in place if nothing else can see it, which a KV cache relies on."""
    array: Array
    array, is_ours = old.take()
    if not is_ours or array.base is not None or weakref.getweakrefcount(array):
        array = array.copy()
    array.setflags(write=True)
    window = array.reshape(spec.dims)  # the output may be a view
    for patch in first.flattened():
        if spec.dtype.is_block_float and not _takes_whole_rows(patch.index, window.ndim):
            window[patch.index] = patch.values
            round_in_place(window, spec.dtype)
        else:
            window[patch.index] = quantize(patch.values, spec.dtype)
    array.setflags(write=False)
    return array


def _takes_whole_rows(index: Any, rank: int) -> bool:
    """Whether `index` leaves the last axis whole, so that no block of 16 is partly rewritten."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is None or part is ... or np.asarray(part).dtype == bool for part in parts):
        return False
    return len(parts) < rank or (isinstance(parts[-1], slice) and parts[-1] == slice(None))
