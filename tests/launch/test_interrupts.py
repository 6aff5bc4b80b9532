"""Ctrl-C, at every point of a call in turn, leaves the device sound and leaks none of its memory."""

import itertools
import sys

import pytest

import opreg
from opreg import ttnn, view

CALLS = {
    "plain": lambda kit, x: kit.plus(kit.plus(x, x), x),
    "auto_launched": lambda kit, x: kit.plus(kit.known_triple(kit.plus(x, x)), x),
    "brief": lambda kit, x: (x + x + x) * 2,
    "brief_in_a_body": lambda kit, x: kit.double(kit.double(x)),
    "view": lambda kit, x: kit.plus(view(view(kit.plus(x, x))), x),
    "upload_and_read": lambda kit, x: kit.full(1).to_numpy(),
    "deallocate": lambda kit, x: [ttnn.deallocate(kit.plus(x, x), force) for force in (True, False)],
    "compiled": lambda kit, x: kit.compiled(x),
}


def interrupt_at(point, function):
    """Raise where CPython runs signal handlers: as a function starts or a built-in returns. Say if it got that far."""
    points = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # of a generator that is closing
@pytest.mark.parametrize("name", CALLS)
def test_an_interrupted_call_leaks_nothing(kit, either_mode, name):
    x, dram = kit.full(1), kit.device.memory.allocators[ttnn.BufferType.DRAM]
    kit.compiled = opreg.compile(lambda x: kit.plus(kit.plus(x, x), x))
    before = (1, dram.edges.copy(), dram.free)
    for _ in range(3):  # so that no point is a first use, which imports or compiles
        CALLS[name](kit, x)
    interrupted = [interrupt_at(point, lambda: CALLS[name](kit, x)) for point in range(40)]
    while any(interrupted[-10:]):
        kit.device.queue.wait(kit.device)
        assert (kit.allocated(), dram.edges, dram.free) == before, len(interrupted)
        interrupted.append(interrupt_at(len(interrupted), lambda: CALLS[name](kit, x)))
    assert kit.value(kit.plus(x, x)) == 2 and any(interrupted)
    x = None
    assert kit.allocated() == 0
