import numpy as np
import pytest

from opreg import OpError, Tensor, launch_op, register_operation, register_operation_with_auto_launch_op
from opreg.testing import check_operation
from tests.samples import Maker


@pytest.fixture
def t(device):
    return Maker(device)


@pytest.fixture
def failed(t):
    @register_operation_with_auto_launch_op("ttnn.my.failing")
    def failing(x: Tensor) -> Tensor:
        raise ValueError("boom")

    return failing(t.of([[1.0]]))


def negate_into(**options):
    @register_operation(options.pop("name", "ttnn.my.negate"), **options)
    def op(source: Tensor, target: Tensor) -> Tensor:
        return launch_op(np.negative, [source], source.spec, out=target)

    return op


@pytest.mark.parametrize("writes", ["target", ["target"], ("target",)])
def test_writes_is_one_name_or_several(writes):
    assert negate_into(writes=writes).writes == ("target",)


def test_a_failed_input_raises_at_a_call_that_has_a_destination(t, failed):
    target = t.of([[7.0]])
    with pytest.raises(OpError, match="boom"):
        negate_into(pure=True, writes="target")(failed, target)
    assert target.item() == 7


def test_a_failed_input_is_passed_on_when_there_is_nothing_to_write(t, failed):
    @register_operation("ttnn.my.scale", pure=True, writes=())
    def scale(x: Tensor, *, output_scale: Tensor) -> Tensor:
        return launch_op(np.multiply, [x, output_scale], x.spec)

    result = scale(failed, output_scale=t.of([[2.0]]))
    with pytest.raises(OpError, match="boom"):
        result.item()


@pytest.mark.parametrize("fault", ["its body", "an input"])
def test_a_failed_auto_launched_op_spoils_what_it_declares_and_nothing_else(t, failed, fault):
    @register_operation_with_auto_launch_op("ttnn.my.step", writes="states")
    def step(x: Tensor, states: list[Tensor], cache: Tensor) -> Tensor:
        raise ValueError("boom")

    state, cache = t.of([[7.0]]), t.of([[8.0]])
    for spoiled in (step(failed if fault == "an input" else cache, [state], cache), state):
        with pytest.raises(OpError, match="boom"):
            spoiled.item()
    assert cache.item() == 8
    if fault == "its body":
        with pytest.raises(OpError):
            failed.item()


def test_a_failed_call_spoils_an_undeclared_optional_output_and_no_other_argument(t, failed):
    @register_operation_with_auto_launch_op("ttnn.my.add")
    def add(x: Tensor, bias: Tensor | None = None, output_tensor: Tensor | None = None) -> Tensor:
        return launch_op(np.add, [x, bias], x.spec, out=output_tensor)

    bias, output = t.of([[2.0]]), t.of([[7.0]])
    add(failed, bias, output)
    with pytest.raises(OpError, match="boom"):
        output.item()
    assert bias.item() == 2


def test_an_input_with_out_in_its_name_is_not_spoiled(t):
    @register_operation_with_auto_launch_op("ttnn.my.backward")
    def backward(grad_output: Tensor) -> Tensor:
        raise ValueError("boom")

    grad = t.of([[7.0]])
    with pytest.raises(OpError):
        backward(grad).item()
    assert grad.item() == 7


def test_check_operation_lets_an_op_change_what_it_declares(t):
    check_operation(negate_into(writes="target"), t(2, 2), t(2, 2))
    with pytest.raises(AssertionError, match="an input was changed: target"):
        check_operation(negate_into(writes="source"), t(2, 2), t(2, 2))


def test_a_name_decides_only_for_an_op_that_declares_nothing(t):
    check_operation(negate_into(name="ttnn.my.negate_"), t(2, 2), t(2, 2))
    for op in (negate_into(), negate_into(name="ttnn.my.negate_", writes=())):
        with pytest.raises(AssertionError, match="an input was changed: target"):
            check_operation(op, t(2, 2), t(2, 2))
