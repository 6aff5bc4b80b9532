from collections import OrderedDict, deque

import numpy as np
import pytest

from opreg import Patch, Tensor, launch_op, register_operation, ttnn


def test_a_kernel_sees_captured_names_as_they_were_at_the_call(kit):
    x = kit.full(1)
    kit.hold()
    results = [launch_op(lambda a: a * i, [x], x.spec) for i in range(3)]  # noqa: B023
    kit.gate.set()
    assert list(map(kit.value, results)) == [0, 1, 2]


def test_a_kernel_may_assign_a_captured_name(kit):
    x, runs = kit.full(1), 0

    def kernel(a):
        nonlocal runs
        runs += 1
        return a

    launch_op(kernel, [x], x.spec), launch_op(kernel, [x], x.spec)
    ttnn.synchronize_device(kit.device)
    assert runs == 2


def through_a_list(x):
    parts = [x]
    return lambda a: a / parts[0].shape[0]


def through_a_function(x):
    def rows():
        return x.shape[0]

    return lambda a: a / rows()


@pytest.mark.parametrize("capture", [through_a_list, through_a_function, lambda x: lambda a, x=x: a / x.shape[0]])
def test_a_captured_tensor_is_not_kept_allocated(kit, capture):
    kit.hold()
    x = kit.full(32)
    y = launch_op(capture(x), [x], x.spec)
    del x
    assert kit.allocated() == 1
    kit.gate.set()
    assert kit.value(y) == 1


@pytest.mark.parametrize("by", [deque([3.0]), OrderedDict({0: 3.0}), np.array([3.0])], ids=type)
def test_other_containers_are_taken_as_they_were(kit, by):
    @register_operation("ttnn.my.scale")
    def scale(x: Tensor, by: object) -> Tensor:
        return launch_op(lambda a: a * by[0], [x], x.spec)

    x = kit.full(2)
    kit.hold()
    y = scale(x, np.broadcast_to(by, [4]) if isinstance(by, np.ndarray) else by)
    by[0] = 0.0
    kit.gate.set()
    assert kit.value(y) == 6


def test_patches_nest(kit):
    cache = kit.full(0)
    launch_op(lambda: Patch(0, 1.0, [Patch(1, 2.0, [Patch(2, 3.0)])]), [], cache.spec, out=cache)
    assert cache.to_numpy()[:4, 0].tolist() == [1, 2, 3, 0]


def test_ctrl_c_in_a_synchronous_kernel_reaches_the_program(kit):
    def interrupted(a):
        raise KeyboardInterrupt

    x = kit.full(1)
    with ttnn.manage_config("synchronous", True), pytest.raises(KeyboardInterrupt):
        launch_op(interrupted, [x], x.spec)
    assert kit.value(kit.plus(x, x)) == 2
