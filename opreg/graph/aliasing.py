"""Which values share memory, and when a program could tell that they do."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from opreg.graph.nodes import Node, Value

if TYPE_CHECKING:
    from opreg.graph.graph import Graph

# A buffer is named by the value that first had it. All that come from outside count as one, `None`, because a caller
# may pass views of the same memory.
Buffer = Value | None


class Buffers:
    """What a graph does to each buffer, kept true as a pass walks it from the front and replaces values."""

    def __init__(self, graph: Graph) -> None:
        self._of: dict[Value, Buffer] = {}
        self._changed: set[Buffer] = set()  # ever written or freed
        self._uses = Counter(graph.outputs)
        self._versions: Counter[Buffer] = Counter()
        for node in graph.nodes:
            self.define(node)
            self._uses.update(node.inputs)
            self._changed.update(self._changes(node))
        self._visible: set[Buffer] = {None, *map(self.of, graph.outputs)}

    def of(self, value: Value) -> Buffer:
        return self._of.get(value)

    def define(self, node: Node) -> None:
        for output, base in zip(node.outputs, node.bases, strict=True):
            self._of[output] = None if node.opaque else output if base is None else self.of(base)

    def advance(self, node: Node) -> None:
        """Count the writes and frees of the call that the pass has just passed."""
        for buffer in self._changes(node):
            self._versions[buffer] += 1

    def _changes(self, node: Node) -> list[Buffer]:
        return [*map(self.of, (*node.writes, *node.frees)), *[None] * node.opaque]

    def version(self, value: Value) -> int:
        """How many times its buffer has been written or freed so far."""
        return self._versions[self.of(value)]

    def is_unshared(self, value: Value, through: Value | None = None) -> bool:
        """Whether nothing made earlier shares its memory, apart from `through` if that has no other use."""
        buffer = self.of(value)
        return buffer is value or (buffer is not None and buffer is through and self._uses[buffer] == 1)

    def may_replace(self, old: Value, new: Value, *, unshared: bool, fresh: bool = False) -> bool:
        """Whether `new`, which now has the values of `old`, can stand for it from here on.

        `unshared` is what `is_unshared` says of `old`. `fresh` says that the buffer of `new` was made for this.
        """
        had, has = self.of(old), self.of(new)
        if had is has or (unshared and fresh):
            return True
        if had in self._changed or has in self._changed:
            return False
        return had not in self._visible or (unshared and has not in self._visible)

    def replace(self, old: Value, new: Value) -> None:
        self._uses[new] += self._uses[old]
        for group in (self._changed, self._visible):
            if self.of(old) in group:
                group.add(self.of(new))
