"""A call that can be made again and again on fresh copies of its arguments, and what it did each time."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import attrs
import numpy as np

from opreg import verdicts
from opreg.config import manage_config
from opreg.decorators import Operation
from opreg.decorators.golden import without_queue
from opreg.decorators.operation import Args, Kwargs
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch import download, host_tensor, lifetime, map_tensors, shadows, tensors_in, upload
from opreg.launch.buffers import stored, stored_padding
from opreg.tensor import Array, Held, Stored, Tensor, hold, spread_of
from opreg.tensor.packed import frozen, widened
from opreg.tensor.storage import map_shards
from opreg.testing.closeness import difference
from opreg.trees import leaves


@attrs.frozen
class Outcome:
    """What one call did, with each tensor on the host.

    Attributes:
        inputs: Each tensor argument after the call, or `None` if it was freed.
        owners: For each output, the place among the inputs and then the outputs of the first that shares its memory.
    """

    result: Any
    inputs: list[Tensor | None]
    owners: list[int]

    @property
    def outputs(self) -> list[Tensor]:
        return tensors_in([self.result])


@attrs.frozen(eq=False)
class Trial:
    """An op and its arguments.

    Attributes:
        tensors: The distinct tensors among the arguments. They are the caller's, and no op is ever given them.
        values: A host tensor for each of those, which is what its copies hold.
        is_random: Two calls are expected to agree only in their specs.
    """

    operation: Operation
    args: Args
    kwargs: Kwargs
    tensors: list[Tensor]
    values: list[Tensor]
    devices: list[MeshDevice]
    is_random: bool = False

    @staticmethod
    def of(operation: Operation, args: Args, kwargs: Kwargs) -> Trial:
        tensors = list({id(tensor): tensor for tensor in tensors_in((args, kwargs))}.values())
        homes = [tensor.device() for tensor in tensors] + leaves(MeshDevice, (args, kwargs))
        devices = [device for device in dict.fromkeys(homes) if device is not None]
        return Trial(operation, args, kwargs, tensors, list(map(on_host, tensors)), devices)

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that were given, by their parameters' names."""
        return self.operation.signature.bind(*self.args, **without_queue(self.operation, self.kwargs)).arguments

    def name_of(self, tensor: Tensor) -> str:
        return next(name for name, value in self.parameters.items() if id(tensor) in map(id, tensors_in([value])))

    def with_values(self, change: Callable[[Array, Tensor], Array]) -> Trial:
        """The same call, with `change(array, tensor)` in each device tensor."""

        def changed(tensor: Tensor, host: Tensor) -> Tensor:
            values = map_shards(lambda held: hold(change(widened(held), tensor), tensor.dtype), stored(host))
            return host if tensor.device() is None else holding(host, values)

        return attrs.evolve(self, values=list(map(changed, self.tensors, self.values)))

    def copies(self) -> list[Tensor]:
        """They share no array with the caller's, which a kernel could change in spite of its being read-only."""

        def own(held: Held) -> Held:
            return frozen(held.copy()) if isinstance(held, np.ndarray) else held

        hosts = [holding(host, map_shards(own, stored(host))) for host in self.values]
        return [
            host if (device := self.home_of(tensor)) is None else upload(host, device, tensor.spec)
            for tensor, host in zip(self.tensors, hosts, strict=True)
        ]

    def home_of(self, tensor: Tensor) -> MeshDevice | None:
        """Where the copies of `tensor` go: its own device, unless the trial has been moved to another."""
        device = tensor.device()
        return device if device is None or device in self.devices else self.devices[0]

    def arguments(self, copies: Sequence[Tensor]) -> tuple[Args, Kwargs]:
        """A snapshot of the arguments, with `copies` for the tensors."""
        by_id = dict(zip(map(id, self.tensors), copies, strict=True))
        args, kwargs = map_tensors(lambda tensor: by_id[id(tensor)], (self.args, self.kwargs))
        return args, kwargs

    def call(self, *copies: Tensor) -> Any:
        args, kwargs = self.arguments(copies)
        return self.operation(*args, **kwargs)

    def run(self, call: Callable[..., Any] | None = None) -> Outcome:
        """Make the call, or `call(*copies)` in its place, and wait for it. It leaves no error behind on a device."""
        with self.draining():
            copies = self.copies()
            result = (call or self.call)(*copies)
            on_the_host = map_tensors(on_host, result)
            for device in self.devices:
                lifetime.synchronize(device)
            roots = [tensor._storage.root for tensor in (*copies, *tensors_in([result]))]
            inputs = [on_host(tensor) if tensor.is_allocated() else None for tensor in copies]
            return Outcome(on_the_host, inputs, list(map(roots.index, roots[len(copies) :])))

    @contextmanager
    def draining(self) -> Iterator[None]:
        """If the block raises, forget the errors that its other work leaves on the worker."""
        try:
            yield
        except Exception:
            self.drain()
            raise

    def drain(self) -> None:
        for device in self.devices:
            with suppress(OpError):
                lifetime.synchronize(device)

    def mismatch(self, got: Outcome, expected: Outcome) -> str | None:
        """How two calls differ: in their outputs, in what they left in their inputs, or in what shares memory."""
        specs = [[tensor.spec for tensor in each.outputs] for each in (got, expected)]
        if specs[0] != specs[1]:
            return f"got {specs[0]}, expected {specs[1]}"
        names = [*map(self.name_of, self.tensors), *(f"output {slot}" for slot in range(len(got.outputs)))]
        pairs = list(zip(names, [*got.inputs, *got.outputs], [*expected.inputs, *expected.outputs], strict=True))
        for name, one, other in () if self.is_random else pairs[::-1]:
            if found := inequality(one, other):
                return f"{name}: {found}"
        for name, owner, usual in zip(names[len(got.inputs) :], got.owners, expected.owners, strict=True):
            if owner != usual:
                return f"{name} is in the memory of {names[owner]} in one call, and of {names[usual]} in the other"
        return None


