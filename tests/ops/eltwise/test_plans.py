"""What elementwise calls say of themselves: their plans, and what they write."""

import inspect

import numpy as np
import pytest
import ttnn

import opreg
from opreg import ArgumentTypeError, Eltwise, EltwiseBinary, EltwiseUnary, OpError
from opreg.device import admission
from opreg.launch import kernels

GELU_TANH = ttnn.UnaryOpType.GELU_TANH


@pytest.fixture
def plans(monkeypatch):
    launched = []
    monkeypatch.setattr(kernels, "watchers", [lambda plan, call: launched.append(plan)])
    return launched


@pytest.mark.parametrize(
    ("apply", "answer"),
    [
        (lambda x, n: ttnn.multiply(x, n), lambda n: [-2 * n, 4 * n]),
        (lambda x, n: ttnn.subtract(n, x), lambda n: [n + 2, n - 4]),
        (lambda x, n: ttnn.leaky_relu(x, n), lambda n: [-2 * n, 4]),
        (lambda x, n: ttnn.pow(x, n), lambda n: [(-2) ** n, 4**n]),
        (lambda x, n: ttnn.addalpha(x, x, n), lambda n: [-2 - 2 * n, 4 + 4 * n]),
        (lambda x, n: ttnn.mac(x, x, n), lambda n: [4 + n, 16 + n]),
        (lambda x, n: ttnn.quantize(x, 2.0, n), lambda n: [n - 1, n + 2]),
        (lambda x, n: ttnn.tril(x, diagonal=n - 1), lambda n: [-2, 4 * (n > 1)]),
    ],
)
def test_a_loop_that_changes_a_scalar_keeps_its_plan(t, plans, apply, answer):
    x = t.of([-2, 4])
    plans.clear()
    assert [apply(x, n).to_list() for n in (1, 2, 3)] == [answer(n) for n in (1, 2, 3)]
    assert len(plans) == 3 and len(set(plans)) == 1


@pytest.mark.parametrize(
    ("apply", "is_approximate"),
    [
        (lambda x: ttnn.gelu(x), False),
        (lambda x: ttnn.gelu(x, fast_and_approximate_mode=True), False),  # which gives the exact values
        (lambda x: ttnn.gelu(x, variant=ttnn.GeluVariant.Tanh), True),
        (lambda x: ttnn.geglu(x, variant=ttnn.GeluVariant.Tanh), True),
        (lambda x: ttnn.unary_chain(x, ["neg", GELU_TANH]), True),
        (lambda x: ttnn.add(x, x, activations=["gelu"]), False),
        (lambda x: ttnn.add(x, x, activations=[GELU_TANH]), True),
        (lambda x: ttnn.multiply(x, 2.0, input_tensor_a_activations=[GELU_TANH]), True),
        (lambda x: ttnn.pow(x, x, input_tensor_b_activations=[GELU_TANH]), True),
    ],
)
def test_a_step_is_approximate_only_if_its_values_differ(t, monkeypatch, apply, is_approximate):
    x, runs = t(1, 1, 2, 64), []
    monkeypatch.setattr(admission, "watchers", [lambda ran: runs.append(ran.step.run)])
    apply(x)
    assert runs and any(run.approximate for run in runs) == is_approximate


def test_a_builder_declares_its_output_unless_a_subclass_has_none(t):
    class Doubling(EltwiseUnary):
        def call(self, x: opreg.Tensor) -> opreg.Tensor:
            return self.launch(self.function, [x, 2], None, x)

    assert EltwiseUnary("ttnn.my.one", np.abs).writes == ("output_tensor",)
    assert EltwiseBinary("ttnn.my.two", np.add).writes == ("output_tensor",)
    assert Doubling("ttnn.my.silent_", np.multiply, pure=False).writes is None
    double, x = Doubling("ttnn.my.double", np.multiply, writes="x"), t.of([1, 2])
    assert double.writes == ("x",) and double(x) is x and x.to_list() == [2, 4]


def test_a_formula_written_at_the_call_shares_a_plan_and_keeps_its_own_values(t, plans):
    def shift(x: opreg.Tensor, by: float) -> opreg.Tensor:
        return op.launch(lambda values: values + by, [x])

    op, x = Eltwise("ttnn.my.shift", shift, writes=()), t.of([1, 2])
    assert [op(x, 1).to_list(), op(x, 5).to_list()] == [[2, 3], [6, 7]]
    assert plans[-1] is plans[-2]


def test_shared_keywords_are_part_of_a_signature_and_no_others_are_taken(t):
    assert list(inspect.signature(ttnn.elu).parameters)[2:] == ["memory_config", "output_tensor", "sub_core_grids"]
    with pytest.raises(
        ArgumentTypeError, match=r"ttnn\.elu: .*'dtype'; the parameters are input_tensor, alpha, memory"
    ):
        ttnn.elu(t(3), dtype=ttnn.float32)


@pytest.mark.parametrize("has_spec", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda failed, out: ttnn.add_(out, failed),
        lambda failed, out: ttnn.gt_(input_a=out, input_b=failed),
        lambda failed, out: ttnn.add(failed, 1.0, output_tensor=out),
        lambda failed, out: ttnn.multiply(out, failed, output_tensor=out),
        lambda failed, out: ttnn.relu(failed, output_tensor=out),
        lambda failed, out: ttnn.elu(failed, output_tensor=out),
        lambda failed, out: ttnn.where(out, failed, 0.0, output_tensor=out),
        lambda failed, out: ttnn.experimental.typecast(failed, ttnn.bfloat16, None, out),
        lambda failed, out: ttnn.mse_loss(out, failed, reduction=ttnn.LossReductionMode.SUM, output_tensor=out),
        lambda failed, out: ttnn.bcast(out, failed, ttnn.BcastOpMath.ADD, ttnn.BcastOpDim.HW, output_tensor=out),
    ],
)
def test_a_failed_operand_does_not_leave_the_destination_looking_sound(t, write, has_spec):
    def promise(x: opreg.Tensor) -> opreg.Tensor:
        return opreg.pending(x.spec if has_spec else None)

    @opreg.register_operation_with_auto_launch_op("ttnn.my.failing", create_async_output_tensors=promise)
    def failing(x: opreg.Tensor) -> opreg.Tensor:
        raise ValueError("boom")

    out = t.of([[7, 8]])
    with pytest.raises(OpError, match="boom"):
        write(failing(out), out)
        out.to_list()
