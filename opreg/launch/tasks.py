"""A kernel launch, as the worker runs it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Any

from numpy import array_equal, ndarray, uint8

from opreg.calls import Call
from opreg.device.admission import Request, admit
from opreg.device.executor import Kernel, MeshKernel, Program, conformed, patched
from opreg.device.patches import Patch, check_patch, is_patch
from opreg.device.steps import Run, Schedule, in_turn
from opreg.errors import ContractError
from opreg.launch.failures import Failure, drop_locals, failure_behind
from opreg.launch.plans import Plan
from opreg.tensor import Held, Packed, Shards, Spread, Stored
from opreg.tensor.packed import widened
from opreg.tensor.storage import Spoiled, Storage, as_arrays, shard

if TYPE_CHECKING:
    from opreg.device import MeshDevice

NO_PROGRAM = Plan((), tuple)  # of a launch that only allocates, copies from the host, or replays others
# Each is told of a launch before its kernel runs. What it returns is given the results before they are written.
followers: list[Callable[[Launch], Callable[[list[Any]], None]]] = []


class Launch:
    """Read `sources`, run `kernel` on each device's arrays, and write `targets`.

    With no kernel each source is copied to its target, and a target with no source is left unwritten.
    """

    __slots__ = (
        "bytes",
        "call",
        "coords",
        "device",
        "follower",
        "fresh",
        "gaps",
        "inputs",
        "kernel",
        "key",
        "plan",
        "program",
        "shares_runs",
        "sources",
        "targets",
    )
    # Set only with `key`: what the plan's steps are given, and the places of the inputs that are `None`.
    inputs: Sequence[Storage]
    gaps: Sequence[int]

    def __init__(
        self,
        device: MeshDevice,
        plan: Plan[Any],
        kernel: Kernel | MeshKernel | None,
        sources: Sequence[Storage],
        targets: Sequence[Storage],
        fresh: Sequence[Storage],
        call: Call | None,
        spread: Spread | None = None,
    ) -> None:
        self.device = device
        self.plan = plan
        self.kernel = kernel
        self.sources = sources
        self.targets = targets
        self.fresh = fresh  # the targets that need memory
        self.call = call
        self.coords = None if spread is None else spread.coords  # the devices that run it, if not all
        self.bytes = plan._bytes * len(spread.coords) if spread and spread.is_sharded else plan._bytes  # on the host
        self.shares_runs = call is None or call.shares_runs or len(device.coords) == 1
        self.program: Program | None = None
        self.follower: Callable[[Schedule], None] | None = None  # is told what the card chose
        self.key: Hashable = None  # the plan and its operands' specs, if a card runs programs for it

    def request(self) -> Request:
        steps = self.plan.steps
        if not callable(steps):
            unnamed = self.program.run(self.device.chip) if self.program else Run("map")
            steps = in_turn(steps or [unnamed], [each.spec for each in self.targets])
        is_view = not self.targets and self.plan._slots is None
        outputs = self.inputs[:1] if is_view else self.targets
        assert self.call is not None
        inputs = with_gaps(self.inputs, self.gaps)
        rest = self.fresh, bool(self.program), self.plan._work, self.follower
        return Request(self.device, self.call, self.key, steps, inputs, outputs, *rest)

    def allocate(self, collect_garbage: Callable[[], None]) -> bool:
        """Take the memory that it needs, and say whether a card would run it."""
        if self.key is not None:
            return admit(self.request(), collect_garbage)
        memory = self.device.memory
        for target in self.fresh:
            if not memory.allocate(target, target.spec, collect_garbage):
                raise memory.out_of_memory(target)
        return True

    def run(self) -> None:
        try:
            self.compute()
        except BaseException as error:
            fail(error, self.call, self.targets, self.device)

    def compute(self) -> None:
        if followers or not self.fill():
            waiting, results = [each(self) for each in tuple(followers)], self.results()
            for each in waiting:
                each(results)
            for target, result in zip(self.targets, results, strict=False):
                self.write(target, result)

    def fill(self) -> bool:
        """Compute it and say so, if it is the usual launch: one new tensor, from sound ones alike on every device."""
        kernel, targets = self.kernel, self.targets
        if not (self.fresh is targets and self.shares_runs and callable(kernel) and (target := targets[0]).whole_on):
            return False
        values = []
        for source in self.sources:
            value = source.value
            if type(value) is not ndarray:
                value = source.load()
                if type(value) is Packed:
                    value = value if self.plan.packed else widened(value)
                elif type(value) is not ndarray:
                    return False
            values.append(value)
        target.value = conformed(kernel(*values), target.spec, 0, self.plan.rounded)
        return True

    def results(self) -> list[Any]:
        """In a frame of its own, since a patch is applied in place only to an array that nothing else holds."""
        kernel, values = self.kernel, list[Any]()
        # An error on a lone device should name it.
        is_uniform = self.shares_runs and (self.coords is None or len(self.coords) > 1)
        for source in self.sources:
            values.append(value := source.load())
            if isinstance(value, Spoiled):
                raise value.error()
            is_uniform = is_uniform and not isinstance(value, Shards)
        if kernel is None:
            return values
        if isinstance(kernel, MeshKernel):
            return self._across_devices(kernel.function, values)
        return self._apply(kernel, values) if is_uniform else self._on_each_device(kernel, values)

    def _present(self, results: Any) -> dict[int, Any]:
        """What the kernel returned, for each slot that has a spec."""
        slots = self.plan._slots
        if slots is None:
            return {0: results}
        if not isinstance(results, (tuple, list)) or len(results) != len(slots):
            got = len(results) if isinstance(results, tuple | list) else f"one {type(results).__name__}"
            raise ContractError(f"the kernel must return {len(slots)} results, one per spec, got {got}")
        for slot, (result, spec) in enumerate(zip(results, slots, strict=True)):
            if result is not None and spec is None:
                raise ContractError(f"the kernel returned a value for output {slot}, whose spec is None")
        return {slot: results[slot] for slot, spec in enumerate(slots) if spec is not None}

    def _conform(self, results: dict[int, Any], key: int, target: Storage, slot: int) -> Any:
        """Take one of `results` out, as values for `target`."""
        if type(results[key]) is Patch and target not in self.fresh:
            check_patch(results[key], target.spec.dims, slot)
            return results.pop(key)
        return conformed(results.pop(key), target.spec, slot, self.plan.rounded)

    def _apply(self, kernel: Kernel, arrays: Sequence[Held]) -> list[Any]:
        present = self._present(kernel(*(arrays if self.plan.packed else map(widened, arrays))))
        return [self._conform(present, slot, each, slot) for each, slot in zip(self.targets, [*present], strict=True)]

    def _on_each_device(self, kernel: Kernel, values: Sequence[Stored]) -> list[Any]:
        results = [Shards() for _ in self.targets]
        done: dict[tuple[int, ...], list[Any]] = {}  # the results of the first device with these inputs
        for coord in self.coords or self.device.coords:
            arrays = [shard(value, coord) for value in values]
            own = done.get(key := tuple(map(id, arrays)))
            if own is None or not self.shares_runs:
                try:
                    own = self._apply(kernel, arrays)
                except Exception as error:
                    number = self.device.ids[self.device.coords.index(coord)]
                    error.__dict__["where"] = f"{error.__dict__.get('where', '')} on device {number} at {tuple(coord)}"
                    raise
            for result, array, first in zip(results, own, done.setdefault(key, own), strict=True):
                result[coord] = first if array is first or _same_bits(array, first) else array
        return results

    def _across_devices(self, kernel: Kernel, values: Sequence[Stored]) -> list[Any]:
        values = values if self.plan.packed else list(map(as_arrays, values))
        inputs = [
            Shards({coord: shard(value, coord) for coord in source.coords})
            for source, value in zip(self.sources, values, strict=True)
        ]
        results = []
        for target, (slot, each) in zip(self.targets, self._present(kernel(*inputs)).items(), strict=True):
            given = {coord: each[coord] for coord in self.coords or self.device.coords}
            distinct = {id(array): array for array in given.values()}
            held = {key: self._conform(distinct, key, target, slot) for key in [*distinct]}
            shards = Shards({coord: held[id(array)] for coord, array in given.items()})
            results.append(shards if len(held) > 1 else held.popitem()[1])
        return results

    def write(self, target: Storage, result: Any) -> None:
        if not is_patch(result):
            target.store(result, self.coords)
            return
        root, coords = target.root, self.coords or target.coords
        old: list[Any] = [root.load()]
        if isinstance(old[0], Spoiled):
            raise old[0].error()
        root.value = None
        if type(result) is Patch and type(old[0]) is not Shards and len(coords) == len(root.coords):
            root.value = patched(old.pop(), result, target.spec)
            return
        shards = Shards({coord: shard(old[0], coord) for coord in root.coords})
        old.clear()
        for coord in coords:
            patch = result[coord] if isinstance(result, Shards) else result
            if type(patch) is Patch:
                shards[coord] = patched(shards.pop(coord), patch, target.spec)
            else:
                shards[coord] = patch.reshape(root.spec.dims)
        root.value = shards


def _same_bits(one: Held | Patch, other: Held | Patch) -> bool:
    """Whether two devices can share one result. The kernels that read it may then share a run."""
    if type(one) is Packed and type(other) is Packed:
        one, other = one.codes, other.codes
    if type(one) is not ndarray or type(other) is not ndarray:
        return False
    return array_equal(one.ravel().view(uint8), other.ravel().view(uint8))


def with_gaps(present: Sequence[Any], gaps: Sequence[int]) -> list[Any]:
    """`present`, with `None` at each of the places `gaps`."""
    items = list(present)
    for place in gaps:
        items.insert(place, None)
    return items


def fail(error: BaseException, call: Call | None, outputs: Sequence[Storage], device: MeshDevice) -> Failure:
    """Spoil `outputs` with `error`, or with the earlier failure that it only passes on."""
    drop_locals(error)
    # In synchronous mode Ctrl-C, or quitting the debugger, arrives inside a kernel and is meant for the program. Its
    # traceback will then hold the program's tensors, so the outputs must not keep it.
    is_stop = type(error).__name__ in ("KeyboardInterrupt", "BdbQuit") and current_thread() is main_thread()
    failure = failure_behind(error) or Failure(type(error)() if is_stop else error, call)
    for output in outputs:
        output.store(failure)
    if is_stop:
        try:
            raise error
        finally:
            del error  # or it and this frame would form a cycle
    device.queue.record(failure)
    return failure
