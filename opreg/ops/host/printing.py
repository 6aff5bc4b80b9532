"""A tensor's `repr`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from opreg.config import CONFIG
from opreg.errors import OpError
from opreg.launch.taps import tap_of
from opreg.tensor import Array, Shards, Tensor, Values
from opreg.tensor.storage import FREED, Spoiled, shard

_PREFIX = "ttnn.Tensor("
_options: dict[str, Any] = {"profile": "short", "sci_mode": None, "precision": 4}


def set_printoptions(
    profile: str | None = None, sci_mode: bool | str | None = None, precision: int | None = None
) -> None:
    """Choose how much of a tensor prints: "empty", "short" or "full". `sci_mode` forces exponents on or off."""
    profile, mode = str(profile or _options["profile"]).lower(), str(sci_mode).lower()
    if profile not in ("empty", "short", "full"):
        raise OpError(f'ttnn.set_printoptions: profile must be "empty", "short" or "full", got {profile!r}')
    if mode not in ("true", "false", "none", "default"):
        raise OpError(f"ttnn.set_printoptions: sci_mode must be True, False or None, got {sci_mode!r}")
    if precision is not None and (not isinstance(precision, int) or precision < 0):
        raise OpError(f"ttnn.set_printoptions: precision must be an integer of 0 or more, got {precision!r}")
    _options.update(profile=profile, sci_mode={"true": True, "false": False}.get(mode))
    _options["precision"] = 4 if precision is None else precision


def _numbers(array: Array, indent: int) -> str:
    mode, digits = _options["sci_mode"], _options["precision"]
    return np.array2string(
        array,
        max_line_width=120,
        precision=digits,
        separator=", ",
        prefix=" " * indent,
        floatmode="fixed",
        suppress_small=True,
        formatter=None if mode is None else {"float_kind": lambda value: f"{value: .{digits}{'e' if mode else 'f'}}"},
        threshold=sys.maxsize if _options["profile"] == "full" else 64,
        edgeitems=2,
    )


def _values(tensor: Tensor) -> Values | str:
    """The values, or why there are none. A worker's error is shown, and is still raised by the next read or wait."""
    storage = tensor._storage
    device = storage.device
    if (tap := tap_of(device)) is not None:
        tap.read(storage)
    if device is not None:
        if device.closed:
            return "<its device is closed>"
        if not device.queue.is_allocated(storage):
            return "<deallocated>"
        device.queue.wait(device)
    held = storage.root.value
    if isinstance(held, Spoiled):
        return "<deallocated>" if held is FREED else f"<no values: {held.error()}>"
    if _options["profile"] == "empty" or not CONFIG.compute:
        return "..."
    values = storage.load()
    return "<deallocated>" if isinstance(values, Spoiled) else values


def describe_tensor(tensor: Tensor) -> str:
    """Values and spec. It waits for queued work, and never raises."""
    storage = tensor._storage
    try:
        values = _values(tensor)
    except OpError as error:
        values = f"<no values: {error}>"
    if isinstance(values, str):
        body = values
    elif isinstance(values, Shards) and len(storage.coords) > 1:
        labels = {coord: f"{tuple(coord)}: " for coord in storage.coords}
        parts = [label + _numbers(values[coord], len(_PREFIX + label)) for coord, label in labels.items()]
        body = f",\n{' ' * len(_PREFIX)}".join(parts)
    else:
        body = _numbers(shard(values, storage.coords[0]), len(_PREFIX))
    fields = [body]
    spec = storage.spec
    if spec is not None:  # a pending tensor that failed never had one
        fields += [f"shape={spec.shape}", f"dtype=DataType::{spec.dtype.name}", f"layout=Layout::{spec.layout.name}"]
    if len(storage.coords) > 1:
        fields.append(f"devices={len(storage.coords)}")
    return f"{_PREFIX}{', '.join(fields)})"
