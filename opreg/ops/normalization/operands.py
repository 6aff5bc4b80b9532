"""Optional tensor arguments, on their way to a rule, to `launch_op` and into a kernel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opreg.tensor import Array, Tensor, TensorSpec


def spec_of(tensor: Tensor | None) -> TensorSpec | None:
    return None if tensor is None else tensor.spec


def spread_out(arrays: Iterable[Array], *specs: TensorSpec | None) -> list[Any]:
    """Undo `present` in a kernel: an array for each spec, and `None` for each that is absent."""
    given = iter(arrays)
    return [None if spec is None else next(given) for spec in specs]
