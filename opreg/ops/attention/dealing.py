"""Sequences that are dealt out among devices, and work that depends on which device does it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import attrs
import numpy as np

from opreg.api import device_of, view
from opreg.device import MeshKernel
from opreg.errors import OpError
from opreg.tensor import Array, Held, MeshCoordinate, Shards, Spread, Tensor, spread_of


def on_each_device(kernel: Callable[..., Held | tuple[Held, ...]]) -> MeshKernel:
    """A kernel that takes its device's coordinate, and then what a kernel on that device alone would."""

    def everywhere(*inputs: Any) -> Any:
        results = {
            coord: kernel(coord, *(each[coord] if isinstance(each, Shards) else each for each in inputs))
            for coord in next(each for each in inputs if isinstance(each, Shards))
        }
        if not isinstance(next(iter(results.values())), tuple):
            return results
        return tuple(dict(zip(results, each, strict=True)) for each in zip(*results.values(), strict=True))

    return MeshKernel(everywhere)


def only_on(new: Tensor, coords: Collection[MeshCoordinate] | None) -> Tensor:
    """The input of a write that reaches only the devices at `coords`, or all."""
    if coords is None:
        return new
    spread = spread_of(new) or Spread.replicated(device_of([new]).shape)
    chosen = tuple(coord for coord in spread.coords if coord in coords)
    if len(chosen) != len(set(coords)) or not chosen:
        raise OpError(f"mesh_coords is {list(coords)}, and must be some of {list(spread.coords)}")
    return new if chosen == spread.coords else view(new, spread=attrs.evolve(spread, coords=chosen))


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
