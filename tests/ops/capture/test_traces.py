import numpy as np
import pytest

import opreg
from opreg import CardLimitError, OpError, Tensor, launch_op, register_operation, ttnn
from opreg import register_operation_with_auto_launch_op as auto_launched
from opreg.launch.taps import taps
from tests.graph.looking import free_ranges
from tests.samples import Maker

pytestmark = pytest.mark.filterwarnings("ignore:.*is not compiled for these specs")


@pytest.fixture
def t(device):
    return Maker(device)


def capture(device, function):
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    try:
        return trace, function()
    finally:
        ttnn.end_trace_capture(device, trace, cq_id=0)


@pytest.mark.parametrize("kind", ["eager", "compiled", "auto-launched"])
def test_a_trace_reruns_on_what_its_buffers_hold_now(device, t, kind):
    def function(x: Tensor) -> Tensor:
        return ttnn.reshape(-(x * x), (1, 2)) + 1

    wrap = {"eager": lambda f: f, "compiled": opreg.compile, "auto-launched": auto_launched("ttnn.my.later")}[kind]
    x, run = t.of([1.0, 2.0]), wrap(function)
    trace, output = capture(device, lambda: run(x))
    before = free_ranges(device)
    for value, blocking in [(3.0, True), (4.0, False)]:
        ttnn.copy_host_to_device_tensor(t.of([value, 0.0], host=True), x)
        ttnn.execute_trace(device, trace, cq_id=0, blocking=blocking)
        assert output.to_list() == [[1 - value**2, 1]]
    assert (free_ranges(device), taps) == (before, [])


def test_capturing_runs_nothing_and_each_execution_writes_again(device, t):
    count = t.of([0.0])
    trace, _ = capture(device, lambda: ttnn.add(count, 1.0, output_tensor=count))
    assert count.item() == 0
    for _ in range(3):
        ttnn.execute_trace(device, trace, blocking=False)
    ttnn.release_trace(device, trace)
    assert count.item() == 3
    with pytest.raises(OpError, match="it was released"):
        ttnn.execute_trace(device, trace)


def test_a_new_tensor_at_a_freed_inputs_address_becomes_the_input(device, t):
    x = t.of([1.0])
    spec, address = x.spec, x.buffer_address()

    def function():
        middle = -x
        output = middle * 2
        ttnn.deallocate(x)
        ttnn.deallocate(middle)
        return output, ttnn.allocate_tensor_on_device(spec, device)

    trace, (output, new) = capture(device, function)
    assert new.buffer_address() == address
    ttnn.copy_host_to_device_tensor(t.of([5.0], host=True), new)
    ttnn.execute_trace(device, trace)
    assert output.item() == -10
    ttnn.deallocate(new)
    with pytest.raises(OpError, match="has been deallocated"):
        ttnn.execute_trace(device, trace)


def test_a_trace_runs_on_after_one_of_its_outputs_is_freed(device, t):
    x = t.of([2.0])
    trace, (first, second) = capture(device, lambda: ((y := -x), y * y))
    ttnn.deallocate(first)
    ttnn.execute_trace(device, trace)
    assert second.item() == 4


def test_a_kernel_error_is_raised_by_a_blocking_execution_and_the_next_one_recovers(device, t):
    @register_operation("ttnn.my.picky")
    def picky(x: Tensor) -> Tensor:
        return launch_op(lambda a: a * (1 // int(a[0])), [x], x.spec)

    x = t.of([0.0])
    trace, output = capture(device, lambda: -picky(x))
    with pytest.raises(OpError, match=r"ttnn\.my\.picky \(called at .*test_traces\.py"):
        ttnn.execute_trace(device, trace)
    ttnn.copy_host_to_device_tensor(t.of([1.0], host=True), x)
    ttnn.execute_trace(device, trace)
    assert output.item() == -1


def test_misuse_is_refused(device, t):
    x, trace = t(2), ttnn.begin_trace_capture(device)
    for misuse, kind, message in [
        (lambda: ttnn.to_torch(x), OpError, "cannot be read during a trace capture"),
        (lambda: t.of(np.ones(2)), CardLimitError, "written to the device during a trace capture"),
        (lambda: ttnn.begin_trace_capture(device), OpError, "do not nest"),
        (lambda: ttnn.execute_trace(device, trace), OpError, "still being captured"),
        (lambda: ttnn.end_trace_capture(device, 0), TypeError, "trace_id must be"),
        (lambda: ttnn.end_trace_capture(device, trace, cq_id=2), OpError, "cq_id must be"),
    ]:
        with pytest.raises(kind, match=message):
            misuse()
    ttnn.end_trace_capture(device, trace)
    ttnn.execute_trace(device, trace)
    with pytest.raises(OpError, match="already ended"):
        ttnn.end_trace_capture(device, trace)
