"""What is behind a tensor: its values and, on a device, its allocation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, NamedTuple, NoReturn, TypeAlias, overload

import numpy as np
from typing_extensions import TypeVar

from opreg.errors import OpError
from opreg.limits import check_fits_host
from opreg.tensor.dtypes import Array, Enum
from opreg.tensor.packed import Packed, frozen, new, widened
from opreg.tensor.topology import MeshCoordinate, Spread, missing

if TYPE_CHECKING:
    from opreg.calls import Call
    from opreg.device import MeshDevice
    from opreg.tensor.spec import TensorSpec


class StorageType(Enum):
    HOST = 0
    DEVICE = 1


V = TypeVar("V", default=Array)


class Shards(dict[MeshCoordinate, V]):
    """One array per device. Devices with equal values may share an array."""

    def __missing__(self, coord: MeshCoordinate) -> NoReturn:
        raise missing("buffer", coord, self)


class Spoiled:
    """Stands where values would be, and says why there are none."""

    def error(self) -> OpError:
        return OpError("the tensor, or the one it is a view of, has been deallocated")


FREED: Final = Spoiled()

# A single array stands for the same values on every device. Arrays are C-contiguous and read-only, so tensors, queued
# work and the host share them freely.
Values: TypeAlias = Array | Shards
Stored: TypeAlias = Array | Packed | Shards[Any]  # the same, where any array may be packed


class Padding(NamedTuple):
    """What lies around a tensor's elements: `fill`, or the rest of `whole` until the elements are overwritten."""

    fill: float = 0
    whole: Stored | None = None  # in the padded shape
    logical: Stored | None = None  # the elements that `whole` holds


NO_PADDING: Final = Padding()


class Storage:
    """The part of a tensor that queued work refers to, so that the tensor itself can be dropped, and freed, at once.

    A root has the values and the allocation. A view has a `base`, and sees the root's values through its own shape
    and spread. On a device `value` belongs to the worker, and the queue says who may touch the allocation.

    The storage of a `pending()` tensor is a *promise*: the worker makes it a view of what the body returns.
    """

    __slots__ = (
        "address",
        "base",
        "call",
        "device",
        "input_spread",
        "number",
        "owners",
        "padding",
        "released",
        "shadow",
        "size",
        "spec",
        "spread",
        "stamp",
        "value",
        "whole_on",
    )
    number: int  # what `buffer_unique_id` gives; unset until it is asked for
    padding: Padding  # set only on a root whose padding a call has filled
    input_spread: Spread | None  # of a promise: where its call's inputs are. The worker never changes this.

    def __init__(
        self,
        spec: TensorSpec,
        device: MeshDevice | None,
        spread: Spread | None = None,
        base: Storage | None = None,
        call: Call | None = None,
    ) -> None:
        self.spec = spec
        self.device = device
        self.spread = spread
        self.base = base
        self.call = call  # the call that made it
        # Its device, while it is allocated, no view, and on every chip: the one test that a quick launch makes.
        self.whole_on = device if spread is None and base is None else None
        self.value: Stored | Spoiled | None = None  # None: never written, which reads as zeros
        self.shadow: Any = None  # of a root, under `--accuracy`: see `launch/shadows.py`
        self.owners = 1  # how many tensors and views keep it allocated
        self.released = False  # the program has deallocated it, though the worker may not have got that far
        self.stamp = 0  # of a promise: the worker has filled it once the queue's `settled` reaches this
        self.address = 0
        self.size = 0  # bytes held in each bank

    @property
    def root(self) -> Storage:
        storage = self
        while storage.base is not None:
            storage = storage.base
        return storage

    @property
    def coords(self) -> tuple[MeshCoordinate, ...]:
        if self.spread is not None:
            return self.spread.coords
        return (MeshCoordinate(0, 0),) if self.device is None else self.device.coords

    def get_padding(self) -> Padding:
        return getattr(self.root, "padding", NO_PADDING)

    def is_view_of_whole(self, device: MeshDevice | None) -> bool:
        return self.base is not None and self.base.whole_on is device and self.spread is None and not self.released

    def is_released(self) -> bool:
        return self.released or (self.base is not None and self.base.is_released())

    def view(self, spec: TensorSpec, spread: Spread | None) -> Storage:
        base = self if self.stamp else self.base or self  # only the worker may look at a promise's base
        return Storage(spec, self.device, spread, base, self.call)

    def load(self) -> Stored | Spoiled:
        """The values, in this storage's shape."""
        base = self.base
        if base is None and self.value is not None:
            return self.value
        value = base.value if base is not None and base.base is None else self.root.value
        if type(value) is np.ndarray and value.shape == self.spec.dims:
            return value
        if value is None:
            check_fits_host(self.spec.host_bytes)
            value = frozen(new(self.spec.dims, self.spec.dtype, np.zeros))
        if isinstance(value, Shards):
            value = Shards({coord: value[coord] for coord in self.coords})
        return value if isinstance(value, Spoiled) else reshaped(value, self.spec.dims)

    def store(self, value: Stored | Spoiled, coords: tuple[MeshCoordinate, ...] | None = None) -> None:
        """Replace the values, on the devices `coords` or on all that this storage is on."""
        root = self.root
        if root.value is FREED:
            return
        if not isinstance(value, Spoiled):
            value, coords = reshaped(value, root.spec.dims), coords or self.coords
            if len(coords) < len(root.coords):
                others = root.load()
                if isinstance(others, Spoiled):
                    return
                value = Shards({each: shard(value if each in coords else others, each) for each in root.coords})
        root.value = value


@overload
def shard(values: Values, coord: MeshCoordinate) -> Array: ...
@overload
def shard(values: Stored, coord: MeshCoordinate) -> Array | Packed: ...
def shard(values: Stored, coord: MeshCoordinate) -> Array | Packed:
    return values[coord] if isinstance(values, Shards) else values


def every_shard(values: Stored) -> list[Array | Packed]:
    return list(values.values()) if isinstance(values, Shards) else [values]


def map_shards(function: Callable[[Any], V], values: Stored) -> V | Shards[V]:
    """`function` of each device's array. Devices that shared an array share its result."""
    if not isinstance(values, Shards):
        return function(values)
    distinct = {id(array): array for array in values.values()}
    results = {key: function(array) for key, array in distinct.items()}
    return Shards({coord: results[id(array)] for coord, array in values.items()})


def as_arrays(values: Stored) -> Values:
    return map_shards(widened, values)


def reshaped(values: Stored, dims: tuple[int, ...]) -> Stored:
    if not isinstance(values, Shards):
        return values if values.shape == dims else frozen(values.reshape(dims))
    return map_shards(lambda array: reshaped(array, dims), values)