def inequality(one: Tensor | None, other: Tensor | None) -> str | None:
    """How two host tensors differ, if at all."""
    got, expected = (None if tensor is None else stored(tensor) for tensor in (one, other))
    is_same = isinstance(got, np.ndarray) and isinstance(expected, np.ndarray) and np.array_equal(got, expected)
    return None if is_same else difference(one, other, rtol=0, atol=0)


def on_host(tensor: Tensor) -> Tensor:
    return holding(tensor, stored(tensor)) if tensor.device() is None else download(tensor)


def holding(tensor: Tensor, values: Stored) -> Tensor:
    """A host tensor like `tensor`, with these values."""
    return host_tensor(tensor.spec, values, spread_of(tensor), stored_padding(tensor))


def other_values(array: Array, tensor: Tensor) -> Array:
    """Values that an op is likely to take if it takes these: moved along by one, and nearer to zero."""
    moved = np.roll(array, 1)
    return (moved / 2 if array.any() else moved + 0.5) if tensor.dtype.is_float else moved // 2


@contextmanager
def settings(**values: object) -> Iterator[None]:
    with ExitStack() as undo:
        for name, value in values.items():
            undo.enter_context(manage_config(name, value))
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """For the calls that the user did not write, which should not warn, be logged or be compared."""
    warned = set(verdicts.warned_lines)
    with warnings.catch_warnings(action="ignore"), settings(enable_comparison_mode=False, enable_logging=False):
        try:
            yield
        finally:
            verdicts.warned_lines &= warned


@contextmanager
def ideally() -> Iterator[None]:
    """Have this thread run every call itself, in plain float32: no format rounds, and no product drops a bit."""
    # Plans are cached by the settings. The name, which is otherwise unused, keeps these apart from the program's.
    with shadows.arithmetic(ideal=True), settings(synchronous=True, report_name="ideal"):
        yield


def raised(error: Exception) -> str:
    return f"it raised {type(error).__name__}: {error}"
