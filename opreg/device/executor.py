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


def _references(box: list[Any]) -> int:
    item = box.pop()
    return getrefcount(item)


# What `getrefcount` says of an object that only one local name refers to.
_ALONE = _references([object()])
_BFLOAT16 = DataType.BFLOAT16
_set_writable: Callable[[Array, bool], None] = ndarray.setflags  # type: ignore[assignment]  # quicker than by keyword


def conform(box: list[Any], spec: TensorSpec, slot: int, rounded: bool) -> Array:
    """Check and round the kernel result at the end of `box`.

    The result comes in a box so that this frame can hold the only reference to it. An array that nothing else can
    reach is rounded where it is; any other is copied first.
    """
    array: Array = box.pop()
    if type(array) is not ndarray:
        if not isinstance(array, ndarray | np.generic | int | float):
            raise ContractError(f"the kernel must return an array for output {slot}, got {type(array).__name__}")
        array = np.array(array)
    if array.shape != spec.dims:
        raise ContractError(
            f"the kernel returned shape {list(array.shape)} for output {slot}, whose spec has shape {list(spec.dims)}"
        )
    dtype, base = spec.dtype, array.base
    if array.dtype is not dtype.numpy:
        array, rounded = cast(array, dtype), False
    elif base is None and array.flags.carray and getrefcount(array) == _ALONE:
        pass  # the usual case: contiguous, writable and nobody else's
    elif not array.flags.c_contiguous or not (base is None or (type(base) is ndarray and base.base is None)):
        array = array.copy()
    elif not array.flags.writeable:
        if dtype.is_block_float or (dtype is _BFLOAT16 and not rounded) or (base is not None and base.flags.writeable):
            array = array.copy()
    elif getrefcount(array) != _ALONE or (base is not None and getrefcount(base) != _ALONE + 1):
        array = array.copy()
    elif base is not None:
        _set_writable(base, False)
    if dtype.is_block_float or not rounded:
        round_in_place(array, dtype)
    _set_writable(array, False)
    return array


def patched(box: list[Array], first: Patch, spec: TensorSpec) -> Array:
    """Apply a patch to the array in `box`: in place if nothing else can see it, which a KV cache relies on."""
    array = box.pop()
    if array.base is not None or getrefcount(array) != _ALONE or weakref.getweakrefcount(array):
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
