import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from opreg import CardLimitWarning, OpError, ttnn
from opreg.testing import assert_close
from tests.samples import Maker

moreh = ttnn.operations.moreh
ROWS = ttnn.ROW_MAJOR_LAYOUT
PRECISE = {"compute_kernel_config": ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)}


@pytest.fixture
def make(device):
    return Maker(device)


def wide(tensor):
    return torch.tensor(tensor.to_numpy(), dtype=torch.float64)


def both_ways(forward, grad, *operands):
    """PyTorch's result and gradients, in the shapes that the tensors have."""
    leaves = [wide(each).requires_grad_() for each in operands]
    result = forward(*leaves).reshape(tuple(grad.shape))
    return result.detach(), list(torch.autograd.grad(result, leaves, wide(grad)))


@pytest.mark.parametrize(("left", "right"), [((3, 33), (33, 7)), ((2, 3, 33), (33, 7)), ((2, 1, 3, 5), (4, 5, 7))])
def test_matmul_and_its_gradients_broadcast(make, left, right):
    a, b = make(*left), make(*right)
    result = moreh.matmul(a, b, **PRECISE)
    grad = make(*result.shape)
    gradients = moreh.matmul_backward(
        grad, a, b, input_a_grad=ttnn.empty_like(a), input_b_grad=ttnn.empty_like(b), **PRECISE
    )
    assert_close((result, gradients), both_ways(torch.matmul, grad, a, b))


def test_matmul_transposes_and_linear_adds_its_bias(make):
    a, b, bias = make(5, 3), make(7, 5), make(1, 7)
    assert_close(moreh.matmul(a, b, transpose_input=True, transpose_other=True, **PRECISE), wide(a).T @ wide(b).T)
    assert_close(moreh.linear(b, b, bias=bias, **PRECISE), functional.linear(wide(b), wide(b), wide(bias)))


def test_dot_and_its_gradients(make):
    grad, a, b = make(1, 1, 1, 1), make(1, 1, 1, 33), make(1, 1, 1, 33)
    result, (_, of_b) = both_ways(lambda a, b: (a * b).sum(), grad, a, b)
    assert_close([moreh.dot(a, b), moreh.matmul(a, b)], [result, result])
    assert_close(moreh.dot_backward(grad, a, b, other_grad=ttnn.empty_like(b)), [None, of_b])


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "forward"),
    [("softmax", torch.softmax), ("softmin", functional.softmin), ("logsoftmax", torch.log_softmax)],
)
def test_softmaxes_and_their_gradients(make, name, forward, dim):
    grad, x = make(2, 3, 33), make(2, 3, 33)
    expected, (gradient,) = both_ways(lambda x: forward(x, dim), grad, x)
    result = getattr(moreh, name)(x, dim)
    assert_close(result, expected)
    assert_close(getattr(moreh, f"{name}_backward")(result, grad, dim), gradient, atol=0.02)  # `result` is rounded


@pytest.mark.parametrize(
    ("dim", "shape"), [(None, (1, 1)), (0, (3, 4, 33)), (3, (2, 3, 4, 1)), ([1, 2], (2, 1, 33)), ([], (1, 1))]
)
def test_sum_and_mean_keep_the_last_two_dimensions(make, dim, shape):
    grad, x = make(*shape), make(2, 3, 4, 33)
    actual = moreh.sum(x, dim), [moreh.sum_backward(grad, input=x, dim=dim)]
    assert_close(actual, both_ways(lambda x: x.sum(dim), grad, x))
    actual = moreh.mean(x, dim=dim), [moreh.mean_backward(grad, input_grad_shape=x.shape, dim=dim)]
    assert_close(actual, both_ways(lambda x: x.mean(dim), grad, x))


def test_integer_sums_are_exact(make):
    x = make.of([[2**24, 1, 2**30]], ttnn.int32)
    assert moreh.sum(x, 1).item() == moreh.cumsum(x, 1).to_list()[0][-1] == 2**30 + 2**24 + 1


@pytest.mark.parametrize("p", [2.0, 1.0, 2.5, -2.5, 0.0, math.inf, -math.inf])
def test_norm_and_its_gradient(make, p):
    grad, x = make(3, 1), make(3, 33)
    result = moreh.norm(x, p, dim=1)
    expected, gradients = both_ways(lambda x: torch.linalg.vector_norm(x, p, 1) + 0 * x.sum(), grad, x)
    assert_close(result, expected)
    assert_close([moreh.norm_backward(x, result, grad, p, dim=1)], gradients, rtol=0.03)


