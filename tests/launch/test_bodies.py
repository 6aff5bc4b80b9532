import threading
from typing import NamedTuple

import pytest

from opreg import ContractError, OpError, Tensor, pending, ttnn
from opreg import register_operation_with_auto_launch_op as auto


def test_absent_outputs_are_none_at_once(kit):
    def hook(x, *, wanted):
        return [pending() if flag else None for flag in wanted]

    @auto("ttnn.my.some", create_async_output_tensors=hook)
    def some(x: Tensor, *, wanted: tuple[bool, bool] = (False, True)) -> list[Tensor | None]:
        return [kit.plus(x, x) if flag else None for flag in wanted]

    x = kit.full(2)
    kit.hold()
    first, second = some(x)
    assert first is None and isinstance(second, Tensor)
    kit.gate.set()
    assert kit.value(second) == 4


def test_the_body_and_the_ops_it_calls_run_on_the_worker(kit):
    seen = []

    @auto("ttnn.my.outer")
    def outer(x: Tensor) -> Tensor:
        y = kit.triple(x)
        seen.append((threading.current_thread().name, kit.value(y)))
        return y

    assert kit.value(outer(kit.full(1))) == 3
    assert seen == [("opreg-worker-0", 3)]


def test_a_named_tuple_comes_back_as_itself(kit, either_mode):
    class Pair(NamedTuple):
        same: Tensor
        double: Tensor

    @auto("ttnn.my.pair")
    def pair(x: Tensor) -> Pair:
        return Pair(x, kit.plus(x, x))

    x = kit.full(2)
    result = pair(x)
    assert type(result) is Pair
    ttnn.deallocate(x)
    assert (kit.value(result.same), kit.value(result.double), kit.allocated()) == (2, 4, 2)
    del result
    assert kit.allocated() == 0


def test_a_promised_spec_answers_without_waiting(kit):
    @auto("ttnn.my.known", create_async_output_tensors=lambda x: pending(x.spec))
    def known(x: Tensor) -> Tensor:
        return kit.plus(x, x)

    x = kit.full(1)
    kit.hold()
    y = known(x)
    assert y.shape == [32, 32]
    z = kit.plus(y, y)
    kit.gate.set()
    assert kit.value(z) == 4


def test_auto_launched_calls_chain_without_waiting_for_a_spec(kit):
    x = kit.full(1)
    kit.hold()
    y = kit.triple(kit.triple(x))
    ttnn.deallocate(x)
    assert not kit.gate.is_set()
    kit.gate.set()
    assert y.shape == [32, 32] and kit.value(y) == 9


def test_the_body_gets_its_lists_as_they_were(kit):
    @auto("ttnn.my.total")
    def total(*, parts: list[Tensor], extra: Tensor | None = None) -> Tensor:
        return kit.plus(*parts)

    parts = [kit.full(1), kit.full(2)]
    kit.hold()
    y = total(parts=parts)
    ttnn.deallocate(parts[0])
    parts.clear()
    kit.gate.set()
    assert kit.value(y) == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: [x], "returned 1 outputs, and its hook promised 2"),
        (lambda x: [None, None], "slot 0: the body returned None"),
        (lambda x: [x, x], "slot 1: the body returned a tensor"),
        (lambda x: (x, None), "returned tuple where list"),
        (lambda x: [3, None], "int in output slot 0"),
        (lambda x: [ttnn.from_device(x), None], "slot 0 must be on device 0"),
        (
            lambda x: [ttnn.from_torch(x.to_numpy()[:1], device=x.device()), None],
            r"slot 0: the body returned \[1, 32\]",
        ),
    ],
)
def test_a_body_that_disagrees_with_its_hook_breaks_the_contract(kit, either_mode, body, message):
    @auto("ttnn.my.liar", create_async_output_tensors=lambda x: [pending(x.spec), None])
    def liar(x: Tensor) -> list[Tensor | None]:
        return body(x)

    y, _ = liar(kit.full(1))
    with pytest.raises(ContractError, match=rf"ttnn\.my\.liar.*{message}"):
        y.to_numpy()


def test_a_hook_may_promise_the_callers_own_tensor(kit):
    @auto("ttnn.my.into", create_async_output_tensors=lambda x, out: out)
    def into(x: Tensor, out: Tensor) -> Tensor:
        return kit.plus(x, x, out=out)

    out = kit.full(0)
    assert into(kit.full(4), out) is out
    assert kit.value(out) == 8


def test_a_hook_may_refuse_and_bad_arguments_raise_at_the_call(kit):
    def refuse(x):
        raise OpError("not today")

    @auto("ttnn.my.picky", create_async_output_tensors=refuse)
    def picky(x: Tensor) -> Tensor:
        return x

    x = kit.full(1)
    with pytest.raises(OpError, match=r"ttnn\.my\.picky: not today"):
        picky(x)
    with pytest.raises(TypeError, match="missing a required argument"):
        kit.triple()
    with pytest.raises(TypeError, match=r"x must be a ttnn\.Tensor, got float"):
        kit.triple(1.0)
    ttnn.deallocate(x)
    with pytest.raises(OpError, match="deallocated"):
        kit.triple(x)


def test_a_pending_tensor_that_no_hook_returned_cannot_be_used(kit):
    with pytest.raises(ContractError, match="only if a create_async_output_tensors hook"):
        _ = pending().shape
    with pytest.raises(ContractError):
        kit.plus(kit.full(1), pending(kit.full(1).spec))


def test_a_plain_op_waits_for_an_unknown_spec_so_that_its_errors_raise_at_the_call(kit):
    with pytest.raises(OpError, match=r"ttnn\.add: .*broadcast"):
        ttnn.add(kit.triple(kit.full(1)), kit.full(1, (5, 7)))


@pytest.mark.parametrize("nested", [False, True])
def test_results_are_independent_of_the_inputs_and_of_each_other(kit, nested):
    @auto("ttnn.my.three")
    def three(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        double = kit.plus(x, x)
        return x, double, double

    @auto("ttnn.my.outer")
    def outer(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return three(x)

    x = kit.full(1)
    results = (outer if nested else three)(x)
    assert len({each.buffer_address() for each in (x, *results)}) == 4
    assert list(map(kit.value, results)) == [1, 2, 2]


def test_a_result_that_the_body_wrote_into_is_the_callers_tensor(kit):
    @auto("ttnn.my.into")
    def into(x: Tensor, out: Tensor) -> Tensor:
        return kit.plus(x, x, out=out)

    out = kit.full(0)
    assert into(kit.full(4), out).buffer_address() == out.buffer_address()
    into(kit.broken(kit.full(4)), out)
    with pytest.raises(OpError, match="boom"):
        out.to_numpy()


def test_one_pending_tensor_cannot_fill_two_slots(kit):
    @auto("ttnn.my.two", create_async_output_tensors=lambda parts: [pending()] * 2)
    def two(parts: list[Tensor]) -> list[Tensor]:
        return parts

    with pytest.raises(ContractError, match="slots 0 and 1"):
        two([kit.full(1), kit.full(2)])
    with pytest.raises(TypeError, match=r"parts must be a list\[ttnn\.Tensor\], got str"):
        two([kit.full(1), "no"])
