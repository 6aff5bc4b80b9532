"""The loops over rows and columns, against PyTorch in float64, at sizes that reach their tails, parts and threads."""

import math

import pytest
import torch
from torch.nn import functional

from opreg import ttnn
from opreg.testing import assert_close
from opreg.tuned import threads
from tests.samples import Maker

pytestmark = pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
DTYPES = pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b], ids=lambda dtype: dtype.label)
CUTS = [
    ((67, 1101), (1,)),
    ((67, 1101), (0,)),
    ((3, 70001), (0, 1)),
    ((9001, 9), (0,)),
    ((5, 3001, 7), (1,)),
    ((5, 33, 1, 21, 35), (0, 3, 4)),
    ((5, 33, 1, 21, 35), (1, 2, 4)),
]


def exact(tensor):
    return ttnn.to_torch(tensor).double()


def assert_rounds_to(tensor, expected, atol=0.0):
    if tensor.dtype.is_block_float:
        atol = max(atol, expected.abs().max().item() / 50)
    rtol = 2e-6 if tensor.dtype is ttnn.float32 else 2**-8 + 2e-6
    torch.testing.assert_close(
        exact(tensor), expected.reshape(list(tensor.shape)), rtol=rtol, atol=atol, equal_nan=True
    )


@DTYPES
@pytest.mark.parametrize(("shape", "axes"), CUTS, ids=str)
def test_reductions_match_pytorch(device, dtype, shape, axes):
    x = Maker(device)(*shape, dtype=dtype)
    peers = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin, "var": torch.var}
    count = math.prod(shape[axis] for axis in axes)
    slack = dict.fromkeys(peers, 0) | {"sum": 3e-7 * count**0.5, "mean": 3e-7 / count**0.5}
    for name, peer in peers.items():
        for scalar in (1, -0.5):
            assert_rounds_to(getattr(ttnn, name)(x, axes, scalar=scalar), peer(exact(x) * scalar, axes), slack[name])


@pytest.mark.parametrize("dim", [0, 1])
def test_special_values_stay_in_their_line(device, dim):
    values = torch.ones(131, 531)
    values[0, 0], values[5, 530], values[130, 17], values[9, 9] = math.nan, math.inf, -math.inf, math.nan
    x, values = Maker(device).of(values), values.double()
    for name, peer in {"sum": torch.sum, "max": torch.amax, "min": torch.amin, "prod": torch.prod}.items():
        assert_rounds_to(getattr(ttnn, name)(x, dim), peer(values, dim))
    assert_rounds_to(ttnn.std(x, dim), values.std(dim))
    assert_rounds_to(ttnn.cumsum(x, dim), values.cumsum(dim))


@pytest.mark.parametrize("dim", [0, 1, (0, 1)], ids=str)
def test_a_large_mean_does_not_swamp_the_variance(device, dim):
    x = Maker(device)(700, 101, dtype=ttnn.float32, low=10000, high=10001)
    assert_rounds_to(ttnn.var(x, dim), exact(x).var(dim))
    assert_rounds_to(ttnn.layer_norm(x), functional.layer_norm(exact(x), [101], eps=1e-12), atol=1e-6)


def test_sums_do_not_depend_on_the_threads(device, monkeypatch):
    def sums():
        return [exact(ttnn.sum(Maker(device)(*shape, dtype=ttnn.float32), axes)) for shape, axes in CUTS]

    shared = sums()
    monkeypatch.setattr(threads, "CORES", 1)
    assert all(map(torch.equal, shared, sums()))


@DTYPES
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_running_sums_and_softmax_along_each_dimension(device, dtype, dim):
    x = Maker(device)(7, 35, 301, dtype=dtype)
    assert_rounds_to(ttnn.cumsum(x, dim), exact(x).cumsum(dim))
    assert_rounds_to(ttnn.cumsum(x, dim, reverse_order=True), exact(x).flip(dim).cumsum(dim).flip(dim))
    assert_rounds_to(ttnn.softmax(x, dim), exact(x).softmax(dim))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("width", "k"), [(17, 2), (1101, 1), (1101, 5), (1101, 32), (1101, 137)])
