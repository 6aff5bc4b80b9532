"""`--accuracy`: run each launch again on the shadows of its inputs, and note the error of the line that made it.

| The kernel runs, with nothing rounded, on | How far the real result is from that       |
|-------------------------------------------|--------------------------------------------|
| every input's shadow                      | the error built up so far                  |
| the shadows only of inputs from the host  | the line's own error                       |
| the real inputs                           | that of the arithmetic and output's format |
"""

from __future__ import annotations

import copy
import functools
import math
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, cast

from opreg.calls import PACKAGE, Call, thread
from opreg.config import CONFIG
from opreg.decorators.operation import Args, Kwargs, Operation, Proceed, annotators, observers
from opreg.device.patches import Patch, is_patch
from opreg.launch import exits, shadows, tasks
from opreg.launch.shadows import rerun, shadow_of
from opreg.launch.tasks import Launch
from opreg.limits import HOST_LIMIT
from opreg.observe import advice, side_effects
from opreg.observe.distances import Distance, distance, error, samples
from opreg.observe.findings import Finding, Ledger, Place
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import Array, DataType, Shards, Tensor, quantize
from opreg.tensor.packer import pack
from opreg.tensor.storage import Storage, map_shards

MAX_CALLERS = 4
MAX_KEYS = 1 << 14
JUMP = 1.4  # a call is looked into if its built-up error is a record, and so many times that of the last like it
_LOOKED_INTO = frozenset(16**power for power in range(8))  # and so are these, by number
_OPTIONS = bool, DeviceComputeKernelConfig
_LIBRARIES = (PACKAGE, "<frozen", "<string>", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "scripts")))


class _Placed(Call):
    """A call with what its launches will want to know of it, once its frames and arguments are gone."""

    place: Place | None = None
    number = 1  # among the calls from that place
    tensors: list[tuple[str, int, object]] = []  # noqa: RUF012  # each one's name, and its storage's id and spec
    options: dict[str, Any] = {}  # noqa: RUF012  # the arguments that choose an arithmetic

    def name_of(self, storage: Storage) -> str:
        """A trace runs on stand-ins, and a host tensor is copied, so those are known only by their specs."""
        alike = {key: name for name, key, spec in self.tensors if spec is storage.spec}
        return alike.get(id(storage)) or " or ".join(alike.values())


