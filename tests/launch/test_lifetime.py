"""Exit, Ctrl-C and fork never hang, and never drop an error."""

import multiprocessing
import os
import re
import textwrap

import pytest

from tests.processes import python, script

SETUP = """
import os, signal, threading
import numpy as np
from opreg import OpError, launch_op, ttnn
from opreg.launch import exits, worker
device = ttnn.open_device(device_id=0)
x = ttnn.from_torch(np.ones(4, np.float32), device=device)
"""


def run(tmp_path, source, *runner):
    return python(*runner, script(tmp_path, SETUP + textwrap.dedent(source)))


def test_an_error_that_was_never_read_is_printed_at_exit(tmp_path):
    done = run(tmp_path, "launch_op(lambda a: 1 / 0, [x], x.spec)")
    assert "program.py:8" in done.stderr and "ZeroDivisionError" in done.stderr


def test_an_error_that_was_never_read_fails_opreg_run(tmp_path):
    done = run(tmp_path, "launch_op(lambda a: 1 / 0, [x], x.spec)", "-m", "opreg", "run")
    assert done.returncode == 1 and done.stderr.count("without reading this error") == 1


def test_exit_gives_up_on_work_that_never_ends(tmp_path):
    done = run(tmp_path, "exits.PATIENCE = 0\nlaunch_op(lambda a: threading.Event().wait(), [x], x.spec)")
    assert done.returncode == 0 and "exiting with work unfinished on device 0" in done.stderr


@pytest.mark.parametrize("wait", ["y.to_numpy()", "ttnn.synchronize_device(device)"])
def test_ctrl_c_ends_a_wait_and_the_device_carries_on(tmp_path, wait):
    done = run(
        tmp_path,
        f"""
        import _thread
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
        waiting, gate, wait = threading.Event(), threading.Event(), worker.Fence.wait
        worker.Fence.wait = lambda *arguments: waiting.set() or wait(*arguments)
        y = launch_op(lambda a: (waiting.wait(), _thread.interrupt_main(), gate.wait(), a + 1)[-1], [x], x.spec)
        try:
            {wait}
        except KeyboardInterrupt:
            gate.set()
            print("interrupted", y.to_list())
        """,
    )
    assert done.stdout == "interrupted [2.0, 2.0, 2.0, 2.0]\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_open_its_own_device(tmp_path):
    done = run(
        tmp_path,
        """
        if os.fork() == 0:
            try:
                x.to_list()
            except OpError as error:
                print(error)
            print(ttnn.from_torch(np.ones(1), device=ttnn.open_device(device_id=0)).to_list())
        else:
            os.wait()
            print(x.to_list())
        """,
    )
    refusal, child, parent = done.stdout.splitlines()
    assert "before this process was forked" in refusal and (child, parent) == ("[1.0]", "[1.0, 1.0, 1.0, 1.0]")


def test_an_error_of_a_thread_that_outlives_the_main_one_fails_opreg_run(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        (idle := ThreadPoolExecutor(1)).submit(int)
        main = threading.main_thread()
        threading.Thread(target=lambda: (main.join(), launch_op(lambda a: 1 / 0, [x], x.spec))).start()
    """
    done = run(tmp_path, source, "-m", "opreg", "run")
    assert done.returncode == 1 and done.stderr.count("without reading this error") == 1


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_errors_of_children_are_printed_and_fail_opreg_run(tmp_path, method):
    source = """
        import multiprocessing, sys, threading, opreg, ttnn

        def child(name):
            x = ttnn.ones((1, 1), ttnn.float32, device=ttnn.open_device(device_id=0))
            opreg.launch_op(lambda a: {}[name], [x], x.spec)

        def leave_a_thread():
            threading.Thread(target=lambda: (threading.main_thread().join(), child("late"))).start()

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            context.Process(target=child, args=["never joined"]).start()
            context.Process(target=leave_a_thread).start()
            with context.Pool(1) as pool:
                pool.apply(child, ["terminated"])
    """
    done = python("-m", "opreg", "run", script(tmp_path, source), method)
    assert done.returncode == 1
    assert sorted(set(re.findall("failed: KeyError: '(.*)'", done.stderr))) == ["late", "never joined", "terminated"]
