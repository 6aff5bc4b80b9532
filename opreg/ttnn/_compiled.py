"""The paths into TT-NN's compiled module that programs spell out, such as `ttnn._ttnn.tensor.Tensor`.

Each is a view of the public names, so nothing is listed twice.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import Any as _Any

_PATHS = """activation cluster core deprecated.operations.primary device events fabric global_circular_buffer
global_semaphore mesh_socket multi_device profiler reports tensor types""".split()  # noqa: SIM905
_FAMILIES = """bernoulli binary binary_backward ccl complex complex_unary complex_unary_backward conv copy core creation
data_movement embedding embedding_backward experimental.ccl_experimental full full_like index_fill kv_cache loss matmul
moreh normalization point_to_point pool prefetcher quantization rand randn reduction sliding_window ternary
ternary_backward trace transformer unary unary_backward uniform""".split()  # noqa: SIM905

# Where names are looked for, after any public module that shares the view's name.
_HOMES = ["ttnn", "ttnn.device", "ttnn.distributed", "ttnn.cluster", "ttnn.operations.ccl", "ops.devices.reports"]
_HOMES += ["ops.devices.events", "ops.devices.prefetcher", "ops.rules.activations", "ops.eltwise.complex"]
_HOMES += ["ops.collectives.basic", "tensor.packing"]
_RENAMED = {
    "DumpDeviceMemoryState": "dump_device_memory_state",
    "EltwiseUnaryWithParam": "UnaryWithParam",
    "GetAllocatorBaseAddress": "get_allocator_base_address",
    "GetMemoryView": "get_memory_view",
    "GlobalSemaphoreArg": "GlobalSemaphore",
    "global_semaphore": "GlobalSemaphore",
    "global_circular_buffer": "GlobalCircularBuffer",
    "ParallelConfig": "SlidingWindowParallelConfig",
    "deallocate_buffers": "DeallocateBuffers",
    "dump_tensor_flatbuffer": "dump_tensor",
    "load_tensor_flatbuffer": "load_tensor",
}


class _View(_ModuleType):
    __path__: list[str] = []  # noqa: RUF012

    def __getattr__(self, name: str) -> _Any:
        ttnn, words = _import_module("opreg.ttnn"), self.__name__.split(".")[2:]
        namesakes = [vars(parent).get(word) for word in words for parent in (ttnn, ttnn.operations)]
        for home in [*namesakes, *(_import_module(f"opreg.{each}") for each in _HOMES)]:
            found = getattr(home, _RENAMED.get(name, name), None) if isinstance(home, _ModuleType) else None
            if found is not None and not name.startswith("_") and not isinstance(found, _ModuleType):
                return found
        raise AttributeError(f"{self.__name__} has no attribute {name!r}")


def _tree() -> _View:
    root = _View("ttnn._ttnn")
    for path in (*_PATHS, *(f"operations.{family}" for family in _FAMILIES)):
        parent = root
        for word in path.split("."):
            parent = vars(parent).setdefault(word, _View(f"{parent.__name__}.{word}"))
    return root


ROOT = _tree()
