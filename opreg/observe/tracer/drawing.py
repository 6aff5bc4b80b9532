"""A picture of a trace."""

from __future__ import annotations

from os import PathLike
from typing import Any

from opreg.observe.drawing import Box, draw
from opreg.observe.tracer.history import traced
from opreg.observe.tracer.nodes import Node, TorchFunction, ancestry, spelt


def visualize(
    *outputs: Any,
    file_name: str | PathLike[str] | None = None,
    show_modules: bool = True,
    max_depth: int | None = None,
    verbose: bool = False,
) -> str:
    """Graphviz source for the calls behind `outputs`. `file_name` gets it too, or a picture if it ends in `.svg`.

    `show_modules` names the PyTorch module that made each call, and `verbose` gives the call's arguments. A module
    that lies inside `max_depth` others is drawn as one box.
    """

    def drawn_as(call: Node) -> Node:
        return call if max_depth is None or len(call.modules) <= max_depth else call.modules[max_depth]

    boxes: dict[Node, Box] = {}
    for call in ancestry(traced("visualize", outputs)):
        node = drawn_as(call)
        box = boxes.setdefault(node, Box(_label(node, show_modules, verbose), []))
        sources = [drawn_as(source.node) for source in call.sources]
        box.sources.extend(sources if node is call else (each for each in sources if each not in (node, *box.sources)))
    return draw(dict(sorted(boxes.items())), file_name)


def _label(node: Node, show_modules: bool, verbose: bool) -> str:
    name = node.name
    if verbose and hasattr(node.operation, "arg_name_value_pairs"):
        name = spelt(node, [f"${place}" for place in range(len(node.sources))])
    elif isinstance(node.operation, TorchFunction) and not node.sources:
        name = "input"  # such as `torch.rand`
    where = [f"in {node.modules[-1].name}"] if show_modules and node.modules else []
    return " ".join([name, *(str(list(shape)) for shape in node.shapes), *where])