@pytest.mark.parametrize("dim", [0, -1])
def test_cumsum_and_its_gradient(make, dim):
    grad, x = make(3, 33), make(3, 33)
    assert_close(
        (moreh.cumsum(x, dim), [moreh.cumsum_backward(grad, dim)]), both_ways(lambda x: x.cumsum(dim), grad, x)
    )


@pytest.mark.parametrize("count", [1, 2, 3])
def test_layer_norm_and_its_gradients(make, count):
    shape = 2, 3, 33
    grad, x, gamma, beta = make(*shape), make(*shape), make(*shape[-count:]), make(*shape[-count:])
    statistics = {name: make(*shape[:-count]) for name in ("mean", "rstd")}
    result, mean, rstd = moreh.layer_norm(x, count, 1e-5, gamma, beta, **statistics)
    expected, gradients = both_ways(
        lambda x, *affine: functional.layer_norm(x, shape[-count:], *affine), grad, x, gamma, beta
    )
    assert_close(result, expected)
    assert_close(mean, wide(x).flatten(-count).mean(-1))
    out = dict(zip(("input_grad", "gamma_grad", "beta_grad"), map(ttnn.empty_like, (x, gamma, beta)), strict=True))
    assert_close(moreh.layer_norm_backward(grad, x, mean, rstd, count, gamma=gamma, **out), gradients, atol=0.03)
    assert moreh.layer_norm(x, count)[1:] == [None, None]


@pytest.mark.parametrize("channels", [2, 6])
def test_group_norm_and_its_gradients(make, channels):
    grad, x, gamma, beta = (
        make(2, channels, 3, 5),
        make(2, channels, 3, 5),
        make(1, 1, 1, channels),
        make(1, 1, 1, channels),
    )
    result, mean, rstd = moreh.group_norm(x, 2, 1e-5, gamma, beta, are_required_outputs=[True] * 3)
    expected, gradients = both_ways(
        lambda x, w, b: functional.group_norm(x, 2, w.ravel(), b.ravel()), grad, x, gamma, beta
    )
    assert_close(result, expected)
    actual = moreh.group_norm_backward(grad, x, mean, rstd, 2, gamma=gamma, are_required_outputs=[True] * 3)
    assert_close(actual, gradients, atol=0.03)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("rest", [(), (4,)])
def test_nll_loss_and_its_gradient(make, reduction, rest):
    classes = make.random.integers(0, 5, (9, *rest))
    x, weight, target, divisor = make(9, 5, *rest), make(5, low=0.5), make.of(classes, ttnn.int32), make(1)
    options = {"weight_tensor": weight, "ignore_index": 1}
    loss = moreh.nll_loss(x, target, reduction, divisor_tensor=divisor, **options)
    grad, options["input_grad_tensor"] = make(*loss.shape), ttnn.empty_like(x)
    if reduction == "none":
        gradient = moreh.nll_loss_unreduced_backward(target, grad, **options)
    else:
        gradient = moreh.nll_loss_backward(target, grad, reduction == "mean", divisor_tensor=divisor, **options)

    def forward(x):
        return functional.nll_loss(x, torch.tensor(classes), wide(weight), ignore_index=1, reduction=reduction)

    assert_close((loss, [gradient]), both_ways(forward, grad, x))


def test_a_target_outside_the_classes_spoils_the_loss(make):
    with pytest.raises(OpError, match="target_tensor holds -1"):
        moreh.nll_loss(make(1, 5), make.of([-1], ttnn.int32), "sum").item()


def torch_step(optimizer, param, grad, state, **options):
    leaf = wide(param).requires_grad_()
    leaf.grad = wide(grad)
    stepper = optimizer([leaf], **options)
    stepper.state[leaf].update(state)
    stepper.step()
    return leaf.detach(), stepper.state[leaf]


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize(("op", "optimizer"), [(moreh.adam, torch.optim.Adam), (moreh.adamw, torch.optim.AdamW)])
def test_adam_steps_in_place_as_pytorch_does(make, op, optimizer, amsgrad):
    param, grad, mean, square, peak = make(3, 33), make(3, 33), make(3, 33), make(3, 33, low=0), make(3, 33, low=0)
    names, options = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"), {"lr": 0.5, "weight_decay": 0.3, "amsgrad": amsgrad}
    state = dict(zip(names, map(wide, (mean, square, peak)), strict=True), step=torch.tensor(7.0))
    expected, state = torch_step(optimizer, param, grad, state, **options)
    actual = op(param, grad, mean, square, step=8, max_exp_avg_sq_in=peak, param_out=param, **options)
    assert actual[0] is param
    assert_close(actual, [expected, state[names[0]], state[names[1]], state[names[2]] if amsgrad else None])


