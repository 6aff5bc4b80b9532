"""What `import tracy` gives beside `ttnn`: marks in the file that `--profile` writes."""

from __future__ import annotations

import sys

from opreg.observe import marks

__all__ = ["Profiler", "signpost"]


def signpost(header: str, message: str | None = None) -> None:
    """Mark this moment, such as the start of a model's forward pass."""
    marks.mark(header, message or "")


class Profiler:
    """Shows the time from `enable` to `disable` as one span."""

    def enable(self) -> None:
        caller = sys._getframe(1)
        marks.start_tracy_zone(caller.f_code.co_filename, "tracy.Profiler", caller.f_lineno)

    def disable(self) -> None:
        marks.stop_tracy_zone()
