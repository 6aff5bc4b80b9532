"""A call whose body runs with no values: in a trace, under `compile`, and in no-compute mode."""

from __future__ import annotations

from typing import Any

from opreg.config import manage_config
from opreg.graph import compile, trace
from opreg.launch import buffers, lifetime, tensors_in
from opreg.tensor import Tensor
from opreg.testing.effects import Effects, has_changed
from opreg.testing.trials import Outcome, Trial, raised

Run = tuple[Trial, Outcome]  # a call, and what it does eagerly


def graph_fault(runs: list[Run], effects: Effects, may_wait: bool) -> str | None:
    """`may_wait` says that the op is known to wait for its kernels, and has not promised to do without them."""
    trial, eager = runs[0]
    operation = trial.operation
    if effects.reads_device and operation.pure and operation.contract.is_slotted:
        return (
            "its body reads a tensor's values, and a trace has none; do that in a kernel, or leave out pure=True, "
            "or pass check_skip='graph'"
        )
    if effects.reads_device or (effects.changes_arguments and not operation.pure):
        return None
    # A host tensor is a constant of the graph, which lets a body read it. One that is written or shared cannot be.
    hosts = {place: trial.values[place] for place, each in enumerate(trial.tensors) if each.device() is None}
    if any(place in eager.owners or has_changed(trial, eager, place) for place in hosts):
        return None

    def call(*on_device: Tensor) -> Any:
        rest = iter(on_device)
        return trial.call(*[hosts[place] if place in hosts else next(rest) for place in range(len(trial.tensors))])

    compiled = compile(call)
    ways = [("opreg.trace", lambda *tensors: trace(call, *tensors)(*tensors), trial, eager)]
    ways += [("opreg.compile", compiled, trial, eager)]
    ways += [("a second call of opreg.compile, with other values", compiled, *run) for run in runs[1:]]
    for way, function, each, expected in ways:
        try:
            got = each.run(lambda *copies, run=function: run(*[x for x in copies if x.device() is not None]))
        except Exception as error:
            if may_wait or ("while tracing" in str(error) and not operation.pure):
                return None
            return f"in {way}, {raised(error)}; a body must need only its tensors' specs, since no kernel has run"
        if found := each.mismatch(got, expected):
            remedy = "leave out pure=True" if operation.pure else "launch that part as a kernel"
            return (
                f"in {way}, {found}; a graph repeats the launches that it recorded and not the body, so they must not "
                f"keep state or depend on anything but the arguments, or else {remedy}"
            )
    return None


def no_compute_fault(trial: Trial, expected: Outcome, may_wait: bool) -> str | None:
    effects, copies = Effects(trial), trial.copies()
    try:
        with trial.draining(), manage_config("compute", False):
            result = effects.call(*copies)
            for device in trial.devices:
                lifetime.synchronize(device)
        got, wanted = ([tensor.spec for tensor in tensors_in([each])] for each in (result, expected.result))
        found = f"got {got}, expected {wanted}" if got != wanted else None
    except Exception as error:
        found = raised(error)
    if effects.reads:
        buffers._warn_of_zeros.cache_clear()  # a process is warned once, and that was not heard
    if not found or effects.reads or may_wait:
        return None
    return f"{found}; no kernel runs in that mode, so the body must find its outputs' specs from its arguments' specs"
