"""An op's gradient against finite differences, one argument at a time and with nothing rounded."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Collection, Sequence

import attrs
import numpy as np

from opreg import gradients
from opreg.calls import PACKAGE
from opreg.decorators import registry
from opreg.errors import OpError, OutOfMemoryError
from opreg.launch import host_tensor, map_tensors, read, tensors_in, upload
from opreg.tensor import Array, Shards, Tensor, full_spread_of, hold
from opreg.tensor.seam import ttnn
from opreg.tensor.storage import shard
from opreg.testing.effects import Effects
from opreg.testing.slopes import vjp_fault
from opreg.testing.trials import Outcome, Trial, ideally, on_host, raised


def gradient_fault(trial: Trial, outcome: Outcome, effects: Effects, constants: Collection[str]) -> str | None:
    """`constants` are the parameters that are not differentiated."""
    is_own = trial.operation.vjp is not None
    has_floats = any(each.dtype.is_float and each.spec.volume for each in outcome.outputs)
    if trial.is_random or not has_floats or not (is_own or _calls_a_users_rule(effects)):
        return None
    is_in_place = bool(effects.written) or any(each is None for each in outcome.inputs)
    trial = _with_distinct_tensors(trial)
    for place, tensor in enumerate(trial.tensors):
        if not _varies(tensor) or (name := trial.name_of(tensor)) in constants:
            continue
        try:
            found = _fault_by(trial, place, is_own, is_in_place)
        except Exception as error:
            found = raised(error) if is_own and not _is_refusal(error) else None
        trial.drain()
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
    """Whether the rule itself says that this call has no gradient, or the check's own copies leave it no room."""
    is_own = not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(PACKAGE)
    is_said = type(error) is OpError and (is_own or re.search(r"\bno gradient\b", str(error)) is not None)
    return is_said or isinstance(error, NotImplementedError | OutOfMemoryError)


def _fault_by(trial: Trial, place: int, is_own: bool, is_in_place: bool) -> str | None:
    function = _Function(trial, trial.copies(), place, is_in_place)
    centre, _, gradient = function.linearized(_flat([function.copies[place]]))
    gradient(np.ones_like(centre))  # as a program would, which must not fail
    del function, gradient
    random = np.random.default_rng(0)

    def tamed(array: Array, tensor: Tensor) -> Array:
        """No step could be seen beside an extreme value."""
        size = np.abs(array)
        is_extreme = ~((size < 2**20) & ((size > 2**-40) | (size == 0)))
        ordinary = np.copysign(random.uniform(0.5, 1, array.shape), array)
        return np.where(is_extreme, ordinary, array) if tensor.dtype.is_float else array

    with ideally():
        copies = trial.with_values(tamed).copies()
        has_zeros = not all(_flat([each]).all() for each in copies if each is not copies[place] and _varies(each))
        return vjp_fault(_Function(trial, copies, place, is_in_place), _flat([copies[place]]), has_zeros or not is_own)


@attrs.frozen
class _Function:
    """The op's float outputs as a function of one argument."""

    trial: Trial
    copies: list[Tensor]
    place: int
    is_in_place: bool

    def __call__(self, x: Tensor) -> list[Tensor]:
        given = [*self.copies[: self.place], x, *self.copies[self.place + 1 :]]
        result = self.trial.call(*[ttnn.clone(each) if self.is_in_place and each.device() else each for each in given])
        return list(filter(_varies, tensors_in([result])))

    def at(self, point: Array) -> Array:
        return _flat(self(_like(self.copies[self.place], point)))

    def linearized(self, point: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        outputs, pull_back = gradients.vjp(self, _like(self.copies[self.place], point))
        sizes = [len(full_spread_of(each).coords) * each.spec.volume for each in outputs]

        def gradient(cotangent: Array) -> Array:
            return _flat(pull_back(list(map(_like, outputs, np.split(cotangent, np.cumsum(sizes)[:-1])))))

        return _flat(outputs), np.repeat(range(len(sizes)), sizes), gradient


def _flat(tensors: Sequence[Tensor]) -> Array:
    """Every element on every device."""
    parts = [shard(values, coord) for x in tensors for values in [read(x)] for coord in full_spread_of(x).coords]
    return np.concatenate(parts, axis=None, dtype=np.float64)


def _like(tensor: Tensor, flat: Array) -> Tensor:
    spec, spread = tensor.spec, full_spread_of(tensor)
    parts = (hold(part, spec.dtype) for part in flat.reshape(-1, *spec.dims))
    return upload(host_tensor(spec, Shards(zip(spread.coords, parts, strict=True)), spread), tensor.device(), spec)
