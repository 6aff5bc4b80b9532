"""Running a whole op body on the worker, and handing its results to tensors that the caller already has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Protocol, cast

from opreg.calls import thread
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, ContractError, OpError, type_name
from opreg.launch.arguments import map_tensors, tensors_in
from opreg.launch.kernels import launch_op
from opreg.launch.operands import device_of
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import fail
from opreg.tensor import Array, Spread, Tensor, TensorSpec
from opreg.tensor.seam import ttnn
from opreg.tensor.storage import FREED, Spoiled, Storage
from opreg.tensor.tensor import UnsettledTensor, wrap
from opreg.tensor.topology import joint_spread, listed
from opreg.trees import Reach, leaves

Slots = Sequence[Tensor | None]


class _Unclaimed(Spoiled):
    def error(self) -> OpError:
        return ContractError("a pending() tensor is filled only if a create_async_output_tensors hook returns it")


_UNCLAIMED = _Unclaimed()
_new = object.__new__


def pending(spec: TensorSpec | None = None) -> Tensor:
    """A tensor that the worker will fill, for a `create_async_output_tensors` hook to return.

    Asking for its shape waits. With `spec` it answers at once, and the real output is checked against that.
    """
    if spec is not None and not isinstance(spec, TensorSpec):
        raise ArgumentTypeError(f"pending takes a TensorSpec or nothing, got {type_name(spec)}")
    promise = Storage(spec, None)  # type: ignore[arg-type]  # the worker fills in a missing spec
    promise.value = _UNCLAIMED
    if spec is not None:
        return wrap(promise)
    tensor = _new(UnsettledTensor)
    tensor._storage = promise
    return tensor


def has_no_spec(tensor: Tensor) -> bool:
    """Wait for a pending tensor's spec, and say whether its call failed before there was one."""
    storage = tensor._storage
    if type(tensor) is not UnsettledTensor or storage.device is None:
        return False
    if storage.stamp > storage.device.queue.settled:
        storage.device.queue.wait(storage.device)
    return storage.base is None


def run_apart(body: Callable[[], Slots], promised: Sequence[Storage | None]) -> Slots:
    """Run an auto-launched body on this thread, and treat its results as the worker would."""
    outer = thread.written
    written = thread.written = []
    try:
        return _kept(promised, body())
    finally:
        thread.written = outer
        if outer is not None:
            outer += written


def _kept(promised: Sequence[Storage | None], results: Slots) -> Slots:
    """A body's results, held to what its hook promised, and with a copy for each that is not the body's own.

    The caller already holds separate tensors for them. If the body hands back an input, or one result in two slots,
    writing to one of those tensors must not change the other. A tensor that the body wrote into, or that its hook
    promised, is meant to be shared.
    """
    if len(results) != len(promised):
        raise ContractError(f"the body returned {len(results)} outputs, and its hook promised {len(promised)}")
    call, seen = thread.call, []
    for slot, tensor in enumerate(results):
        promise = promised[slot]
        if promise is None or tensor is None:
            if promise is not None or tensor is not None:
                got, wanted = ("None", "a tensor") if tensor is None else ("a tensor", "None")
                raise ContractError(f"output slot {slot}: the body returned {got}, and its hook promised {wanted}")
            continue
        if promise.spec is not None and promise.spec is not tensor.spec:
            raise ContractError(
                f"output slot {slot}: the body returned {tensor.spec}, and its hook promised {promise.spec}"
            )
        root = storage if (storage := tensor._storage).base is None else storage.root
        if root in seen or (maker := root.call) is None or not (maker.parent is call or maker.is_within(call)):
            shared = [each.root for each in (*promised, *(thread.written or ())) if each is not None]
            if root not in shared and root.device is not None and tensor.is_allocated():
                results = [*results[:slot], _copy(tensor), *results[slot + 1 :]]
        seen.append(root)
    return results


