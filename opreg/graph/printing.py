"""A graph as text in the manner of MLIR, and as Graphviz source."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from opreg.graph.nodes import Node, Value
from opreg.ops.host.conversion import is_torch
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import BufferType, DataType, Layout, MemoryConfig, TensorSpec
from opreg.trees import map_leaves

if TYPE_CHECKING:
    from opreg.graph.graph import Graph

_DTYPES = {
    DataType.BFLOAT16: "bf16",
    DataType.FLOAT32: "f32",
    DataType.BFLOAT8_B: "bfp8",
    DataType.BFLOAT4_B: "bfp4",
    DataType.INT32: "i32",
    DataType.UINT32: "u32",
    DataType.UINT16: "u16",
    DataType.UINT8: "u8",
}


class _Name(str):
    __repr__ = str.__str__


Names = dict[Value, _Name]


def _names(graph: Graph) -> Names:
    made = [value for node in graph.nodes for value in node.outputs]
    groups = {"%arg": graph.inputs, "%const": graph.constants, "%": made}
    return {value: _Name(f"{sign}{place}") for sign, group in groups.items() for place, value in enumerate(group)}


def _place(config: MemoryConfig) -> str:
    words = [config.buffer_type.name, *[config.memory_layout.name] * config.is_sharded()]
    return " ".join(words).lower()


def type_of(spec: TensorSpec, on_device: bool = True) -> str:
    """Such as `tensor<2x32xbf16, tile>`. Interleaved DRAM goes without saying."""
    words = [
        "x".join([*map(str, spec.dims), _DTYPES[spec.dtype]]),
        "tile" if spec.layout is Layout.TILE else "row_major",
    ]
    if not on_device:
        words.append("host")
    elif spec.memory_config.buffer_type is not BufferType.DRAM or spec.memory_config.is_sharded():
        words.append(_place(spec.memory_config))
    return f"tensor<{', '.join(words)}>"


def _type(value: Value) -> str:
    return type_of(value.spec, value.device is not None)


def _shown(argument: Any, names: Names) -> str:
    if isinstance(argument, np.ndarray) or is_torch(argument):
        return f"dense<{'x'.join(map(str, argument.shape))}>"
    if isinstance(argument, MemoryConfig):
        return f"<{_place(argument)}>"
    if isinstance(argument, DeviceComputeKernelConfig):
        return f"<{argument.math_fidelity.name}{', fp32' * argument.fp32_dest_acc_en}>"
    return repr(map_leaves(Value, lambda value: names.get(value, _Name("%undefined")), argument))


def _call(node: Node, names: Names) -> str:
    arguments = [_shown(argument, names) for argument in node.args]
    arguments += [f"{name}={_shown(each, names)}" for name, each in node.kwargs.items() if each is not None]
    return f"{node.name}({', '.join(arguments)})"


def _line(node: Node, names: Names) -> str:
    line = _call(node, names)
    if node.outputs:
        slots = node.result if isinstance(node.result, list | tuple) else [node.result]
        line = f"{', '.join(_shown(slot, names) for slot in slots)} = {line} : {', '.join(map(_type, node.outputs))}"
    effects = {"views": [base for base in node.bases if base], "writes": node.writes, "frees": node.frees}
    notes = [f"{verb} {', '.join(_shown(each, names) for each in group)}" for verb, group in effects.items() if group]
    return f"{line}  // {'; '.join(notes)}" if notes else line


def as_text(graph: Graph) -> str:
    names = _names(graph)
    lines = [f"{names[value]} = constant : {_type(value)}" for value in graph.constants]
    lines += [_line(node, names) for node in graph.nodes]
    lines.append(f"return {_shown(graph.result, names)}")
    inputs = ", ".join(f"{names[value]}: {_type(value)}" for value in graph.inputs)
    return "\n  ".join([f"func @{graph.name}({inputs}) {{", *lines]) + "\n}"


def as_dot(graph: Graph) -> str:
    names = _names(graph)
    makers = {value: quoted(names[value]) for value in graph.given}
    lines = [f"{makers[value]} [shape=ellipse];" for value in graph.given]

    def edges(values: tuple[Value, ...], user: str) -> list[str]:
        return [f"{makers[value]} -> {user} [label={quoted(_type(value))}];" for value in values]

    for place, node in enumerate(graph.nodes):
        style = "" if node.is_pure else ", style=bold"
        lines += [f"n{place} [label={quoted(_call(node, names))}{style}];", *edges(node.inputs, f"n{place}")]
        makers.update(dict.fromkeys(node.outputs, f"n{place}"))
    lines += ['result [label="return", shape=ellipse];', *edges(graph.outputs, "result")]
    return digraph(graph.name, lines)


def digraph(name: str, statements: list[str]) -> str:
    return "\n  ".join([f"digraph {quoted(name)} {{", "node [shape=box];", *statements]) + "\n}\n"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
