"""Work that depends on where in the mesh it runs, and sequences that are dealt out among devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.device import MeshKernel
from opreg.tensor import Array, Shards


def on_each_device(kernel: Callable[..., Array | tuple[Array, ...]]) -> MeshKernel:
    """A kernel that takes its device's coordinate, and then that device's arrays."""

    def everywhere(*inputs: Shards) -> Any:
        results = {coord: kernel(coord, *(each[coord] for each in inputs)) for coord in inputs[0]}
        if not isinstance(next(iter(results.values())), tuple):
            return results
        return tuple(dict(zip(results, each, strict=True)) for each in zip(*results.values(), strict=True))

    return MeshKernel(everywhere)


def dealt_to(rank: int, devices: int, run: int, start: int, count: int) -> Array:
    """The first `count` positions from `start` on that a device holds, when runs of tokens go to each in turn."""
    turn = run * devices
    before = start // turn * run + min(max(start % turn - rank * run, 0), run)
    turns, within = np.divmod(before + np.arange(count), run)
    return np.asarray(turns * turn + rank * run + within)


def gathered_at(positions: Array, devices: int, run: int, length: int) -> Array:
    """Where tokens that were dealt so are, once the devices' parts are joined into `length`."""
    turns, within = np.divmod(positions, run * devices)
    return np.asarray(within // run * (length // devices) + turns * run + within % run)
