"""Recording one thread's calls, programs and buffers as TT-NN's list of nodes."""

from __future__ import annotations

import json
import os
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeAlias

import attrs

from opreg.calls import PACKAGE, thread
from opreg.config import manage_config
from opreg.decorators.operation import Args, Kwargs, Operation, Proceed, observers
from opreg.device import MeshDevice, admission
from opreg.device.memory import Memory, Table
from opreg.device.steps import Operand
from opreg.errors import OpError
from opreg.launch import exits, tensors_in
from opreg.tensor import BufferType, Enum, MemoryConfig, Tensor, TensorSpec, nd_shards, round_up
from opreg.tensor.cores import rectangle
from opreg.tensor.storage import Storage
from opreg.tensor.tensor import number_of

Node: TypeAlias = dict[str, Any]
ALLOCATE, DEALLOCATE = "tt::tt_metal::create_device_tensor", "Tensor::deallocate"


class RunMode(Enum):
    """In `NO_DISPATCH` no kernel runs, no program is cached, and a new tensor has address 0 and takes no room."""

    NORMAL = 0
    NO_DISPATCH = 1


class Placed(NamedTuple):
    """A buffer, with nothing that would keep its values alive."""

    device: MeshDevice
    address: int
    spec: TensorSpec

    @property
    def place(self) -> tuple[MeshDevice, BufferType, int]:
        return self.device, self.spec.memory_config.buffer_type, self.address


class _Seen(NamedTuple):
    """A tensor, and the root of its memory if it has any."""

    number: int
    spec: TensorSpec
    root: Storage | None


def _devices() -> Iterator[MeshDevice]:
    """The open devices, each with its allocators up to date."""
    for device in [device for queue in list(exits.running) for device in queue.devices]:
        if not device.closed:
            device.queue.settle(device)
            yield device


def settle() -> None:
    """Free what the program has dropped, so that a capture lists it here."""
    list(_devices())


