import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn
from tests.ops.movement.tensors import check, layouts, ramp, shapes


@given(shape=shapes(2, 3), counts=st.lists(st.integers(1, 3), min_size=3, max_size=4), layout=layouts)
def test_repeats_match_pytorch(device, shape, counts, layout):
    values, x = ramp(device, *shape, layout=layout)
    check(ttnn.repeat(x, counts), values.repeat(counts))
    check(ttnn.repeat_interleave(x, counts[0], 1 - counts[1]), values.repeat_interleave(counts[0], 1 - counts[1]))


@given(shape=shapes(), shift=st.integers(-40, 40), dim=st.sampled_from([None, 0, -1]), layout=layouts)
def test_roll_matches_pytorch(device, shape, shift, dim, layout):
    values, x = ramp(device, *shape, layout=layout)
    check(ttnn.roll(x, shift, dim), values.roll(shift, dim))


def test_expand_aligns_shapes_from_the_right(device):
    values, x = ramp(device, 3, 1)
    check(ttnn.expand(x, (2, -1, 33)), values.expand(2, -1, 33))
    check(ttnn.experimental.broadcast_to(x, ttnn.Shape([2, 3, 33])), values.expand(2, 3, 33))


@pytest.mark.parametrize("shape", [(6, 1), (1,), (-1, 3, 1), (3, -2)])
def test_expand_refuses_what_does_not_broadcast(t, shape):
    with pytest.raises(OpError):
        ttnn.expand(t(3, 1), shape)


def test_a_scalar_repeats_into_a_given_tensor(t):
    out = t(2, 3)
    ttnn.repeat(t.of(4.0), [2, 3], optional_output_tensor=out)
    assert out.to_list() == [[4] * 3] * 2


def test_roll_puts_its_result_where_it_is_told(t):
    result = ttnn.roll(t.of([[1, 2, 3]]), 1, 1, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert (result.to_list(), result.memory_config()) == ([[3, 1, 2]], ttnn.L1_MEMORY_CONFIG)
