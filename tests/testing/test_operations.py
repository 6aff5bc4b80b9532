import itertools

import numpy as np
import pytest

from opreg import (
    ContractError,
    Tensor,
    launch_op,
    pending,
    register_operation,
    register_operation_with_auto_launch_op,
    ttnn,
)
from opreg.testing import check_operation
from tests.samples import Maker


def negate(x, **options):
    return launch_op(np.negative, [x], x.spec, **options)


def plain(body, name="ttnn.my.op", **options):
    @register_operation(name, **({"golden": np.negative} | options))
    def op(x: Tensor) -> Tensor:
        return body(x)

    return op


def hooked(hook, body):
    @register_operation_with_auto_launch_op("ttnn.my.op", create_async_output_tensors=hook, golden=lambda x: [-x, None])
    def op(x: Tensor) -> list[Tensor | None]:
        return body(x)

    return op


def test_sound_ops_pass_and_the_callers_tensors_are_untouched(device):
    x = Maker(device).of([1, 2])
    check_operation(hooked(lambda x: [pending(x.spec), None], lambda x: [negate(x), None]), x)
    check_operation(plain(lambda x: negate(x, out=x), "ttnn.my.negate_"), x=x)
    assert x.to_list() == [1, 2]


kept, counter = [], itertools.count()

FAULTS = {
    "strays from the golden": lambda x: launch_op(np.abs, [x], x.spec),
    "an input was changed: x: .* differ": lambda x: ttnn.clone(negate(x, out=x)),
    "an input was changed: .* deallocated": lambda x: (negate(x), ttnn.deallocate(x))[0],
    "device memory was leaked": lambda x: kept.append(negate(x)) or negate(x),
    "the synchronous result differs": lambda x: ttnn.add(x, next(counter) % 2),
    "values that its dtype does not": lambda x: launch_op(lambda a: a * -1.0001, [x], x.spec, rounded=True),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(device, message):
    with pytest.raises(AssertionError, match=f"ttnn.my.op: .*{message}"):
        check_operation(plain(FAULTS[message]), Maker(device)(3, 33))


def test_an_input_that_is_overwritten_and_returned_is_a_change_unless_it_was_given_for_that(device):
    @register_operation("ttnn.my.into", golden=np.negative, pure=True)
    def into(x: Tensor, *, output_tensor: Tensor | None = None) -> Tensor:
        return negate(x, out=output_tensor)

    t = Maker(device)
    check_operation(into, t(3), output_tensor=t(3))
    with pytest.raises(AssertionError, match="an input was changed"):
        check_operation(plain(lambda x: negate(x, out=x)), t(3))


@pytest.mark.parametrize(
    "hook",
    [
        lambda x: [pending(), pending()],
        lambda x: [pending()],
        lambda x: [pending(x.spec.replace(dtype=ttnn.float32)), None],
    ],
)
def test_a_hook_that_disagrees_with_the_body_is_a_contract_error(device, hook):
    with pytest.raises(ContractError, match="its hook promised"):
        check_operation(hooked(hook, lambda x: [negate(x), None]), Maker(device)(3))


def test_tolerances_can_be_widened(device):
    check_operation(plain(lambda x: ttnn.multiply(x, -1.1)), Maker(device)(3, 33), check_rtol=0.2)


def test_only_an_op_can_be_checked():
    with pytest.raises(TypeError, match="takes a registered op"):
        check_operation(negate)