class Follower:
    """Its `ledger` may be replaced whenever no work is queued."""

    def __init__(self) -> None:
        self.ledger = Ledger()

    def on_call(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        call = cast(Call, thread.call)
        if call.parent is None or not call.code.co_filename.startswith(PACKAGE):
            placed = thread.call = _Placed(*call)
            if isinstance(call, _Placed) and call.place:  # a graph makes it again, as it was traced
                placed.place, placed.number = call.place, call.number
            else:
                placed.place = Place(call.name, (_site(call), *_callers(call)))
                placed.number = self.ledger.count(placed.place)
            placed.tensors, placed.options = [], {}
            for name, each in (*zip(operation.signature.parameters, args, strict=False), *kwargs.items()):
                if isinstance(each, Tensor):
                    placed.tensors.append((name, id(each._storage), each._storage.spec))
                elif isinstance(each, _OPTIONS):
                    placed.options[name] = copy.copy(each)
        return proceed(args, kwargs)

    def on_launch(self, launch: Launch) -> Callable[[list[Any]], None]:
        thread.softmax_approx_mode = None
        return functools.partial(self._on_results, launch, side_effects.watch(launch))

    def _on_results(self, launch: Launch, is_repeatable: Callable[[], bool], results: list[Any]) -> None:
        floats = [slot for slot, each in enumerate(launch.targets[: len(results)]) if each.spec.dtype.is_float]
        if not floats:
            return
        try:
            is_followed = bool(launch.sources) and is_repeatable() and self._follow(launch, results, floats)
        except Exception:
            is_followed = False
        if not is_followed:
            if launch.call and any(each.root.shadow for each in launch.sources):
                self.ledger.restarts[_placed(launch.call).place] = None
            for slot in floats:
                launch.targets[slot].root.shadow = None

    def _follow(self, launch: Launch, results: list[Any], floats: list[int]) -> bool:
        call, sources = _placed(launch.call), launch.sources
        work = launch.plan._work if launch.plan.steps or launch.key is None else {"map"}
        known = [each.root.shadow[1:] for each in sources if each.root.shadow]  # holding values would make a patch copy
        dtypes = {each.spec.dtype for each in (*sources, *launch.targets)}
        is_move = work <= {"move"}
        is_exact = is_move and len(dtypes) == 1 and not any(each.is_block_float for each in dtypes)
        if not known and (is_exact or launch.kernel is None) and launch.fresh:
            return True
        ideal = rerun(launch, [shadow_of(each) for each in sources])
        origin, name = None, ""
        is_from_host = all(each.is_float for each in dtypes) and all(origin for origin, _ in known)
        if is_move and is_from_host and not any(map(is_patch, results)):
            origin, name = known[0] if known else (call, "")
            name = call.name_of(sources[0]) or name
        elif launch.kernel is not None and not is_exact:
            study = _Study(launch, call, work, results, ideal)
            for slot in floats:
                got, want = samples(study.stored(slot), ideal[slot])
                if _is_mask(got) and _is_mask(want):  # a decision, which the shadow takes as it does an index
                    ideal[slot] = results[slot]
                elif got.size:
                    self._note(study, slot, got, want)
        for slot in floats:
            shadows.write(launch, launch.targets[slot], ideal[slot], origin, name)
        return True

    def _note(self, study: _Study, slot: int, got: Array, want: Array) -> None:
        """A line's own error takes more runs, so of many calls alike only some have it measured."""
        ledger, place, built = self.ledger, cast(Place, study.call.place), error(got, want)
        key = place, study.launch.key, slot, frozenset(study.clues.skipped)  # `launch_op` keys by specs alone
        count, last, highest = ledger.alike.get(key, (0, 0.0, 0.0))
        if len(ledger.alike) > MAX_KEYS:
            ledger.alike.clear()
        ledger.alike[key] = count + 1, built, max(built, highest)
        ledger.passed(place, built, (got, want))
        if count + 1 in _LOOKED_INTO or built > max(JUMP * last, 1.1 * highest):
            own, worst = study.own(slot), ledger.worst.get(place)
            if worst is None or own.error > 1.1 * worst.own.error:
                found = study.call.number, ledger.steps, own, distance(got, want), *study.split(slot)
                ledger.worst[place] = Finding(place, *found)

    def drained(self) -> Ledger:
        """The ledger, once the work queued so far is in it."""
        for queue, last in list(exits.running.items()):
            (last or queue.worker.fence()).wait(exits.PATIENCE)
        self.ledger.refusals += shadows.allowance.refusals
        shadows.allowance.refusals = 0
        return self.ledger


class _Study:
    """The further runs of one launch, each made when it is first needed."""

    def __init__(self, launch: Launch, call: _Placed, work: set[str], results: list[Any], ideal: list[Any]) -> None:
        self.launch, self.call, self.results = launch, call, results
        self.clues = advice.Clues(thread.skipped, work, call.options, thread.softmax_approx_mode)
        known = {place: shadow for place, each in enumerate(launch.sources) if (shadow := each.root.shadow)}
        self.from_host = frozenset(place for place, shadow in known.items() if shadow.origin)
        self._runs = {frozenset(known): list(ideal)}

    def run(self, unrounded: frozenset[int] = frozenset()) -> list[Any]:
        """Ideal arithmetic on the real inputs, but for the shadows of those at the places `unrounded`."""
        if unrounded not in self._runs:
            sources = enumerate(self.launch.sources)
            operands = [shadow_of(each) if place in unrounded else each.load() for place, each in sources]
            self._runs[unrounded] = rerun(self.launch, operands)
        return self._runs[unrounded]

    def stored(self, slot: int) -> Any:
        return _rounded(self.results[slot], self.launch.targets[slot].spec.dtype)

    def own(self, slot: int) -> Distance:
        return distance(*samples(self.stored(slot), self.run(self.from_host)[slot]))

    def split(self, slot: int) -> tuple[tuple[float, float, float], str]:
        """The errors of the inputs' formats, the arithmetic and the output's format, and the cure for the largest."""
        target, launch = self.launch.targets[slot], self.launch
        got, exact, want = samples(self.stored(slot), self.run()[slot], self.run(self.from_host)[slot])
        rounded = (pack if CONFIG.card_arithmetic else quantize)(exact, target.spec.dtype)
        inputs, output = distance(exact, want).error, distance(rounded, exact).error

        def arithmetic_of(values: Array) -> float:
            """Each of these overstates it: one by roundings that tip the other way, one by an error's bias."""
            total = distance(values, exact).error
            return min(distance(values, rounded).error, math.sqrt(max(total**2 - output**2, 0)))

        arithmetic = arithmetic_of(got)
        parts = inputs, arithmetic, output
        if max(parts) < advice.NEGLIGIBLE:
            return parts, ""
        if inputs == max(parts):
            return parts, self._widen_an_input(slot)
        if output == max(parts):
            return parts, advice.for_output(target.spec.dtype)
        fidelity = arithmetic
        if CONFIG.card_arithmetic and self.clues.skipped:  # the default mode has the fidelity, and no other fault
            plain = rerun(launch, [each.load() for each in launch.sources], ideal=False)
            rounded = quantize(exact, target.spec.dtype)
            output = distance(rounded, exact).error
            fidelity = arithmetic_of(samples(self.stored(slot), _rounded(plain[slot], target.spec.dtype))[1])
        is_fidelity = fidelity >= arithmetic / math.sqrt(2)
        return parts, advice.for_arithmetic(self.clues, is_fidelity)

    def _widen_an_input(self, slot: int) -> str:
        def left_without(place: int) -> float:
            return distance(*samples(self.run(frozenset([place]))[slot], self.run(self.from_host)[slot])).error

        place = min(sorted(self.from_host), key=left_without)
        source = self.launch.sources[place]
        _, origin, name = cast(shadows.Shadow, source.root.shadow)
        made = cast(Place, _placed(origin).place)
        return advice.for_input(self.call.name_of(source) or name or f"input {place}", source.spec.dtype, made)


def _rounded(result: Any, dtype: DataType) -> Any:
    """A result as it will be stored. Only a `Patch` is yet to be rounded."""
    if isinstance(result, Shards):
        return map_shards(lambda each: _rounded(each, dtype), result)
    if type(result) is not Patch:
        return result
    return Patch(result.index, quantize(result.values, dtype), [_rounded(each, dtype) for each in result.more])


def _is_mask(values: Array) -> bool:
    return bool(values.size and values.flat[0] in (0, 1) and ((values == 0) | (values == 1)).all())


def _placed(call: Any) -> _Placed:
    """The nearest call that the program's own code made."""
    while getattr(call, "place", None) is None and call.parent is not None:
        call = call.parent
    if getattr(call, "place", None) is None:  # a launch outside any op
        call = _Placed(*call)
        call.place = Place(call.name, (_site(call),))
    return cast(_Placed, call)


def _site(call: Call) -> tuple[str, int]:
    return call.code.co_filename, _line(call.code, call.offset)


@functools.lru_cache(maxsize=4096)
def _line(code: Any, offset: int) -> int:
    return Call("", code, offset, None).line


def _callers(call: Call) -> list[tuple[str, int]]:
    """The lines of the program that led to `call`, nearest first. These tell apart the uses of a shared layer."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not call.code:
        frame = frame.f_back
    sites = []
    while frame is not None and (frame := frame.f_back) is not None:
        if not (file := frame.f_code.co_filename).startswith(_LIBRARIES):
            sites.append((file, _line(frame.f_code, frame.f_lasti)))
    if thread.queue is not None and call.parent is not None:  # the stack of a body on the worker ends at the body
        sites += cast(Place, _placed(call.outermost).place).sites
    return sites[:MAX_CALLERS]


@contextmanager
def follow() -> Iterator[Follower]:
    """Carry shadows on every device until the block ends."""
    follower = Follower()
    watched: list[tuple[list[Any], Any]] = [
        (observers, follower.on_call),
        (annotators, follower.on_call),
        (tasks.followers, follower.on_launch),
    ]
    for watchers, watcher in watched:
        watchers.insert(0, watcher)
    shadows.allowance.limit = HOST_LIMIT
    try:
        yield follower
    finally:
        shadows.allowance.limit = 0
        for watchers, watcher in watched:
            watchers.remove(watcher)
