"""One call that tests an op."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.config import manage_config
from opreg.decorators import Operation
from opreg.decorators.destinations import may_write
from opreg.decorators.golden import run_golden, without_queue
from opreg.decorators.operation import Args, Kwargs
from opreg.device import MeshDevice
from opreg.device.memory import Table
from opreg.errors import ArgumentTypeError
from opreg.launch import download, host_tensor, lifetime, map_tensors, read, tensors_in, upload
from opreg.tensor import Shards, Tensor, quantize, spread_of
from opreg.tensor.storage import Storage, shard
from opreg.testing.closeness import difference


def check_operation(
    operation: Callable[..., Any],
    /,
    *args: Any,
    check_rtol: float | None = None,
    check_atol: float | None = None,
    check_inputs: bool = True,
    **kwargs: Any,
) -> None:
    """Call an op on copies of these arguments, and raise `AssertionError` or the op's own error unless all is well.

    It checks the result against the annotation and the hook, that the synchronous result is the same, that the values
    are close to the golden's if there is one, that the inputs are unchanged, and that no device memory is left behind.

    An op may change the inputs that its `writes=` names, and with `check_inputs=False` any. `check_rtol` and
    `check_atol` replace the tolerances of `assert_close`.
    """
    __tracebackhide__ = True
    if not isinstance(operation, Operation):
        raise ArgumentTypeError(f"check_operation takes a registered op, got {operation!r}")
    given = [*args, *kwargs.values()]
    devices = {tensor.device() for tensor in tensors_in(given)} | {
        each for each in given if isinstance(each, MeshDevice)
    }
    devices = {device for device in devices if device is not None}
    hosts = {id(tensor): _on_host(tensor) for tensor in tensors_in(given)}

    def require(found: str | None, what: str) -> None:
        __tracebackhide__ = True
        if found:
            raise AssertionError(f"{operation.name}: {what}: {found}")

    before = _allocated(devices)
    with manage_config("synchronous", False):
        result, changed = _run(operation, args, kwargs, hosts, devices)
    require(changed if check_inputs else None, "an input was changed")
    if _allocated(devices) - before:
        gc.collect()
    leaked = _allocated(devices) - before
    require(", ".join(f"{each.spec} from {each.call}" for each in leaked), "device memory was leaked")
    with manage_config("synchronous", True):
        again, _ = _run(operation, args, kwargs, hosts, devices)
    specs = [[tensor.spec for tensor in tensors_in(each)] for each in (result, again)]
    require(f"{specs[0]} against {specs[1]}" * (specs[0] != specs[1]), "the synchronous result differs")
    require(difference(tensors_in(result), tensors_in(again), rtol=0, atol=0), "the synchronous result differs")
    for slot, tensor in enumerate(tensors_in(result)):
        require(_unrounded(tensor), f"output {slot} has values that its dtype does not")
    if operation.golden is not None:
        args, kwargs = map_tensors(lambda tensor: hosts[id(tensor)], (args, kwargs))
        require(
            against_golden(operation, args, kwargs, result, check_rtol, check_atol), "the result strays from the golden"
        )


def against_golden(
    operation: Operation, args: Args, kwargs: Kwargs, result: Any, rtol: float | None = None, atol: float | None = None
) -> str | None:
    """How `result` strays from the golden of these arguments, on any device."""
    spreads = [spread for tensor in tensors_in([result, args, kwargs]) if (spread := spread_of(tensor))]
    for coord in spreads[0].coords if spreads else [None]:

        def array(tensor: Tensor, coord: Any = coord) -> Any:
            return shard(read(tensor), coord)

        expected = run_golden(
            operation, *map_tensors(lambda tensor: array(tensor).copy(), operation.received(args, kwargs))
        )
        actual = map_tensors(lambda tensor: host_tensor(tensor.spec, array(tensor)), result)
        if found := difference(actual, expected, rtol=rtol, atol=atol):
            return found if coord is None else f"device {tuple(coord)}: {found}"
    return None


def _on_host(tensor: Tensor) -> Tensor:
    return host_tensor(tensor.spec, read(tensor), spread_of(tensor)) if tensor.device() is None else download(tensor)


def _allocated(devices: set[MeshDevice]) -> set[Storage]:
    for device in devices:
        device.queue.wait(device)
    return {storage for device in devices for storage in device.memory.live if type(storage) is not Table}


def _run(
    operation: Operation, args: Args, kwargs: Kwargs, hosts: dict[int, Tensor], devices: set[MeshDevice]
) -> tuple[Any, str | None]:
    """The result of a call on fresh copies, moved to the host, and which input changed if one did."""
    copies: dict[int, Tensor] = {}

    def copy(tensor: Tensor) -> Tensor:
        if id(tensor) not in copies:
            host, device = hosts[id(tensor)], tensor.device()
            copies[id(tensor)] = _on_host(host) if device is None else upload(host, device, tensor.spec)
        return copies[id(tensor)]

    result = operation(*map_tensors(copy, args), **map_tensors(copy, kwargs))
    on_host = map_tensors(_on_host, result)
    for device in devices:
        lifetime.synchronize(device)
    returned = {tensor._storage.root for tensor in tensors_in(result)}
    arguments = _by_name(operation, args, kwargs)
    destinations = {
        id(tensor)
        for name, tensors in arguments.items()
        for tensor in tensors
        if may_write(operation, name, is_returned=copies[id(tensor)]._storage.root in returned)
    }
    for name, tensors in arguments.items():
        for key in [id(tensor) for tensor in tensors if id(tensor) not in destinations]:
            is_allocated = copies[key].is_allocated()
            if found := difference(copies[key], hosts[key], rtol=0, atol=0) if is_allocated else "it was deallocated":
                return on_host, f"{name}: {found}; if that is meant, register the op with writes={name!r}"
    return on_host, None


def _by_name(operation: Operation, args: Args, kwargs: Kwargs) -> dict[str, list[Tensor]]:
    bound = operation.signature.bind(*args, **without_queue(operation, kwargs))
    return {name: tensors_in(value) for name, value in bound.arguments.items()}


def _unrounded(tensor: Tensor) -> str | None:
    values = read(tensor)
    for array in values.values() if isinstance(values, Shards) else [values]:
        if not tensor.dtype.is_block_float and not np.array_equal(array, quantize(array, tensor.dtype), equal_nan=True):
            return "its kernel was launched with rounded=True"
    return None
