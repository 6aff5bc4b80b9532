"""How much of the host's memory one tensor's values may take, and how large a program may be imported."""

import os

from opreg.errors import OpError

# Where the size of RAM is unknown the system does not overcommit either, and NumPy raises MemoryError by itself.
HOST_LIMIT = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if hasattr(os, "sysconf") else 1 << 62

MAX_NESTING = 200  # levels of brackets in a module's text, and of calls and regions in its program
MAX_ITERATIONS = 4096  # of one loop, since each is unrolled
MAX_UNROLLED = 250_000  # ops that unrolling loops and inlining calls may add to a module


def check_fits_host(size: int) -> None:
    """Refuse to make `size` bytes of values, since the system may swap or kill the process sooner than say no."""
    if size > HOST_LIMIT:
        raise OpError(
            f"the values need {size / 2**30:,.1f} GiB of host memory, and the limit is half of this machine's, "
            f"{HOST_LIMIT / 2**30:,.1f} GiB; `opreg run --no-compute` plans a model without holding its values"
        )
