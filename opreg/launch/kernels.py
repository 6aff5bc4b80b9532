"""`launch_plan` and `launch_op`: queue a kernel, and get its outputs at once."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Unpack, overload

from opreg.calls import Call, thread
from opreg.config import in_force
from opreg.device import Kernel, MeshDevice, MeshKernel, Program
from opreg.errors import ContractError, OpError, type_name
from opreg.launch.buffers import view
from opreg.launch.closures import as_it_is_now
from opreg.launch.on_card import CardKernel
from opreg.launch.operands import device_of, note_write, own
from opreg.launch.plans import AnyKernel, Plan, Specs, check_kernel
from opreg.launch.signatures import A, B, C, D, FiveOrMore, Inputs, OpOptions, Outs, PlanOptions
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import Launch, with_gaps
from opreg.tensor import Array, Held, Spread, Tensor, TensorSpec, spread_of
from opreg.tensor.storage import Storage
from opreg.tensor.topology import joint_spread
from opreg.verdicts import holding_warnings

watchers: list[Callable[[Plan[Any], Call], None]] = []  # each is told of every launch, on the thread that makes it


@overload
def launch_plan(
    plan: Plan[TensorSpec], inputs: Inputs,
    *, device: MeshDevice | None = None, out: Tensor | Outs = None, args: Sequence[object] = (),
) -> Tensor: ...  # fmt: skip
@overload
def launch_plan(
    plan: Plan[tuple[TensorSpec | A]], inputs: Inputs, **options: Unpack[PlanOptions]
) -> tuple[Tensor | A]: ...
@overload
def launch_plan(
    plan: Plan[tuple[TensorSpec | A, TensorSpec | B]], inputs: Inputs, **options: Unpack[PlanOptions]
) -> tuple[Tensor | A, Tensor | B]: ...
@overload
def launch_plan(
    plan: Plan[tuple[TensorSpec | A, TensorSpec | B, TensorSpec | C]], inputs: Inputs, **options: Unpack[PlanOptions]
) -> tuple[Tensor | A, Tensor | B, Tensor | C]: ...
@overload
def launch_plan(
    plan: Plan[tuple[TensorSpec | A, TensorSpec | B, TensorSpec | C, TensorSpec | D]], inputs: Inputs,
    **options: Unpack[PlanOptions],
) -> tuple[Tensor | A, Tensor | B, Tensor | C, Tensor | D]: ...  # fmt: skip
@overload
def launch_plan(plan: Plan[FiveOrMore], inputs: Inputs, **options: Unpack[PlanOptions]) -> tuple[Any, ...]: ...
@overload
def launch_plan(
    plan: Plan[tuple[TensorSpec | A, ...]], inputs: Inputs, **options: Unpack[PlanOptions]
) -> tuple[Tensor | A, ...]: ...
@overload
def launch_plan(plan: Plan[list[TensorSpec]], inputs: Inputs, **options: Unpack[PlanOptions]) -> list[Tensor | A]: ...
@overload
def launch_plan(
    plan: Plan[list[TensorSpec] | list[TensorSpec | None]], inputs: Inputs, **options: Unpack[PlanOptions]
) -> list[Tensor | None]: ...
def launch_plan(
    plan: Plan[Any],
    inputs: Inputs,
    *,
    device: MeshDevice | None = None,
    out: Tensor | Outs = None,
    args: Sequence[object] = (),
) -> Any:
    """Allocate the outputs of `plan`, queue its kernel to fill them, and return them in the form of its specs.

    The kernel takes one read-only array per input, of its logical shape: float32 for every float dtype, and `None` for
    an input that is `None`. It returns one array per spec, and `None` where the spec is `None`. Each is checked against
    its spec and rounded to its dtype. On a mesh the kernel runs once for each device, though in a pure op devices
    with the same inputs share a run.

    Args:
        device: Where to run, if there is no input.
        out: Tensors to write into, in the form of the specs; `None` in a slot allocates. The kernel may return a
            `Patch` for one, to change only a part.
        args: Passed to the kernel before the arrays, uncopied. They are for what changes from call to call and has no
            bearing on the plan, such as a scalar operand or a seed.
    """
    if type(plan) is not Plan:
        raise ContractError(f"launch_plan takes a Plan, got {type_name(plan)}")
    kernel = plan.kernel
    if kernel is None:
        if not inputs or inputs[0] is None:
            raise ContractError("a plan with no kernel gives a view of its first input, and there is none")
        if out is None:
            home, result = device_of(inputs, device), view(inputs[0], plan.specs)
            if callable(plan.steps):  # a card may run programs on the memory that it shares
                task = Launch(home, plan, None, (), (), (), thread.call or _call_from(1))
                task.inputs = [each._storage for each in inputs if each is not None]
                task.gaps = tuple(place for place, each in enumerate(inputs) if each is None)
                task.key, task.bytes = (plan._token, task.gaps, *[each.spec for each in task.inputs]), 0
                home.queue.launch(task)
            return result
        kernel = functools.partial(_reshaped, plan.specs)
        args = ()
    elif type(args) is not tuple and not isinstance(args, (list, tuple)):
        raise ContractError(f"launch_plan takes args as a list, got {type_name(args)}")
    return _launch(plan, kernel, inputs, device, out, args)


@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: TensorSpec,
    *, device: MeshDevice | None = None, out: Tensor | Outs = None, rounded: bool = False,
) -> Tensor: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: tuple[TensorSpec | A], **options: Unpack[OpOptions]
) -> tuple[Tensor | A]: ...
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: tuple[TensorSpec | A, TensorSpec | B], **options: Unpack[OpOptions]
) -> tuple[Tensor | A, Tensor | B]: ...
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: tuple[TensorSpec | A, TensorSpec | B, TensorSpec | C],
    **options: Unpack[OpOptions],
) -> tuple[Tensor | A, Tensor | B, Tensor | C]: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: tuple[TensorSpec | A, TensorSpec | B, TensorSpec | C, TensorSpec | D],
    **options: Unpack[OpOptions],
) -> tuple[Tensor | A, Tensor | B, Tensor | C, Tensor | D]: ...  # fmt: skip
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: FiveOrMore, **options: Unpack[OpOptions]
) -> tuple[Any, ...]: ...
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: tuple[TensorSpec | A, ...], **options: Unpack[OpOptions]
) -> tuple[Tensor | A, ...]: ...
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: list[TensorSpec], **options: Unpack[OpOptions]
) -> list[Tensor | A]: ...
@overload
def launch_op(
    kernel: AnyKernel, inputs: Inputs, specs: list[TensorSpec] | list[TensorSpec | None], **options: Unpack[OpOptions]
) -> list[Tensor | None]: ...
def launch_op(
    kernel: AnyKernel,
    inputs: Inputs,
    specs: Specs,
    *,
    device: MeshDevice | None = None,
    out: Tensor | Outs = None,
    rounded: bool = False,
) -> Any:
    """`launch_plan` for a plan with no steps, which is the short way to write an op. See there, and `Plan`.

    The kernel may be a lambda written at the call: the names that it captures keep the values that they have now.
    """
    if callable(kernel):
        kernel = as_it_is_now(kernel)
    else:
        check_kernel(kernel)
    plan = _stepless_plan(specs, rounded) if type(specs) is TensorSpec else Plan(specs, kernel, rounded=rounded)
    return _launch(plan, kernel, inputs, device, out, ())


@functools.lru_cache(maxsize=1024)
def _stepless_plan(spec: TensorSpec, rounded: bool) -> Plan:
    """One plan serves every kernel that `launch_op` is given for this spec."""
    return Plan(spec, None, rounded=rounded)


def _launch(
    plan: Plan[Any],
    kernel: AnyKernel,
    inputs: Inputs,
    device: MeshDevice | None,
    out: Tensor | Outs,
    args: Sequence[object],
) -> Any:
    if taps and (tap := tap_of(None)) and (op := tap.stand_for_op()):
        results = op(lambda inputs, out: _launch(plan, kernel, inputs, device, out, args), inputs, out)
        return results[0] if plan._slots is None else like(plan.specs, results)
    call, settings, on_card = thread.call or _call_from(2), in_force.settings, None
    if type(inputs) is not tuple and type(inputs) is not list and not isinstance(inputs, (list, tuple)):
        raise ContractError(f"a launch takes its inputs as a list of tensors, got {type_name(inputs)}")

    # Most operands are whole on one device, which one comparison shows. Only the others need the full checks.
    operands = inputs if out is None else (*inputs, *slots_of(out))
    sources, home, spread, is_whole = [], device, None, True
    gaps: tuple[int, ...] = ()  # where operands are `None`
    key: list[Hashable] = [plan._token if plan.steps else (call.name, plan._token)]
    for tensor in operands:
        if isinstance(tensor, Tensor):
            sources.append(source := tensor._storage)
            key.append(source.spec)
            if home is None:
                home = source.device
            if home is None or (source.whole_on is not home and not source.is_view_of_whole(home)):
                is_whole = False
        elif tensor is None:
            gaps += (len(key) - 1,)
            key.append(None)
        else:
            is_whole = False
    if not is_whole or type(home) is not MeshDevice:
        home = device_of(operands, device)
        spread = joint_spread(spread_of(tensor) for tensor in operands if tensor is not None)
        for source in sources[: sum(each is not None for each in inputs)] if home.memory.traces.exposed else ():
            home.memory.traces.note_read(source)
    if out is not None:
        gaps = tuple([place for place in gaps if place < len(inputs)])
        del sources[len(inputs) - len(gaps) :]
        key.append(len(inputs))
    if settings.card_arithmetic and not isinstance(kernel, Program) and _has_elements(plan, sources):
        on_card = CardKernel(plan, kernel)
        kernel = on_card if callable(kernel) else MeshKernel(on_card, kernel.spread)
        key += [CardKernel] * (plan.card_kernel is not None)
    if args:
        kernel = functools.partial(kernel, *args) if callable(kernel) else _adapted(kernel, _given, args)
    if gaps and (callable(kernel) or not isinstance(kernel, Program)):
        kernel = _adapted(kernel, _with_gaps, gaps)
    if type(kernel) is MeshKernel and kernel.spread is not None:
        spread = kernel.spread if len(home.coords) > 1 else None

    targets: Sequence[Storage]
    fresh: Sequence[Storage]
    if plan._slots is None and out is None:
        result = own(target := Storage(plan.specs, home, spread, None, call))
        targets = fresh = (target,)
    else:
        result, targets, fresh = _outputs(plan, out, home, spread, call)
    task = Launch(home, plan, kernel, sources, targets, fresh, call, spread)  # type: ignore[arg-type]  # bound below
    task.key, task.inputs, task.gaps = tuple(key), sources, gaps
    if on_card and plan.card_kernel:
        task.follower = on_card.follow
    if not callable(kernel) and isinstance(kernel, Program):
        bound = kernel.bind(home, with_gaps([each.spec for each in sources], gaps), [each.spec for each in targets])
        task.program, task.kernel = kernel, functools.partial(_run_program, bound, gaps, plan._slots, home, call)
        task.key = task.key, kernel.run(home.chip)
    if not settings.compute:
        task.kernel, task.sources, task.bytes = None, (), 0
    if watchers:
        for watcher in tuple(watchers):
            watcher(plan, call)
    home.queue.launch(task)
    return result


def _has_elements(plan: Plan[Any], sources: Sequence[Storage]) -> bool:
    return bool(plan._bytes) and all(source.spec.volume for source in sources)


def _call_from(depth: int) -> Call:
    """What stands for the op, if a launch is made outside any."""
    frame = sys._getframe(depth + 1)
    return Call("launch_op", frame.f_code, frame.f_lasti, None)


def _outputs(
    plan: Plan[Any], out: Tensor | Outs, device: MeshDevice, spread: Spread | None, call: Call
) -> tuple[Any, list[Storage], list[Storage]]:
    """The result of a launch, the storage of each tensor in it, and those of them that are new."""
    specs = (plan.specs,) if plan._slots is None else plan._slots
    given = [None] * len(specs) if out is None else slots_of(out)
    if len(given) != len(specs):
        raise ContractError(f"a launch needs one `out` entry per spec: got {len(given)} for {len(specs)}")
    results: list[Tensor | None] = []
    targets, fresh = [], []
    for spec, tensor in zip(specs, given, strict=True):
        if spec is None:
            results.append(None)
            continue
        if tensor is None:
            tensor = own(Storage(spec, device, spread, None, call))
            fresh.append(tensor._storage)
        elif tensor.spec is spec or (tensor.spec.dims, tensor.dtype, tensor.layout) == (
            spec.dims,
            spec.dtype,
            spec.layout,
        ):
            note_write(tensor._storage, spread)
        else:
            raise OpError(f"the output tensor is {tensor.spec}, and the result is {spec}")
        results.append(tensor)
        targets.append(tensor._storage)
    return results[0] if plan._slots is None else like(plan.specs, results), targets, fresh


def _adapted(kernel: AnyKernel, adapter: Kernel, detail: object) -> AnyKernel:
    """The kernel that calls `adapter(kernel, detail, *arrays)`."""
    if callable(kernel):
        return functools.partial(adapter, kernel, detail)
    if isinstance(kernel, Program):
        raise ContractError("a tile program takes no `args`")
    return MeshKernel(functools.partial(adapter, kernel.function, detail), kernel.spread)


def _given(kernel: Kernel, args: Sequence[object], *arrays: Array) -> Any:
    return kernel(*args, *arrays)


def _with_gaps(kernel: Kernel, gaps: Sequence[int], *arrays: Array) -> Any:
    return kernel(*with_gaps(arrays, gaps))


def _run_program(
    kernel: Kernel, gaps: Sequence[int], slots: Sequence[TensorSpec | None] | None, device: MeshDevice, call: Call,
    *arrays: Array,
) -> Any:  # fmt: skip
    """Give the outputs that a program's kernel lists in the form of a plan's specs, and its warnings to the queue."""
    outputs, messages = holding_warnings(kernel, tuple(with_gaps(arrays, gaps)), {})
    for message in messages:
        device.queue.warnings[message, call.outermost.code.co_filename, call.outermost.line] = None
    results = iter(outputs)
    return next(results) if slots is None else [None if spec is None else next(results) for spec in slots]


def _reshaped(spec: TensorSpec, values: Held, *_: Held) -> Held:
    return values.reshape(spec.dims)


def slots_of(result: Any) -> Sequence[Tensor | None]:
    """The outputs of a result that is one tensor, or a list or tuple of them."""
    return result if isinstance(result, (list, tuple)) else (result,)


def like(form: Any, items: Sequence[Any]) -> Any:
    """`items` in the kind of list or tuple that `form` is."""
    return form._make(items) if hasattr(form, "_make") else list(items) if isinstance(form, list) else tuple(items)
