"""Running a whole op body on the worker, and handing its results to tensors that the caller already has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, ContractError, OpError
from opreg.launch.arguments import map_tensors, tensors_in
from opreg.launch.calls import thread
from opreg.launch.kernels import device_of, type_name
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import fail
from opreg.tensor import Tensor, TensorSpec
from opreg.tensor.storage import FREED, Promise, Spoiled, Storage
from opreg.tensor.tensor import UnsettledTensor, wrap
from opreg.tensor.topology import joint_spread

Slots = Sequence[Tensor | None]


class _Unclaimed(Spoiled):
    def error(self) -> OpError:
        return ContractError("a pending() tensor is filled only if a create_async_output_tensors hook returns it")


_UNCLAIMED = _Unclaimed()


def pending(spec: TensorSpec | None = None) -> Tensor:
    """A tensor that the worker will fill, for a `create_async_output_tensors` hook to return.

    Asking for its shape waits. With `spec` it answers at once, and the real output is checked against that.
    """
    if spec is not None and not isinstance(spec, TensorSpec):
        raise ArgumentTypeError(f"pending takes a TensorSpec or nothing, got {type_name(spec)}")
    promise = Promise(cast(TensorSpec, spec), None)
    promise.value = _UNCLAIMED
    if spec is not None:
        return wrap(promise)
    tensor = object.__new__(UnsettledTensor)
    tensor._drops, tensor._storage = None, promise
    return tensor


def is_unsettled(tensor: Tensor) -> bool:
    """Whether asking for the spec would wait, or would raise a worker's error."""
    storage = tensor._storage
    if type(tensor) is not UnsettledTensor or not isinstance(storage, Promise) or storage.device is None:
        return False
    return storage.stamp > storage.device.queue.settled or storage.base is None


def home_of(args: Sequence[Any], kwargs: dict[str, Any]) -> MeshDevice | None:
    """The device whose worker should run a body with these arguments, or `None` to run it here."""
    values = [*args, *kwargs.values()]
    tensors = [tensor for tensor in tensors_in(values) if tensor._storage.device is not None]
    device = device_of(tensors) if tensors else next((each for each in values if isinstance(each, MeshDevice)), None)
    return None if device is None or thread.queue is device.queue or (taps and tap_of(device)) else device


def check_kept(promised: Sequence[Storage | None], results: Slots) -> None:
    """Hold a body's results to what its hook said they would be."""
    if len(results) != len(promised):
        raise ContractError(f"the body returned {len(results)} outputs, and its hook promised {len(promised)}")
    for slot, (promise, result) in enumerate(zip(promised, results, strict=True)):
        if promise is None or result is None:
            if promise is not None or result is not None:
                got, wanted = ("None", "a tensor") if result is None else ("a tensor", "None")
                raise ContractError(f"output slot {slot}: the body returned {got}, and its hook promised {wanted}")
        elif promise.spec is not None and promise.spec is not result.spec:
            raise ContractError(
                f"output slot {slot}: the body returned {result.spec}, and its hook promised {promise.spec}"
            )


def launch_body(
    body: Callable[..., Slots], args: Sequence[Any], kwargs: dict[str, Any], promised: Slots, device: MeshDevice
) -> None:
    """Queue `body(*args, **kwargs)`. Each pending tensor in `promised` becomes the result in its slot."""
    queue = device.queue
    task = _Body(body, device, promised)
    with queue.lock:
        device.check_open()
        task.arguments = map_tensors(task.borrow, args), map_tensors(task.borrow, kwargs)
        known = [tensor._storage for tensor in task.borrowed if type(tensor) is Tensor]
        spread = joint_spread(storage.spread for storage in known) if len(device.coords) > 1 else None
        mine = [tensor for tensor in promised if tensor is not None and tensor._storage.value is _UNCLAIMED]
        for tensor in mine:
            promise = tensor._storage
            promise.device, promise.spread, promise.call, promise.value = device, spread, task.call, None
            tensor._drops = queue.drops
            task.promises.append(promise)
        finish = queue.defer(task, sum(storage.spec.host_bytes for storage in known))
        for promise in task.promises:
            cast(Promise, promise).stamp = queue.stamp
    if finish is not None:
        finish()


class _Body:
    """The task of an auto-launched call."""

    def __init__(self, body: Callable[..., Slots], device: MeshDevice, promised: Slots) -> None:
        self.body = body
        self.device = device
        self.call = thread.call
        self.outputs = [None if tensor is None else tensor._storage for tensor in promised]
        self.promises: list[Storage] = []  # the outputs that are not the caller's own tensors
        self.borrowed: list[Tensor] = []
        self.arguments: tuple[Sequence[Any], dict[str, Any]] = (), {}

    def borrow(self, tensor: Tensor) -> Tensor:
        """A view for the body to use, so that the program's own tensor is dropped when the program drops it."""
        storage = tensor._storage
        if storage.device is None:
            return tensor
        view = storage.view(storage.spec, storage.spread)
        borrowed = wrap(view, self.device.queue.body_drops)
        if type(tensor) is UnsettledTensor:
            borrowed.__class__ = UnsettledTensor
        self.borrowed.append(borrowed)
        return borrowed

    def run(self) -> None:
        outer, thread.call = thread.call, self.call
        try:
            self._adopt(self._results())
        except BaseException as error:
            fail(error, self.call, [output for output in self.outputs if output is not None], self.device)
        finally:
            thread.call = outer
            self.arguments, self.borrowed = ((), {}), []

    def _results(self) -> Slots:
        for tensor in self.borrowed:
            view = tensor._storage
            if isinstance(value := view.root.value, Spoiled):
                raise value.error()
            if type(tensor) is UnsettledTensor and view.base is not None:
                tensor.spec = view.spec = view.base.spec
                view.spread = view.base.spread
                tensor.__class__ = Tensor  # type: ignore[assignment]
        args, kwargs = self.arguments
        return self.body(*args, **kwargs)

    def _adopt(self, results: Slots) -> None:
        check_kept(self.outputs, results)
        kept = []
        for slot, (output, tensor) in enumerate(zip(self.outputs, results, strict=True)):
            if output is None or tensor is None:
                continue
            result = tensor._storage
            root = result.root
            if result.device is not self.device:
                raise ContractError(
                    f"output slot {slot} must be on {self.device}, not on {result.device or 'the host'}"
                )
            if root.value is FREED:
                raise ContractError(f"output slot {slot} was deallocated before the body returned it")
            if output in self.promises:
                kept.append((output, result, root))
            elif output.root is not root:
                raise ContractError(f"output slot {slot} is not the existing tensor that the hook promised")
        for output, result, root in kept:
            if output.spec is None:
                output.spec, output.spread = result.spec, result.spread
            output.base = root
            root.owners += 1
