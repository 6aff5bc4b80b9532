import warnings
from functools import partial

import numpy as np
import pytest
import torch.nn.functional as F
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg import ArgumentTypeError, CardLimitError, CardLimitWarning, OpError
from opreg.device.memory import Memory
from opreg.observe.comparison import ComparisonWarning
from opreg.ops.rules import arithmetic
from opreg.ops.rules.mapping import to_bfloat16
from opreg.tensor import quantize
from opreg.testing import assert_close
from tests.ops.convolution.layouts import ROWS, flat, in_torch, nchw
from tests.ops.products.test_arithmetic import PHASES, phase_by_phase
from tests.samples import Maker
from tests.samples.convolution import prepare

small, pads = st.integers(1, 3), st.integers(0, 2)
pairs = st.tuples(small, small)


def convolve(x, weight, op=ttnn.conv2d, **options):
    described = dict(zip(("batch_size", "input_height", "input_width", "in_channels"), x.shape, strict=True))
    described |= {"out_channels": weight.shape[0], "kernel_size": weight.shape[2:], "device": x.device()}
    return op(input_tensor=x, weight_tensor=weight, **described | options)


@given(pairs, pairs, pairs, st.tuples(pads, pads, pads, pads), small, pairs)
def test_conv2d_matches_pytorch(t, size, stride, dilation, padding, groups, channels):
    inputs, outputs = (groups * each for each in channels)
    x, bias = t(2, 9, 7, inputs, **ROWS), t(1, 1, 1, outputs, host=True, **ROWS)
    weight = t(outputs, channels[0], *size, host=True, **ROWS)
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    got, dims = convolve(x, weight, bias_tensor=bias, padding=padding, return_output_dim=True, **options)
    expected = F.conv2d(F.pad(nchw(x), padding[2:] + padding[:2]), in_torch(weight), in_torch(bias).ravel(), **options)
    assert dims == expected.shape[2:]
    assert_close(got, flat(expected))


@given(pairs, pairs, pairs, st.tuples(pads, pads), small, pairs, st.booleans())
def test_conv_transpose2d_matches_pytorch(t, size, stride, dilation, padding, groups, channels, extra):
    x, weight = t(2, 6, 5, groups * channels[0], **ROWS), t(groups * channels[0], channels[1], *size, **ROWS)
    options = {"stride": stride, "dilation": dilation, "groups": groups, "padding": padding}
    options["output_padding"] = [(each - 1) * extra for each in stride]
    got = convolve(x, weight, ttnn.conv_transpose2d, out_channels=groups * channels[1], **options)
    assert_close(got, flat(F.conv_transpose2d(nchw(x), in_torch(weight), **options)))


