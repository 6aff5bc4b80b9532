"""The types that the overloads of `launch_plan` and `launch_op` are written with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Never, TypeAlias, TypedDict

from typing_extensions import TypeVar

from opreg.device import MeshDevice
from opreg.tensor import Tensor, TensorSpec

Inputs: TypeAlias = Sequence[Tensor | None]
Outs: TypeAlias = Sequence[Tensor | None] | None

# Each is `None` where an output may be absent, and otherwise nothing: `TensorSpec | A` gives `Tensor | A`. In the
# result alone, one lets a new `list[Tensor]` serve as a `list[Tensor | None]`, as a list display does.
A = TypeVar("A", bound=None, default=Never)
B = TypeVar("B", bound=None, default=Never)
C = TypeVar("C", bound=None, default=Never)
D = TypeVar("D", bound=None, default=Never)

# Overloads cannot follow every length. The mypy plugin types the result of these.
_Slot: TypeAlias = TensorSpec | None
FiveOrMore: TypeAlias = tuple[_Slot, _Slot, _Slot, _Slot, _Slot, *tuple[_Slot, ...]]


class _Options(TypedDict, total=False):
    device: MeshDevice | None
    out: Outs


class PlanOptions(_Options, total=False):
    args: Sequence[object]


class OpOptions(_Options, total=False):
    rounded: bool
