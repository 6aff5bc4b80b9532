"""The tensor that programs hold."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, cast

from opreg.errors import OpError
from opreg.limits import check_fits_host
from opreg.tensor.cores import CoreCoord
from opreg.tensor.dtypes import Array, DataType, Layout
from opreg.tensor.memory_config import MemoryConfig
from opreg.tensor.seam import ttnn
from opreg.tensor.shape import Shape, Tile, round_up
from opreg.tensor.spec import TensorSpec
from opreg.tensor.storage import Padding, Storage, StorageType
from opreg.tensor.topology import MeshCoordinate, MeshShape, Spread, TensorTopology, missing

if TYPE_CHECKING:
    import torch

    from opreg.device import MeshDevice
    from opreg.tensor.packing import DistributedHostBuffer


_ids = itertools.count(1)


def number_of(storage: Storage) -> int:
    """A number that no other storage has, nor any tensor by default."""
    if not hasattr(storage, "number"):
        storage.number = next(_ids)
    return storage.number


def _operator(name: str) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: object) -> Any:
        if type(other) is not Tensor and not isinstance(other, Tensor | Real):
            return NotImplemented
        return getattr(ttnn, name)(self, other)

    return method


class Tensor:
    """Values with a spec, on the host or on a device. Dropping the last reference frees its device memory.

    `Tensor(array, dtype, ...)` and `Tensor(values, shape, dtype, layout, ...)` take TT-NN's constructor arguments.
    """

    __slots__ = ("__del__", "__weakref__", "_id", "_storage", "spec")

    spec: TensorSpec
    _storage: Storage
    _id: int  # unset until it is asked for
    # Tells its queue that it is gone, and is unset if it owns no device memory. As a slot it can hold a built-in
    # function, which is quicker than a method, and which Ctrl-C cannot cut short.
    __del__: Callable[[], None]

    def __new__(cls, *args: Any, **kwargs: Any) -> Tensor:
        return cast(Tensor, ttnn._host.conversion.construct_tensor(*args, **kwargs))

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def padded_shape(self) -> Shape:
        return self.spec.padded_shape

    @property
    def dtype(self) -> DataType:
        return self.spec.dtype

    @property
    def layout(self) -> Layout:
        return self.spec.layout

    @property
    def tile(self) -> Tile:
        return self.spec.tile

    @property
    def tensor_id(self) -> int:
        """A number that no other tensor has, unless it is assigned. Tensors are numbered as they are first asked."""
        if not hasattr(self, "_id"):
            self._id = next(_ids)
        return self._id

    @tensor_id.setter
    def tensor_id(self, number: int) -> None:
        self._id = number

    def get_dtype(self) -> DataType:
        return self.spec.dtype

    def get_layout(self) -> Layout:
        return self.spec.layout

    def get_tile(self) -> Tile:
        return self.spec.tile

    def memory_config(self) -> MemoryConfig:
        return self.spec.memory_config.copy()

    def is_sharded(self) -> bool:
        return self._storage.device is not None and self.spec.memory_config.is_sharded()

    def volume(self) -> int:
        """The number of elements, padding included."""
        return math.prod(self.spec.padded_shape)

    def logical_volume(self) -> int:
        return self.spec.volume

    def element_size(self) -> int:
        return cast(int, ttnn.element_size(self.dtype))

    def device(self) -> MeshDevice:
        """The tensor's device. A host tensor gives `None`, as in TT-NN; the type leaves that out for ops' sake."""
        return cast("MeshDevice", self._storage.device)

    def storage_type(self) -> StorageType:
        return StorageType.HOST if self._storage.device is None else StorageType.DEVICE

    def tensor_topology(self) -> TensorTopology:
        return full_spread_of(self).topology

    def update_tensor_topology(self, topology: TensorTopology) -> None:
        """Say anew how the tensor is divided. No values move."""
        ttnn._host.transfer.update_topology(self, topology)

    def device_coords(self) -> list[MeshCoordinate]:
        return list(coords_of(self))

    def devices(self) -> list[MeshDevice]:
        return [] if self._storage.device is None else [self._storage.device]

    def buffer_on(self, device: Sequence[int] | int) -> Tensor:
        """What one device of a mesh holds, by coordinate or id. On a mesh it shares this tensor's memory."""
        return cast(Tensor, ttnn._host.shards.device_tensor(self, self._locate("buffer", device)))

    def spec_on(self, device: Sequence[int] | int) -> TensorSpec:
        """The spec of what one device of a mesh holds, by coordinate or id."""
        self._locate("spec", device)
        return self.spec

    def _locate(self, what: str, device: Sequence[int] | int) -> MeshCoordinate:
        mesh, held = self._storage.device, coords_of(self)
        if isinstance(device, Sequence):
            if tuple(device) not in held:
                raise missing(what, device, held)
            return MeshCoordinate(device)
        if mesh is None:
            raise OpError(f"a host tensor's {what} is found by mesh coordinate, got device id {device!r}")
        places = {mesh.get_device_id(coord): coord for coord in held}
        if device not in places:
            raise OpError(f"the tensor has no {what} for device {device!r}; it is on devices {list(places)}")
        return places[device]

    def is_allocated(self) -> bool:
        device = self._storage.device
        return device is None or (not device.closed and device.queue.is_allocated(self._storage))

    def buffer_address(self) -> int:
        device = self._storage.device
        if device is None:
            raise OpError("buffer_address needs a device tensor, got a host tensor")
        return device.queue.address_of(self._storage)

    def buffer_unique_id(self) -> int | None:
        """A number that this tensor shares with its views alone, or `None` if it has no device memory."""
        if self._storage.device is None or not self.is_allocated():
            return None
        self._storage.device.queue.settle(self._storage.device)
        return number_of(self._storage.root)

    def host_buffer(self) -> DistributedHostBuffer:
        """The bytes of a host tensor, in the order that a card stores them."""
        return cast("DistributedHostBuffer", ttnn._host.files.host_buffer(self))

    def buffer_page_size(self) -> int:
        return self.spec.page_bytes

    def buffer_aligned_page_size(self) -> int:
        device = self._storage.device
        if device is None:
            raise OpError("buffer_aligned_page_size needs a device tensor, got a host tensor")
        return round_up(self.spec.page_bytes, device.memory.footprint(self.spec)[0].page_alignment)

    def buffer_num_pages(self) -> int:
        return self.spec.num_pages

    def deallocate(self, force: bool = False) -> None:
        """Free the device memory. Without `force`, memory shared with another tensor is left alone."""
        ttnn.deallocate(self, force)

    def cpu(self, blocking: bool = True, cq_id: int | None = None) -> Tensor:
        return cast(Tensor, ttnn.from_device(self, blocking, cq_id=cq_id))

    def to(
        self,
        device: MeshDevice | Layout | None = None,
        mem_config: MemoryConfig | None = None,
        cq_id: int | None = None,
        *,
        target_layout: Layout | None = None,
    ) -> Tensor:
        """This tensor on a device, or in a layout, which may also come first."""
        if (device is None) == (target_layout is None):
            raise OpError(f"Tensor.to takes either a device or a layout, got {device!r} and {target_layout!r}")
        target = target_layout if device is None else device
        if isinstance(target, Layout):
            change = ttnn._host.padding.with_layout if self._storage.device is None else ttnn.to_layout
            return cast(Tensor, change(self, target))
        return cast(Tensor, ttnn.to_device(self, target, mem_config or self.memory_config(), cq_id=cq_id))

    def to_torch(self, mesh_composer: object = None) -> torch.Tensor:
        return ttnn.to_torch(self, mesh_composer=mesh_composer)

    def to_torch_with_padded_shape(self) -> torch.Tensor:
        """The values with their padding, which is zero unless a call has set it."""
        return ttnn.to_torch(ttnn._host.padding.with_padding_shown(self.cpu()))

    def pad(self, output_shape: Sequence[int], start: Sequence[int], pad_value: float, /) -> Tensor:
        """This host tensor with `output_shape` as its padded shape, and its elements placed from `start`."""
        return cast(Tensor, ttnn._host.padding.pad(self, output_shape, start, pad_value))

    def unpad(self, start: Sequence[int], end: Sequence[int], /) -> Tensor:
        """The part of this host tensor's padded shape from `start` up to `end`."""
        return cast(Tensor, ttnn._host.padding.unpad(self, start, end))

    def pad_to_tile(self, pad_value: float, /) -> Tensor:
        return cast(Tensor, ttnn._host.padding.pad_to_tile(self, pad_value))

    def unpad_from_tile(self, output_shape: Sequence[int], /) -> Tensor:
        return cast(Tensor, ttnn._host.padding.unpad_from_tile(self, output_shape))

    def extract_shard(self, core: CoreCoord | int | None = None, *, core_id: int | None = None) -> Tensor:
        """A host copy of what one core holds of a sharded tensor. An integer counts cores in shard order."""
        return cast(Tensor, ttnn._host.padding.extract_shard(self, core if core_id is None else core_id))

    def to_numpy(self, mesh_composer: object = None) -> Array:
        """A copy of the values. Every float dtype comes back as float32."""
        return cast(Array, ttnn.to_numpy(self, mesh_composer=mesh_composer))

    def to_list(self) -> Any:
        entries = math.prod(itertools.takewhile(bool, self.spec.dims))
        check_fits_host(entries * (32 if self.dtype.is_float else 8))  # a pointer each, and an object for a float
        return self.to_numpy().tolist()

    def item(self) -> float:
        if self.spec.volume != 1:
            raise OpError(f"item needs a tensor of one element, got shape {list(self.shape)}")
        return cast(float, self.to_numpy().item())

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return cast(Tensor, ttnn.reshape(self, shape[0] if shape and isinstance(shape[0], Sequence) else shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = self.to_numpy()
        return values if dtype is None else values.astype(dtype)

    def __getitem__(self, index: Any) -> Tensor:
        return cast(Tensor, ttnn.graph._index_tensor(self, index))

    def __neg__(self) -> Tensor:
        return cast(Tensor, ttnn.neg(self))

    def __matmul__(self, other: Tensor) -> Tensor:
        return cast(Tensor, ttnn.matmul(self, other))

    def __abs__(self) -> Tensor:
        return cast(Tensor, ttnn.abs(self))

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("rsub")
    __truediv__, __rtruediv__ = _operator("divide"), _operator("rdiv")
    __pow__ = _operator("pow")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))

    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that `np.float32(2) * tensor` comes to `__rmul__`

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        if self._storage.device is not None:
            return cast(Tensor, ttnn.clone(self))
        storage = Storage(self.spec, None, self._storage.spread)
        storage.value = self._storage.load()
        return wrap(storage)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a ttnn.Tensor cannot be pickled; use ttnn.dump_tensor")

    def __repr__(self) -> str:
        return cast(str, ttnn._host.printing.describe_tensor(self))


