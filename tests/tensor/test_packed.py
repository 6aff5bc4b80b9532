import tracemalloc
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import pytest
import torch
import ttnn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from opreg import OpError, Packed, Patch, Plan, launch_op, launch_plan
from opreg.launch.buffers import stored
from opreg.tensor import hold, packed, quantize
from opreg.tensor.dtypes import NARROW_FLOATS

FORMATS = pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=lambda dtype: dtype.label)
TILES = {"layout": ttnn.TILE_LAYOUT}
ANY_FLOATS = arrays.arrays(np.float32, arrays.array_shapes(max_dims=3, max_side=40), elements=st.floats(width=32))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@contextmanager
def packing_from(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "SMALLEST", size)
        yield


def peak_of(function):
    """The most bytes that NumPy held at once while it ran, once its loops were compiled."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def rounded_blocks(values, bits):
    """The host's rule for block floats, in float64."""
    blocks = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % 16)]).reshape(-1, 16)
    blocks = np.where(abs(blocks) < 2.0**-126, 0, blocks).astype(np.float64)
    unit = 2.0 ** (np.frexp(abs(blocks).max(1, keepdims=True))[1] - 24)  # of the largest value's last bit
    step = unit * 2 ** (24 - bits)
    sizes = np.minimum(np.rint(np.floor(abs(blocks) / unit) * unit / step), 2**bits - 1)
    return (np.sign(blocks) * sizes * step).reshape(*values.shape[:-1], -1)[..., : values.shape[-1]]


@given(ANY_FLOATS)
def test_packed_bfloat16_holds_what_pytorch_rounds_to(values):
    expected = torch.from_numpy(values).bfloat16().float().numpy()
    np.testing.assert_array_equal(packed.packed(values, ttnn.bfloat16), expected)


@given(ANY_FLOATS, st.sampled_from([ttnn.bfloat8_b, ttnn.bfloat4_b]))
def test_packed_block_floats_follow_the_hosts_rule(values, dtype):
    values = np.nan_to_num(values)
    np.testing.assert_array_equal(packed.packed(values, dtype), rounded_blocks(values, dtype.bits - 1))


@FORMATS
def test_infinity_and_nan_survive_packing(dtype):
    values = np.float32([[np.inf, -np.inf, np.nan, 0] * 4 + [1.5]])
    np.testing.assert_array_equal(packed.packed(values, dtype), values)


@FORMATS
@given(data=st.data())
def test_indexing_and_writing_do_what_they_do_to_an_array(dtype, data):
    shape = data.draw(arrays.array_shapes(max_dims=3, min_side=2, max_side=35))
    values = quantize(normal(*shape), dtype)
    index = data.draw(
        arrays.basic_indices(shape, allow_newaxis=True)
        | arrays.integer_array_indices(shape)
        | st.just(values > 0)
        | st.just(([1, 0], ...))
        | st.just((..., [1, 0]))
    )
    held = packed.packed(values, dtype)
    np.testing.assert_array_equal(held[index], values[index], strict=True)
    changed = values.copy()
    changed[index] = written = 8 * normal(*values[index].shape, seed=1)
    held.write(index, written)
    np.testing.assert_array_equal(held, quantize(changed, dtype))


@FORMATS
def test_numpy_takes_packed_values_as_a_float32_array(dtype):
    values = quantize(normal(4, 48), dtype)
    held = packed.packed(values, dtype)
    for function in (np.sum, np.exp, lambda x: 2 * x - x, lambda x: x.reshape(8, -1), lambda x: x @ x.mT):
        np.testing.assert_array_equal(function(held), function(values))
    with pytest.raises(ValueError, match="read-only"):
        held += 1


@FORMATS
@pytest.mark.parametrize("source", [np.float64, np.float16, ml_dtypes.bfloat16, np.int32])
def test_every_source_and_order_is_packed_alike(dtype, source):
    values = (9 * normal(3, 700, 410)).astype(source)
    for given_as in (values, values.mT, values[::-1, :, 1:], np.broadcast_to(values[:1], values.shape)):
        np.testing.assert_array_equal(hold(given_as, dtype), quantize(given_as, dtype))


