"""An op's gradient against finite differences.

One argument at a time takes small steps in a random direction, with nothing rounded. Five points give each output
element's slope, and a bound on that slope's error which is large beside a kink or a pole. For any cotangent, the vjp's
product with the direction must equal the cotangent's product with the slopes. Cotangents are chosen so that those
products have no terms that cancel, and so that each element counts as much as its slope can be trusted.
"""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg import gradients
from opreg.calls import PACKAGE
from opreg.decorators import registry
from opreg.errors import OpError
from opreg.launch import host_tensor, lifetime, map_tensors, read, tensors_in, upload
from opreg.tensor import Array, Shards, Spread, Tensor, TensorSpec, full_spread_of, hold
from opreg.tensor.storage import shard
from opreg.testing.effects import Effects
from opreg.testing.trials import Outcome, Trial, ideally, on_host, raised

STEPS = (2**-8, 2**-5, 2**-11, 2**-7)  # of each element's size. They are tried until one shows that the vjp is right.
RTOL = 0.005
SHARP = 0.02  # a try shows that only if it would have seen an error of this size


class _Verdict(NamedTuple):
    fault: str | None = None
    is_sharp: bool = False


def gradient_fault(trial: Trial, outcome: Outcome, effects: Effects, constants: Collection[str]) -> str | None:
    """`constants` are the parameters that are not differentiated."""
    is_own = trial.operation.vjp is not None
    is_in_place = effects.written or any(each is None for each in outcome.inputs)
    if trial.is_random or is_in_place or not (is_own or _calls_a_users_rule(effects)):
        return None
    trial = _with_distinct_tensors(trial)
    for place, tensor in enumerate(trial.tensors):
        if not _varies(tensor) or (name := trial.name_of(tensor)) in constants:
            continue
        try:
            with trial.draining():
                found = _fault_by(trial, place, is_own)
        except Exception as error:
            found = raised(error) if is_own and not _is_refusal(error) else None
        if found:
            return (
                f"by {name}, {found}; mend the vjp, which gives a slot for each tensor argument in order, with that "
                f"argument's shape, or if it is meant to differ pass check_skip='gradient:{name}'"
            )
    return None


def _calls_a_users_rule(effects: Effects) -> bool:
    calls = list(effects.calls)
    for call in calls:
        calls += filter(None, [call.parent])
    operations = filter(None, map(registry.operations.get, {call.name for call in calls}))
    return any(not each.origin.is_built_in and each.vjp for each in operations)


def _with_distinct_tensors(trial: Trial) -> Trial:
    """A tensor that is given twice has two gradients."""
    if len(tensors_in((trial.args, trial.kwargs))) == len(trial.tensors):
        return trial

    def copy(tensor: Tensor) -> Tensor:
        return on_host(tensor) if tensor.device() is None else upload(on_host(tensor), tensor.device(), tensor.spec)

    return Trial.of(trial.operation, *map_tensors(copy, (trial.args, trial.kwargs)))


def _varies(tensor: Tensor) -> bool:
    return tensor.device() is not None and tensor.dtype.is_float and tensor.spec.volume > 0


def _is_refusal(error: Exception) -> bool:
    """Whether the rule itself says that this call has no gradient."""
    is_own = not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(PACKAGE)
    is_said = type(error) is OpError and (is_own or re.search(r"\bno gradient\b", str(error)) is not None)
    return is_said or isinstance(error, NotImplementedError)


@attrs.frozen
class _Function:
    """The op's float outputs as a function of one argument. Arrays have a row for each device."""

    trial: Trial
    copies: list[Tensor]
    place: int

    def __call__(self, x: Tensor) -> list[Tensor]:
        result = self.trial.call(*self.copies[: self.place], x, *self.copies[self.place + 1 :])
        return list(filter(_varies, tensors_in([result])))

    def at(self, point: Array) -> Array:
        return _flat(self(_like(self.copies[self.place], point)))

    def linearized(self, x: Tensor) -> tuple[list[Tensor], Callable[[Array], Array]]:
        outputs, pull_back = gradients.vjp(self, x)
        ends = np.cumsum([len(full_spread_of(each).coords) * each.spec.volume for each in outputs])

        def gradient(cotangent: Array) -> Array:
            return _flat(pull_back(list(map(_like, outputs, np.split(cotangent, ends[:-1])))))

        return outputs, gradient


def _flat(tensors: Sequence[Tensor]) -> Array:
    """Every element on every device."""
    parts = [shard(values, coord) for x in tensors for values in [read(x)] for coord in full_spread_of(x).coords]
    return np.concatenate(parts, axis=None, dtype=np.float64)


def _like(tensor: Tensor, flat: Array) -> Tensor:
    spec: TensorSpec = tensor.spec
    spread: Spread = full_spread_of(tensor)
    parts = (hold(part, spec.dtype) for part in flat.reshape(-1, *spec.dims))
    return upload(host_tensor(spec, Shards(zip(spread.coords, parts, strict=True)), spread), tensor.device(), spec)


