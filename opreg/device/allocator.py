"""First fit with coalescing, over one range of addresses."""

from __future__ import annotations

from bisect import bisect_left, bisect_right

MANY_EDGES = 128  # with more than these, searching a tree is quicker than trying each free range in turn


class Allocator:
    """The free ranges of one memory. A buffer takes the same range in every bank, so one list serves them all."""

    __slots__ = ("banks", "edges", "end", "from_top", "page_alignment", "start", "tree")

    def __init__(self, start: int, end: int, *, banks: int, page_alignment: int, from_top: bool) -> None:
        self.start, self.end = start, end
        self.banks, self.page_alignment, self.from_top = banks, page_alignment, from_top
        self.edges = [start, end] if end > start else []  # the start and end of each free range, ascending
        self.tree: _SizeTree | None = None  # kept only while there are many free ranges

    def take(self, size: int) -> int | None:
        """The address of `size` bytes, or `None` if no free range is large enough."""
        edges = self.edges
        if not edges:
            return None
        i = len(edges) - 2 if self.from_top else 0
        while (spare := edges[i + 1] - edges[i] - size) < 0:
            i = self._size_tree().first_fit(size) if len(edges) > MANY_EDGES else i - 2 if self.from_top else i + 2
            if i < 0 or i == len(edges):
                return None
        if self.tree is not None:
            self.tree.total -= size
        low = edges[i]
        if spare == 0:
            del edges[i : i + 2]
        elif self.from_top:
            low = edges[i + 1] = low + spare
        else:
            edges[i] = low + size
        return low

    def give_back(self, address: int, size: int) -> None:
        edges, end = self.edges, address + size
        i = bisect_left(edges, address)
        if i & 1:  # a free range ends at `address`
            if i + 1 < len(edges) and edges[i + 1] == end:
                del edges[i : i + 2]
            else:
                edges[i] = end
        elif i < len(edges) and edges[i] == end:
            edges[i] = address
        else:
            edges[i:i] = address, end
        if self.tree is not None:
            self.tree.total += size
            self.tree.enter(i & ~1)
            if self.tree.is_outdated:
                self.tree = None

    def reset(self, taken: list[tuple[int, int]]) -> None:
        """Make everything free but the ranges `taken`, each an address and a size."""
        edges = {self.start} ^ {self.end}
        for address, size in taken:
            edges ^= {address, address + size}  # where two ranges meet there is no edge
        self.edges, self.tree = sorted(edges), None

    def copy(self) -> Allocator:
        twin = Allocator(
            self.start, self.end, banks=self.banks, page_alignment=self.page_alignment, from_top=self.from_top
        )
        twin.edges = self.edges[:]
        return twin

    def sizes(self) -> list[int]:
        """The size of each free range, by address."""
        return [high - low for low, high in zip(self.edges[::2], self.edges[1::2], strict=True)]

    @property
    def capacity(self) -> int:
        return self.end - self.start

    def floor(self) -> int:
        """The lowest address that is taken, or else the end."""
        edges = self.edges
        return edges[1] if edges and edges[0] == self.start else self.start

    @property
    def free(self) -> int:
        return sum(self.sizes()) if len(self.edges) <= MANY_EDGES else self._size_tree().total

    @property
    def largest_free(self) -> int:
        return max(self.sizes(), default=0) if len(self.edges) <= MANY_EDGES else self._size_tree().largest()

    def _size_tree(self) -> _SizeTree:
        self.tree = self.tree or _SizeTree(self)
        return self.tree


class _SizeTree:
    """A binary tree with a leaf for each address. A node holds the size of the largest free range below it, or more.

    A range is entered at the edge that taking from it leaves in place. So only a range that grows must be entered
    again, and a search corrects the sizes that it finds too large. The children of node `n` are `2n` and `2n + 1`.
    """

    def __init__(self, allocator: Allocator) -> None:
        self._edges, self._from_top = allocator.edges, allocator.from_top
        self._first_leaf = 1 << allocator.end.bit_length()
        self._sizes: dict[int, int] = {}
        self.total = sum(allocator.sizes())  # of all the free ranges
        for i in range(0, len(self._edges), 2):
            self.enter(i)

    @property
    def is_outdated(self) -> bool:
        """Whether few free ranges are left, or most nodes are for ranges that are gone."""
        return len(self._edges) < MANY_EDGES // 4 or len(self._sizes) > 64 * len(self._edges)

    def enter(self, i: int) -> None:
        """Note the free range that starts at edge `i`."""
        low, high = self._edges[i : i + 2]
        self._set(self._first_leaf + (low if self._from_top else high), high - low)

    def first_fit(self, size: int) -> int:
        """The edge that starts the first free range of at least `size` bytes, or -1."""
        edges, sizes = self._edges, self._sizes
        while sizes[1] >= size:
            node = 1
            while node < self._first_leaf:
                node = 2 * node + self._from_top
                if sizes.get(node, 0) < size:
                    node ^= 1
            address = node - self._first_leaf
            i = bisect_right(edges, address) - 1
            is_still_there = edges[i] == address and (i & 1) != self._from_top
            found = edges[i | 1] - edges[i & ~1] if is_still_there else 0
            if found >= size:
                return i & ~1
            self._set(node, found)
        return -1

    def largest(self) -> int:
        while self.first_fit(self._sizes[1]) < 0:
            pass  # the root's size was out of date, and the search has lowered it
        return self._sizes[1]

    def _set(self, node: int, size: int) -> None:
        while node and self._sizes.get(node) != size:
            self._sizes[node] = size
            size, node = max(size, self._sizes.get(node ^ 1, 0)), node // 2