def test_conv1d_matches_pytorch(t):
    x, weight, options = t(2, 11, 3, **ROWS), t(5, 3, 4, host=True, **ROWS), {"stride": 2, "padding": 1, "dilation": 2}
    sizes = {"batch_size": 2, "input_length": 11, "in_channels": 3, "out_channels": 5, "kernel_size": 4}
    got = ttnn.conv1d(input_tensor=x, weight_tensor=weight, device=t.device, **sizes, **options)
    assert_close(got, flat(F.conv1d(in_torch(x).mT, in_torch(weight), **options)[..., None]))


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.float32], ids=lambda dtype: dtype.label)
@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "options"),
    [
        (3, 40, (7, 7), {"stride": (2, 2), "padding": (3, 3)}),
        (67, 33, (3, 3), {"padding": (1, 2)}),
        (64, 128, (3, 3), {"dilation": (2, 3), "stride": (1, 4)}),
        (300, 20, (1, 1), {"stride": (2, 2)}),
        (70, 50, (1, 1), {}),
        (72, 48, (2, 3), {"groups": 3}),
        (20, 60, (4, 5), {"groups": 20, "stride": (2, 3), "dilation": (3, 1), "padding": (1, 0)}),
        (48, 64, (2, 2), {"stride": (2, 2)}),
        (72, 72, (3, 3), {"groups": 18, "padding": (1, 1)}),
        (70, 70, (5, 3), {"groups": 70, "padding": (2, 1), "stride": (1, 2)}),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
def test_large_convolutions_of_small_integers_are_exact(t, dtype, inputs, outputs, kernel, options, transposed):
    first, second = (inputs, outputs) if transposed else (outputs, inputs)
    shapes = (first, second // options.get("groups", 1), *kernel), (1, 1, 1, outputs)
    x = t.of(t.random.integers(-3, 4, (2, 23, 25, inputs)), dtype)
    weight, bias = (t.of(t.random.integers(-3, 4, each), host=True, **ROWS) for each in shapes)
    ours, theirs = (ttnn.conv_transpose2d, F.conv_transpose2d) if transposed else (ttnn.conv2d, F.conv2d)
    config = ttnn.Conv2dConfig(weights_dtype=dtype, activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU))
    got = convolve(x, weight, ours, out_channels=outputs, bias_tensor=bias, conv_config=config, **options)
    sums = flat(theirs(nchw(x), in_torch(weight), in_torch(bias).ravel(), **options)).relu().float().numpy()
    np.testing.assert_array_equal(got.to_numpy(), quantize(sums if dtype is ttnn.float32 else to_bfloat16(sums), dtype))


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_replicate_padding_repeats_the_edge(t, groups):
    x, weight = t(2, 6, 5, 4, **ROWS), t(4, 4 // groups, 3, 3, **ROWS)
    config = ttnn.Conv2dConfig(padding_mode=ttnn.PaddingMode.Replicate)
    expected = F.conv2d(F.pad(nchw(x), (1, 1, 2, 2), "replicate"), in_torch(weight), groups=groups)
    assert_close(convolve(x, weight, padding=(2, 1), groups=groups, conv_config=config), flat(expected))


@pytest.mark.parametrize("fidelity", PHASES)
@pytest.mark.parametrize(("channels", "groups"), [(4, 1), (4, 2), (4, 4), (20, 2)])
@pytest.mark.parametrize("batch", [1, 9])
def test_convolutions_honour_math_fidelity(t, fidelity, channels, groups, batch):
    x, weight = t(batch, 3, 3, channels, **ROWS), t(4, channels // groups, 3, 3, **ROWS)
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity)
    got = convolve(x, weight, groups=groups, compute_config=config, dtype=ttnn.float32)
    rows = nchw(x).numpy().reshape(batch, groups, 1, -1)
    columns = weight.to_numpy().reshape(groups, 4 // groups, -1).mT
    assert_close(got, phase_by_phase(rows, columns, fidelity).reshape(1, 1, batch, 4), atol=1e-5)


def test_prepared_weights_are_reused_as_they_are(t):
    x, bias, config = t(1, 5, 5, 4, **ROWS), t(1, 1, 1, 6, host=True, **ROWS), ttnn.Conv2dConfig()
    config.weights_dtype = ttnn.bfloat8_b
    options = {"conv_config": config, "return_weights_and_bias": True, "out_channels": 6, "kernel_size": (3, 3)}
    first, (weight, bias) = convolve(x, t(6, 4, 3, 3, host=True, **ROWS), bias_tensor=bias, **options)
    second, again = convolve(x, weight, bias_tensor=bias, **options)
    assert (weight.shape, weight.dtype, bias.dtype) == ([1, 1, 36, 6], ttnn.bfloat8_b, ttnn.bfloat8_b)
    assert again[0] is weight and again[1] is bias
    assert first.to_list() == second.to_list()


@pytest.mark.parametrize(("channels", "told"), [(16, 16), (16, 3), (3, 16)])
def test_channels_padded_for_the_card_do_not_count(t, channels, told):
    x, weight = t(1, 5, 5, channels, **ROWS), t(6, 3, 3, 3, **ROWS)
    assert_close(convolve(x, weight, in_channels=told), flat(F.conv2d(nchw(x)[:, :3], in_torch(weight))))


@pytest.mark.parametrize(("memory", "kept"), [(ttnn.L1_MEMORY_CONFIG, False), (ttnn.DRAM_MEMORY_CONFIG, True)])
def test_deallocate_activation_frees_only_l1(t, memory, kept):
    x, config = t.of(np.ones((1, 2, 2, 1)), memory_config=memory, **ROWS), ttnn.Conv2dConfig(deallocate_activation=True)
    got = convolve(x, t.of(np.ones((1, 1, 2, 2)), **ROWS), conv_config=config)
    assert (got.item(), got.is_sharded(), x.is_allocated()) == (4, not kept, kept)


def test_a_sharded_input_keeps_its_cores(t):
    memory = ttnn.create_sharded_memory_config((256, 32), ttnn.CoreGrid(y=2, x=2), ttnn.ShardStrategy.BLOCK)
    got = convolve(t(1, 16, 16, 32, memory_config=memory, **ROWS), t(48, 32, 3, 3, **ROWS), padding=(1, 1))
    assert got.memory_config() == memory.with_shard_spec(
        ttnn.ShardSpec(memory.shard_spec.grid, [128, 32], ttnn.ShardOrientation.ROW_MAJOR)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_height": 6}, "input_tensor has shape"),
        ({"kernel_size": (2, 2)}, "weight_tensor has shape"),
        ({"out_channels": 8}, "weight_tensor has shape"),
        ({"groups": 3}, "groups is 3"),
        ({"stride": (0, 1)}, "stride must be"),
        ({"padding": (1, 1, 1)}, "padding must be"),
        ({"dilation": (3, 3)}, "kernel spans"),
    ],
)
def test_arguments_that_disagree_are_refused(t, options, message):
    with pytest.raises(OpError, match=message):
        convolve(t(1, 5, 5, 4, **ROWS), t(6, 4, 3, 3, **ROWS), **options)


@pytest.mark.parametrize("device_params", [{}], indirect=True)
def test_the_card_needs_somewhere_for_its_tables(t):
    x, weight = t(1, 5, 5, 4, **ROWS), t(6, 4, 3, 3, **ROWS)
    with pytest.raises(CardLimitError, match="l1_small_size"):
        convolve(x, weight)
    assert convolve(x, weight, conv_config=ttnn.Conv2dConfig(config_tensors_in_dram=True)).shape == [1, 1, 9, 6]


def test_each_device_of_a_mesh_convolves_its_own_images():
    with ttnn.manage_config("mesh_shape", (1, 2)):
        mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 2), l1_small_size=1024)
    try:
        t = Maker(mesh)
        x = t.of(np.arange(8).reshape(2, 2, 2, 1), mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0), **ROWS)
        weight = t.of(np.ones((1, 1, 2, 2)), host=True, mesh_mapper=ttnn.ReplicateTensorToMesh(mesh), **ROWS)
        got = convolve(x, weight, bias_tensor=t.of([[[[1]]]], host=True, **ROWS))
        assert got.to_numpy(ttnn.ConcatMeshToTensor(mesh, 0)).ravel().tolist() == [7, 23]
    finally:
        ttnn.close_mesh_device(mesh)


