"""Boxes and arrows, as Graphviz source or as a picture."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from opreg.graph.printing import digraph, quoted


class Box(NamedTuple):
    label: str
    sources: list[Any]  # the keys of the boxes that lead to it


def draw(boxes: Mapping[Any, Box], file_name: str | PathLike[str] | None) -> str:
    """Graphviz source. `file_name` gets it too, or a picture if it ends in `.svg`."""
    names = {node: f"n{number}" for number, node in enumerate(boxes)}
    lines = [f"{names[node]} [label={quoted(box.label)}];" for node, box in boxes.items()]
    lines += [f"{names[source]} -> {names[node]};" for node, box in boxes.items() for source in box.sources]
    source = digraph("ttnn", lines)
    if file_name is not None:
        Path(file_name).write_text(_svg(boxes) if Path(file_name).suffix == ".svg" else source, encoding="utf-8")
    return source


def _svg(boxes: Mapping[Any, Box], row: int = 36, margin: int = 130) -> str:
    """The boxes from top to bottom, with an arc on the left from each to those that it leads to."""
    middles = {node: row * line + row // 2 for line, node in enumerate(boxes)}
    width = margin + 8 * max(len(box.label) for box in boxes.values()) + 16
    parts = []
    for node, box in boxes.items():
        y = middles[node]
        parts.append(f'<rect x="{margin}" y="{y - 13}" width="{width - margin}" height="26" rx="5" fill="#e4ecf7"/>')
        parts.append(f'<text x="{margin + 8}" y="{y + 4}">{escape(box.label)}</text>')
        for start in (middles[source] for source in box.sources):
            x = margin - min(margin, 12 + abs(y - start) // 4)
            parts.append(f'<path d="M{margin} {start}C{x} {start} {x} {y} {margin} {y}" fill="none" stroke="#567"/>')
    size = f'width="{width}" height="{row * len(boxes)}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px monospace">', *parts, "</svg>\n"]
    )
