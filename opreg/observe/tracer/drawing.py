"""A picture of a trace."""

from __future__ import annotations

from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from opreg.graph.printing import digraph, quoted
from opreg.observe.tracer.history import traced
from opreg.observe.tracer.nodes import Node, TorchFunction, ancestry, spelt


class _Box(NamedTuple):
    label: str
    sources: list[Node]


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

    boxes: dict[Node, _Box] = {}
    for call in ancestry(traced("visualize", outputs)):
        node = drawn_as(call)
        box = boxes.setdefault(node, _Box(_label(node, show_modules, verbose), []))
        sources = [drawn_as(source.node) for source in call.sources]
        box.sources.extend(sources if node is call else (each for each in sources if each not in (node, *box.sources)))
    boxes = dict(sorted(boxes.items()))
    names = {node: f"n{number}" for number, node in enumerate(boxes)}
    lines = [f"{names[node]} [label={quoted(box.label)}];" for node, box in boxes.items()]
    lines += [f"{names[source]} -> {names[node]};" for node, box in boxes.items() for source in box.sources]
    source = digraph("ttnn", lines)
    if file_name is not None:
        Path(file_name).write_text(_svg(boxes) if Path(file_name).suffix == ".svg" else source, encoding="utf-8")
    return source


def _label(node: Node, show_modules: bool, verbose: bool) -> str:
    name = node.name
    if verbose and hasattr(node.operation, "arg_name_value_pairs"):
        name = spelt(node, [f"${place}" for place in range(len(node.sources))])
    elif isinstance(node.operation, TorchFunction) and not node.sources:
        name = "input"  # such as `torch.rand`
    where = [f"in {node.modules[-1].name}"] if show_modules and node.modules else []
    return " ".join([name, *(str(list(shape)) for shape in node.shapes), *where])


def _svg(boxes: dict[Node, _Box], row: int = 36, margin: int = 130) -> str:
    """The calls from top to bottom, with an arc on the left from each result to each of its uses."""
    middles = {node: row * line + row // 2 for line, node in enumerate(boxes)}
    width = margin + 8 * max(len(box.label) for box in boxes.values()) + 16
    parts = []
    for node, box in boxes.items():
        y = middles[node]
        parts.append(f'<rect x="{margin}" y="{y - 13}" width="{width - margin}" height="26" rx="5" fill="#e4ecf7"/>')
        parts.append(f'<text x="{margin + 8}" y="{y + 4}">{escape(box.label)}</text>')
        for start in (middles[source] for source in box.sources):
            x = margin - min(margin, 12 + (y - start) // 4)
            parts.append(f'<path d="M{margin} {start}C{x} {start} {x} {y} {margin} {y}" fill="none" stroke="#567"/>')
    size = f'width="{width}" height="{row * len(boxes)}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px monospace">', *parts, "</svg>\n"]
    )
