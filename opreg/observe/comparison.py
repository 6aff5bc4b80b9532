"""Comparison mode: compare each op's result with its golden, run on the same inputs.

No fixed tolerance suits both an elementwise op and a low-fidelity product whose terms cancel. So a result that fails
`assert_close` gets a second test: the golden runs again on inputs perturbed by the rounding error that the call
worked with, and the result fails only if it is further from the golden than those runs are. Under card
arithmetic each launch also runs in the default one, and the distance between the two is no fault of the op's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opreg.calls import Call, observing, thread
from opreg.config import CONFIG
from opreg.decorators.golden import run_golden
from opreg.decorators.operation import Args, Kwargs, Operation, Proceed
from opreg.device import admission
from opreg.errors import OpError
from opreg.launch import Plan, host_tensor, kernels, map_tensors, read, tasks, tensors_in
from opreg.launch.failures import failure_behind
from opreg.launch.shadows import rerun
from opreg.launch.tasks import Launch
from opreg.observe import side_effects
from opreg.observe.correlation import correlation
from opreg.observe.distances import distance, samples
from opreg.observe.golden_forms import FORMS, PLAIN
from opreg.tensor import Array, DataType, MeshCoordinate, Tensor, spread_of
from opreg.tensor.storage import shard
from opreg.testing.closeness import difference, excess
from opreg.verdicts import warn_caller

__all__ = ["ComparisonError", "ComparisonWarning"]

# The relative error of a value stored in each format, and of an operand at the lowest math fidelity.
_RELATIVE_ERRORS = {
    DataType.FLOAT32: 2**-18,
    DataType.BFLOAT16: 2**-7,
    DataType.BFLOAT8_B: 2**-5,
    DataType.BFLOAT4_B: 2**-2,
}
_LOW_FIDELITY = 2**-4


class ComparisonError(OpError):
    """An op's result strays from its golden."""


class ComparisonWarning(UserWarning):
    """An op's result strays from its golden, or the golden itself failed."""


