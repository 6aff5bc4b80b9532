import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import ArgumentTypeError, CardLimitError, CardLimitWarning, OpError, ttnn
from opreg.decorators.operation import observers
from tests.ops.movement.tensors import ROWS, check, is_view, layouts, ramp, shapes
from tests.samples.movement import lines


@pytest.fixture
def calls():
    """The name of each op that is called, with how many tensors it was given in a list."""
    seen = []

    def observe(operation, args, kwargs, proceed):
        seen.append((operation.name, len(args[0])) if operation.name == "ttnn.concat" else operation.name)
        return proceed(args, kwargs)

    observers.append(observe)
    yield seen
    observers.remove(observe)


@given(
    shape=shapes(),
    sizes=st.lists(st.sampled_from([0, 1, 7, 32]), min_size=1, max_size=4),
    layout=layouts,
    data=st.data(),
)
def test_concat_matches_pytorch(device, shape, sizes, layout, data):
    dim = data.draw(st.integers(0, len(shape) - 1))
    pairs = [
        ramp(device, *shape[:dim], size, *shape[dim + 1 :], layout=layout, start=1000 * place)
        for place, size in enumerate(sizes)
    ]
    values, tensors = zip(*pairs, strict=True)
    check(ttnn.concat(tensors, dim - len(shape)), torch.cat(values, dim))


@pytest.mark.parametrize(
    ("inputs", "settled", "shape"),
    [
        ([(2, 0), (3, 0)], "ttnn.full", (5, 0)),
        ([(0, 0), (0, 0)], "ttnn.full", (0, 0)),
        ([(0, 3), (0, 3)], "ttnn.clone", (0, 3)),
        ([(0, 3), (2, 3), (0, 3)], "ttnn.clone", (2, 3)),
        ([(1, 3), (0, 3), (2, 3)], ("ttnn.concat", 2), (3, 3)),
    ],
)
def test_concat_settles_empty_inputs_into_another_call(t, calls, inputs, settled, shape):
    tensors = [t(*each) for each in inputs]
    calls.clear()
    result = ttnn.concat(tensors, 0)
    assert (calls, result.shape) == ([("ttnn.concat", len(inputs)), settled], shape)
    assert not any(is_view(result, tensor) for tensor in tensors)


def test_an_empty_input_is_checked_like_any_other(t):
    freed = t(0, 2)
    ttnn.deallocate(freed)
    for empty, message in [
        (t(2, 0), "same shape"),
        (t(0), "same shape"),
        (t(0, 2, dtype=ttnn.int32), "one dtype"),
        (t(0, 2, host=True), "host tensor"),
        (freed, "deallocated"),
    ]:
        with pytest.raises(OpError, match=message):
            ttnn.concat([t(3, 2), empty], 0)


def test_concat_of_one_tensor_and_padding_by_nothing_are_views(t):
    x, y = t(3, 2), t(3, 2)
    assert is_view(ttnn.concat([x], 1), x)
    assert is_view(ttnn.pad(y, [(0, 0), (0, 0)], 1.0), y)


def test_groups_of_two_height_sharded_tensors_are_dealt_in_turn(device):
    (a, x), (b, y) = (ramp(device, 4, 8, layout=ROWS, start=at, memory_config=lines(2, 8)) for at in (0, 50))
    joined = ttnn.concat([x, y], -1, groups=2, memory_config=lines(2, 16))
    check(joined, torch.cat([a[:, :4], b[:, :4], a[:, 4:], b[:, 4:]], -1))


def test_interleaved_tensors_are_joined_plainly_whatever_groups_is(t):
    with pytest.warns(CardLimitWarning, match="groups is 2"):
        assert ttnn.concat([t.of([[1, 2, 3, 4]]), t.of([[8, 9]])], -1, groups=2).to_list() == [[1, 2, 3, 4, 8, 9]]


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_stack_matches_pytorch(device, dim):
    (a, x), (b, y) = ramp(device, 3, 33), ramp(device, 3, 33, start=500)
    check(ttnn.stack([x, y], dim), torch.stack([a, b], dim))


@given(shape=shapes(), on_host=st.booleans(), data=st.data())
def test_pad_matches_pytorch(device, shape, on_host, data):
    values, x = ramp(None if on_host else device, *shape, layout=ROWS)
    padding = data.draw(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=len(shape)))
    check(ttnn.pad(x, padding, -1.5), torch.nn.functional.pad(values, sum(padding[::-1], ()), value=-1.5))


def test_padding_an_empty_tensor_is_a_full_of_the_value(t, calls):
    result = ttnn.pad(t(0, 2), [(0, 1), (0, 0)], 7.0)
    assert calls[-2:] == ["ttnn.pad", "ttnn.full"]
    assert result.to_list() == [[7.0, 7.0]]


def test_the_pad_value_is_rounded_and_is_no_cache_key(t):
    x = t.of([[1.0]])
    assert [ttnn.pad(x, [(0, 1)], value).to_list()[0][1] for value in (0.1, 2)] == [0.10009765625, 2.0]
    assert ttnn.pad(t.of([[1]], ttnn.uint32), [(0, 1)], 2**32 - 1).to_list() == [[1, 2**32 - 1]]


def test_front_padding_of_tiles_is_only_a_limit_of_the_card(t):
    x = t.of([[1.0]])
    with pytest.raises(CardLimitError):
        ttnn.pad(x, [(1, 0)], 5.0)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert ttnn.pad(x, [(1, 0)], 5.0).to_list() == [[5.0, 1.0]]


@pytest.mark.parametrize("join", [ttnn.concat, ttnn.stack])
@pytest.mark.parametrize("other", [None, 3])
def test_only_tensors_are_joined(t, join, other):
    with pytest.raises(ArgumentTypeError, match=r"must be a ttnn\.Tensor"):
        join([t(3, 2), other], 0)


@pytest.mark.filterwarnings("ignore:.*groups is 2")
def test_comparison_mode_accepts_a_concat_whose_groups_the_card_ignores(device):
    a, b = (ttnn.from_torch(torch.tensor([row]), device=device) for row in ([1.0, 9.0], [5.0, 2.0]))
    with (
        ttnn.manage_config("enable_fast_runtime_mode", False),
        ttnn.manage_config("enable_comparison_mode", True),
        ttnn.manage_config("comparison_mode_should_raise_exception", True),
    ):
        assert ttnn.concat([a, b], 1, groups=2).to_list() == [[1, 9, 5, 2]]
