"""Weights that are made only when a model asks for them, with a progress bar. The examples share these."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np


class Weights(Mapping[str, np.ndarray]):
    """A model's weights by name, each made by `read` when it is asked for, so that they are never all in memory."""

    def __init__(self, names: Collection[str], read: Callable[[str], np.ndarray]) -> None:
        self.names, self.read = names, read

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@contextmanager
def loading(weights: Mapping[str, np.ndarray]) -> Iterator[Weights]:
    """The same weights, with a progress bar on standard error as they are read."""
    from tqdm import tqdm

    unread = set(weights)

    def read(name: str) -> np.ndarray:
        values = weights[name]
        unread.discard(name)
        bar.update(len(weights) - len(unread) - bar.n)
        return values

    with tqdm(desc="Loading weights", total=len(weights), unit=" tensors") as bar:
        yield Weights(weights.keys(), read)
        bar.update(len(unread))  # a checkpoint may hold more than its model reads


def random_weights(shapes: Mapping[str, Sequence[int]]) -> Weights:
    """Seeded stand-ins for a checkpoint: ones for each vector, and for each matrix -7 to 7 256ths.

    Every format holds those exactly. A matrix's rows are overlapping runs of one pool, so it takes no time to draw.
    """
    pool = np.random.default_rng(0).integers(-7, 8, 1 << 23, np.int8) / np.float32(256)

    def read(name: str) -> np.ndarray:
        *rows, width = shapes[name]
        runs = np.lib.stride_tricks.sliding_window_view(pool[zlib.crc32(name.encode()) >> 11 :], width)
        return runs[::37][: rows[0]] if rows else np.ones(width, np.float32)

    return Weights(shapes.keys(), read)
