"""What a convolution takes of a card's memories, and what the card would refuse."""

import re

import numpy as np
import pytest

from opreg import CardLimitWarning, ttnn

HEIGHT, WIDTH = ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.TensorMemoryLayout.WIDTH_SHARDED
ROWS = ttnn.ROW_MAJOR_LAYOUT

pytestmark = [
    pytest.mark.filterwarnings("error::opreg.CardLimitWarning"),
    pytest.mark.parametrize("device_params", [{"l1_small_size": 32768}], indirect=True, ids=[""]),
]


@pytest.fixture(autouse=True)
def _no_compute():
    with ttnn.manage_config("compute", False):
        yield


def conv(device, side=32, channels=32, memory=ttnn.L1_MEMORY_CONFIG, stride=1, slices=None, weight=None, **config):
    x = ttnn.zeros((1, 1, side * side, channels), ttnn.bfloat16, ROWS, device, memory)
    weight = ttnn.from_torch(np.zeros((channels, channels, 3, 3)), ttnn.bfloat16) if weight is None else weight
    return ttnn.conv2d(
        input_tensor=x, weight_tensor=weight,
        device=device, in_channels=channels, out_channels=channels, batch_size=1, input_height=side, input_width=side,
        kernel_size=(3, 3), stride=(stride, stride), padding=(1, 1), conv_config=ttnn.Conv2dConfig(**config),
        slice_config=slices, return_weights_and_bias=True,
    )  # fmt: skip


def taken(device, kind):
    return ttnn.get_memory_view(device, kind).total_bytes_allocated_per_bank


def test_only_the_prepared_weight_is_left_in_dram_and_the_tables_are_made_once(device):
    _, (weight, _) = conv(device, shard_layout=HEIGHT)
    assert (weight.buffer_address(), taken(device, ttnn.BufferType.DRAM)) == (32, 2048)
    tables = taken(device, ttnn.BufferType.L1_SMALL)
    conv(device, shard_layout=HEIGHT, weight=weight)
    assert taken(device, ttnn.BufferType.L1_SMALL) == tables > 0


def test_buffers_that_do_not_fit_name_a_block_that_does(device):
    with pytest.warns(CardLimitWarning, match="Conv2dDeviceOperation") as warned:
        conv(device, 256, 128, shard_layout=HEIGHT)
    height = int(re.search(r"act_block_h_override=(\d+)", str(warned[0].message))[1])
    del warned
    conv(device, 256, 128, shard_layout=HEIGHT, act_block_h_override=height)


def test_slices_follow_the_l1_that_is_free(device):
    held = ttnn.zeros((1, 400_000), ttnn.bfloat16, ROWS, device, ttnn.L1_MEMORY_CONFIG)
    conv(device, 256, 128, ttnn.DRAM_MEMORY_CONFIG)
    assert held.is_allocated()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard_layout": HEIGHT, "enable_activation_reuse": True}, "more than a line of the output"),
        ({"side": 256, "stride": 2, "shard_layout": HEIGHT, "enable_activation_reuse": True}, "with a stride"),
        ({"side": 9, "shard_layout": WIDTH, "act_block_h_override": 64}, "does not divide their 3"),
        ({"side": 8, "shard_layout": WIDTH, "act_block_w_div": 2}, "act_block_w_div is 2"),
        ({"side": 9, "stride": 2, "enable_kernel_stride_folding": True}, "must divide the padded image"),
        ({"slices": ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceWidth, num_slices=2)}, "room for 1"),
        ({"channels": 1024, "shard_layout": HEIGHT}, "no slice of the output fits|circular buffer"),
    ],
)
def test_a_config_that_the_card_refuses_warns(device, options, message):
    with pytest.warns(CardLimitWarning, match=message):
        conv(device, memory=ttnn.DRAM_MEMORY_CONFIG, **options)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"C_in_block": 8}, "multiple of 16"),
        ({"C_out_block": 64}, "divides the 96"),
        ({"C_in_block": 16}, "needs a core"),
    ],
)
def test_blocks_of_conv3d_that_the_card_refuses_warn(device, blocks, message):
    x = ttnn.zeros((1, 4, 4, 4, 32), ttnn.bfloat16, ROWS, device)
    weight = ttnn.zeros((32, 96), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    with pytest.warns(CardLimitWarning) as warned:
        ttnn.experimental.conv3d(
            input_tensor=x, weight_tensor=weight, config=ttnn.Conv3dConfig(**blocks), dtype=ttnn.bfloat16,
            output_channels=96, kernel_size=(1, 1, 1),
        )  # fmt: skip
    assert message in str(warned[0].message)
