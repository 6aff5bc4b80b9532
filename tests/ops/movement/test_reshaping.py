import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, is_view, layouts, ramp, shapes


@given(shape=shapes(0, 5), layout=layouts, on_host=st.booleans(), data=st.data())
def test_reshape_keeps_the_order_of_elements(device, shape, layout, on_host, data):
    values, x = ramp(None if on_host else device, *shape, layout=layout)
    new = data.draw(st.permutations([*shape, 1]))
    check(ttnn.reshape(x, new), values.reshape(new))


@pytest.mark.parametrize(
    ("shape", "new", "layout", "shared"),
    [
        ((2, 32, 64), (64, 64), TILES, True),
        ((2, 7, 64), (1, 2, 7, 64), TILES, True),
        ((2, 7, 64), (14, 64), TILES, False),
        ((2, 7, 64), (14, 64), ROWS, True),
        ((2, 32, 64), (32, 128), ROWS, False),
    ],
)
def test_reshape_is_a_view_when_no_page_changes(device, shape, new, layout, shared):
    _, x = ramp(device, *shape, layout=layout)
    assert is_view(ttnn.reshape(x, new), x) == shared


def test_a_write_through_a_view_reaches_its_source(device):
    (_, x), (values, new) = ramp(device, 2, 32, 5), ramp(device, 64, 5, start=900)
    ttnn.copy(new, ttnn.view(x, (64, 5)))
    check(x, values.reshape(2, 32, 5))


@pytest.mark.parametrize("shape", [(5, 5), (-1, -1), (-1, 5), (0, -1), (-2, -3)])
def test_reshape_refuses_a_shape_that_does_not_hold_the_elements(t, shape):
    with pytest.raises(OpError, match="shape"):
        ttnn.reshape(t(2, 3), shape)


def test_padding_that_a_reshape_takes_in_reads_as_zeros(device):
    values, x = ramp(device, 2, 7, 64, start=1)
    whole = ttnn.reshape(x, ttnn.Shape([2, 32, 64]), ttnn.Shape([2, 32, 64]))
    check(whole, torch.nn.functional.pad(values, (0, 0, 0, 25)))
    check(ttnn.reshape(whole, ttnn.Shape([2, 3, 64]), ttnn.Shape([2, 32, 64])), values[:, :3])


@pytest.mark.parametrize("host", [False, True])
def test_block_floats_are_rounded_again_in_their_new_blocks(t, host):
    x = t.of([[1024.0], [1.0]], ttnn.bfloat8_b, host=host)
    assert ttnn.reshape(x, (1, 2)).to_list() == [[1024.0, 0.0]]


def test_squeeze_drops_only_named_dimensions_of_size_one(t):
    x = t(1, 3, 1, 5)
    assert [ttnn.squeeze(x, dim).shape for dim in (None, 1, -2, [0, 1])] == [(3, 5), x.shape, (1, 3, 5), (3, 1, 5)]


def test_view_refuses_what_would_need_a_copy(t):
    with pytest.raises(OpError, match="not a view"):
        ttnn.view(t(2, 7, 64), (14, 64))


def test_experimental_view_shares_memory_though_rows_change(device):
    values, x = ramp(device, 64, 64, layout=ROWS)
    result = ttnn.experimental.view(x, (32, 128))
    check(result, values.reshape(32, 128))
    assert is_view(result, x)
