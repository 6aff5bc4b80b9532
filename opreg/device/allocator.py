"""First fit with coalescing, over one range of addresses."""

from bisect import bisect_left


class Allocator:
    """The free ranges of one memory. A buffer takes the same range in every bank, so one list serves them all."""

    __slots__ = ("banks", "edges", "end", "from_top", "page_alignment", "start")

    def __init__(self, start: int, end: int, *, banks: int, page_alignment: int, from_top: bool) -> None:
        self.start, self.end = start, end
        self.banks, self.page_alignment, self.from_top = banks, page_alignment, from_top
        self.edges = [start, end] if end > start else []  # the start and end of each free range, ascending

    def take(self, size: int) -> int | None:
        """The address of `size` bytes, or `None` if no free range is large enough."""
        edges = self.edges
        count = len(edges)
        i, step = (count - 2, -2) if self.from_top else (0, 2)
        while 0 <= i < count:
            low = edges[i]
            spare = edges[i + 1] - low - size
            if spare == 0:
                del edges[i : i + 2]
                return low
            if spare > 0:
                if self.from_top:
                    edges[i + 1] = low + spare
                    return low + spare
                edges[i] = low + size
                return low
            i += step
        return None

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

    @property
    def capacity(self) -> int:
        return self.end - self.start

    @property
    def free(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    @property
    def largest_free(self) -> int:
        return max((high - low for low, high in zip(self.edges[::2], self.edges[1::2], strict=True)), default=0)
