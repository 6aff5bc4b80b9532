"""Exit, Ctrl-C and fork never hang, and never drop an error."""

import os
import textwrap

import pytest

from tests.processes import python, script

SETUP = """
import os, signal, threading
import numpy as np
from opreg import OpError, launch_op, ttnn
from opreg.launch import lifetime, worker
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
    done = run(tmp_path, "lifetime.EXIT_PATIENCE = 0\nlaunch_op(lambda a: threading.Event().wait(), [x], x.spec)")
    assert done.returncode == 0 and "exiting with work unfinished on device 0" in done.stderr


@pytest.mark.parametrize("wait", ["y.to_numpy()", "ttnn.synchronize_device(device)"])
def test_ctrl_c_ends_a_wait_and_the_device_carries_on(tmp_path, wait):
    done = run(
        tmp_path,
        f"""
        import _thread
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
