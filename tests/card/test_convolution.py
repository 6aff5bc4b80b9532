"""Convolutions and pools under card arithmetic."""

import numpy as np
import pytest

from opreg import ttnn
from opreg.ops.convolution import on_card


@pytest.fixture
def device():
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    with ttnn.manage_config("card_arithmetic", True):
        yield device
    ttnn.close_device(device)


def convolve(device, image, weight, dtype=None, **config):
    _, height, width, channels = image.shape
    return ttnn.conv2d(
        input_tensor=ttnn.from_torch(image, ttnn.bfloat16, device=device),
        weight_tensor=ttnn.from_torch(weight, ttnn.bfloat16),
        device=device,
        in_channels=channels,
        out_channels=len(weight),
        batch_size=1,
        input_height=height,
        input_width=width,
        kernel_size=weight.shape[2:],
        groups=channels // weight.shape[1],
        dtype=dtype,
        conv_config=ttnn.Conv2dConfig(**config),
    ).to_numpy()


def test_windows_are_rounded_to_the_dtype_of_the_output(device):
    image, weight = np.ones((1, 2, 2, 16)), np.zeros((1, 16, 2, 1))
    image[..., 0], weight[0, 1] = 1024, 1
    assert convolve(device, image, weight).ravel().tolist() == [2, 2]
    assert convolve(device, image, weight, ttnn.bfloat8_b).ravel().tolist() == [0, 0]


@pytest.mark.parametrize("channels", [16, 2048])
def test_the_weights_of_different_groups_share_no_exponent(device, channels):
    image, weight = np.ones((1, 32, 1, channels)), np.ones((channels, 1, 32, 1))
    weight[0] = 1024
    assert convolve(device, image, weight, weights_dtype=ttnn.bfloat8_b).ravel()[:2].tolist() == [32768, 32]


def test_a_result_does_not_depend_on_how_many_windows_are_taken_at_once(device, monkeypatch):
    random = np.random.default_rng(0)
    image, weight = random.normal(size=(1, 15, 13, 24)), random.normal(size=(40, 24, 3, 3))
    whole = convolve(device, image, weight)
    monkeypatch.setattr(on_card, "_AT_ONCE", 1)
    np.testing.assert_array_equal(convolve(device, image, weight), whole)


def test_an_average_pool_scales_by_a_reciprocal_that_is_cut_short(device):
    ones = ttnn.from_torch(np.ones((1, 1, 64, 32)), ttnn.bfloat16, device=device)
    assert set(ttnn.avg_pool2d(ones, 1, 8, 8, 32, (3, 3), (1, 1), (0, 0)).to_numpy().ravel()) == {0.99609375}
