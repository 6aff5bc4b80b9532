import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import CardLimitError, CardLimitWarning, OpError, ttnn
from opreg.testing import assert_close
from tests.ops.backward.forwards import CASES
from tests.samples import Maker

EDGES = [-30, -6, -3, -2, -1, -0.5, 0, 0.25, 0.5, 0.75, 1, 2, 3, 6, 30]
# At its poles, PyTorch's polygamma gives huge finite numbers, or infinities of either sign.
HAS_POLES = {"lgamma", "digamma", "polygamma", "multigammaln"}


def autograd(forward, grad, *operands):
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in operands]
    forward(*leaves).backward(torch.tensor(grad, dtype=torch.float64))
    return [leaf.grad for leaf in leaves if leaf.grad is not None]


@pytest.mark.parametrize("dtype", [ttnn.float32, ttnn.bfloat16], ids=str)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradients_match_autograd_on_every_edge_and_between(device, case, dtype):
    make = Maker(device)
    edges = np.array(list(itertools.product(EDGES, repeat=case.tensors))).T
    values = np.hstack([edges, make.random.normal(0, 2, (case.tensors, 200))])
    if case.name in HAS_POLES:
        values = np.where(values < 2, np.round(values) + 0.25, values)
    tensors = [make(values.shape[1], dtype=dtype), *(make.of(row, dtype) for row in values)]
    actual = getattr(ttnn, f"{case.name}_bw")(*tensors, *case.args, **case.kwargs)
    assert type(actual) is list
    assert_close(actual, autograd(case.forward, *(each.to_numpy() for each in tensors)))


def test_the_table_has_every_elementwise_backward_op():
    registered = {name.removesuffix("_bw") for name in ttnn.__all__ if name.endswith("_bw")}
    tested_elsewhere = {"concat", "embedding", "prod", "repeat", "real", "imag", "angle", "conj", "polar"}
    assert registered == {case.name for case in CASES} | tested_elsewhere


@pytest.mark.parametrize("flags", [(True, False), (False, True)])
@pytest.mark.parametrize("name", ["add", "sub", "rsub", "mul", "div", "addalpha", "subalpha", "assign"])
def test_a_gradient_that_is_not_required_is_none(device, name, flags):
    make, op = Maker(device), getattr(ttnn, f"{name}_bw")
    tensors = make(3, 5), make(3, 5), make(3, 5)
    expected = [each if flag else None for each, flag in zip(op(*tensors), flags, strict=True)]
    assert_close(op(*tensors, are_required_outputs=flags), expected, rtol=0, atol=0)


def test_a_gradient_may_overwrite_the_gradient_that_both_are_computed_from(device):
    grad, a, b = (Maker(device).of([value]) for value in (8.0, 2.0, 4.0))
    of_a, of_b = ttnn.div_bw(grad, a, b, input_grad=grad)
    assert of_a is grad
    assert (of_a.item(), of_b.item()) == (2, -1)


def test_integers_pass_through_exactly(device):
    grad = Maker(device).of([2**31 - 1, -(2**24) - 1], ttnn.int32)
    assert [each.to_list() for each in ttnn.sub_bw(grad, grad, grad)] == [
        [2**31 - 1, -(2**24) - 1],
        [1 - 2**31, 2**24 + 1],
    ]


def test_a_broadcast_is_refused_or_leniently_summed(device):
    make = Maker(device)
    tensors = make(2, 3, 5), make(2, 3, 1), make(5)
    with pytest.raises(CardLimitError, match="full shape"):
        ttnn.mul_bw(*tensors)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert_close(ttnn.mul_bw(*tensors), autograd(torch.mul, *(each.to_numpy() for each in tensors)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ttnn.sin_bw(x, 2.0), "must be ttnn.Tensor, got float"),
        (lambda x: ttnn.hypot_bw(x, x, 2.0), "must be a ttnn.Tensor"),
        (lambda x: ttnn.elu_bw(x, x, alpha="1"), "or a number, got str"),
        (lambda x: ttnn.gelu_bw(x, x, approximate="fast"), "approximate must be one of"),
        (lambda x: ttnn.clamp_bw(x, x), "at least one bound"),
        (lambda x: ttnn.add_bw(x, x, x, are_required_outputs=[True]), "must have 2 flags"),
        (lambda x: ttnn.exp_bw(x, x, input_grad=Maker(x.device())(4)), r"input_grad has shape \[4\]"),
        (lambda x: ttnn.sin_bw(x, Maker(x.device())(4)), "do not broadcast"),
    ],
)
def test_bad_arguments_raise_at_the_call(device, call, message):
    with pytest.raises(OpError, match=message):
        call(Maker(device)(3))


def test_any_shape_goes_through(device):
    @settings(max_examples=60, derandomize=True, deadline=None)
    @given(st.sampled_from(CASES), st.lists(st.sampled_from([0, 1, 2, 33]), max_size=3))
    def check(case, shape):
        make = Maker(device)
        tensors = [make(*shape, low=2, high=3) for _ in range(case.tensors + 1)]
        actual = getattr(ttnn, f"{case.name}_bw")(*tensors, *case.args, **case.kwargs)
        assert_close(actual, autograd(case.forward, *(each.to_numpy() for each in tensors)))

    check()


def test_gelu_bw_takes_the_form_in_tanh_by_either_keyword(device):
    x = ttnn.from_torch(torch.linspace(-3, 3, 7), layout=ttnn.TILE_LAYOUT, device=device)
    plain, older, newer = (
        ttnn.gelu_bw(x, x, **form)[0].to_list()
        for form in ({}, {"approximate": "tanh"}, {"variant": ttnn.GeluVariant.Tanh})
    )
    assert plain != older == newer
