import warnings

import numpy as np
import pytest

import opreg
from opreg import CardLimitError, CardLimitWarning, ContractError, OutOfMemoryError, Plan, Run, launch_plan, ttnn

L1, TOP, ROOM = ttnn.L1_MEMORY_CONFIG, 1_499_136, 1_395_392
SMALL = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.INTERLEAVED, ttnn.BufferType.L1_SMALL)

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")


def row(size, memory=L1):
    """The spec of a tensor that takes `size` bytes of each bank."""
    return ttnn.TensorSpec([1, size // 4], ttnn.float32, ttnn.ROW_MAJOR_LAYOUT, memory.buffer_type)


def put(device, size):
    return ttnn.from_torch(np.ones((1, size // 4), np.float32), device=device, memory_config=L1)


def taken(device, kind=ttnn.BufferType.L1):
    return ttnn.get_memory_view(device, kind).total_bytes_allocated_per_bank


def through(*temporaries, buffers=0):
    """Steps that copy the input to each temporary in turn, and then to the output."""

    def steps(card, x):
        for spec in (*temporaries, x.spec):
            x = card.run(Run("move", "copy", {"page": buffers}), [x], spec)
        return x

    return steps


def negated(x, steps):
    return launch_plan(Plan(x.spec, np.negative, steps), [x])


def test_an_output_lies_below_the_temporary_that_was_alive_when_it_was_made(device):
    x = put(device, 1024)
    y = negated(x, through(row(4096)))
    assert y.buffer_address() == TOP - 1024 - 4096 - 1024
    assert taken(device) == 2048 and y.to_list() == [[-1.0] * 256]


def test_a_temporary_is_freed_when_its_last_name_goes(device):
    x = put(device, 1024)
    assert negated(x, through(row(4096), row(2048))).buffer_address() == TOP - 2048


def test_a_view_keeps_a_temporary_and_may_be_the_output(device):
    def steps(card, x):
        wide = card.run(Run("move"), [x], row(4096))
        return wide.view(x.spec)

    x = put(device, 1024)
    plan = Plan(x.spec, np.negative, steps)
    assert [launch_plan(plan, [x]).buffer_address() for _ in range(2)] == [TOP - 5120] * 2


def test_a_given_output_is_not_allocated_again(device):
    x, out = put(device, 1024), put(device, 1024)
    assert launch_plan(Plan(x.spec, np.negative, through(row(4096))), [x], out=out) is out
    assert taken(device) == 2048


def test_steps_may_free_an_input_and_give_its_place_to_the_output(device):
    def steps(card, x):
        copy = card.run(Run("move"), [x], x.spec)
        card.free(x)
        assert card.address_of(copy) == TOP - 2048
        return card.run(Run("map"), [copy], x.spec)

    x = put(device, 1024)
    y = negated(x, steps)
    x.deallocate()
    assert (y.buffer_address(), taken(device), y.to_list()) == (TOP - 1024, 1024, [[-1.0] * 256])


def test_choices_follow_the_l1_that_is_free_at_their_step(device):
    seen = []

    def steps(card, x):
        out = card.allocate(x.spec)
        seen.append(card.free_l1)
        return card.run(Run("map", buffers={"all": card.free_l1}), [x], out)

    x = put(device, 1024)
    plan = Plan(x.spec, np.negative, steps)
    launch_plan(plan, [x])
    launch_plan(plan, [x])
    kept = launch_plan(plan, [x])
    launch_plan(plan, [kept])
    assert seen == [ROOM - 2048, ROOM - 3072]


def test_buffers_past_the_end_of_l1_warn_and_the_call_gives_its_answer(device):
    run = Run("map", "big", {"input": 4096, "output": ROOM}, advice=lambda room: f"Try a block of {room // 4096}.")
    message = r"'output' of big ends at address 1,503,232 and overflows L1(?s:.*)'input' 4,096.*a block of 340\."
    x = put(device, 1024)
    with pytest.warns(CardLimitWarning, match=message) as warned:
        assert negated(x, run).to_list() == [[-1.0] * 256]
    assert warned[0].filename == __file__


def test_a_call_that_fitted_clashes_once_a_tensor_is_in_the_way(device):
    x = put(device, 1024)
    plan = Plan(x.spec, np.negative, Run("map", buffers={"input": ROOM - 4096}))
    launch_plan(plan, [x])
    launch_plan(plan, [x])
    held = [put(device, 2048)]
    launch_plan(plan, [x])
    held.append(put(device, 32))
    with pytest.warns(CardLimitWarning, match=r"collides with the L1 tensor at 1,495,008: .*launch_op \(called at "):
        launch_plan(plan, [x])


def test_buffers_on_different_cores_share_addresses(device):
    left, right = (ttnn.CoreRangeSet([ttnn.CoreRange((x, 0), (x, 7))]) for x in (0, 1))
    run = Run("map", buffers={"all": 33, "left": (640, left), "right": (320, right), "last": 32})
    assert run.offsets(32) == [0, 64, 64, 704] and run.extent(device.chip) == 736


def test_a_tensor_that_only_a_cycle_holds_is_not_in_the_way(device):
    x, cycle = ttnn.to_memory_config(put(device, 1024), ttnn.DRAM_MEMORY_CONFIG), [put(device, 1 << 20)]
    cycle.append(cycle)
    del cycle
    assert negated(x, Run("map", buffers={"input": 1 << 20})).to_list() == [[-1.0] * 256]


@pytest.mark.parametrize(("size", "message"), [(ROOM, "a temporary does not"), (ROOM - 1536, "an output does not")])
def test_running_out_of_memory_on_the_way_warns_and_strict_mode_raises_it(device, size, message):
    x = put(device, 1024)
    with pytest.warns(CardLimitWarning, match=message):
        assert negated(x, through(row(size))).buffer_address() == TOP - 2048
    with ttnn.manage_config("strict_card", True), pytest.raises(CardLimitError, match=message):
        negated(x, through(row(size)))
    assert taken(device) == 1024


def test_advice_that_fails_does_not_stop_the_call(device):
    with pytest.warns(CardLimitWarning, match="advice failed: ValueError"):
        negated(put(device, 32), Run("map", buffers={"input": TOP}, advice=lambda room: max([])))


@pytest.mark.parametrize("strict", [False, True])
def test_outputs_that_cannot_fit_raise_and_leave_a_freed_input_as_it_was(device, strict):
    def steps(card, x):
        card.free(x)
        return card.run(Run("map", buffers={"input": TOP}), [x], row(ROOM + 32))

    x = put(device, 1024)
    with ttnn.manage_config("strict_card", strict), pytest.raises(OutOfMemoryError):
        launch_plan(Plan(row(ROOM + 32), np.negative, steps), [x])
    assert (taken(device), put(device, 32).buffer_address()) == (1024, TOP - 1056)


@pytest.mark.parametrize("device_params", [{"l1_small_size": 1024}], indirect=True, ids=[""])
def test_tables_live_as_long_as_the_program_cache(device):
    x, small = put(device, 1024), ttnn.BufferType.L1_SMALL
    first, second = (Run("map", name, {}, tables=[row(768, SMALL)]) for name in ("first", "second"))
    negated(x, first)
    negated(x, first)
    assert taken(device, small) == 768
    for _ in range(2):
        with pytest.warns(CardLimitWarning, match="a table of second does not fit"):
            negated(x, second)
    device.disable_and_clear_program_cache()
    negated(x, second)
    assert taken(device, small) == 0


def test_a_view_may_run_a_program(device):
    x = put(device, 1024)
    with pytest.warns(CardLimitWarning, match="overflows"):
        y = launch_plan(Plan(x.spec, None, lambda card, x: card.run(Run("map", "fill", {"a": TOP}), [x])), [x])
    assert y.buffer_address() == x.buffer_address()


def test_a_compiled_function_takes_the_same_addresses_and_gives_the_same_warnings(device):
    @opreg.register_operation("ttnn.test.roundabout", pure=True)
    def roundabout(x: ttnn.Tensor) -> ttnn.Tensor:
        return negated(x, through(row(4096), buffers=ROOM - 8192))

    x, compiled = put(device, 1024), opreg.compile(lambda x: roundabout(x))
    assert [compiled(x).buffer_address() for _ in range(3)] == [roundabout(x).buffer_address()] * 3
    held = put(device, 4096)
    for _ in range(2):
        with pytest.warns(CardLimitWarning, match="collides"):
            compiled(x)
    assert held.is_allocated()


def test_steps_that_fail_do_not_stop_the_call(device):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert negated(put(device, 32), lambda card, x: 1 // 0).to_list() == [[-1.0] * 8]
    assert "not modelled: ZeroDivisionError" in str(warned[0].message)


def test_steps_must_return_the_outputs(device):
    with pytest.raises(ContractError, match="a CardTensor for each of its 1 outputs"):
        negated(put(device, 32), lambda card, x: None)


@pytest.mark.parametrize("temporaries", [(), (row(4096),), (row(4096), row(64, ttnn.DRAM_MEMORY_CONFIG), row(2048))])
def test_a_repeated_call_takes_the_places_that_a_first_one_would(device, temporaries):
    x = put(device, 1024)
    plan, holes = Plan(x.spec, np.negative, through(*temporaries)), [put(device, 1024 * each) for each in range(1, 8)]
    launch_plan(plan, [x])
    for place in (0, 3, 1, 5):
        holes[place].deallocate()
        repeated = launch_plan(plan, [x]).buffer_address()
        assert repeated == negated(x, through(*temporaries)).buffer_address()
    before = taken(device)
    if temporaries:
        holes += [put(device, 2048) for _ in range((ROOM - before) // 2048 - 1)]
        with pytest.warns(CardLimitWarning, match="does not fit"):
            launch_plan(plan, [x])
