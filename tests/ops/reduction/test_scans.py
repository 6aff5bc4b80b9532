from opreg import ttnn
from tests.samples import Maker


def test_cumsum_is_exact_on_int32_in_both_directions(device):
    x = Maker(device).of([2**24, 1, -3], ttnn.int32)
    assert ttnn.cumsum(x, 0).to_list() == [2**24, 2**24 + 1, 2**24 - 2]
    assert ttnn.cumsum(x, 0, reverse_order=True).to_list() == [2**24 - 2, -2, -3]


def test_dtype_casts_before_the_scan(device):
    assert ttnn.cumprod(Maker(device).of([1.5, 2.5, 3.5]), 0, dtype=ttnn.int32).to_list() == [1, 2, 6]


def test_ema_starts_from_zero(device):
    assert ttnn.ema(Maker(device).of([[[[8, 8, 0]]]]), 0.25).to_list() == [[[[6, 7.5, 1.875]]]]


def test_an_integral_image_sums_the_rectangle_up_to_each_pixel(device):
    image = Maker(device).of([[[[1], [2]], [[3], [4]]]])
    assert ttnn.experimental.intimg(image).to_numpy().ravel().tolist() == [1, 3, 4, 10]


def test_a_scan_fills_an_output_of_another_dtype_too(device):
    t = Maker(device)
    out = t(1, 3)
    result = ttnn.cumsum(t.of([[1, 2, 3]]), 1, dtype=ttnn.float32, out=out)
    assert (result.dtype, result.to_list(), out.to_list()) == (ttnn.float32, [[1, 3, 6]], [[1, 3, 6]])
