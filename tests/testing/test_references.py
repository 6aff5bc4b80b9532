"""The result against the golden, where rounding is not to be taken for a mistake."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opreg
from opreg import Plan, Tensor, card_arithmetic, launch_op, launch_plan, register_operation, ttnn
from opreg import register_operation_with_auto_launch_op as register_auto
from opreg.tensor import FLOATS
from opreg.testing import check_operation
from opreg.testing.strategies import tensors
from tests.samples import Maker

ALONE = ("timing", "graph", "no_compute", "mesh")
LOFI = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)


def op_of(body, golden, name="ttnn.my.op", register=register_operation):
    @register(name, golden=golden)
    def op(a: Tensor, b: Tensor) -> Tensor:
        return body(a, b)

    return op


def attention(q, k):
    weights = np.exp(q @ k.mT / 8)
    return weights / weights.sum(-1, keepdims=True) @ k


def convolution(image, weight):
    options = {"in_channels": 16, "out_channels": 8, "batch_size": 1, "input_height": 4, "input_width": 4}
    rows = ttnn.to_layout(image, ttnn.ROW_MAJOR_LAYOUT)
    return ttnn.conv2d(
        input_tensor=rows, weight_tensor=ttnn.to_layout(weight.cpu(), ttnn.ROW_MAJOR_LAYOUT), device=image.device(),
        kernel_size=(4, 4), compute_config=LOFI, **options,
    )  # fmt: skip


def own_product(a, b):
    return launch_op(card_arithmetic(LOFI, a.dtype, b.dtype).multiply, [a, b], a.spec)


def variance(a, b):
    return ttnn.mean((a + 20) * (a + 20), -1, True) - ttnn.square(ttnn.mean(a + 20, -1, True))


SQUARES = (5, 64), (64, 64)
PRODUCTS = {
    "matmul": (ttnn.matmul, np.matmul, SQUARES),
    "linear": (
        lambda a, b: ttnn.linear(a, b, bias=b[:1], activation="relu"),
        lambda a, b: (a @ b + b[0]).clip(0),
        SQUARES,
    ),
    "chain": (lambda a, b: ttnn.tanh(a @ b * 0.1) @ b, lambda a, b: np.tanh(a @ b * 0.1) @ b, SQUARES),
    "cancelling": (lambda a, b: (a * 1.01) @ b - a @ b, lambda a, b: 0.01 * a @ b, SQUARES),
    "compiled": (opreg.compile(lambda a, b: (a * 1.01) @ b - a @ b), lambda a, b: 0.01 * a @ b, SQUARES),
    "narrowed": (lambda a, b: a @ ttnn.typecast(b, ttnn.bfloat8_b), np.matmul, SQUARES),
    "own kernel": (own_product, np.matmul, SQUARES),
    "no product": (variance, lambda a, b: a.var(-1, keepdims=True), SQUARES),
    "attention": (
        lambda q, k: ttnn.transformer.scaled_dot_product_attention(q, k, k, is_causal=False),
        attention,
        [(1, 1, 32, 64)] * 2,
    ),
    "conv": (
        lambda a, b: convolution(a * 1.125, b) - convolution(a, b),
        lambda a, b: a.reshape(1, 1, 1, -1) @ b.transpose(2, 3, 1, 0).reshape(-1, 8) / 8,
        [(1, 4, 4, 16), (8, 16, 4, 4)],
    ),
}


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("on_card", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.filterwarnings("ignore:.*its body reads")
def test_a_right_product_passes_and_one_that_is_three_percent_off_fails(device, name, on_card):
    (body, golden, shapes), t = PRODUCTS[name], Maker(device)
    operands = [t(*shape) for shape in shapes]
    with ttnn.manage_config("card_arithmetic", on_card):
        check_operation(op_of(body, golden, "ttnn.my.good"), *operands)
        for factor in (0.97, 1.03):
            wrong = op_of(body, lambda a, b, by=factor: by * golden(a, b), f"ttnn.my.off{factor * 100:.0f}")
            with pytest.raises(AssertionError, match=r"strays from the golden: .*fidelity do not explain"):
                check_operation(wrong, *operands, check_skip=ALONE)


@settings(max_examples=15)
@given(st.data(), st.sampled_from(FLOATS), st.sampled_from([1, 33, 300]))
def test_a_product_passes_on_extreme_values(device, data, dtype, depth):
    a, b = (data.draw(tensors(device, shape, dtype, ttnn.TILE_LAYOUT)) for shape in [(3, depth), (depth, 17)])
    check_operation(op_of(ttnn.matmul, np.matmul, register=register_auto), a, b, check_skip=ALONE)


def test_given_tolerances_hold_for_the_real_result(device):
    op, operands = op_of(ttnn.matmul, np.matmul), [Maker(device)(*shape) for shape in SQUARES]
    check_operation(op, *operands, check_atol=0.5)
    with pytest.raises(AssertionError, match="strays from the golden"):
        check_operation(op, *operands, check_atol=1e-3)


def test_a_needless_narrow_intermediate_is_not_excused(device):
    op = op_of(lambda a, b: ttnn.typecast(ttnn.typecast(a, ttnn.bfloat4_b), a.dtype) + b, np.add)
    with pytest.raises(AssertionError, match="strays from the golden"):
        check_operation(op, Maker(device)(3, 33), Maker(device, 1)(3, 33))


def test_a_wrong_card_kernel_is_not_excused(device):
    op = op_of(lambda a, b: launch_plan(Plan(a.spec, np.add, "map", card_kernel=lambda _, a, b: a - b), [a, b]), np.add)
    with ttnn.manage_config("card_arithmetic", True), pytest.raises(AssertionError, match="strays from the golden"):
        check_operation(op, Maker(device)(3, 33), Maker(device, 1)(3, 33))


def test_later_calls_still_round(device):
    a, b = Maker(device)(5, 64), Maker(device)(64, 64)
    body, golden, _ = PRODUCTS["chain"]
    before = body(a, b).to_list()
    check_operation(op_of(body, golden), a, b)
    assert body(a, b).to_list() == before
