import itertools
import threading
from contextlib import contextmanager

import pytest
from torch.nn import functional

from opreg import CardLimitError, CardLimitWarning, OpError, launch_op, ttnn
from opreg.testing import assert_close
from tests.ops.backward.test_elementwise import autograd
from tests.samples import Maker


@contextmanager
def busy_worker(tensor):
    gate = threading.Event()
    launch_op(lambda x: x + gate.wait(), [tensor], tensor.spec)
    try:
        yield
    finally:
        gate.set()


def test_presence_and_shapes_are_known_before_the_body_runs(device):
    x = Maker(device).of([[1.0, 2.0, 3.0]])
    with busy_worker(x):
        absent, copy = ttnn.composite_example_multiple_return(x, False, True)
        of_a, of_b = ttnn.mul_bw(x, copy, x, are_required_outputs=[True, False])
        assert (absent, of_b) == (None, None)
        assert copy.spec is of_a.spec is x.spec
    assert of_a.to_list() == [[1, 4, 9]]


def test_the_copies_have_memory_of_their_own(device):
    x = Maker(device)(3, 33)
    copies = [ttnn.composite_example(x), *ttnn.composite_example_multiple_return(x)]
    assert len({each.buffer_address() for each in [x, *copies]}) == 4
    assert_close(copies, [x] * 3, rtol=0, atol=0)


def test_an_empty_tensor_is_a_present_output(device):
    x = Maker(device)(0, 3)
    assert [each.to_numpy().shape for each in ttnn.mul_bw(x, x, x)] == [(0, 3), (0, 3)]


def test_mul_bw_fills_only_the_required_tensors_of_the_caller(device):
    grad, a, b, first, second = (Maker(device).of([value]) for value in (2.0, 3.0, 5.0, -1.0, -1.0))
    absent, filled = ttnn.mul_bw(grad, a, b, are_required_outputs=[False, True], input_grad=first, other_grad=second)
    assert absent is None
    assert filled is second
    assert (first.item(), second.item()) == (-1, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: ttnn.composite_example_multiple_return(x, False, False), "at least one output"),
        (lambda x, y: ttnn.composite_example_multiple_return(x.cpu()), "host tensor"),
        (lambda x, y: ttnn.mul_bw(x, x, x, are_required_outputs=[False, False]), "at least one gradient"),
        (lambda x, y: ttnn.mul_bw(x, x, y), "do not broadcast"),
        (lambda x, y: ttnn.mul_bw(x, x, "2"), "or a number, got str"),
        (lambda x, y: ttnn.mul_bw(x, x, x.cpu()), "host tensor"),
        (lambda x, y: ttnn.mul_bw(x, x, x, other_grad=y), "other_grad has shape"),
        (lambda x, y: ttnn.moreh_linear_backward(x, x, y), "inner sizes must be equal, got 3 and 4"),
        (lambda x, y: ttnn.moreh_linear_backward(x, x, x, are_required_outputs=[True]), "must have 3 flags"),
    ],
)
def test_bad_arguments_raise_at_the_call(device, call, message):
    with pytest.raises(OpError, match=message):
        call(Maker(device)(3, 3), Maker(device)(4, 4))


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)), ids=str)
@pytest.mark.parametrize("bias_shape", [(1, 7), (1, 1)])
def test_moreh_linear_backward_matches_autograd(device, flags, bias_shape):
    make = Maker(device)
    grad, *operands = make(2, 3, 7), make(2, 3, 33), make(7, 33), make(*bias_shape)
    out = dict(zip(("input_grad", "weight_grad", "bias_grad"), map(ttnn.empty_like, operands), strict=True))
    actual = ttnn.moreh_linear_backward(grad, *operands[:2], bias=operands[2], are_required_outputs=flags, **out)
    expected = autograd(lambda x, w, b: functional.linear(x, w) + b, *(each.to_numpy() for each in (grad, *operands)))
    assert all(each is (mine if flag else None) for each, mine, flag in zip(actual, out.values(), flags, strict=True))
    assert_close(actual, [each if flag else None for each, flag in zip(expected, flags, strict=True)])


def test_moreh_linear_backward_allocates_only_when_lenient(device):
    make = Maker(device)
    tensors = make(3, 7), make(3, 5), make(7, 5)
    with pytest.raises(CardLimitError, match="input_grad is required and is None"):
        ttnn.moreh_linear_backward(*tensors)
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert [each.to_numpy().shape for each in ttnn.moreh_linear_backward(*tensors)] == [(3, 5), (7, 5), (1, 7)]


def failed_like(tensor):
    def fail(values):
        raise ValueError("no values")

    return launch_op(fail, [tensor], tensor.spec)


def test_a_failed_mul_bw_spoils_the_tensors_that_it_was_to_fill(device):
    x, first, second = (Maker(device).of([value]) for value in (2.0, 3.0, 5.0))
    ttnn.mul_bw(failed_like(x), x, x, input_grad=first, other_grad=second)
    for gradient in (first, second):
        with pytest.raises(OpError, match="no values"):
            gradient.item()
    assert x.item() == 2


def test_a_failed_moreh_linear_backward_spoils_its_gradients_and_not_its_bias(device):
    make = Maker(device)
    x, weight, bias = make(3, 5), make(2, 5), make.of([[1.0, 2.0]])
    out = {"input_grad": make(3, 5), "weight_grad": make(2, 5), "bias_grad": make(1, 2)}
    ttnn.moreh_linear_backward(failed_like(make(3, 2)), x, weight, bias=bias, **out)
    for gradient in out.values():
        with pytest.raises(OpError, match="no values"):
            gradient.to_numpy()
    assert bias.to_list() == [[1, 2]]
