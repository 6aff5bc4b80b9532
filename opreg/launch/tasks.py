"""A kernel launch, as the worker runs it."""

from __future__ import annotations

from collections.abc import Sequence
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from opreg.device.executor import Kernel, MeshKernel, Patch, Program, conform, patched
from opreg.errors import ContractError
from opreg.launch.calls import Call, Failure, drop_locals, failure_behind
from opreg.tensor import Array, MeshCoordinate, Shards, Values
from opreg.tensor.storage import Spoiled, Storage, shard

if TYPE_CHECKING:
    from opreg.device import MeshDevice


class Launch:
    """Read `sources`, run `kernel` on each device's arrays, and write `targets`.

    With no kernel each source is copied to its target, and a target with no source is left unwritten.
    """

    __slots__ = (
        "bytes",
        "call",
        "coords",
        "device",
        "fresh",
        "kernel",
        "program",
        "rounded",
        "slots",
        "sources",
        "targets",
    )

    def __init__(
        self,
        device: MeshDevice,
        kernel: Kernel | MeshKernel | None,
        sources: Sequence[Storage],
        targets: Sequence[Storage],
        call: Call | None,
        size: int,
        rounded: bool = False,
    ) -> None:
        self.device = device
        self.kernel = kernel
        self.sources = sources
        self.targets = targets
        self.fresh = targets  # those that need memory
        self.call = call
        self.bytes = size  # of host memory, for the results
        self.rounded = rounded
        self.slots: Sequence[bool] | None = None  # which results are present, if the kernel returns a sequence
        self.coords: tuple[MeshCoordinate, ...] | None = None  # the devices that run it, if not all
        self.program: Program | None = None

    def run(self) -> None:
        try:
            self.compute()
        except BaseException as error:
            fail(error, self.call, self.targets, self.device)

    def compute(self) -> None:
        values: list[Any] = []
        uniform = self.coords is None or len(self.coords) > 1  # an error on a lone device should name it
        for source in self.sources:
            value = source.value
            if type(value) is not ndarray:
                value = source.load()
                if type(value) is not ndarray:
                    if isinstance(value, Spoiled):
                        raise value.error()
                    uniform = False
            values.append(value)
        value = None  # a patch is applied in place only to an array that nothing else holds
        kernel = self.kernel
        if kernel is None:
            results = values
        elif type(kernel) is MeshKernel:
            results = self._across_devices(kernel.function, values)
        elif not uniform:
            results = self._on_each_device(kernel, values)
        elif self.slots is None:
            target = self.targets[0]
            box = [kernel(*values)]
            if type(box[0]) is not Patch:
                array = conform(box, target.spec, 0, self.rounded)
                if target.plain is not None and self.fresh is self.targets:
                    target.value = array
                else:
                    target.store(array, self.coords)
                return
            results = box
        else:
            results = self._apply(kernel, values)
        del values
        for target, result in zip(self.targets, results, strict=False):
            self._write(target, result)

    def _present(self, box: list[Any]) -> list[tuple[int, list[Any]]]:
        """Each slot that has a spec, with what the kernel returned for it in a box of its own."""
        if self.slots is None:
            return [(0, box)]
        results = box.pop()
        if not isinstance(results, (tuple, list)) or len(results) != len(self.slots):
            got = len(results) if isinstance(results, tuple | list) else f"one {type(results).__name__}"
            raise ContractError(f"the kernel must return {len(self.slots)} results, one per spec, got {got}")
        for slot, (result, present) in enumerate(zip(results, self.slots, strict=True)):
            if result is not None and not present:
                raise ContractError(f"the kernel returned a value for output {slot}, whose spec is None")
        return [(slot, [results[slot]]) for slot, present in enumerate(self.slots) if present]

    def _conform(self, box: list[Any], target: Storage, slot: int) -> Any:
        return box[0] if type(box[0]) is Patch else conform(box, target.spec, slot, self.rounded)

    def _apply(self, kernel: Kernel, arrays: Sequence[Array]) -> list[Any]:
        present = self._present([kernel(*arrays)])
        return [self._conform(box, target, slot) for target, (slot, box) in zip(self.targets, present, strict=True)]

    def _on_each_device(self, kernel: Kernel, values: Sequence[Values]) -> list[Any]:
        results = [Shards() for _ in self.targets]
        done: dict[tuple[int, ...], list[Any]] = {}  # devices with the same inputs share one run
        for coord in self.coords or self.device.coords:
            arrays = [shard(value, coord) for value in values]
            key = tuple(map(id, arrays))
            if key not in done:
                try:
                    done[key] = self._apply(kernel, arrays)
                except Exception as error:
                    number = self.device.ids[self.device.coords.index(coord)]
                    error.__dict__["where"] = f"{error.__dict__.get('where', '')} on device {number} at {tuple(coord)}"
                    raise
            for result, array in zip(results, done[key], strict=True):
                result[coord] = array
        return results

    def _across_devices(self, kernel: Kernel, values: Sequence[Values]) -> list[Any]:
        inputs = [
            Shards({coord: shard(value, coord) for coord in source.coords})
            for source, value in zip(self.sources, values, strict=True)
        ]
        results = []
        for target, (slot, box) in zip(self.targets, self._present([kernel(*inputs)]), strict=True):
            given = {coord: box[0][coord] for coord in self.coords or self.device.coords}
            distinct = {id(array): array for array in given.values()}
            held = {key: self._conform([array], target, slot) for key, array in distinct.items()}
            shards = Shards({coord: held[id(array)] for coord, array in given.items()})
            results.append(shards if len(held) > 1 else held.popitem()[1])
        return results

    def _write(self, target: Storage, result: Any) -> None:
        if Patch not in map(type, result.values() if isinstance(result, Shards) else (result,)):
            target.store(result, self.coords)
            return
        if target in self.fresh:
            raise ContractError("a kernel may return a Patch only for a tensor given as `out`")
        root, coords = target.root, self.coords or target.coords
        box: list[Any] = [root.load()]
        if isinstance(box[0], Spoiled):
            raise box[0].error()
        root.value = None
        if type(result) is Patch and type(box[0]) is ndarray and len(coords) == len(root.coords):
            root.value = patched(box, result, target.spec)
            return
        shards = Shards({coord: shard(box[0], coord) for coord in root.coords})
        box.clear()
        for coord in coords:
            patch = result[coord] if isinstance(result, Shards) else result
            if type(patch) is Patch:
                shards[coord] = patched([shards.pop(coord)], patch, target.spec)
            else:
                shards[coord] = patch.reshape(root.spec.dims)
        root.value = shards


def fail(error: BaseException, call: Call | None, outputs: Sequence[Storage], device: MeshDevice) -> Failure:
    """Spoil `outputs` with `error`, or with the earlier failure that it only passes on."""
    drop_locals(error)
    failure = failure_behind(error) or Failure(error, call)
    for output in outputs:
        output.store(failure)
    # In synchronous mode Ctrl-C, or quitting the debugger, arrives inside a kernel and is meant for the program.
    if type(error).__name__ in ("KeyboardInterrupt", "BdbQuit") and current_thread() is main_thread():
        raise error
    device.queue.record(failure)
    return failure