def observe(operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
    call = thread.call
    inputs = _on_host(operation.received(args, kwargs)) if operation.golden and CONFIG.compute else None
    if call is None or inputs is None:
        return proceed(args, kwargs)
    errors, drifts = [_RELATIVE_ERRORS[DataType.FLOAT32]], list[float]()

    def watch(plan: Plan[Any], launcher: Call) -> None:
        if launcher is not call and launcher.is_within(call):  # its outputs are intermediates, and rounded
            errors.extend(_RELATIVE_ERRORS.get(spec.dtype, 0) for spec in plan._slots or [plan.specs] if spec)

    def watch_program(ran: admission.Ran) -> None:
        run = ran.step.run
        if ran.request.call.is_within(call) and (run.approximate or (run.work == "product" and not CONFIG.exact)):
            errors.append(_LOW_FIDELITY)

    def watch_card(launch: Launch) -> Callable[[list[Any]], None]:
        is_ours = CONFIG.card_arithmetic and launch.kernel and launch.call and launch.call.is_within(call)
        is_repeatable = side_effects.watch(launch) if is_ours else bool
        return lambda results: drifts.append(_drift(launch, results) if is_repeatable() else 0)

    followers = tasks.followers if CONFIG.card_arithmetic else []
    followers.append(watch_card)
    kernels.watchers.append(watch)
    admission.watchers.append(watch_program)
    try:
        result = proceed(args, kwargs)
        outputs = _on_host(result) if tensors_in(result) else None
    finally:
        followers.remove(watch_card)
        kernels.watchers.remove(watch)
        admission.watchers.remove(watch_program)
    if outputs is not None and (found := _verdict(operation, inputs, outputs, max(errors), sum(drifts))):
        message = f"{operation.name}: the result strays from the golden in {_place(call)}: {found}"
        if CONFIG.comparison_mode_should_raise_exception:
            raise ComparisonError(message)
        warn_caller(message, ComparisonWarning)
    return result


def _drift(launch: Launch, results: list[Any]) -> float:
    """The relative error of a launch's results, against those of the default arithmetic."""
    try:
        plain = rerun(launch, [each.load() for each in launch.sources], ideal=False)
        return max(distance(*samples(*pair, whole=True)).error for pair in zip(results, plain, strict=True))
    except Exception:
        return 0


def _place(call: Call) -> str:
    import linecache

    outermost = call.outermost
    source = linecache.getline(outermost.code.co_filename, outermost.line).strip()
    return f"{call}{source and f', `{source}`'}"


@observing()
def _on_host(value: Any) -> Any:
    """`value` with its tensors as they are now, or `None` if one cannot be read, which is for the op to refuse."""
    try:
        return map_tensors(lambda tensor: host_tensor(tensor.spec, read(tensor), spread_of(tensor)), value)
    except OpError as error:
        if failure_behind(error) is not None:
            raise
        return None


def _verdict(operation: Operation, inputs: tuple[Args, Kwargs], outputs: Any, noise: float, drift: float) -> str | None:
    spreads = [spread for tensor in tensors_in(outputs) if (spread := spread_of(tensor))]
    if spreads and not any(map(spread_of, tensors_in(inputs))):
        return None  # the op gives each device different values, which a golden for one device cannot predict
    for coord in spreads[0].coords if spreads else [None]:
        try:
            found = _verdict_on(coord, operation, inputs, outputs, noise, drift)
        except Exception as error:
            warn_caller(f"{operation.name} was not compared, since its golden raised {error!r}", ComparisonWarning)
            return None
        if found:
            return found if coord is None else f"device {tuple(coord)}: {found}"
    return None


def _verdict_on(
    coord: MeshCoordinate | Any,
    operation: Operation,
    inputs: tuple[Args, Kwargs],
    outputs: Any,
    noise: float,
    drift: float,
) -> str | None:
    def golden(change: Callable[[Array], Array]) -> list[tuple[Tensor, Any]]:
        def operand(tensor: Tensor) -> Array:
            array = shard(read(tensor), coord)
            return np.asarray(change(array), array.dtype) if tensor.dtype.is_float else array.copy()

        with np.errstate(all="ignore"):
            return list(_paired(outputs, run_golden(operation, *map_tensors(operand, inputs))))

    expected = golden(np.copy)
    for slot, (tensor, want) in enumerate(expected):
        got, want = shard(read(tensor), coord), np.asarray(want)
        if FORMS.get(operation.name, PLAIN).flattens and want.shape[:2] == (1, 1):
            got = got.reshape(1, 1, -1, got.shape[-1])
        if CONFIG.card_arithmetic and tensor.dtype.is_float and got.shape == want.shape:
            got = np.where(np.isnan(want), np.float32(np.nan), got)  # a card has other answers than NaN
        found = difference(got, want, dtype=tensor.dtype)
        if found and got.shape == want.shape:
            if (least := CONFIG.comparison_mode_pcc) is not None:
                pcc = correlation(got, want, undefined=0.0)
                found = None if pcc >= least else f"the correlation is {pcc:.6f}, below {least}; {found}"
            elif drift and distance(got, want).error <= 2 * drift + _RELATIVE_ERRORS.get(tensor.dtype, 0):
                found = None
            else:
                others = (golden(each)[slot][1] for each in _perturbations(noise, 3 if got.size > 1024 else 16))
                found = None if _is_explained(excess(got, want, tensor.dtype), want, others) else found
        if found:
            return found if len(expected) == 1 else f"output {slot}: {found}"
    return None


def _paired(outputs: Any, expected: Any) -> Iterator[tuple[Tensor, Any]]:
    """Each output tensor with what the golden gave in its slot."""
    if isinstance(outputs, Tensor):
        if expected is not None:
            yield outputs, expected
    elif isinstance(outputs, list | tuple):
        for output, each in zip(outputs, expected if isinstance(expected, list | tuple) else [expected], strict=False):
            yield from _paired(output, each)


def _perturbations(noise: float, count: int) -> Iterator[Callable[[Array], Array]]:
    random = np.random.default_rng(0)
    yield lambda array: array * (1 - noise / 2)  # truncation errs one way
    for _ in range(count):
        yield lambda array: array * (1 + noise * (2 * random.integers(0, 2, array.shape, np.int8) - 1))


def _is_explained(errors: Array, want: Array, others: Iterator[Any]) -> bool:
    """Whether `errors` are no larger, in all and at their worst, than the distance from `want` to one of `others`."""
    total = worst = 0.0
    with np.errstate(all="ignore"):
        for other in others:
            moved = np.nan_to_num(np.abs(np.asarray(other, np.float64) - want), nan=0, posinf=0)
            total, worst = max(total, float(np.linalg.norm(moved))), max(worst, float(moved.max()))
            if np.linalg.norm(errors) <= total and errors.max() <= 2 * worst:
                return True
    return False
