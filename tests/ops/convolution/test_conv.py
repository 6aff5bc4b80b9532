import numpy as np
import pytest
import torch.nn.functional as F
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg import CardLimitError, OpError
from opreg.ops.convolution import kernel
from opreg.testing import assert_close
from tests.ops.convolution.layouts import ROWS, flat, in_torch, nchw
from tests.ops.products.test_arithmetic import PHASES, phase_by_phase
from tests.samples import Maker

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


@pytest.mark.parametrize("most", [1, 700, 2500])
def test_unfolding_in_parts_gives_the_same(t, monkeypatch, most):
    monkeypatch.setattr(kernel, "MOST_UNFOLDED", most)
    x, weight = t(3, 9, 7, 3, **ROWS), t(4, 3, 3, 3, **ROWS)
    assert_close(convolve(x, weight), flat(F.conv2d(nchw(x), in_torch(weight))))


@pytest.mark.parametrize("fidelity", PHASES)
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolutions_honour_math_fidelity(t, fidelity, groups):
    x, weight = t(1, 3, 3, 4, **ROWS), t(4, 4 // groups, 3, 3, **ROWS)
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity)
    got = convolve(x, weight, groups=groups, compute_config=config, dtype=ttnn.float32)
    rows, columns = nchw(x).numpy().reshape(groups, 1, -1), weight.to_numpy().reshape(groups, 4 // groups, -1).mT
    assert_close(got, phase_by_phase(rows, columns, fidelity).reshape(1, 1, 1, 4), atol=1e-5)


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