def _copy(tensor: Tensor) -> Tensor:
    if taps and (tap := tap_of(tensor.device())) and tap.copies_by_op:
        return cast(Tensor, ttnn.clone(tensor))
    return launch_op(_same, [tensor], tensor.spec, rounded=True)


def _same(values: Array) -> Array:
    return values


def home_of(args: Sequence[Any], kwargs: dict[str, Any]) -> MeshDevice | None:
    """The device whose worker should run a body with these arguments, or `None` to run it here."""
    device = args[0]._storage.device if args and isinstance(args[0], Tensor) else None
    if device is None:
        values = [*args, *kwargs.values()]
        devices = [tensor._storage.device for tensor in tensors_in(values)] + values
        device = next((each for each in devices if isinstance(each, MeshDevice)), None)
    return None if device is None or thread.queue is device.queue or (taps and tap_of(device)) else device


class Launchable(Protocol):
    """What the worker needs of an op."""

    def run_body(self, args: Any, kwargs: dict[str, Any]) -> Slots: ...

    def destinations(self, args: Any, kwargs: dict[str, Any], *, surely: bool) -> list[Tensor]: ...


class Body:
    """The task of an auto-launched call: each pending tensor that the caller has becomes the result in its slot."""

    __slots__ = ("args", "borrowed", "bytes", "call", "device", "kwargs", "op", "outputs")
    args: list[Any]

    def __init__(self, op: Launchable, device: MeshDevice) -> None:
        self.op = op
        self.device = device
        self.call = thread.call
        self.borrowed: list[Tensor] = []
        self.bytes = 0
        self.outputs: list[Storage | None] = []

    def launch(self, args: Sequence[Any], kwargs: dict[str, Any], promised: Slots) -> None:
        try:
            if (finish := self._submit(args, kwargs, promised)) is not None:
                finish()
        except BaseException:
            self.device.queue.worker.end_turn()
            raise

    def _submit(self, args: Sequence[Any], kwargs: dict[str, Any], promised: Slots) -> Callable[[], object] | None:
        device, borrow = self.device, self._borrow
        queue = device.queue
        with queue.lock:
            try:
                self.args = []
                for each in args:
                    self.args.append(borrow(each) if isinstance(each, Tensor) else map_tensors(borrow, each))
                self.kwargs = map_tensors(borrow, kwargs) if kwargs else kwargs
                if device.closed:
                    device.check_open()
                spread = self._spread() if len(device.coords) > 1 else None
            except OpError:
                self._return_borrowed()
                device_of([each for each in tensors_in((args, kwargs)) if each._storage.device is not None], device)
                raise
            stamp, whole_on = queue.stamp + 1, device if len(device.coords) == 1 else None
            for tensor in promised:
                if tensor is None:
                    self.outputs.append(None)
                    continue
                output = tensor._storage
                if output.value is _UNCLAIMED:
                    output.device, output.whole_on, output.call = device, whole_on, self.call
                    output.spread = output.input_spread = spread
                    output.value, output.stamp = None, stamp
                    tensor.__del__ = MethodType(queue.note_drop, output)
                elif output.stamp == stamp:
                    self._return_borrowed()
                    slots = f"{self.outputs.index(output)} and {len(self.outputs)}"
                    raise ContractError(f"the hook put one pending() tensor in slots {slots}; make one for each")
                self.outputs.append(output)
            return queue.defer(self, self.bytes)

    def _borrow(self, tensor: Tensor) -> Tensor:
        """A twin for the body to use, so that the program's own tensor is dropped when the program drops it."""
        storage = tensor._storage
        if storage.whole_on is not self.device:
            if storage.device is None:
                return tensor
            try:
                device_of([tensor], self.device)
            except OpError:
                if id(tensor) in map(id, leaves(Tensor, thread.arguments[:2], Reach.CONTAINERS)):
                    raise
                return tensor  # a record, such as a model's, may hold tensors that the body never uses
        twin = _new(Tensor)
        twin._storage, twin.__del__ = storage, MethodType(self.device.queue.note_body_drop, storage)
        storage.owners += 1
        if type(tensor) is Tensor:
            twin.spec = tensor.spec
            self.bytes += tensor.spec.host_bytes
        else:
            twin.spec = None  # type: ignore[assignment]  # until the worker gets here
        self.borrowed.append(twin)
        return twin

    def _return_borrowed(self) -> None:
        for twin in self.borrowed:
            del twin.__del__
            twin._storage.owners -= 1

    def _spread(self) -> Spread | None:
        """The devices that the inputs are on, which is where the outputs are taken to be until the body has run.

        An input whose own body has yet to run has only such a guess, so it is left out if it disagrees with the rest.
        """
        known = joint_spread(twin._storage.spread for twin in self.borrowed if twin.spec)
        unsettled = [twin._storage for twin in self.borrowed if not twin.spec]
        try:
            return joint_spread([known, *(promise.input_spread for promise in unsettled)])
        except OpError:
            return known

    def run(self) -> None:
        outer, queue = (thread.call, thread.written), self.device.queue
        thread.call, thread.written, queue.body = self.call, [], self
        try:
            self._run()
        except BaseException as error:
            fail(error, self.call, self._outputs_and_destinations(), self.device)
        finally:
            thread.call, thread.written = outer
            queue.body = None
            self.borrowed = []
            del self.args, self.kwargs

    def holds(self, tensor: Tensor) -> bool:
        """Whether the body was given this very tensor, or made it. Its values are then ready while the body runs."""
        if getattr(getattr(tensor, "__del__", None), "__func__", None) is not self.device.queue.note_body_drop:
            return False  # it is the program's
        maker = tensor._storage.call
        return bool(maker and self.call and maker.is_within(self.call)) or id(tensor) in map(id, self.borrowed)

    def _outputs_and_destinations(self) -> list[Storage]:
        """All that the program takes this call to have written."""
        destinations = self.op.destinations(self.args, self.kwargs, surely=True)
        storages = [*self.outputs, *(tensor._storage for tensor in destinations)]
        return [each for each in storages if each is not None and each.device is not None]

    def _run(self) -> None:
        """In a frame of its own, so that a traceback keeps none of these tensors."""
        for twin in self.borrowed:
            if twin.spec is None:
                storage = twin._storage
                if storage.base is None and isinstance(storage.value, Spoiled):
                    raise storage.value.error()
                twin.spec = storage.spec
        self._adopt(_kept(self.outputs, self.op.run_body(self.args, self.kwargs)))

    def _adopt(self, results: Slots) -> None:
        """Make each promise a view of its result, once all of them are known to be sound."""
        kept = []
        for slot, output in enumerate(self.outputs):
            tensor = results[slot]
            if output is None or tensor is None:
                continue
            root = result = tensor._storage
            if result.whole_on is not self.device or result.stamp:
                root = self._checked_root(slot, output, result)
            if output.stamp and output.call is self.call:  # and not a tensor of the caller's own
                kept.append((output, result, root))
            elif output.root is not root:
                raise ContractError(f"output slot {slot} is not the existing tensor that the hook promised")
        for output, result, root in kept:
            if output.spec is None:
                output.spec, output.spread = result.spec, result.spread
            if root.owners > 1:
                output.whole_on = None  # another tensor can deallocate it
            output.base = root
            root.owners += 1

    def _checked_root(self, slot: int, output: Storage, result: Storage) -> Storage:
        if result.device is not self.device:
            raise ContractError(f"output slot {slot} must be on {self.device}, not on {result.device or 'the host'}")
        if result.root.value is FREED:
            raise ContractError(f"output slot {slot} was deallocated before the body returned it")
        if result.spread is not None and output.spec is not None and not set(output.coords) <= set(result.coords):
            raise ContractError(
                f"output slot {slot} is on devices {listed(result.coords)}; "
                f"a promised spec puts it where the inputs are, on {listed(output.coords)}"
            )
        return result.root
