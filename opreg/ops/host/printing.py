"""A tensor's `repr`."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.config import CONFIG
from opreg.errors import OpError
from opreg.launch.buffers import peek, stored
from opreg.tensor import Held, Tensor, coords_of
from opreg.tensor.packed import STRIP
from opreg.tensor.storage import shard

__all__ = ["set_printoptions"]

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


def _is_scientific(array: Held) -> bool:
    if _options["sci_mode"] is not None:
        return bool(_options["sci_mode"])
    rows, least, most = array.reshape(-1, *array.shape[-1:]) if array.size else (), np.inf, 0.0
    step = STRIP * len(rows) // max(array.size, 1) + 1
    for start in range(0, len(rows), step):  # so that a weight is never widened whole
        sizes = np.abs(rows[start : start + step])
        counts = np.isfinite(sizes) & (sizes != 0)
        least, most = float(sizes.min(initial=least, where=counts)), float(sizes.max(initial=most, where=counts))
    return most > min(1000 * least, 1e8) or least < 1e-4


def _numbers(array: Held) -> str:
    """The elements in nested brackets. The short profile keeps two at each end of each dimension."""
    digits = _options["precision"]
    form = "5d"
    if array.dtype.kind == "f":
        form = f"{digits + 7}.{digits}e" if _is_scientific(array) else f"{digits + 3}.{digits}f"

    def nested(part: Held, indent: int) -> str:
        if part.ndim == 0:
            return format(np.asarray(part).item(), form)
        is_cut = _options["profile"] == "short" and len(part) > 4
        items = [nested(part[i], indent + 1) for i in ((0, 1, -2, -1) if is_cut else range(len(part)))]
        if is_cut:
            items.insert(2, " ..." if part.ndim == 1 else "...")
        gap = " " if part.ndim == 1 else "\n" * min(part.ndim - 1, 2) + " " * (indent + 1)
        return f"[{f',{gap}'.join(items)}]"

    return nested(array, len(_PREFIX))


def describe_tensor(tensor: Tensor) -> str:
    """Values and spec, for each device in turn. It waits for queued work, and never raises."""
    spec, trouble = peek(tensor)
    rest = f", shape={spec.shape}, dtype=DataType::{spec.dtype.name}, layout=Layout::{spec.layout.name}" if spec else ""
    if trouble or _options["profile"] == "empty" or not CONFIG.compute:
        return f"{_PREFIX}{f'<{trouble}>' if trouble else '...'}{rest})"
    try:
        values, device = stored(tensor), tensor.device()
    except OpError as error:
        return f"{_PREFIX}<no values: {error}>{rest})"
    lines = []
    for coord in coords_of(tensor):
        if device is not None and len(device.coords) > 1:
            lines.append(f"device_id: {device.get_device_id(coord)}, {coord}")
        lines.append(f"{_PREFIX}{_numbers(shard(values, coord))}{rest})")
    return "\n".join(lines)
