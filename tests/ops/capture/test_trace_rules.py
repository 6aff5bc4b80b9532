import contextlib

import numpy as np
import pytest

from opreg import CardLimitError, CardLimitWarning, ttnn

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")


@pytest.fixture(params=[True, False], ids=["computed", "planned"], autouse=True)
def both_modes(request):
    with ttnn.manage_config("compute", request.param):
        yield


def put(device, value=1.0):
    return ttnn.from_torch(np.full((32, 32), value), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def traced(device, function, cq_id=0):
    function()
    trace = ttnn.begin_trace_capture(device, cq_id=cq_id)
    try:
        return trace, function()
    finally:
        ttnn.end_trace_capture(device, trace, cq_id=cq_id)


@pytest.mark.parametrize("device_params", [{"trace_region_size": 100_000}], indirect=True, ids=[""])
def test_the_live_traces_share_the_region(device):
    x = put(device)

    def thirty():
        return [ttnn.relu(x) for _ in range(30)]

    first, _ = traced(device, thirty)
    with pytest.warns(CardLimitWarning, match="60 programs, which by a low estimate .* trace_region_size is 100,000"):
        second, _ = traced(device, thirty)
    ttnn.release_trace(device, first)
    ttnn.release_trace(device, second)
    traced(device, thirty)


def test_an_op_must_have_run_before_its_capture(device):
    x = put(device)
    ttnn.relu(x)
    trace = ttnn.begin_trace_capture(device)
    ttnn.relu(x)
    with ttnn.manage_config("strict_card", True), pytest.raises(CardLimitError, match="same call once before"):
        ttnn.cosh(x)
    ttnn.end_trace_capture(device, trace)


@pytest.mark.parametrize("queue", [0, 1])
def test_the_capturing_queue_takes_no_event(device, queue):
    event = ttnn.record_event(device, 1)
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    for call in (ttnn.record_event, ttnn.synchronize_device, lambda _, queue: ttnn.wait_for_event(queue, event)):
        with contextlib.nullcontext() if queue else pytest.warns(CardLimitWarning, match="capturing a trace"):
            call(device, queue)
    ttnn.end_trace_capture(device, trace, cq_id=0)


def test_a_replay_over_values_that_nothing_has_used_is_reported(device):
    x = put(device)
    trace, _ = traced(device, lambda: ttnn.neg(ttnn.add(x, x)))
    late = put(device, 9.0)
    with pytest.warns(CardLimitWarning, match=rf"overwrites the tensor at {late.buffer_address():,}.*{__file__}"):
        ttnn.execute_trace(device, trace)


def test_an_overwritten_tensor_is_reported_only_if_it_is_used_before_it_is_rewritten(device):
    x = put(device)
    trace, _ = traced(device, lambda: ttnn.neg(ttnn.add(x, x)))
    late = put(device, 9.0)
    ttnn.relu(late)
    ttnn.execute_trace(device, trace)
    ttnn.copy(x, late)
    ttnn.relu(late)
    ttnn.execute_trace(device, trace)
    with pytest.warns(CardLimitWarning, match="overwrites the tensor"):
        ttnn.relu(late)


def test_a_result_that_is_replaced_unread_is_no_problem(device):
    x = put(device)
    trace, result = traced(device, lambda: ttnn.neg(ttnn.add(x, x)))
    for _ in range(3):
        ttnn.execute_trace(device, trace)
        last = ttnn.neg(result)
    assert ttnn.relu(last).is_allocated()


def test_the_place_of_a_dropped_output_tensor_is_still_written(device):
    x, scratch = put(device), [put(device)]
    trace, _ = traced(device, lambda: ttnn.neg(x, output_tensor=scratch[0]).shape)
    scratch.clear()
    late = put(device, 5.0)
    with pytest.warns(CardLimitWarning, match=f"overwrites the tensor at {late.buffer_address():,}"):
        ttnn.execute_trace(device, trace)


def test_a_later_traces_output_is_sound_only_if_that_trace_ran_last(device):
    x = put(device)
    first, _ = traced(device, lambda: ttnn.neg(ttnn.add(x, x)))
    second, result = traced(device, lambda: ttnn.relu(x))
    ttnn.execute_trace(device, first)
    ttnn.execute_trace(device, second)
    ttnn.neg(result)
    ttnn.execute_trace(device, first)
    with pytest.warns(CardLimitWarning, match="overwrites the tensor"):
        ttnn.neg(result)


def test_a_new_input_may_take_the_place_of_the_one_that_the_trace_freed(device):
    ttnn.neg(ttnn.relu(put(device)))
    x = put(device)
    trace = ttnn.begin_trace_capture(device)
    middle = ttnn.relu(x)
    kept = ttnn.neg(middle)
    x.deallocate()
    ttnn.neg(middle)
    ttnn.end_trace_capture(device, trace)
    again = put(device, 2.0)
    ttnn.execute_trace(device, trace)
    assert again.buffer_address() == 32 and kept.is_allocated()
