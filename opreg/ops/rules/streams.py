"""Where random ops get their numbers.

A seed fixes a call's values. A call with no seed draws from its device's stream, which `manual_seed` restarts. Only
kernels touch that stream, and they run in program order, so neither kind of call depends on the worker's timing.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opreg.api import device_of
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.tensor import Array, integers

Source: TypeAlias = "Callable[[], np.random.Generator]"

USERS = 32  # of `ttnn.sampling`

_streams: weakref.WeakKeyDictionary[MeshDevice, list[np.random.Generator]] = weakref.WeakKeyDictionary()


def streams_of(device: MeshDevice) -> list[np.random.Generator]:
    """A device's own stream, then one for each user. Kernels hold the list, and so see a restart queued before them."""
    return _streams.get(device) or _streams.setdefault(device, np.random.default_rng().spawn(1 + USERS))


def checked_seed(seed: int) -> int:
    (seed,) = integers([seed], "[seed]")
    if not 0 <= seed < 2**32:
        raise OpError(f"a seed must be from 0 to {2**32 - 1}, got {seed}")
    return seed


def random_source(device: MeshDevice, seed: int | None) -> Source:
    """What a kernel calls for its generator: one made from `seed`, or with `None` the device's stream."""
    if seed is None:
        streams = streams_of(device_of([], device))
        return lambda: streams[0]
    seed = checked_seed(seed)
    return lambda: np.random.default_rng(seed)


def user_draws(device: MeshDevice, seed: int | None, users: int) -> Callable[[], Array]:
    """What a kernel calls for one draw from [0, 1) for each user. Users with the same seed draw the same."""
    streams, seed = streams_of(device_of([], device)), seed and checked_seed(seed)

    def draws() -> Array:
        if seed:
            streams[1:] = [np.random.default_rng(seed) for _ in range(USERS)]
        return np.array([streams[1 + user % USERS].random() for user in range(users)])

    return draws