class UnsettledTensor(Tensor):
    """A pending tensor whose spec only the worker knows. Asking for the spec waits, and makes it a plain `Tensor`."""

    __slots__ = ()

    if not TYPE_CHECKING:

        @property
        def spec(self):
            device = self._storage.device
            if device is None:
                raise self._storage.value.error()
            spec = device.queue.spec_of(self._storage)
            Tensor.spec.__set__(self, spec)
            self.__class__ = Tensor
            return spec


def wrap(storage: Storage) -> Tensor:
    """A tensor for `storage` that owns no device memory."""
    tensor = object.__new__(Tensor)
    tensor._storage = storage
    tensor.spec = storage.spec
    return tensor


def spread_of(tensor: Tensor) -> Spread | None:
    """The devices that hold `tensor`, or `None` if it is whole on the host or on every device of its mesh."""
    _ = tensor.spec  # a pending tensor learns its spread with its spec
    return tensor._storage.spread


def full_spread_of(tensor: Tensor) -> Spread:
    """The devices that hold `tensor`, even if that is all of them. A whole host tensor is on a mesh of one."""
    device = tensor._storage.device
    return spread_of(tensor) or Spread.replicated(device.shape if device else MeshShape(1, 1))


def padding_of(tensor: Tensor) -> float:
    """The number in the tensor's padding: zero, unless a call has put another there."""
    return tensor._storage.get_padding().fill


def set_padding(tensor: Tensor, fill: float) -> Tensor:
    """Note that the padding of `tensor` now holds `fill`, and return it. Kernels never see it."""
    tensor._storage.root.padding = Padding(fill)
    return tensor


def coords_of(tensor: Tensor) -> tuple[MeshCoordinate, ...]:
    """The place of each device that holds `tensor`. A whole host tensor is at (0, 0)."""
    spread = spread_of(tensor)
    return tensor._storage.coords if spread is None else spread.coords
