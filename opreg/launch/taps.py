"""The seam through which a trace takes over work that would go to a device."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from opreg.device import MeshDevice
    from opreg.launch.tasks import Launch
    from opreg.tensor.storage import Storage


class Tap(Protocol):
    """Hears of each thing done to a buffer. Auto-launched bodies that it claims run on the caller's thread."""

    copies_by_op: bool  # whether the copy of such a body's result is to be a call of `ttnn.clone`, which has a gradient

    def claims(self, device: MeshDevice | None) -> bool:
        """Whether it takes what this thread does on `device`, or on the host."""

    def stand_for_op(self) -> Callable[..., Any] | None:
        """What a launch is to be made through, if it is outside any op: `op(launch, inputs, out)` lists its outputs."""

    def launch(self, task: Launch) -> Launch | None:
        """What to queue in place of `task`, if anything."""

    def view(self, source: Storage, view: Storage) -> None: ...

    def read(self, storage: Storage) -> None:
        """Raise if the values may not be read."""

    def release(self, storage: Storage, force: bool) -> bool:
        """Whether the memory should really be freed."""


taps: list[Tap] = []  # the last that claims a device has it. Test this first: it is almost always empty.


def tap_of(device: MeshDevice | None) -> Tap | None:
    return next((tap for tap in taps[::-1] if tap.claims(device)), None)
