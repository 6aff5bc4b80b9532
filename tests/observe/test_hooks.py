import pytest

from opreg import OpError, Tensor, register_operation, ttnn
from opreg.decorators.operation import observers
from tests.samples import Maker


def test_hooks_see_each_call_of_the_program_and_its_output(device):
    @register_operation("ttnn.my.gram")
    def gram(x: Tensor, *, transposed: bool) -> Tensor:
        return ttnn.matmul(x, x, transpose_b=transposed)

    x, seen = Maker(device)(4, 4), []
    with (
        ttnn.register_pre_operation_hook(lambda op, args, kwargs: seen.append(("pre", op, id(args[0]), kwargs))),
        ttnn.register_post_operation_hook(lambda op, args, kwargs, output: seen.append(("post", op, id(output)))),
    ):
        y = gram(x, transposed=True)
    gram(x, transposed=False)
    assert seen == [("pre", gram, id(x), {"transposed": True}), ("post", gram, id(y))]


def test_a_hook_may_call_ops_without_being_called_again(device):
    x, shapes = Maker(device)(2, 2), []
    with ttnn.register_post_operation_hook(lambda op, args, kwargs, out: shapes.append(ttnn.to_numpy(out).shape)):
        ttnn.matmul(x, x)
    assert shapes == [(2, 2)]


def test_hooks_run_in_order_and_leave_no_observer_behind(device):
    x, order = Maker(device)(2, 2), []
    with (
        pytest.raises(KeyError),
        ttnn.register_pre_operation_hook(lambda *_: order.append(1)),
        ttnn.register_pre_operation_hook(lambda *_: order.append(2)),
    ):
        ttnn.matmul(x, x)
        raise KeyError
    assert (order, observers) == ([1, 2], [])


def test_a_hook_must_be_a_function_that_returns_none(device):
    x = Maker(device)(2, 2)
    with pytest.raises(OpError, match="must return None"), ttnn.register_pre_operation_hook(lambda *_: 1):
        ttnn.matmul(x, x)
    with pytest.raises(TypeError, match="must be a function"), ttnn.register_post_operation_hook(None):
        pass
