"""A graph capture: the calls, programs and buffers of a run, as TT-NN's list of nodes."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from opreg.config import manage_config
from opreg.decorators.operation import Args, Kwargs, Operation, Proceed, observers
from opreg.device import admission
from opreg.device.memory import Memory
from opreg.launch import exits
from opreg.tensor import Enum, round_up
from opreg.tensor.cores import rectangle
from opreg.tensor.storage import Storage

Node = dict[str, Any]


class RunMode(Enum):
    NORMAL = 0
    NO_DISPATCH = 1


def _settle() -> None:
    for queue in list(exits.running):
        if not queue.devices[0].closed:
            queue.settle(queue.devices[0])


class Capture:
    def __init__(self, mode: RunMode) -> None:
        _settle()
        self.nodes: list[Node] = []
        self._depth = 0
        self._undo = ExitStack()
        self._undo.enter_context(manage_config("synchronous", True))
        self._undo.callback(setattr, Memory, "is_pretending", Memory.is_pretending)
        Memory.is_pretending |= mode is RunMode.NO_DISPATCH
        watched: list[tuple[list[Any], Any]] = [
            (observers, self._on_call), (Memory.watchers, self._on_memory), (admission.watchers, self._on_program)
        ]  # fmt: skip
        for watchers, watcher in watched:
            watchers.append(watcher)
            self._undo.callback(watchers.remove, watcher)
        self._add("capture_start", None)

    def end(self) -> list[Node]:
        with self._undo:
            _settle()
        self._add("capture_end", None)
        return self.nodes

    def _add(self, kind: str, params: dict[str, Any] | None) -> None:
        self.nodes.append({"counter": len(self.nodes), "node_type": kind, "params": params})

    def _on_call(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        _settle()
        self._add("function_start", {"name": operation.name})
        try:
            return proceed(args, kwargs)
        finally:
            _settle()
            self._add("function_end", {"name": operation.name})

    def _on_memory(self, event: str, memory: Memory, storage: Storage) -> None:
        if event != "refused":
            spec = storage.spec
            allocator, size = memory.footprint(spec)
            per_bank = memory.pages_per_bank(spec) * round_up(spec.page_bytes, allocator.page_alignment)
            params = {"address": storage.address, "buffer_type": spec.memory_config.buffer_type.value}
            params["max_size_per_bank"] = per_bank if size == storage.size else storage.size
            self._add("buffer_allocate" if event == "allocated" else "buffer_deallocate", params)

    def _on_program(self, ran: admission.Ran) -> None:
        run = ran.step.run
        self._add("function_start", {"name": ran.name})
        self._add("circular_buffer_deallocate_all", {})
        for _, size, cores in run.buffers or ():
            where = str(cores or run.cores or rectangle(*ran.request.device.chip.grid))
            self._add("circular_buffer_allocate", {"size": size, "core_range_set": where, "globally_allocated": "0"})
        self._add("function_end", {"name": ran.name})