def _fault_by(trial: Trial, place: int, is_own: bool) -> str | None:
    function = _Function(trial, trial.copies(), place)
    outputs, gradient = function.linearized(function.copies[place])  # once as a program would, which must not fail
    if not outputs:
        return None
    gradient(np.ones_like(_flat(outputs)))
    del function, outputs, gradient
    random, faults = np.random.default_rng(place), []

    def tamed(array: Array, tensor: Tensor) -> Array:
        """No step could be seen beside an extreme value."""
        size = np.abs(array)
        is_extreme = tensor.dtype.is_float & ~((size < 2**20) & ((size > 2**-40) | (size == 0)))
        return np.where(is_extreme, np.copysign(random.uniform(0.5, 1, array.shape), array), array)

    with ideally():
        function = _Function(trial, trial.with_values(tamed).copies(), place)
        others = [each for each in function.copies if each is not function.copies[place] and _varies(each)]
        may_be_at_a_pole = not is_own or not all(_flat([each]).all() for each in others)
        for step in STEPS:
            try:
                with trial.draining():
                    verdict = _try(function, step, random, may_be_at_a_pole)
                    for device in trial.devices:
                        lifetime.synchronize(device)
            except Exception:  # the op need not take values that it was not given
                continue
            if verdict.fault:
                faults.append(verdict.fault)
            elif verdict.is_sharp:
                return None
    return faults[0] if faults[1:] else None  # one alone may be bad luck


def _try(function: _Function, step: float, random: np.random.Generator, may_be_at_a_pole: bool) -> _Verdict:
    given = _flat([tensor := function.copies[function.place]])
    shift = random.uniform(2**-8, 2**-4, given.size)  # off the ties and the round numbers, which is where kinks are
    point = np.where(given, given * (1 - shift), 8 * shift * _typical(given, 1)).astype(np.float32)
    outputs, gradient = function.linearized(_like(tensor, point))
    centre = _flat(outputs)
    signs = random.choice([-1.0, 1.0], point.size)
    delta = (point * (1 + step * signs * random.uniform(0.5, 1, point.size))).astype(np.float32) - point
    if may_be_at_a_pole or not (np.abs(centre) < 2**60).all():
        delta *= np.isfinite(gradient(np.ones_like(centre)))

    far_left, left, right, far_right = (function.at(point + count * delta) for count in (-2, -1, 1, 2))
    near, far = (right - left) / 2, (far_right - far_left) / 4
    bend = far_left - 4 * left + 6 * centre - 4 * right + far_right
    slope, doubt = (4 * near - far) / 3, np.abs(near - far) + np.abs(bend) + 2**-22 * np.abs(centre)
    is_sound = np.isfinite(doubt)
    slope, doubt = np.where(is_sound, slope, 0), np.where(is_sound, doubt, 0)

    sizes = [len(full_spread_of(each).coords) * each.spec.volume for each in outputs]
    slots, floor = np.repeat(range(len(outputs)), sizes), np.empty_like(slope)
    for slot in range(len(outputs)):
        own = slots == slot
        floor[own] = 0.2 * _typical(slope[own], _typical(delta, 1))
        doubt[own] = np.maximum(doubt[own], np.quantile(doubt[own], 0.6))  # noise can look smooth by chance
    weights = is_sound / (np.abs(slope) + 100 * doubt + floor)
    weights *= np.where(slope, np.sign(slope), random.choice([-1.0, 1.0], slope.size)) * 2.5 / _typical(weights, 1)

    for group in _groups(np.abs(slope) / floor, slots, is_sound):
        cotangent = np.zeros_like(weights)
        cotangent[group] = weights[group].astype(np.float32)
        terms = np.where(delta, gradient(cotangent) * delta, 0)
        got, expected = terms.sum(), cotangent @ slope
        allowed = np.abs(cotangent) @ (doubt + RTOL * (np.abs(slope) + floor)) + 1e-5 * np.abs(terms).sum()
        if not abs(got - expected) <= allowed < np.inf:
            ratio = f", which is {got / expected:.3g} times" if expected and got else ","
            return _Verdict(f"along a random direction the vjp gives {got:.5g}{ratio} where steps give {expected:.5g}")
    return _Verdict(is_sharp=not slope.any() or np.abs(weights) @ doubt <= SHARP * (weights @ slope))


def _typical(values: Array, default: Any) -> Any:
    sizes = np.sort(np.abs(values[values != 0]))
    return sizes[sizes.size * 2 // 3] if sizes.size else default


def _groups(steepness: Array, slots: Array, is_sound: Array) -> Iterator[Array]:
    """Sets of output elements, in each of which an error could hide among the rest."""
    sound = np.flatnonzero(is_sound)
    yield from filter(len, np.array_split(sound[np.argsort(steepness[sound])], 3))
    if sound.size > 3:
        yield sound[-1:]
    if slots[-1]:
        yield from filter(len, (sound[slots[sound] == slot] for slot in range(slots[-1] + 1)))