def test_the_best_of_long_rows_keep_the_order_of_equals(device, width, k, largest):
    values = torch.randint(-40, 40, (500, width), generator=torch.Generator().manual_seed(0)).float()
    values[0], values[1], values[2], values[3] = -math.inf, math.nan, torch.arange(width) // 8, 0.0
    values[3, ::2], values[4, -1], values[5, 3] = -0.0, -math.nan, math.inf
    x, order = Maker(device).of(values), values.argsort(stable=True, descending=largest)[:, :k]
    found, indices = ttnn.topk(x, k, largest=largest)
    assert torch.equal(exact(indices).long(), order)
    assert_rounds_to(found, values.double().gather(1, order))
    assert torch.equal(exact(ttnn.argmax(x, -1)).long(), values.argmax(-1))


@pytest.mark.parametrize("dim", [0, 1])
def test_the_gradients_of_softmax(device, dim):
    t, aten = Maker(device), torch.ops.aten
    y, g = t(131, 531, low=-3, high=1), t(131, 531)
    operands = exact(g), exact(y), dim, torch.float64
    assert_rounds_to(ttnn.moreh_softmax_backward(y, g, dim), aten._softmax_backward_data(*operands), 1e-5)
    assert_rounds_to(ttnn.moreh_logsoftmax_backward(y, g, dim), aten._log_softmax_backward_data(*operands), 1e-5)


def test_the_gradients_of_a_layer_norm_span_bands_of_rows(device):
    t = Maker(device)
    x, g, gamma, mean, rstd = t(131, 531), t(131, 531), t(531), t(131, 1), t(131, 1)
    ttnn.moreh_layer_norm(x, 1, mean=mean, rstd=rstd)
    out = {"input_grad": t(131, 531), "gamma_grad": t(531), "beta_grad": t(531)}
    expected = torch.ops.aten.native_layer_norm_backward(
        exact(g), exact(x), [531], exact(mean), exact(rstd), exact(gamma), exact(gamma), [True] * 3
    )
    for found, each in zip(
        ttnn.moreh_layer_norm_backward(g, x, mean, rstd, 1, gamma=gamma, **out), expected, strict=True
    ):
        assert_rounds_to(found, each, 1e-4)


@pytest.mark.parametrize("shape", [(3, 12, 45, 47), (131, 12, 7, 7), (6000, 12, 1, 1)], ids=str)
def test_the_norms_of_images(device, shape):
    t = Maker(device)
    x, g, gamma, beta = t(*shape), t(*shape), t(1, 12, 1, 1), t(1, 12, 1, 1)
    leaves = [each.requires_grad_() for each in (exact(x), exact(gamma).ravel(), exact(beta).ravel())]
    expected = functional.batch_norm(leaves[0], None, None, *leaves[1:], True).detach()
    assert_rounds_to(ttnn.batch_norm(x, training=True, weight=gamma, bias=beta), expected, 1e-5)
    y, mean, rstd = ttnn.moreh_group_norm(x, 3, 1e-5, gamma, beta, are_required_outputs=[True] * 3)
    assert_rounds_to(y, functional.group_norm(leaves[0], 3, *leaves[1:]).detach(), 1e-5)
    found = ttnn.moreh_group_norm_backward(g, x, mean, rstd, 3, gamma=gamma, are_required_outputs=[True] * 3)
    statistics, sizes = (exact(each).reshape(-1, 3) for each in (mean, rstd)), (*shape[:2], shape[2] * shape[3], 3)
    expected = torch.ops.aten.native_group_norm_backward(
        exact(g), leaves[0], *statistics, leaves[1], *sizes, [True] * 3
    )
    for one, other in zip(found, expected, strict=True):
        assert_rounds_to(one, other.detach(), 1e-3)


def test_a_group_norm_of_pixels_in_rows(device):
    x = Maker(device)(2, 1, 2048, 40)
    expected = functional.group_norm(exact(x).transpose(1, 3), 8, eps=1e-12).transpose(1, 3)
    assert_close(ttnn.group_norm(x, num_groups=8, inplace=False), expected)
