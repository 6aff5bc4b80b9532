"""A result against the op's golden.

A product drops bits and intermediate tensors are rounded, and where terms cancel no tolerance can tell that from a
small mistake. So a result that strays is computed again with nothing rounded, and it is that which must be close.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from opreg.calls import thread
from opreg.config import CONFIG
from opreg.decorators import registry
from opreg.decorators.golden import run_golden
from opreg.launch import host_tensor, map_tensors, read, tensors_in
from opreg.ops.host.conversion import as_array
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.tensor import Array, DataType, Tensor, quantize, spread_of
from opreg.tensor.storage import every_shard, shard
from opreg.testing.closeness import TOLERANCES, difference
from opreg.testing.effects import Effects
from opreg.testing.trials import Outcome, Trial, ideally

NUDGE = 2**-19  # of the inputs, to learn how far float32's own rounding moves a result
MAX_CARD_ERROR = 2**-3  # of an op's own `card_kernel`, over a whole output


def golden_fault(
    trial: Trial, outcome: Outcome, effects: Effects, rtol: float | None, atol: float | None
) -> str | None:
    for place, on_device, expected in _goldens(trial, outcome):
        found = difference(on_device(outcome.result), expected, rtol=rtol, atol=atol)
        if found and rtol is None and atol is None:
            found = _unless_rounding(found, trial, outcome, effects, on_device, expected)
        if found:
            return f"{place}{found}; mend the kernel or the golden, or set check_rtol= and check_atol="
    return None


def _goldens(trial: Trial, outcome: Outcome) -> Iterator[tuple[str, Callable[[Any], Any], Any]]:
    """For each device: its name, what takes its part of a result, and the golden of its part of the arguments."""
    arguments = trial.operation.received(*trial.arguments(trial.values))
    spreads = [spread for tensor in (*outcome.outputs, *trial.values) if (spread := spread_of(tensor))]
    for coord in spreads[0].coords if spreads else [None]:

        def array(tensor: Tensor, coord: Any = coord) -> Array:
            return shard(read(tensor), coord)

        def on_device(result: Any, array: Callable[[Tensor], Array] = array) -> Any:
            return map_tensors(lambda tensor: host_tensor(tensor.spec, array(tensor)), result)

        expected = run_golden(trial.operation, *map_tensors(lambda tensor: array(tensor).copy(), arguments))
        yield "" if coord is None else f"device {tuple(coord)}: ", on_device, expected


def _unless_rounding(
    found: str, trial: Trial, outcome: Outcome, effects: Effects, on_device: Callable[[Any], Any], expected: Any
) -> str | None:
    """`None` if the fault `found` is only that of rounding, and otherwise what to report."""
    random = np.random.default_rng(0)

    def nudged(array: Array, tensor: Tensor) -> Array:
        return array * (1 + NUDGE * random.uniform(-1, 1, array.shape)) if tensor.dtype.is_float else array

    with ideally():
        try:
            results = [on_device(trial.run().result)]
        except Exception:
            return found
        multiplies = any(isinstance(each, Arithmetic) for each in thread.skipped)
        with suppress(Exception):  # it may want whole numbers
            results += [on_device(trial.with_values(nudged).run().result) for _ in range(3)]
    if not multiplies and _narrows(trial, outcome, effects):
        return found
    overflows = multiplies and any(np.abs(array).max(initial=0) > 2**60 for array in _arrays(trial.values))
    versions = iter(
        zip(tensors_in([on_device(outcome.result)]), *(tensors_in([each]) for each in results), strict=True)
    )
    has_card_kernel = CONFIG.card_arithmetic and _has_own_card_kernel(effects)

    def as_close_as_it_may_be(got: Any, want: Any) -> Any:
        """`got`, with the golden's value in each element that is close to that."""
        if isinstance(got, list | tuple) and isinstance(want, list | tuple) and len(got) == len(want):
            return list(map(as_close_as_it_may_be, got, want))
        if not isinstance(got, Tensor):
            return got
        real, ideal, *others = (np.asarray(read(each), np.float64) for each in next(versions))
        if not got.dtype.is_float or want is None or (want := as_array(want).astype(np.float64)).shape != ideal.shape:
            return got
        if has_card_kernel and np.linalg.norm(real - ideal) > MAX_CARD_ERROR * np.linalg.norm(ideal):
            return real.astype(np.float32)
        is_close = np.abs(ideal - want) <= _allowance(want, ideal, others, got.dtype)
        is_finite = np.isfinite(ideal) & np.isfinite(want.astype(np.float32))
        is_close |= overflows & ~is_finite  # the order of a sum decides
        return np.where(is_close, want, ideal).astype(np.float32)

    with np.errstate(all="ignore"):
        left = difference(as_close_as_it_may_be(results[0], expected), expected)
    return left and f"{found} (rounding and math fidelity do not explain that)"


def _allowance(want: Array, ideal: Array, others: list[Array], dtype: DataType) -> Array:
    rtol, atol = min(TOLERANCES[dtype], TOLERANCES[DataType.BFLOAT16])
    moves = np.nan_to_num(np.abs(np.array([ideal, *others]) - ideal), nan=0).max(0)
    return np.asarray(atol + rtol * np.abs(want) + 4 * (moves + (np.median(moves) if moves.size else 0)))


def _narrows(trial: Trial, outcome: Outcome, effects: Effects) -> bool:
    """Whether the call makes a tensor with fewer bits than any that it takes or gives."""
    visible = [each.dtype.bits for each in (*trial.tensors, *outcome.outputs) if each.dtype.is_float]
    return any(spec.dtype.is_float and spec.dtype.bits < min(visible, default=0) for spec in effects.made)


def _has_own_card_kernel(effects: Effects) -> bool:
    names = [launch.call.name for launch in effects.launches if launch.plan.card_kernel and launch.call]
    return any(name in registry.origins and not registry.origins[name].is_built_in for name in names)


def _arrays(tensors: list[Tensor]) -> Iterator[Array]:
    return (np.asarray(array) for tensor in tensors for array in every_shard(read(tensor)))


def unrounded_output(outcome: Outcome) -> str | None:
    for slot, tensor in enumerate(outcome.outputs):
        for array in () if tensor.dtype.is_block_float else _arrays([tensor]):
            if not np.array_equal(array, quantize(array, tensor.dtype), equal_nan=True):
                return f"output {slot}: its kernel computes new values, so launch it without rounded=True"
    return None