@FORMATS
def test_a_weight_takes_the_cards_bytes_with_no_float32_copy_on_its_way(device, dtype, tmp_path):
    weight, file = torch.randn(4096, 2048).bfloat16().T, tmp_path / "weight.tensorbin"
    size = weight.numel() // 1024 * ttnn.tile_size(dtype)
    x = ttnn.from_torch(torch.randn(64, 2048), ttnn.bfloat16, device=device, **TILES)

    def use():
        ttnn.dump_tensor(file, ttnn.from_torch(weight, dtype, **TILES))
        on_device = ttnn.to_device(ttnn.load_tensor(file), device)
        assert stored(on_device.cpu()).codes.nbytes == size
        for rows in (x[:1], x):
            ttnn.matmul(rows, on_device, core_grid=device.core_grid).cpu()
        return on_device

    assert peak_of(use) < size + weight.numel()
    np.testing.assert_array_equal(ttnn.to_numpy(use()), quantize(weight.float().numpy(), dtype))


@pytest.mark.parametrize("convert", [ttnn.from_torch, ttnn.as_tensor, ttnn.Tensor])
def test_a_numpy_weight_is_read_at_the_call_and_not_copied_first(convert):
    weight = np.ones((2048, 2048), np.float32).T
    assert peak_of(lambda: convert(weight, ttnn.bfloat8_b, **TILES)) < 2 * weight.size
    tensor = convert(weight, ttnn.bfloat8_b, **TILES)
    weight[:] = 0
    assert tensor.to_numpy().min() == 1


@FORMATS
@pytest.mark.parametrize("shape", [(70_001,), (3, 130, 200), (2000, 33)])
@pytest.mark.parametrize("pad_value", [0, 300.3])
def test_a_file_is_the_same_whichever_the_encoding(dtype, shape, pad_value, tmp_path):
    files, loaded = [], []
    for size in (1, 1 << 60):
        with packing_from(size):
            tensor = ttnn.from_torch(normal(*shape), dtype, pad_value=pad_value, **TILES)
            ttnn.dump_tensor(file := tmp_path / f"{size}.tensorbin", tensor)
            files.append(file.read_bytes())
            loaded.append(ttnn.to_torch(ttnn.load_tensor(file)))
            assert torch.equal(loaded[-1], ttnn.to_torch(tensor))
    assert files[0] == files[1]
    assert torch.equal(*loaded)


@FORMATS
def test_a_weight_is_printed_without_being_widened(dtype):
    texts = []
    for size in (1 << 60, 1):
        with packing_from(size):
            texts.append(repr(weight := ttnn.from_torch(normal(2, 2000, 2000), dtype, **TILES)))
    assert texts[0] == texts[1]
    assert peak_of(lambda: repr(weight)) < weight.volume()


@FORMATS
def test_a_kernel_gets_read_only_float32_unless_its_plan_asks_for_packed_values(device, dtype):
    x, seen = ttnn.from_torch(normal(256, 256), dtype, device=device, **TILES), []

    def kernel(values):
        seen.append(values)
        return values

    results = launch_op(kernel, [x], x.spec), launch_plan(Plan(x.spec, kernel, packed=True), [x])
    for result in results:
        np.testing.assert_array_equal(result.to_numpy(), x.to_numpy())
        assert type(stored(result)) is Packed
    assert (type(seen[0]), seen[0].dtype, seen[0].flags.writeable) == (np.ndarray, np.float32, False)
    assert seen[1] is stored(x)


def test_the_hosts_limit_counts_the_float32_that_a_kernel_would_make(device, monkeypatch):
    for module in ("opreg.limits", "opreg.launch.queue"):
        monkeypatch.setattr(f"{module}.HOST_LIMIT", 1 << 20)
    x = ttnn.ones([1024, 1024], ttnn.bfloat4_b, ttnn.TILE_LAYOUT, device)
    with pytest.raises(OpError, match="host memory"):
        launch_op(lambda: np.ones((1024, 1024), np.float32), [], x.spec, device=device)


@FORMATS
def test_a_patch_is_made_in_place_unless_another_tensor_has_the_values(device, dtype):
    cache = ttnn.zeros([4, 1024, 1024], dtype, ttnn.TILE_LAYOUT, device)

    def write(value):
        return stored(launch_op(lambda: Patch((1, 2), value), [], cache.spec, out=cache)).shape

    assert peak_of(lambda: write(3)) < 100_000
    before = cache.cpu()
    write(5)
    assert [each.to_numpy().sum() for each in (before, cache)] == [3 * 1024, 5 * 1024]