def test_zero_groups_are_one(t):
    x, weight = t(1, 5, 5, 3, **ROWS), t(4, 3, 3, 3, **ROWS)
    assert_close(convolve(x, weight, groups=0), flat(F.conv2d(nchw(x), in_torch(weight))))


def test_an_rgb_image_on_four_cores_is_resharded(t):
    memory = ttnn.create_sharded_memory_config((1, 224, 224, 3), ttnn.CoreGrid(x=2, y=2), ttnn.ShardStrategy.HEIGHT)
    x, weight = t(1, 224, 224, 3, memory_config=memory, **ROWS), t(64, 3, 1, 2, **ROWS)
    config = ttnn.Conv2dConfig(shard_layout=ttnn.TensorMemoryLayout.HEIGHT_SHARDED)
    shard = convolve(x, weight, conv_config=config).memory_config().shard_spec
    assert (shard.shape, shard.num_cores()) == ([800, 64], 63)
    with pytest.warns(CardLimitWarning, match="shard_layout"):
        convolve(x, weight)


def test_a_pointwise_convolution_takes_every_row_whatever_it_is_told(t):
    x, weight = t(1, 1, 60, 4), t(6, 4, 1, 1, **ROWS)
    for side in 7, 8:
        got = convolve(x, weight, input_height=side, input_width=side)
        assert_close(got, flat(F.conv2d(nchw(x), in_torch(weight))))


def test_an_input_of_another_shape_is_read_in_order(t):
    x, weight = t(1, 1, 5, 20, **ROWS), t(6, 4, 3, 3, **ROWS)
    with pytest.warns(CardLimitWarning, match="reads it in order"):
        got = convolve(x, weight, input_height=5, input_width=5, in_channels=4)
    assert_close(got, flat(F.conv2d(in_torch(x).reshape(1, 5, 5, 4).permute(0, 3, 1, 2), in_torch(weight))))


def test_prepared_parameters_may_have_more_channels_than_the_call(t):
    x, weight, bias = t(1, 5, 5, 4, **ROWS), t(6, 4, 3, 3, **ROWS), t(1, 1, 32, 32)
    _, (prepared, _) = convolve(x, weight, in_channels=8, return_weights_and_bias=True)
    got = convolve(x, prepared, bias_tensor=bias, out_channels=6, kernel_size=(3, 3))
    assert_close(got, flat(F.conv2d(nchw(x), in_torch(weight), in_torch(bias)[0, 0, 0, :6])))


def test_conv1d_goes_through_dram_only_if_asked(t):
    sizes = {"batch_size": 1, "input_length": 64, "in_channels": 3, "out_channels": 5, "kernel_size": 3}
    call = {"input_tensor": t(1, 64, 3, **ROWS), "weight_tensor": t(5, 3, 3, **ROWS), "device": t.device, **sizes}
    whole = ttnn.conv1d(**call)
    sliced = ttnn.conv1d(**call, slice_config=ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceWidth))
    assert (whole.is_sharded(), sliced.memory_config()) == (True, ttnn.DRAM_MEMORY_CONFIG)
    assert whole.to_list() == sliced.to_list()


