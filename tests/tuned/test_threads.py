import threading

import numpy as np
import pytest

from opreg.tuned import threads


@pytest.mark.parametrize(("count", "elements"), [(0, 0), (1, 10**9), (7, 10), (7, 10**9), (1001, 10**9)])
def test_the_ranges_cover_each_index_once(count, elements):
    visits = np.zeros(count, int)
    threads.split(lambda start, stop: np.add.at(visits, range(start, stop), 1), count, elements)
    assert visits.tolist() == [1] * count


def test_an_error_on_a_helper_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 2)
    monkeypatch.setattr(threads, "_pools", {})
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=30)

    def loop(start, stop):
        both.wait()
        if threading.current_thread() is not caller:
            raise ValueError("on the helper")

    with pytest.raises(ValueError, match="on the helper"):
        threads.split(loop, 2, 10**9)
