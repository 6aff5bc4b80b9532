"""One call that tests an op."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import attrs

from opreg.config import CONFIG, manage_config
from opreg.decorators import Operation
from opreg.device import MeshDevice
from opreg.device.memory import Table
from opreg.errors import ArgumentTypeError
from opreg.ops.rules.streams import streams_of
from opreg.tensor.storage import Storage
from opreg.testing.differences import gradient_fault
from opreg.testing.effects import Effects, missing_write, undeclared_write
from opreg.testing.meshes import mesh_fault
from opreg.testing.references import golden_fault, unrounded_output
from opreg.testing.replays import Run, graph_fault, no_compute_fault
from opreg.testing.timing import Hold, timing_fault
from opreg.testing.trials import Outcome, Trial, other_values, quietly

SKIPPABLE = ("timing", "graph", "no_compute", "mesh", "gradient")

Finding = tuple[str, str | None]  # what a check would say is wrong, and what it found, if anything


def check_operation(
    operation: Callable[..., Any],
    /,
    *args: Any,
    check_rtol: float | None = None,
    check_atol: float | None = None,
    check_inputs: bool = True,
    check_random: bool = False,
    check_skip: str | Collection[str] = (),
    **kwargs: Any,
) -> None:
    """Call an op on copies of these arguments, and raise `AssertionError` or the op's own error unless all is well.

    It checks the result against the annotation, the hook and the golden; the writes against `writes=`; the `vjp`
    against finite differences; and that no device memory is left behind. The result must be the same in synchronous
    mode, with the worker held back, in a graph and on a mesh, and have the same specs in no-compute mode.

    Args:
        check_rtol: With `check_atol`, replaces the tolerances of `assert_close` for the golden. Rounding and math
            fidelity are then not allowed for.
        check_inputs: With `False` the op may change any input, or none.
        check_random: The op draws from a generator of its own, so two calls need agree only in their specs.
        check_skip: The checks to leave out: "timing", "graph", "no_compute", "mesh", "gradient", or "gradient:NAME" for
            the gradient by one parameter.
    """
    __tracebackhide__ = True
    if not isinstance(operation, Operation):
        raise ArgumentTypeError(f"check_operation takes a registered op, got {operation!r}")
    skipped = list(check_skip) if isinstance(check_skip, list | tuple | set | frozenset) else [check_skip]
    known = [*SKIPPABLE, *(f"gradient:{name}" for name in operation.signature.parameters)]
    if not all(each in known for each in skipped):
        raise ArgumentTypeError(
            f"check_operation: check_skip takes {', '.join(map(repr, SKIPPABLE))} and 'gradient:NAME' for a parameter "
            f"of {operation.name}, got {check_skip!r}"
        )
    trial = attrs.evolve(Trial.of(operation, args, kwargs), is_random=check_random)
    before, effects = _allocated(trial.devices), Effects(trial)
    with _streams_restored(trial.devices) as has_drawn, manage_config("synchronous", False):
        first = trial.run()  # as a program would call it, with its own errors and warnings
        leak = _leak(trial.devices, before)
        with quietly():
            findings = _findings(effects, first, leak, has_drawn, check_rtol, check_atol, check_inputs, set(skipped))
            fault = next((f"{operation.name}: {what}: {found}" for what, found in findings if found), None)
            findings.close()
    if fault:
        raise AssertionError(fault)
    is_model_op = operation.contract.is_slotted and not operation.origin.is_built_in
    if effects.reads_device and is_model_op and "graph" not in skipped:
        warnings.warn(
            f"{operation.name}: its body reads a tensor's values, so it cannot be traced, compiled or differentiated, "
            "and reads zeros under --no-compute; do that in a kernel, or if it is meant pass check_skip='graph'",
            stacklevel=2,
        )


def _findings(
    effects: Effects,
    first: Outcome,
    leak: str | None,
    has_drawn: Callable[[], bool],
    rtol: float | None,
    atol: float | None,
    checks_inputs: bool,
    skipped: set[Any],
) -> Generator[Finding, None, None]:
    """The checks, in an order in which one fault does not pass for another."""
    trial, operation, hold = effects.trial, effects.trial.operation, Hold()
    with manage_config("synchronous", True):
        steady, watched = trial.run(), trial.run(effects.watch)
    if checks_inputs:
        yield "an input was changed", undeclared_write(trial, watched, effects)
        yield "a declared write is missing", missing_write(trial, watched, effects)
    yield "device memory was leaked", leak

    changed = trial.mismatch(watched, steady)
    if changed and not operation.pure and (has_drawn() or not steady.outputs):
        trial, changed = attrs.evolve(trial, is_random=True), None
    remedy = "leave out pure=True, and " * operation.pure + "pass check_random=True if it is meant to be random"
    yield "the synchronous result differs from call to call", changed and f"{changed}; keep no state, or {remedy}"
    if "timing" not in skipped:
        late = timing_fault(trial, steady, effects, hold)
        yield "the result depends on timing: the synchronous result differs from that of a busy worker", late
        raced = trial.mismatch(first, steady)
        yield "the synchronous result differs", raced and f"{raced}; keep no state, and do not depend on the thread"
    yield "an output has values that its dtype does not", unrounded_output(steady)
    if operation.golden is not None:
        yield "the result strays from the golden", golden_fault(trial, steady, effects, rtol, atol)
    if not CONFIG.compute:
        return

    runs = [(trial, steady), *([] if skipped >= {"graph", "mesh"} else _on_other_values(trial))]
    may_wait = hold.was_awaited and not operation.pure
    if "graph" not in skipped:
        yield "it cannot be traced and compiled", graph_fault(runs, effects, may_wait)
    if "no_compute" not in skipped:
        yield "it fails under --no-compute", no_compute_fault(trial, steady, may_wait)
    if "mesh" not in skipped:
        yield "on a mesh a device does not get what it gets alone", mesh_fault(runs)
    if "gradient" not in skipped:
        constants = [each.partition(":")[2] for each in skipped]
        yield "the gradient differs from finite differences", gradient_fault(trial, steady, effects, constants)


def _on_other_values(trial: Trial) -> list[Run]:
    """The call on other tensors, if the op takes them. Failing that, only the floats are changed."""
    for change in (other_values, lambda array, x: other_values(array, x) if x.dtype.is_float else array):
        with suppress(Exception):
            other = trial.with_values(change)
            return [(other, other.run())]
    return []


def _allocated(devices: list[MeshDevice]) -> set[Storage]:
    for device in devices:
        device.queue.wait(device)
    return {storage for device in devices for storage in device.memory.live if type(storage) is not Table}


def _leak(devices: list[MeshDevice], before: set[Storage]) -> str | None:
    if _allocated(devices) - before:
        gc.collect()
    leaked = ", ".join(f"{each.spec} from {each.call}" for each in _allocated(devices) - before)
    return f"{leaked}; keep no tensor after the call, or if it is a cache, fill it by a call before" if leaked else None


@contextmanager
def _streams_restored(devices: list[MeshDevice]) -> Iterator[Callable[[], bool]]:
    """Leave the devices' random streams as they are now. It gives what says whether they have been drawn from."""
    kept = [
        (stream, list(stream), [each.bit_generator.state for each in stream]) for stream in map(streams_of, devices)
    ]
    try:
        yield lambda: any([each.bit_generator.state for each in stream] != states for stream, _, states in kept)
    finally:
        for stream, generators, states in kept:
            stream[:] = generators
            for generator, state in zip(generators, states, strict=True):
                generator.bit_generator.state = state
