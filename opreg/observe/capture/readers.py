"""Figures and pictures from a captured graph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

from opreg.observe.capture.nodes import ALLOCATE, Node
from opreg.observe.drawing import Box, draw
from opreg.tensor import BufferType, Shape

__all__ = [
    "PeakMemoryUsagePerCore",
    "TensorInfo",
    "count_intermediate_and_output_tensors",
    "extract_calltrace",
    "extract_levelized_graph",
    "extract_operation_durations",
    "extract_output_info",
    "extract_output_tensors",
    "extract_peak_L1_memory_usage",
    "extract_resource_usage_per_core",
    "extract_total_duration_from_graph",
    "pretty_format",
    "pretty_print",
    "visualize",
]

Trace = Sequence[Node]


class TensorInfo(NamedTuple):
    shape: Shape
    size: int  # in bytes
    type: BufferType


class PeakMemoryUsagePerCore(NamedTuple):
    """The most bytes of one core's L1 in circular buffers, in tensors, and in both at once."""

    peak_cb: int
    peak_l1: int
    peak_total: int

    def __str__(self) -> str:
        lines = [f"  {label:6} {size} bytes" for label, size in zip(("CB:", "L1:", "Total:"), self, strict=True)]
        return "\n".join(["Peak Memory Usage Per Core:", *lines])


def _of_type(trace: Trace, kind: str) -> list[Node]:
    return [node for node in trace if node["node_type"] == kind]


def _peaks(trace: Trace, measure: str) -> PeakMemoryUsagePerCore:
    """As in TT-NN, a program's buffers count until the next program starts, whatever cores they are on."""
    circular = tensors = 0
    levels = [(0, 0, 0)]
    for node in trace:
        kind, params = node["node_type"], node["params"]
        if kind == "circular_buffer_deallocate_all":
            circular = 0
        elif kind == "circular_buffer_allocate" and not int(params["globally_allocated"]):
            circular += int(params["size"])
        elif kind in ("buffer_allocate", "buffer_deallocate") and params["type"] == "L1":
            tensors += int(params[measure]) * (1 if kind == "buffer_allocate" else -1)
        levels.append((circular, tensors, circular + tensors))
    return PeakMemoryUsagePerCore(*map(max, zip(*levels, strict=True)))


def extract_resource_usage_per_core(
    trace: Trace, interleaved_storage_cores: int | None = None
) -> PeakMemoryUsagePerCore:
    """The peaks of what was allocated during the capture. The nodes say how many cores there are, so that is unused."""
    return _peaks(trace, "max_size_per_bank")


def extract_peak_L1_memory_usage(trace: Trace) -> int:
    """The peak of one core's circular buffers plus whole L1 tensors, over all their cores."""
    return _peaks(trace, "size").peak_total


def extract_calltrace(trace: Trace) -> list[str]:
    return [node["params"]["name"] for node in _of_type(trace, "function_start")]


def extract_operation_durations(trace: Trace) -> dict[str, float]:
    """The seconds, on this host, of the last call of each name."""
    return {node["params"]["name"]: node["duration_ns"] / 1e9 for node in _of_type(trace, "function_end")}


def extract_total_duration_from_graph(trace: Trace) -> float:
    return float(sum(node["duration_ns"] for node in _of_type(trace, "capture_end")) / 1e9)


def _outputs(trace: Trace, end: Node) -> list[Node]:
    return _of_type([trace[place] for place in end["connections"]], "tensor")


def extract_output_tensors(trace: Trace) -> set[int]:
    """The nodes of the tensors that the last call with any returned."""
    results = (_outputs(trace, end) for end in reversed(_of_type(trace, "function_end")))
    return {node["counter"] for node in next(filter(None, results), [])}


def extract_output_info(trace: Trace) -> list[TensorInfo]:
    """The device tensors among those."""
    outputs = [trace[place]["params"] for place in sorted(extract_output_tensors(trace))]
    return [
        TensorInfo(
            Shape(list(map(int, re.findall(r"\d+", each["shape"])))), each["size"], BufferType(each["buffer_type"])
        )
        for each in outputs
        if "size" in each
    ]


def count_intermediate_and_output_tensors(trace: Trace) -> tuple[int, int]:
    """How many tensors were allocated and are not outputs, and how many outputs there are."""
    ends = [end for end in _of_type(trace, "function_end") if end["params"]["name"] == ALLOCATE]
    made = {node["params"]["tensor_id"] for end in ends for node in _outputs(trace, end)}
    outputs = {trace[place]["params"]["tensor_id"] for place in extract_output_tensors(trace)}
    return len(made - outputs), len(outputs)


def functions(trace: Trace) -> Iterator[tuple[Node, Node]]:
    """The first and last node of each function that ended, in the order that they started."""
    for start in _of_type(trace, "function_start"):
        for end in _of_type([trace[place] for place in start["connections"]], "function_end"):
            yield start, end


def extract_levelized_graph(trace: Trace, max_level: int = 1) -> list[dict[str, Any]]:
    """The calls down to a depth, each with its tensors' edges to others of that depth, and the calls inside it."""
    vertices: list[dict[str, Any]] = []
    makers: dict[tuple[int, int], dict[str, Any]] = {}  # of each tensor, at each level
    latest: dict[int, dict[str, Any]] = {}
    for start, end in functions(trace):
        if (level := start["stacking_level"]) <= max_level:
            outputs = [node["params"] for node in _outputs(trace, end)]
            sources = [makers.get((level, trace[place]["params"]["tensor_id"])) for place in start["input_tensors"]]
            vertices.append(vertex := {"counter": len(vertices), "name": start["params"]["name"]})
            vertex |= {"stacking_level": level, "arguments": start["arguments"], "internals": [], "out_edges": []}
            vertex["in_edges"] = [source["counter"] for source in sources if source]
            vertex["output_shape"] = [each["shape"] for each in outputs]
            vertex["output_info"] = [each["memory_config"] for each in outputs if "memory_config" in each]
            for source in dict.fromkeys(vertex["in_edges"]):
                vertices[source]["out_edges"].append(vertex["counter"])
            if level > 1:
                latest[level - 1]["internals"].append(vertex["counter"])
            latest[level] = vertex
            makers |= {(level, each["tensor_id"]): vertex for each in outputs}
    return vertices


def _label(node: Node) -> str:
    params = node["params"] or {}
    details = [f"{key}={params[key]}" for key in ("tensor_id", "shape", "type", "size", "address") if key in params]
    return " ".join([node["node_type"], *filter(None, [params.get("name")]), *details])


def pretty_format(captured_graph: Trace) -> str:
    """A line for each node, indented by its depth."""
    depths = (node["stacking_level"] - node["node_type"].startswith("function") for node in captured_graph)
    return "".join(f"{'    ' * depth}{_label(node)}\n" for depth, node in zip(depths, captured_graph, strict=True))


def pretty_print(captured_graph: Trace) -> None:
    print(pretty_format(captured_graph))


def visualize(captured_graph: Trace, *, file_name: str | PathLike[str] | None = None) -> str:
    """Graphviz source for the nodes. `file_name` gets it too, or a picture if it ends in `.svg`."""
    boxes = {node["counter"]: Box(_label(node), []) for node in captured_graph}
    for node in captured_graph:
        for place in node["connections"]:
            boxes[place].sources.append(node["counter"])
    return draw(boxes, file_name)
