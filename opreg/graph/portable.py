"""Graphs that were made with no device, and run on that of their inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from opreg.config import CONFIG
from opreg.device import CHIPS, MeshDevice
from opreg.device.memory import Memory
from opreg.errors import OpError
from opreg.graph.graph import Graph, trace_values
from opreg.graph.nodes import Value
from opreg.launch import device_of
from opreg.launch.queue import Queue
from opreg.tensor import MeshShape, Tensor, TensorSpec
from opreg.tensor.seam import ttnn
from opreg.trees import map_leaves
from opreg.ttir.layouts import tiled


class _AnyDevice(MeshDevice):
    """Holds a device's place while a graph is traced. It has no worker."""

    def __init__(self) -> None:
        chip, queue = CHIPS[CONFIG.arch], Queue("opreg-placeholder")
        queue.worker.stop()
        super().__init__(chip, MeshShape(1, 1), [0], Memory(chip), queue)

    def __repr__(self) -> str:
        return "any device"


@attrs.frozen(eq=False, repr=False, slots=False)
class PortableGraph(Graph):
    """A graph that fixes only the shapes and dtypes of its inputs. It first tiles them and moves them to DRAM."""

    _placed: dict[MeshDevice, Graph] = attrs.field(init=False, factory=dict)

    @staticmethod
    def of(name: str, function: Callable[..., Any], specs: Sequence[TensorSpec]) -> PortableGraph:
        """Trace `function(device, *tensors)`."""
        device = _AnyDevice()
        graph = trace_values(name, lambda *tensors: function(device, *tensors), [Value(spec, device) for spec in specs])
        return PortableGraph(name, graph.inputs, graph.nodes, graph.result)

    def on(self, device: MeshDevice) -> Graph:
        """This graph for one device."""
        if (graph := self._placed.get(device_of([], device))) is None:
            for closed in [each for each in self._placed if each.closed]:
                self._placed.pop(closed, None)
            graph = self._placed[device] = self._place(device)
        return graph

    def _place(self, device: MeshDevice) -> Graph:
        values = [*self.inputs, *(value for node in self.nodes for value in node.outputs)]
        placed: dict[Any, Any] = {value: attrs.evolve(value, device=value.device and device) for value in values}

        def move(tree: Any) -> Any:
            return map_leaves((Value, _AnyDevice), lambda each: placed.get(each, device), tree)

        nodes = [
            attrs.evolve(node, **move(attrs.asdict(node, recurse=False, filter=lambda field, _: field.name != "call")))
            for node in self.nodes
        ]
        return Graph(self.name, move(self.inputs), tuple(nodes), move(self.result))

    def __call__(self, *tensors: Tensor) -> Any:
        if not tensors and not self.inputs:
            raise OpError(f"graph {self.name} has no input to take a device from; call graph.on(device)()")
        graph = self.on(device_of(tensors)) if tensors else Graph(self.name, self.inputs, (), None)
        return graph(*map(_conformed, tensors, self.inputs), *tensors[len(self.inputs) :])


def _conformed(tensor: Tensor, value: Value) -> Tensor:
    if (tensor.spec.dims, tensor.dtype) != (value.spec.dims, value.dtype):
        return tensor  # the graph refuses it, with the better message
    if tensor.memory_config() != value.spec.memory_config:
        tensor = ttnn.to_memory_config(tensor, value.spec.memory_config)
    return tiled(tensor)