@pytest.mark.parametrize("initialized", [False, True])
@pytest.mark.parametrize("options", [{}, {"momentum": 0.9, "dampening": 0.5}, {"momentum": 0.9, "nesterov": True}])
def test_sgd_steps_as_pytorch_does(make, options, initialized):
    param, grad, buffer, options = make(32, 64), make(32, 64), make(32, 64), {"lr": 0.5, "weight_decay": 0.3, **options}
    state = {"momentum_buffer": wide(buffer)} if initialized and "momentum" in options else {}
    expected, state = torch_step(torch.optim.SGD, param, grad, state, **options)
    actual = moreh.sgd(param, grad, buffer, momentum_initialized=initialized, **options)
    assert_close(actual, [expected, state.get("momentum_buffer")])


def test_clip_grad_norm_scales_in_place_and_returns_the_old_norm(make):
    grads = [make.of([[[[3.0, 0.0]]]]), make.of([[[[-4.0]]]])]
    assert moreh.clip_grad_norm(grads, 2.5).item() == 5
    assert [each.to_numpy().ravel().tolist() for each in grads] == [[1.5, 0], [-2]]
    with pytest.raises(OpError, match="the total norm is inf"):
        moreh.clip_grad_norm([make.of([[[[np.inf]]]])], 1.0, error_if_nonfinite=True).item()


def test_getitem_indexes_as_numpy_does(make):
    x, rows, columns = make(4, 5, 6, layout=ROWS), [3, -1, 0], [1, 1, 4]
    indices = [make.of(each, ttnn.int32, ROWS) for each in (rows, columns)]
    assert_close(moreh.getitem(x, indices, [0, 1]), wide(x)[rows, columns])
    assert_close(moreh.getitem(make.of(x.to_numpy()), indices, [1, 2]), wide(x)[:, None, rows, columns])


def test_fold_matches_pytorch(make):
    geometry = (7, 9), (2, 3), (2, 1), (1, 2), (2, 3)
    x = make(*functional.unfold(torch.zeros(2, 3, 7, 9), *geometry[1:]).shape, layout=ROWS)
    assert_close(moreh.fold(x, None, *geometry), functional.fold(wide(x), *geometry))


@pytest.mark.parametrize("op", [ttnn.moreh_matmul, ttnn.moreh_linear, ttnn.moreh_bmm])
def test_products_run_at_the_lowest_fidelity_unless_told(device, op):
    a, b = (Maker(device).of(torch.eye(32)[None] * scale) for scale in (1, 1 + 2**-7))
    assert [op(a, b, **each).to_numpy().max() for each in ({}, PRECISE)] == [1, 1 + 2**-7]


def test_each_step_of_an_optimiser_uses_its_own_learning_rate(device):
    param, grad = Maker(device).of([[8.0]]), Maker(device).of([[1.0]])
    for lr in (1.0, 2.0, 4.0):
        ttnn.moreh_sgd(param, grad, param_out=param, lr=lr, momentum_initialized=False)
    assert param.item() == 1


def test_a_required_operand_that_is_none_is_refused_at_the_call(device):
    x = Maker(device)(3, 5)
    with pytest.raises(TypeError, match=r"grad must be ttnn\.Tensor, got None"):
        ttnn.moreh_sgd(x, None, x, momentum=0.5, momentum_initialized=True)
    with pytest.raises(TypeError, match=r"mean must be ttnn\.Tensor, got None"):
        ttnn.moreh_layer_norm_backward(x, x, None, x, 1)


def test_sgd_warns_of_a_shape_that_a_card_only_partly_updates(make):
    with pytest.warns(CardLimitWarning, match="a card updates 1 of 2"):
        moreh.sgd(make(48, 32), make(48, 32), momentum_initialized=False)


def test_a_small_softmax_strategy_warns_of_a_line_that_is_too_long(make):
    with pytest.warns(CardLimitWarning, match="a line of 128 tiles is too long"):
        moreh.softmax(make(1, 4096), 1, strategy=moreh.SoftmaxOpParallelizationStrategy.SMALL_W)
