"""TT-NN's `tracer`: a picture of the op calls that eager code made."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from weakref import finalize

from opreg.decorators import Operation
from opreg.decorators.operation import Args, Kwargs, Proceed, observers
from opreg.errors import OpError
from opreg.graph.printing import digraph, quoted
from opreg.graph.trees import leaves
from opreg.launch.calls import thread
from opreg.ops.host.conversion import is_torch
from opreg.tensor import Tensor

__all__ = ["disable_tracing", "enable_tracing", "trace", "visualize"]


class _Step(NamedTuple):
    """An op call, or a tensor that came from outside."""

    label: str
    sources: tuple[int, ...]  # places in the history


class _History:
    """The calls that one thread's program made. It refers to no tensor, so memory is freed as it always is."""

    def __init__(self) -> None:
        self.thread, self.outer = threading.get_ident(), thread.call
        self.steps: list[_Step] = []

    def __call__(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        call = thread.call
        if threading.get_ident() != self.thread or call is None or call.parent is not self.outer:
            return proceed(args, kwargs)
        sources = tuple(map(self._source, _tensors((args, kwargs))))
        result = proceed(args, kwargs)
        made = _tensors(result)
        self._add(" ".join([operation.name, *(str(list(each.shape)) for each in made)]), sources, made)
        return result

    def _source(self, tensor: Any) -> int:
        if id(tensor) not in _makers or _makers[id(tensor)][0] is not self.steps:
            self._add(f"input {list(tensor.shape)}", (), [tensor])
        return _makers[id(tensor)][1]

    def _add(self, label: str, sources: tuple[int, ...], made: list[Any]) -> None:
        for tensor in made:
            if id(tensor) not in _makers:
                finalize(tensor, _makers.pop, id(tensor))
            _makers[id(tensor)] = self.steps, len(self.steps)
        self.steps.append(_Step(label, sources))


_makers: dict[int, tuple[list[_Step], int]] = {}  # by the id of a live tensor, which PyTorch's may be
_active: list[_History] = []


def _tensors(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [tensor for item in tree for tensor in _tensors(item)]
    return [tree] if is_torch(tree) else leaves(Tensor, tree)


def enable_tracing() -> None:
    """Start to note each op that this thread calls. The ops still run."""
    if _active:
        raise OpError("ttnn.tracer: tracing is already enabled")
    _active.append(_History())
    observers.append(_active[0])


def disable_tracing() -> None:
    """Stop noting op calls."""
    if _active:
        observers.remove(_active.pop())


@contextmanager
def trace() -> Iterator[None]:
    """Note each op that the block calls, for `visualize`."""
    enable_tracing()
    try:
        yield
    finally:
        disable_tracing()


def visualize(*outputs: Any, file_name: str | PathLike[str] | None = None) -> str:
    """Graphviz source for the calls behind `outputs`. `file_name` gets it too, or a picture if it ends in `.svg`."""
    known = [_makers[id(tensor)] for tensor in _tensors(outputs) if id(tensor) in _makers]
    if not known:
        raise OpError(
            "ttnn.tracer.visualize: no tensor among its arguments was made by an op under ttnn.tracer.trace()"
        )
    history = known[0][0]
    wanted = {place for steps, place in known if steps is history}
    for place in range(max(wanted), -1, -1):
        wanted.update(history[place].sources if place in wanted else ())
    steps = {place: history[place] for place in sorted(wanted)}
    lines = [f"n{place} [label={quoted(step.label)}];" for place, step in steps.items()]
    lines += [f"n{source} -> n{place};" for place, step in steps.items() for source in step.sources]
    source = digraph("ttnn", lines)
    if file_name is not None:
        Path(file_name).write_text(_svg(steps) if Path(file_name).suffix == ".svg" else source, encoding="utf-8")
    return source


def _svg(steps: dict[int, _Step], row: int = 36, margin: int = 130) -> str:
    """The calls from top to bottom, with an arc on the left from each result to each of its uses."""
    middles = {place: row * line + row // 2 for line, place in enumerate(steps)}
    width = margin + 8 * max(len(step.label) for step in steps.values()) + 16
    parts = []
    for place, step in steps.items():
        y = middles[place]
        parts.append(f'<rect x="{margin}" y="{y - 13}" width="{width - margin}" height="26" rx="5" fill="#e4ecf7"/>')
        parts.append(f'<text x="{margin + 8}" y="{y + 4}">{escape(step.label)}</text>')
        for start in (middles[source] for source in step.sources):
            x = margin - min(margin, 12 + (y - start) // 4)
            parts.append(f'<path d="M{margin} {start}C{x} {start} {x} {y} {margin} {y}" fill="none" stroke="#567"/>')
    size = f'width="{width}" height="{row * len(steps)}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px monospace">', *parts, "</svg>\n"]
    )