@pytest.mark.parametrize(
    ("kernel", "fields", "message"),
    [
        (1, {}, "WIDTH_SHARDED, which"),
        (3, {"enable_activation_reuse": True, "shard_layout": ttnn.TensorMemoryLayout.BLOCK_SHARDED}, "reuses nothing"),
        (3, {"override_output_sharding_config": True}, "core_grid cuts"),
    ],
)
def test_a_config_that_does_not_suit_the_cores_warns(t, kernel, fields, message):
    memory = ttnn.create_sharded_memory_config((32, 64), ttnn.CoreGrid(x=2, y=1), ttnn.ShardStrategy.WIDTH)
    reshard = "shard_layout" in fields
    config = ttnn.Conv2dConfig(core_grid=memory.shard_spec.grid, reshard_if_not_optimal=reshard, **fields)
    with pytest.warns(CardLimitWarning, match=message):
        convolve(t(1, 4, 8, 64, memory_config=memory, **ROWS), t(2, 64, kernel, kernel, **ROWS), conv_config=config)


@pytest.mark.parametrize("options", [{"dilation": (3, 3)}, {"dtype": ttnn.bfloat8_b}, {"out_channels": 5}])
def test_a_refused_convolution_prepares_nothing(t, options, monkeypatch):
    x, weight, bias = t(1, 5, 5, 4, **ROWS), t(6, 4, 3, 3, host=True, **ROWS), t(1, 1, 1, 6, host=True, **ROWS)
    config, events = ttnn.Conv2dConfig(output_layout=ttnn.ROW_MAJOR_LAYOUT), []
    monkeypatch.setattr(Memory, "watchers", [lambda event, *_: events.append(event)])
    with pytest.raises(OpError):
        convolve(x, weight, bias_tensor=bias, conv_config=config, **options)
    assert "allocated" not in events
    convolve(x, weight, bias_tensor=bias, conv_config=config)
    assert "allocated" in events


def test_a_conv_config_is_read_at_each_call(t):
    x, weight = t.of(np.ones((1, 2, 2, 1)), **ROWS), t.of(-np.ones((1, 1, 2, 2)), **ROWS)
    config = ttnn.Conv2dConfig()
    before = convolve(x, weight, conv_config=config)
    config.activation = ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU)
    after = convolve(x, weight, conv_config=config)
    config.activation = None
    assert [each.item() for each in (before, after, convolve(x, weight, conv_config=config))] == [-4, 0, -4]


def conv1d(t, config):
    sizes = {"batch_size": 1, "input_length": 64, "in_channels": 32, "out_channels": 32, "kernel_size": 3}
    tensors = {"input_tensor": t(1, 64, 32, **ROWS), "weight_tensor": t(32, 32, 3, **ROWS)}
    return ttnn.conv1d(**tensors, device=t.device, compute_config=config, **sizes)


def conv2d(t, config, op=ttnn.conv2d, side=3):
    x, weight = t(1, 8, 8, 32, host=True, **ROWS), t(32, 32, side, side, host=True, **ROWS)
    return convolve(x, weight, op, device=t.device, compute_config=config)


def conv3d(t, config):
    tensors = {"input_tensor": t(1, 4, 4, 4, 32, **ROWS), "weight_tensor": t(32, 32, 2, 2, 2, **ROWS)}
    sizes = {"output_channels": 32, "kernel_size": (2, 2, 2)}
    return ttnn.experimental.conv3d(**tensors, dtype=ttnn.bfloat16, compute_kernel_config=config, **sizes)


@pytest.mark.parametrize(
    "run",
    [conv1d, conv2d, partial(conv2d, side=1), partial(conv2d, op=ttnn.conv_transpose2d), conv3d],
    ids=["1d", "2d", "pointwise", "transposed", "3d"],
)
def test_comparison_accepts_a_correct_low_fidelity_convolution_and_no_wrong_one(t, run, monkeypatch):
    low = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)
    with ttnn.manage_config("enable_comparison_mode", True), warnings.catch_warnings(action="error"):
        run(t, low)
        monkeypatch.setattr(arithmetic, "mask_of", lambda bits: 0x7FFFFFFF)  # which drops the signs
        with pytest.raises(ComparisonWarning, match="strays from the golden"):
            run(t, low)


def test_a_missing_or_unknown_keyword_of_a_prepare_op_is_named(t):
    _, call = prepare(t, bias_tensor=t(1, 1, 1, 8, host=True, **ROWS))
    with pytest.raises(ArgumentTypeError, match="has_bias"):
        ttnn.prepare_conv_bias(**call, has_bias=True)
    del call["stride"]
    with pytest.raises(ArgumentTypeError, match="missing a required argument: 'stride'"):
        ttnn.prepare_conv_bias(**call)
