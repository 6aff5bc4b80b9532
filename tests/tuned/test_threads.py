import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opreg.tuned import threads
from opreg.tuned.jit import jit


@pytest.mark.parametrize(("count", "elements"), [(0, 0), (1, 10**9), (7, 10), (7, 10**9), (1001, 10**9)])
def test_the_ranges_cover_each_index_once(count, elements):
    visits = np.zeros(count, int)
    threads.split(lambda start, stop: np.add.at(visits, range(start, stop), 1), count, elements)
    assert visits.tolist() == [1] * count


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 2)
    monkeypatch.setattr(threads, "_teams", {})


@jit
def count_visits(visits, room, start, stop, team):
    if threads.shared(team):
        return
    scratch = np.ones(room if start else 1, np.int64)
    for i in range(start, stop):
        visits[i] += scratch[-1]


def test_threads_that_share_loops_at_once_each_get_all_their_work_done(two_cores):
    def run(size):
        visits = np.zeros(size, np.int64)
        for _ in range(300):
            count_visits(visits, 1, 0, size, threads.team_for(10**9))
        return visits.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [0, 1, 7, 5000])) == [[300] * size for size in (0, 1, 7, 5000)]


def test_a_part_that_finds_no_memory_raises_in_the_caller(two_cores):
    with pytest.raises(MemoryError):
        count_visits(np.zeros(8, np.int64), 1 << 56, 0, 8, threads.team_for(10**9))


def test_an_error_on_a_helper_thread_reaches_the_caller(two_cores):
    caller, helped = threading.current_thread(), threading.Event()

    def loop(start, stop):
        if threading.current_thread() is not caller:
            helped.set()
            raise ValueError("on the helper")
        assert helped.wait(30)

    with pytest.raises(ValueError, match="on the helper"):
        threads.split(loop, 2, 10**9)
