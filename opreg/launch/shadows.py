"""Shadows: the values that float tensors would have if no format rounded and no product dropped a bit.

A shadow lies beside its root's values, and dies with them. A tensor without one is its own. Integers never have one,
so indices are always those of the real run.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, cast

import attrs
import numpy as np

from opreg.calls import Call, thread
from opreg.config import Settings, in_force
from opreg.device.patches import is_patch
from opreg.launch.tasks import Launch
from opreg.tensor import Array, DataType, Held, Layout, Packed, Stored, Tensor, TensorSpec, hold
from opreg.tensor.storage import Spoiled, Storage, as_arrays, reshaped, shard


class Shadow(NamedTuple):
    values: Stored
    # Of values that were rounded and since then only moved: the call that made them, and the argument that they last
    # were. Their rounding is charged to the ops that use them.
    origin: Call | None = None
    name: str = ""


@attrs.define
class Allowance:
    """The bytes that shadows of the host's arrays may take. While it is 0 there are no shadows."""

    limit: int = 0
    used: int = 0
    refusals: int = 0

    def charged(self, array: Held) -> Held:
        owner = array.codes if type(array) is Packed else np.asarray(array)
        self.used += owner.nbytes
        weakref.finalize(owner, self._refund, owner.nbytes)
        return array

    def _refund(self, size: int) -> None:
        self.used -= size


allowance = Allowance()


def start(tensor: Tensor, array: Array, split: Callable[[Array, Callable[[Any], Held]], Stored] | None) -> None:
    """Give a new host tensor the values of `array` before they were rounded. `split` divides them among devices."""
    dtype = DataType.BFLOAT16 if array.dtype.name == "bfloat16" else DataType.FLOAT32
    if not (allowance.limit and tensor.dtype.is_float) or tensor.dtype in (dtype, DataType.FLOAT32) or not array.any():
        return
    if allowance.used + array.size * dtype.bits // 8 > allowance.limit:
        allowance.refusals += 1
        return

    def kept(part: Any) -> Held:
        return allowance.charged(hold(part, dtype))

    with suppress(Exception):  # the run may have the memory that its shadow has not
        tensor._storage.shadow = Shadow(split(array, kept) if split else kept(array), thread.call)


def adopt(loaded: Tensor, convert: Callable[[], Tensor]) -> None:
    """Give a tensor from a file the shadow of `convert()`, if that has the very same values."""
    with suppress(Exception):  # with a file at hand, programs pass placeholders
        ours, made = loaded._storage, convert()._storage
        one, other = cast(Stored, ours.value), cast(Stored, made.value)
        if all(np.array_equal(shard(one, coord), shard(other, coord)) for coord in (*ours.coords, *made.coords)):
            ours.shadow = made.shadow


def derived(result: Tensor, function: Callable[..., Stored], *sources: Tensor) -> Tensor:
    """`result`, a host tensor whose values are `function` of those of `sources`, with the shadow to match."""
    if allowance.limit and result.dtype.is_float:
        storages = [each._storage for each in sources]
        known = [each.root.shadow for each in storages if each.root.shadow]
        with suppress(Exception), arithmetic(ideal=True):
            if known or result.dtype is not sources[0].dtype:
                values = function(*map(shadow_of, storages))
                result._storage.shadow = known[0]._replace(values=values) if known else Shadow(values, thread.call)
    return result


def shadow_of(storage: Storage) -> Any:
    """Its shadow, in its own shape, or else its values."""
    shadow = storage.root.shadow
    if shadow is None:
        return storage.load()
    return shadow.values if storage.base is None else _twin(storage, shadow.values).load()


@contextmanager
def arithmetic(*, ideal: bool) -> Iterator[None]:
    """Have this thread's kernels compute as in the default mode, or with nothing rounded."""
    own = vars(in_force)
    outer, own["settings"] = own.get("settings"), _off_card(in_force.settings)
    was_ideal, thread.is_ideal, thread.skipped = thread.is_ideal, ideal, []
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        thread.is_ideal, own["settings"] = was_ideal, outer
        if outer is None:
            del own["settings"]


@functools.lru_cache(maxsize=16)
def _off_card(settings: Settings) -> Settings:
    return attrs.evolve(settings, card_arithmetic=False) if settings.card_arithmetic else settings


def rerun(launch: Launch, operands: Sequence[Any], *, ideal: bool = True) -> list[Any]:
    """What `launch` gives for other values of its sources, off the card. It writes nothing."""
    sources = [Storage(each.spec, each.device, each.spread) for each in launch.sources]
    for source, values in zip(sources, operands, strict=True):
        source.value = values
    targets = [Storage(_unrounded(each.spec) if ideal else each.spec, each.device) for each in launch.targets]
    twin = Launch(launch.device, launch.plan, launch.kernel, sources, targets, (), launch.call)
    twin.coords = launch.coords
    with arithmetic(ideal=ideal):
        return twin.results()


def write(launch: Launch, target: Storage, result: Any, origin: Call | None = None, name: str = "") -> None:
    """Do to the shadow of `target` what `launch` is about to do to its values, but with `result`."""
    root = target.root
    if not is_patch(result) and len(launch.coords or target.coords) == len(root.coords):
        root.shadow = Shadow(reshaped(result, root.spec.dims), origin, name)
        return
    if root.shadow is None and allowance.used + 4 * root.spec.volume * len(root.coords) > allowance.limit:
        allowance.refusals += 1
        return
    twin = _twin(target, as_arrays(shadow_of(root)))
    root.shadow = None  # so that a patch finds no other holder, and needs no copy
    launch.write(twin, result)
    if not isinstance(values := twin.root.load(), Spoiled):
        root.shadow = Shadow(values)


def _twin(storage: Storage, values: Stored) -> Storage:
    """One that sees `values` as `storage` sees those of its root."""
    root = storage.root
    twin = Storage(_unrounded(root.spec), root.device, root.spread)
    twin.value = values
    return twin if storage is root else twin.view(_unrounded(storage.spec), storage.spread)


@functools.lru_cache(maxsize=1024)
def _unrounded(spec: TensorSpec) -> TensorSpec:
    return TensorSpec(spec.dims, DataType.FLOAT32, Layout.ROW_MAJOR) if spec.dtype.is_float else spec
