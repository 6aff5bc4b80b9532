"""A trace as a NetworkX graph, and as Python."""

from __future__ import annotations

import math
from types import EllipsisType
from typing import Any

from opreg.observe.tracer.history import traced
from opreg.observe.tracer.nodes import Node, Output, TorchModule, TorchModuleInput, ancestry, spelt
from opreg.tensor.dtypes import Enum
from opreg.trees.forms import torch_name


def get_graph(value: Any, flatten: bool = False) -> Any:
    """The calls behind the tensors in `value`, as a `networkx.MultiDiGraph`. NetworkX comes with PyTorch.

    A node's data are its `operation`, `shapes`, `dtypes` and `duration`, and an edge's are `source_output_index` and
    `sink_input_index`. Unless `flatten` is set, a module call is one node, whose operation has a `graph` of its own.
    """
    import networkx

    def level(calls: list[Node], module: Node | None) -> Any:
        depth = 0 if module is None else len(module.modules) + 1
        owners = {call: call if flatten else (*call.modules, call)[depth] for call in calls}
        graph, entering = networkx.MultiDiGraph(), dict[Output, Node]()
        inputs = {owner: list(owner.sources) for owner in owners.values()}
        leaving = {owner: list[Output]() for owner in inputs}
        for call, owner in owners.items():  # a module can also reach tensors that it was not given
            inputs[owner] += [s for s in call.sources if owners.get(s.node) is not owner and s not in inputs[owner]]
        for owner, sources in inputs.items():
            for place, source in enumerate(sources):
                if source.node not in owners:
                    if module is None:  # it was given to a module, and does not bear on the result
                        continue
                    start = Output(entering.setdefault(source, _module_input(source, len(entering))), 0)
                elif (maker := owners[source.node]) is source.node:
                    start = source
                else:
                    leaving[maker] += [source] * (source not in leaving[maker])
                    start = Output(maker, leaving[maker].index(source))
                graph.add_edge(start.node, owner, source_output_index=start.slot, sink_input_index=place)
        for node in (*entering.values(), *inputs):
            operation = node.operation
            if isinstance(operation, TorchModule):
                operation = TorchModule(operation.module, level([c for c in calls if owners[c] is node], node))
            graph.add_node(node, operation=operation, shapes=node.shapes, dtypes=node.dtypes, duration=node.duration)
        return graph

    return value if isinstance(value, networkx.MultiDiGraph) else level(ancestry(traced("get_graph", value)), None)


def _module_input(source: Output, place: int) -> Node:
    (node, slot), name = source, f"input_{place}"
    shapes, dtypes = node.shapes[slot : slot + 1], node.dtypes[slot : slot + 1]
    return Node(name, node.unique_id, TorchModuleInput(name), shapes=shapes, dtypes=dtypes)


def codegen(output: Any) -> str:
    """The calls behind the tensors in `output`, as a Python function.

    Its parameters are the tensors from outside the trace, and then other objects that the calls took, such as devices.
    """
    results = traced("codegen", output)
    calls = ancestry(results)
    numbers = {node: number for number, node in enumerate(calls)}

    def name(node: Node, slot: int) -> str:
        return f"v{numbers[node]}" + f"[{slot}]" * node.gives_sequence

    def constant(value: Any) -> str:
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, Enum):
            return f"ttnn.{value!r}"
        if isinstance(value, (int | str | slice | EllipsisType | None, torch_name("dtype"))):
            return repr(value)
        return others.setdefault(repr(value), f"c{len(others)}")

    parameters, body, others = [], [], dict[str, str]()
    for node, number in numbers.items():
        shapes = " ".join(str(list(shape)) for shape in node.shapes)
        if not hasattr(node.operation, "arg_name_value_pairs"):
            parameters.append(f"v{number},  # {node.name} {shapes}")
            continue
        operands = [name(*source) for source in node.sources]
        call = spelt(node, operands, constant)
        statement = f"{call}; v{number} = {operands[0]}" if "__setitem__" in node.name else f"v{number} = {call}"
        body.append(f"{statement}  # {shapes}" + (f" in {node.modules[-1].name}" if node.modules else ""))
    parameters += [f"{name},  # {' '.join(text.split())}" for text, name in others.items()]
    body.append(f"return {', '.join(name(*result) for result in results)}")
    return "\n    ".join(["def traced(", *parameters]) + "\n    ".join(["\n):", *body]) + "\n"
