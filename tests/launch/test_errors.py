import sys

import pytest

from opreg import OpError, Tensor, launch_op, ttnn
from opreg import register_operation_with_auto_launch_op as auto

pytestmark = pytest.mark.usefixtures("either_mode")


def test_an_error_is_raised_where_anything_computed_from_it_is_read(kit):
    x = kit.full(1)
    bad, line = kit.broken(x), sys._getframe().f_lineno
    derived, unrelated = kit.triple(kit.plus(bad, x)), kit.plus(x, x)
    assert kit.value(unrelated) == 2
    for tensor in (derived, bad, derived):
        with pytest.raises(OpError, match=rf"ttnn\.kit\.broken \(called at .*test_errors\.py:{line}\).*boom") as raised:
            tensor.to_numpy()
        assert type(raised.value.__cause__) is ValueError
    ttnn.synchronize_device(kit.device)


@pytest.mark.parametrize("finish", [ttnn.synchronize_device, ttnn.close_device])
def test_errors_that_nothing_read_are_raised_once_at_synchronize_or_close(kit, finish):
    kit.broken(kit.full(1), "first"), kit.broken(kit.full(1), "second")
    with pytest.raises(OpError, match=r"(?s)first.*Also: .*second"):
        finish(kit.device)
    finish(kit.device)


def test_a_failed_body_spoils_every_output_and_keeps_no_memory(kit):
    @auto("ttnn.my.half")
    def half(x: Tensor) -> tuple[Tensor, Tensor]:
        good = kit.plus(x, x)
        return good, kit.broken(x)

    outputs = half(kit.full(1))
    for output in outputs:
        with pytest.raises(OpError, match=r"ttnn\.my\.half .* > ttnn\.kit\.broken") as raised:
            _ = output.shape
        assert type(raised.value.__cause__) is ValueError
    later = kit.plus(outputs[0], outputs[1])
    with pytest.raises(OpError, match="boom"):
        later.to_numpy()
    assert kit.allocated() == 0


def test_a_body_may_handle_the_error_of_an_op_that_it_calls(kit):
    @auto("ttnn.my.fallback")
    def fallback(x: Tensor) -> Tensor:
        try:
            return kit.broken(x)
        except OpError:
            return kit.plus(x, x)

    assert kit.value(fallback(kit.full(1))) == 2
    ttnn.synchronize_device(kit.device)


def test_overwriting_a_spoiled_tensor_mends_it(kit):
    x = kit.full(1)
    bad = kit.broken(x)
    assert kit.value(kit.plus(x, x, out=bad)) == 2
    with pytest.raises(OpError, match="boom"):
        ttnn.synchronize_device(kit.device)


def test_the_worker_outlives_a_kernel_that_exits(kit):
    x = kit.full(1)
    with pytest.raises(OpError, match="SystemExit"):
        launch_op(lambda a: sys.exit(3), [x], x.spec).to_numpy()
    assert kit.value(kit.plus(x, x)) == 2


def test_stored_errors_keep_no_tensor_allocated(kit):
    def program():
        x = kit.full(1)
        kit.broken(x)

    program()
    with pytest.raises(OpError) as on_worker:
        ttnn.synchronize_device(kit.device)
    with pytest.raises(OpError) as at_call:
        kit.plus(kit.full(1), kit.full(1), out=kit.full(1, (1, 1)))
    assert on_worker.value and at_call.value and kit.allocated() == 0
