"""`launch_op`: queue a kernel, and get its outputs at once."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any, overload

from opreg.config import CONFIG
from opreg.device import Kernel, MeshDevice, MeshKernel, Program
from opreg.errors import ArgumentTypeError, ContractError, OpError
from opreg.launch.calls import Call, thread
from opreg.launch.closures import frozen
from opreg.launch.tasks import Launch
from opreg.tensor import Spread, Tensor, TensorSpec, spread_of
from opreg.tensor.storage import FREED, Spoiled, Storage
from opreg.tensor.tensor import wrap
from opreg.tensor.topology import joint_spread

AnyKernel = Kernel | Program | MeshKernel
Outs = Sequence[Tensor | None] | None
_new = object.__new__
_SPEC_TYPES = frozenset({TensorSpec, type(None)})


@overload
def launch_op(
    kernel: AnyKernel, inputs: Sequence[Tensor], specs: TensorSpec,
    *, device: MeshDevice | None = None, out: Tensor | Outs = None, rounded: bool = False,
) -> Tensor: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Sequence[Tensor], specs: tuple[TensorSpec, TensorSpec],
    *, device: MeshDevice | None = None, out: Outs = None, rounded: bool = False,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Sequence[Tensor], specs: tuple[TensorSpec, TensorSpec, TensorSpec],
    *, device: MeshDevice | None = None, out: Outs = None, rounded: bool = False,
) -> tuple[Tensor, Tensor, Tensor]: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Sequence[Tensor], specs: tuple[TensorSpec | None, ...],
    *, device: MeshDevice | None = None, out: Outs = None, rounded: bool = False,
) -> tuple[Any, ...]: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Sequence[Tensor], specs: list[TensorSpec] | list[TensorSpec | None],
    *, device: MeshDevice | None = None, out: Outs = None, rounded: bool = False,
) -> list[Any]: ...  # fmt: skip
def launch_op(
    kernel: AnyKernel,
    inputs: Sequence[Tensor],
    specs: TensorSpec | Sequence[TensorSpec | None],
    *,
    device: MeshDevice | None = None,
    out: Tensor | Outs = None,
    rounded: bool = False,
) -> Any:
    """Allocate tensors for `specs`, queue `kernel` to fill them, and return them in the form that `specs` has.

    The kernel takes one read-only array per input, of its logical shape: float32 for every float dtype. It returns one
    array per spec, and `None` where the spec is `None`. Each is checked against its spec and rounded to its dtype. On
    a mesh the kernel runs once for each device.

    Args:
        device: Where to run, if there is no input.
        out: Tensors to write into, in the form of `specs`; `None` in a slot allocates. The kernel may return a `Patch`
            for one, to change only a part.
        rounded: The kernel promises that it returns only values that the dtype has, as one that merely moves
            elements does. This saves a pass over them.
    """
    call = thread.call
    if call is None:
        frame = sys._getframe(1)
        call = Call("launch_op", frame.f_code, frame.f_lasti, None)
    if type(inputs) is not tuple and not isinstance(inputs, (list, tuple)):
        raise ContractError(f"launch_op takes its inputs as a list of tensors, got {type(inputs).__name__}")
    try:
        if device is None:
            device = inputs[0]._storage.device
        sources, plain = [], device is not None
        for tensor in inputs:
            source = tensor._storage
            sources.append(source)
            if source.plain is not device and not _is_plain_view(source, device):
                plain = False
    except (AttributeError, IndexError, TypeError):
        plain = False
    if type(kernel) is FunctionType and (kernel.__closure__ or kernel.__defaults__):
        kernel = frozen(kernel)
    if plain and out is None and type(specs) is TensorSpec and type(device) is MeshDevice and callable(kernel):
        target = Storage(specs, device, None, None, call)
        task = Launch(device, kernel, sources, (target,), call, specs.host_bytes, rounded)
        queue = device.queue
        result = _new(Tensor)  # as `own` makes one, without its calls
        result._drops = queue.body_drops if thread.queue is queue else queue.drops
        result._storage, result.spec = target, specs
        queue.launch(task if CONFIG.compute else _hollow(task))
        return result
    return _launch(kernel, inputs, specs, device, out, rounded, call, plain and type(device) is MeshDevice)


def _is_plain_view(storage: Storage, device: MeshDevice | None) -> bool:
    base = storage.base
    return base is not None and base.plain is device and storage.spread is None and not storage.released


def _launch(
    kernel: AnyKernel,
    inputs: Sequence[Tensor],
    specs: TensorSpec | Sequence[TensorSpec | None],
    device: MeshDevice | None,
    out: Tensor | Outs,
    rounded: bool,
    call: Call,
    plain: bool,
) -> Any:
    """`launch_op` in general: meshes, several outputs, existing outputs, and every refusal."""
    wanted, given = _slots(specs, out)
    existing = [] if out is None else [tensor for tensor in given if tensor is not None]
    for tensor in existing:
        plain = plain and type(tensor) is Tensor and tensor._storage.plain is device
    spread = None
    if not plain or device is None:
        device = device_of([*inputs, *existing], device)
        spread = joint_spread(map(spread_of, [*inputs, *existing]))
    if isinstance(kernel, MeshKernel) and kernel.spread is not None:
        spread = kernel.spread if len(device.coords) > 1 else None

    results: list[Tensor | None] = []
    fresh: list[Storage] = []
    targets, size = [], 0
    for spec, old in zip(wanted, given, strict=True):
        results.append(result := _output(spec, old, device, spread, call))
        if result is not None:
            targets.append(result._storage)
            size += result.spec.host_bytes
            if old is None:
                fresh.append(result._storage)
    program = None
    if not callable(kernel) and not isinstance(kernel, MeshKernel):
        if not isinstance(kernel, Program):
            raise ContractError(f"launch_op takes a function or a program as its kernel, got {type(kernel).__name__}")
        program = kernel
        kernel = program.bind(device, [tensor.spec for tensor in inputs], [target.spec for target in targets])
        kernel = _in_form(kernel, None if isinstance(specs, TensorSpec) else wanted)

    size *= len(spread.coords) if spread and spread.is_sharded else 1
    task = Launch(device, kernel, [tensor._storage for tensor in inputs], targets, call, size, rounded)
    task.fresh, task.program = fresh, program
    task.slots = None if isinstance(specs, TensorSpec) else [spec is not None for spec in wanted]
    task.coords = None if spread is None else spread.coords
    device.queue.launch(task if CONFIG.compute else _hollow(task))
    return results[0] if isinstance(specs, TensorSpec) else like(specs, results)


def _slots(specs: Any, out: Any) -> tuple[Sequence[TensorSpec | None], Sequence[Tensor | None]]:
    """The spec of each output, and the tensor given for it."""
    wanted = list(specs) if isinstance(specs, (list, tuple)) else [specs]
    if specs is None or not _SPEC_TYPES.issuperset(map(type, wanted)):
        raise ContractError(f"launch_op takes a TensorSpec, or a tuple or list of specs and Nones, got {specs!r}")
    given = [None] * len(wanted) if out is None else out if isinstance(out, (list, tuple)) else [out]
    if len(given) != len(wanted):
        raise ContractError(f"launch_op needs one `out` entry per spec: got {len(given)} for {len(wanted)}")
    return wanted, given


def _in_form(kernel: Kernel, specs: Sequence[TensorSpec | None] | None) -> Kernel:
    """A program's kernel lists the outputs that exist. This one returns them in the form of `specs`, or else alone."""

    def formed(*arrays: Any) -> Any:
        results = iter(kernel(*arrays))
        return next(results) if specs is None else [None if spec is None else next(results) for spec in specs]

    return formed