class Capture:
    """A capture in progress. It makes the run synchronous, so that its events come in the program's order."""

    def __init__(self, mode: RunMode, *, keeps_calls: bool = True, keeps_stacks: bool = False) -> None:
        self.nodes: list[Node] = []
        self.calls: list[dict[str, Any]] = []  # each op call's arguments and tensors, as Python saw them
        self.devices = dict.fromkeys(_devices())
        self.live = {
            number_of(each): Placed(device, each.address, each.spec)
            for device in self.devices
            for each in list(device.memory.live)
        }
        self.placed = [(0, each) for each in self.live.values()]  # every buffer, with the node that allocated it
        self.live_after: dict[int, Sequence[Placed]] = {}  # each outermost call, by its first node
        self.keeps_calls, self.keeps_stacks = keeps_calls, keeps_stacks
        self._thread = threading.get_ident()
        self._buffers: dict[int, Node] = {}
        self._ids: dict[tuple[int, TensorSpec], int] = {}  # of the tensor that each buffer was last seen as
        self._unclaimed: list[tuple[Storage, dict[str, Any]]] = []  # allocations that may be the next program's
        self._open = [(self._add("capture_start", None, level=0), time.perf_counter_ns())]
        self._undo = ExitStack()
        self._undo.enter_context(manage_config("synchronous", True))
        if mode is RunMode.NO_DISPATCH:
            self._watch(Memory.pretenders, self._thread)
        self._watch(observers, self.on_call)
        self._watch(Memory.watchers, self._on_memory)
        self._watch(admission.watchers, self._on_program)

    def _watch(self, watchers: list[Any], watcher: object) -> None:
        watchers.append(watcher)
        self._undo.callback(watchers.remove, watcher)

    def end(self) -> list[Node]:
        with self._undo:
            settle()
        self._flush()
        first, began = self._open[0]
        last = self._add("capture_end", None, level=0, duration_ns=time.perf_counter_ns() - began)
        first["connections"].append(last["counter"])
        return self.nodes

    # Nodes

    def _add(self, kind: str, params: dict[str, Any] | None, level: int | None = None, **more: Any) -> Node:
        node: Node = {"counter": len(self.nodes), "node_type": kind, "params": params}
        node |= {"arguments": [], "connections": [], "input_tensors": []}
        self.nodes.append(node | {"stacking_level": len(self._open) - 1 if level is None else level} | more)
        return self.nodes[-1]

    def _add_within(self, kind: str, params: dict[str, Any], **more: Any) -> Node:
        """A node that the innermost function leads to."""
        self._open[-1][0]["connections"].append(len(self.nodes))
        return self._add(kind, params, **more)

    def start_function(self, name: str, arguments: Sequence[str] = (), inputs: Iterable[_Seen] = ()) -> Node:
        self._flush()
        params = {"inputs": str(len(arguments)), "name": name}
        node = self._add_within("function_start", params, level=len(self._open), arguments=list(arguments))
        self._open.append((node, time.perf_counter_ns()))
        for each in inputs:
            node["input_tensors"].append((tensor := self._tensor(each))["counter"])
            tensor["connections"].append(node["counter"])
        return node

    def end_function(self, outputs: Iterable[_Seen] = ()) -> None:
        self._flush()
        if len(self._open) == 1:
            raise OpError("no function has been started in this graph capture")
        start, began = self._open[-1]
        elapsed = time.perf_counter_ns() - began
        node = self._add_within("function_end", {"name": start["params"]["name"]}, duration_ns=elapsed)
        node["connections"] += [self._tensor(each)["counter"] for each in outputs]
        self._open.pop()

    def _tensor(self, seen: _Seen) -> Node:
        number, spec, root = seen
        params = {"tensor_id": number, "shape": str(spec.shape), "dtype": _cpp(spec.dtype), "layout": _cpp(spec.layout)}
        node = self._add("tensor", params)
        if root is not None and root.device is not None:
            ids = {"device_id": root.device.id()}
            places = [{"address": root.address, "device_id": each, "mesh_device_id": each} for each in root.device.ids]
            params |= ids | {"address": root.address, "device_tensors": json.dumps(places), "size": _size(spec)}
            params |= {"buffer_type": spec.memory_config.buffer_type.value, "memory_config": _cpp(spec.memory_config)}
            self._buffer(root)["connections"].append(node["counter"])
        return node

    def _buffer(self, root: Storage) -> Node:
        if (number := number_of(root)) not in self._buffers:
            self._buffers[number] = self._add_within("buffer", _buffer_params(root))
        return self._buffers[number]

    def _seen(self, root: Storage, spec: TensorSpec) -> _Seen:
        return _Seen(self._ids.get((number_of(root), spec), number_of(root)), spec, root)

    def _described(self, tensors: Iterable[Tensor]) -> Iterator[_Seen]:
        for tensor in tensors:
            with suppress(OpError):  # one that failed before it had a spec is for the op to report
                spec, root = tensor.spec, tensor._storage.root
                is_placed = root.device is not None and tensor.is_allocated()
                if is_placed and not hasattr(tensor, "_id") and (root is tensor._storage or tensor._storage.stamp):
                    tensor.tensor_id = number_of(root)  # as the program that made it has named it
                self._ids[number_of(root), spec] = tensor.tensor_id
                yield _Seen(tensor.tensor_id, spec, root if is_placed else None)

    # Events

    def on_call(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        if threading.get_ident() != self._thread:
            return proceed(args, kwargs)
        settle()
        inputs, outputs = list(self._described(tensors_in((args, kwargs)))), []
        call: dict[str, Any] = {"name": operation.name, "input_tensor_ids": [each.number for each in inputs]}
        if self.keeps_calls:
            call["arguments"] = {str(key): _text(value) for key, value in [*enumerate(args), *kwargs.items()]}
            self.calls.append(call)
        if self.keeps_stacks:
            stack = [
                frame for frame in traceback.extract_stack() if not frame.filename.startswith((PACKAGE, "<frozen"))
            ]
            for frame in stack:
                frame.filename = os.path.abspath(frame.filename)
            call["python_stack_trace"] = traceback.format_list(stack[::-1])
        start = self.start_function(operation.name, inputs=inputs)
        call["counter"] = start["counter"]
        try:
            result = proceed(args, kwargs)
            outputs = list(self._described(tensors_in(result)))
            return result
        except Exception as error:
            kind = "RuntimeError" if isinstance(error, OpError) else type(error).__name__  # as TT-NN's would be
            call["error"] = [kind, str(error), traceback.format_exc(), time.strftime("%FT%T")]
            raise
        finally:
            settle()
            call["output_tensor_ids"] = [each.number for each in outputs]
            self.end_function(outputs)
            if thread.call is None or thread.call.parent is None:
                self.live_after[start["counter"]] = tuple(self.live.values())

    def _on_memory(self, event: str, memory: Memory, storage: Storage) -> None:
        if threading.get_ident() != self._thread or event == "refused" or storage.device is None:
            return
        if event == "inherited":  # on a card the two are one buffer, so nothing happens
            self._flush()
            heir = Placed(storage.device, storage.address, storage.spec)
            self.live = {number: each for number, each in self.live.items() if each.place != heir.place}
            self.live[number_of(storage)] = heir
            return
        spec, params = storage.spec, _buffer_params(storage)
        allocator, size = memory.footprint(spec)
        pages = memory.pages_per_bank(spec) * round_up(spec.page_bytes, allocator.page_alignment)
        shards = spec.memory_config.nd_shard_spec if spec.memory_config.is_sharded() else None
        params |= {"address": storage.address, "page_size": spec.page_bytes}
        params["max_size_per_bank"] = pages if size == storage.size else storage.size
        params["num_cores"] = len(nd_shards.cores_with_data(spec.padded_shape, shards)) if shards else 0
        self.devices[storage.device] = None
        if event == "allocated":
            self._unclaimed.append((storage, params))
            return
        self.start_function(DEALLOCATE)
        connections = [self._buffer(storage)["counter"]]
        self._add_within("buffer_deallocate", params, connections=connections)
        self.end_function()
        self.live.pop(number_of(storage), None)

    def _flush(self) -> None:
        """Add the allocations so far to the innermost function."""
        allocations, self._unclaimed = self._unclaimed, []
        for storage, params in allocations:
            spec, device = storage.spec, storage.device
            assert device is not None
            arguments = spec.shape, _cpp(spec.dtype), _cpp(spec.layout), device.id(), _cpp(spec.memory_config)
            self.start_function(ALLOCATE, list(map(str, arguments)))
            connections = [self._buffer(storage)["counter"]]
            node = self._add_within("buffer_allocate", params, connections=connections)
            self.end_function([self._seen(storage, spec)])
            self.live[number_of(storage)] = placed = Placed(device, params["address"], spec)
            self.placed.append((node["counter"], placed))

    def _on_program(self, ran: admission.Ran) -> None:
        if threading.get_ident() != self._thread:
            return
        (run, inputs, outputs, _), device = ran.step, ran.request.device

        def seen(operands: Iterable[Operand]) -> list[_Seen]:
            return [self._seen(ran.storages[place].root, spec) for place, spec in operands]

        own: list[tuple[Storage, dict[str, Any]]] = []
        written = [each.root for each in seen(outputs)]
        while self._unclaimed and (type(last := self._unclaimed[-1][0]) is Table or last in written):
            own.insert(0, self._unclaimed.pop())
        start = self.start_function(ran.name, [] if run.config is None else [repr(run.config)], seen(inputs))
        self._unclaimed = own
        self._flush()
        ids = {"device_id": device.id()}
        self._add_within("circular_buffer_deallocate_all", ids, connections=[start["counter"]])
        for offset, (_, size, cores) in zip(run.offsets(device.chip.dram_alignment), run.buffers or (), strict=True):
            address = 0 if device.memory.is_pretending else device.memory.l1.start + offset
            where = str(cores or run.cores or rectangle(*device.chip.grid))
            params = {"address": address, "size": size, "core_range_set": where, "globally_allocated": "0"}
            self._add_within("circular_buffer_allocate", ids | params)
        if run.buffers is None:
            start["params"]["circular_buffers"] = "not modelled"
        self.end_function(seen(outputs))


def _cpp(value: Enum | MemoryConfig) -> str:
    """As TT-NN prints it, which is what tools parse."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}::{value.name}"
    shards = "std::nullopt"
    if (spec := value.shard_spec) is not None:
        text = json.dumps([attrs.asdict(each) for each in spec.grid.ranges()], separators=(",", ":"))
        shards = f"ShardSpec{{grid={text}, shape={list(spec.shape)}, orientation={_cpp(spec.orientation)}}}"
    fields = f"memory_layout={_cpp(value.memory_layout)},buffer_type={_cpp(value.buffer_type)},shard_spec={shards}"
    return f"MemoryConfig({fields},nd_shard_spec=std::nullopt,created_with_nd_shard_spec=0)"


def _size(spec: TensorSpec) -> int:
    return spec.num_pages * spec.page_bytes


def _buffer_params(root: Storage) -> dict[str, Any]:
    config = root.spec.memory_config
    kind = "DRAM" if config.buffer_type in (BufferType.DRAM, BufferType.TRACE) else "L1"
    params = {"type": kind, "buffer_type": config.buffer_type.value, "layout": config.memory_layout.name}
    return params | {"size": _size(root.spec), "device_id": root.device and root.device.id()}


def _text(value: Any) -> str:
    """An argument without its values, which could take long to print."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    with suppress(OpError):
        if hasattr(value, "__array__"):
            return f"{type(value).__name__}({list(value.shape)}, {value.dtype})"
        return _cpp(value) if isinstance(value, MemoryConfig) else str(value)
    return type(value).__name__
