"""What a call leaves in the padding of a device tensor."""

import pytest
import torch

from opreg import CardLimitWarning, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, ramp


def around(values, height, width, fill):
    return torch.nn.functional.pad(values, (0, width - values.shape[-1], 0, height - values.shape[-2]), value=fill)


@pytest.mark.parametrize(
    ("layout", "call"),
    [
        (TILES, lambda x: ttnn.fill_implicit_tile_padding(x, 7.0)),
        (TILES, lambda x: ttnn.clone(ttnn.fill_implicit_tile_padding(x, 7.0))),
        (TILES, lambda x: ttnn.pad(x, [(0, 1)], 7.0)),
        (TILES, lambda x: ttnn.slice(x, [0, 0], [2, 4], pad_value=7.0)),
        (TILES, lambda x: ttnn.permute(x, (1, 0), pad_value=7.0)),
        (TILES, lambda x: ttnn.transpose(x, 0, 1, pad_value=7.0)),
        (TILES, lambda x: ttnn.reshape(x, (5, 3), pad_value=7.0)),
        (ROWS, lambda x: ttnn.to_layout(x, TILES, pad_value=7.0)),
        (ROWS, lambda x: ttnn.tilize_with_val_padding(x, [32, 32], 7.0)),
    ],
)
def test_a_pad_value_can_be_read_back(device, layout, call):
    result = call(ramp(device, 3, 5, layout=layout)[1])
    assert torch.equal(result.cpu().to_torch_with_padded_shape(), around(ttnn.to_torch(result), 32, 32, 7))


@pytest.mark.parametrize(
    "show",
    [
        lambda x: ttnn.untilize_with_unpadding(x, [63, 31], use_pack_untilize=False),
        lambda x: ttnn.slice(x, [0, 0], [64, 32]),
        lambda x: ttnn.reshape(x, [64, 32], [64, 32]),
    ],
)
def test_padding_that_is_brought_into_the_shape_has_its_value(device, show):
    values, x = ramp(device, 3, 5, layout=ROWS)
    padded = ttnn.to_memory_config(ttnn.tilize_with_val_padding(x, [64, 32], -2.0), ttnn.L1_MEMORY_CONFIG)
    check(show(padded), around(values, 64, 32, -2))


def test_padding_never_reaches_a_sum(device):
    assert ttnn.sum(ttnn.fill_implicit_tile_padding(ramp(device, 3, 5)[1], 99.0)).item() == 105


def test_a_shape_object_may_leave_rows_out_but_a_list_may_not(device):
    values, x = ramp(device, 64, 5)
    with pytest.warns(CardLimitWarning, match="does not check a Shape"):
        check(ttnn.reshape(x, ttnn.Shape([32, 5])), values[:32])
    with pytest.raises(RuntimeError, match="cannot hold"):
        ttnn.reshape(x, [32, 5])


def test_padding_that_a_slice_takes_in_is_rounded_to_the_dtype(device):
    _, x = ramp(device, 1, 1, dtype=ttnn.bfloat16, pad_value=0.1)
    assert ttnn.slice(x, [0, 0], [1, 2]).to_list() == [[0.0, 0.10009765625]]