def _output(
    spec: TensorSpec | None, tensor: Tensor | None, device: MeshDevice, spread: Spread | None, call: Call
) -> Tensor | None:
    if spec is None:
        return None
    if tensor is None:
        return own(Storage(spec, device, spread, None, call))
    if tensor.spec is not spec and (tensor.spec.dims, tensor.dtype, tensor.layout) != (
        spec.dims,
        spec.dtype,
        spec.layout,
    ):
        raise OpError(f"the output tensor is {tensor.spec}, and the result is {spec}")
    note_write(tensor._storage, spread)
    return tensor


def note_write(storage: Storage, spread: Spread | None) -> None:
    """Record a write. A tensor that is overwritten on all its devices is now divided as its new values are."""
    if thread.written is not None:
        thread.written.append(storage)
    for each in (storage, storage.root):
        if spread is not None and spread.coords == each.coords:
            each.spread, each.plain = spread, None


def _hollow(task: Launch) -> Launch:
    """The launch with only its allocations, for when nothing is computed."""
    task.kernel, task.sources, task.bytes = None, (), 0
    return task


def own(storage: Storage) -> Tensor:
    """The tensor that owns new device storage."""
    if storage.device is None:
        return wrap(storage)
    queue = storage.device.queue
    return wrap(storage, queue.body_drops if thread.queue is queue else queue.drops)


def like(form: Any, items: Sequence[Any]) -> Any:
    """`items` in the kind of list or tuple that `form` is."""
    return form._make(items) if hasattr(form, "_make") else list(items) if isinstance(form, list) else tuple(items)


def device_of(tensors: Sequence[Tensor], device: MeshDevice | None = None) -> MeshDevice:
    """The one device that all of `tensors` are allocated on."""
    if device is not None and not isinstance(device, MeshDevice):
        raise ArgumentTypeError(f"device must be an open device, got {type(device).__name__}")
    for place, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise ArgumentTypeError(f"tensor operand {place} must be a ttnn.Tensor, got {type_name(tensor)}")
        storage = tensor._storage
        if storage.device is None:
            if isinstance(storage.value, Spoiled):
                raise storage.value.error()
            raise OpError(
                f"tensor operand {place} ({storage.spec}) is a host tensor, and a device tensor is needed; "
                "ttnn.to_device moves it"
            )
        if storage.device.closed and thread.queue is not storage.device.queue:
            storage.device.check_open()
        device = device or storage.device
        if storage.device is not device:
            raise OpError(
                f"tensor operand {place} has its buffer on {storage.device}, and the call runs on {device}; "
                "the tensors of one call must be on the same device or mesh"
            )
        if not device.queue.is_allocated(storage):
            raise OpError(f"tensor operand {place}: {FREED.error()}")
    if device is None:
        raise OpError("there is no device to run on: the call has no device tensor and no `device`")
    return device


def type_name(value: object) -> str:
    kind = type(value)
    module = kind.__module__.partition(".")[0]
    return (
        "None" if value is None else kind.__name__ if module in ("builtins", "opreg") else f"{module}.{kind.__name__}"
    )
