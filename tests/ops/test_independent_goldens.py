"""Goldens take another road than their kernels, reach PyTorch's answer, and raise no false alarm."""

import inspect
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import ops, ttnn
from opreg.decorators import registry
from opreg.decorators.golden import run_golden
from opreg.launch import map_tensors, read
from opreg.observe.comparison import ComparisonWarning
from opreg.ops.backward.derivative import Derivative
from opreg.ops.rules.formulas import parameters_of
from opreg.testing import assert_close, check_operation
from opreg.testing.strategies import tensors
from tests.ops.backward.forwards import CASES
from tests.ops.backward.test_elementwise import EDGES, HAS_POLES, autograd
from tests.samples import Maker, all_samples

INF, NAN = float("inf"), float("nan")
EXTREMES = [0.0, -0.0, 1e-38, -1e-20, 0.5, 1, -1, -2.5, 3, 100, -1e4, 1e20, -1e38, INF, -INF, NAN]
WORDS = [0, 1, 2, 12, 31, 32, 64, 2**24 + 1, 2**31 - 1, -1, -18, -(2**31)]
# What both may call: these only convert, cut, pad or rearrange.
MOVERS = {"exact", "images", "lengthened", "regrouped", "resized", "surrounded", "unchanged", "_joined", "_rows"}


def every_tuple(values, count):
    return np.array(list(itertools.product(values, repeat=count))).T


def array_makers(function, *args, **kwargs):
    """The functions of the op library that return an array of floats during a call."""
    found, library = set(), str(Path(ops.__file__).parent)

    def note(frame, event, result):
        if event == "return" and type(result) is np.ndarray and result.dtype.kind == "f":
            found.add(frame.f_code)

    sys.setprofile(note)
    try:
        function(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return {code for code in found if code.co_filename.startswith(library)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
def test_no_golden_computes_with_a_function_of_its_kernel(device):
    shared = {}
    for name, samples in all_samples().items():
        if name.startswith("ttnn.") and (op := registry.find(name)).golden:
            args, kwargs = samples[-1](Maker(device))
            kwargs = {key: each for key, each in kwargs.items() if not key.startswith("check_")}
            arrays = map_tensors(lambda tensor: np.array(read(tensor)), op.received(args, kwargs))
            if of_golden := {code for code in array_makers(run_golden, op, *arrays) if code.co_name not in MOVERS}:
                with ttnn.manage_config("synchronous", True):
                    shared[name] = sorted(code.co_name for code in of_golden & array_makers(op, *args, **kwargs))
    assert {name: functions for name, functions in shared.items() if functions} == {}


def test_no_elementwise_op_has_its_function_for_a_golden():
    def is_own(op):
        inner = inspect.getclosurevars(op.golden).nonlocals.values() if inspect.isfunction(op.golden) else ()
        return any(each is op.function for each in (op.golden, *inner))

    built_in = [registry.find(name) for name in all_samples() if name.startswith("ttnn.")]
    assert [op.name for op in built_in if hasattr(op, "function") and is_own(op)] == []


@pytest.mark.parametrize("case", CASES, ids=str)
def test_comparison_catches_a_partial_that_is_slightly_wrong(device, monkeypatch, case):
    def planted(*args, real=Derivative.differentiable):
        return [(place, lambda g, *rest, f=f: f(g, *rest) * 1.01 + g / 1024) for place, f in real(*args)]

    monkeypatch.setattr(Derivative, "differentiable", planted)
    make = Maker(device)  # no other test has this shape, so none will find the planted plan
    operands = [make(1, 1, 1, 1, 131, dtype=ttnn.float32) for _ in range(case.tensors + 1)]
    with ttnn.manage_config("enable_comparison_mode", True), pytest.warns(ComparisonWarning, match="strays"):
        getattr(ttnn, f"{case.name}_bw")(*operands, *case.args, **case.kwargs)


def test_comparison_catches_a_wrong_fused_activation(device, monkeypatch):
    monkeypatch.setattr(ttnn.UnaryOpType.LEAKY_RELU, "formula", np.multiply)
    x, wrong = Maker(device)(32, 32), ttnn.UnaryWithParam(ttnn.UnaryOpType.LEAKY_RELU, 0.131)
    calls = (
        lambda: ttnn.unary_chain(x, [wrong]),
        lambda: ttnn.add(x, x, activations=[wrong]),
        lambda: ttnn.matmul(x, x, activation=wrong),
    )
    for call in calls:
        with ttnn.manage_config("enable_comparison_mode", True), pytest.warns(ComparisonWarning, match="strays"):
            call()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_backward_golden_matches_autograd_to_many_digits(case):
    random = np.random.default_rng(0)
    values = np.hstack([every_tuple(EDGES, case.tensors), random.normal(0, 2, (case.tensors, 200))])
    if case.name in HAS_POLES:
        values = np.where(values < 2, np.round(values) + 0.25, values)
    grad = random.normal(0, 1, values.shape[1])
    actual = ttnn.get_golden_function(getattr(ttnn, f"{case.name}_bw"))(grad, *values, *case.args, **case.kwargs)
    assert_close(actual, autograd(case.forward, grad, *values), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("case", [each for each in CASES if each.name not in ("ldexp", "fmod")], ids=str)
def test_a_backward_op_agrees_with_its_golden_on_extremes(device, case):
    """Left out are two that round or overflow in float32 on the way, as PyTorch's do."""
    values = every_tuple(EXTREMES, case.tensors)
    rows = np.repeat([1, 0, -1e30, INF], values.shape[1]), *np.tile(values, 4)
    operands = [Maker(device).of(row, ttnn.float32) for row in rows]
    check_operation(getattr(ttnn, f"{case.name}_bw"), *operands, *case.args, **case.kwargs)


def test_backward_ops_agree_with_their_goldens_on_drawn_tensors(device):
    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.sampled_from(CASES), st.sampled_from([(), (0, 2), (3, 5)]), st.data())
    def check(case, shape, data):
        operands = [data.draw(tensors(device, shape, ttnn.bfloat16, ttnn.TILE_LAYOUT)) for _ in range(case.tensors + 1)]
        check_operation(getattr(ttnn, f"{case.name}_bw"), *operands, *case.args, **case.kwargs)

    check()


def test_whole_gradients_of_integers_are_exact(device):
    grad, x = (Maker(device).of(each, ttnn.int32) for each in ([49, -98, 2**31 - 1], [98, -5, 0]))
    check_operation(ttnn.pow_bw, grad, x, 3.0)
    check_operation(ttnn.sub_bw, grad, x, x)


@pytest.mark.parametrize(
    ("name", "x", "args", "expected"),
    [
        ("acosh_bw", [1 + 2**-13, 1e30], (), [(2**-12 + 2**-26) ** -0.5, 1e-30]),
        ("multigammaln_bw", [1e-10], (), [-2e10]),
        ("polygamma_bw", [-56.5], (9,), [-362880 * 57**-10 * (1 - 55 / 12 / 57**2)]),
    ],
)
def test_a_gradient_keeps_its_digits_beside_a_pole(device, name, x, args, expected):
    ones, x = (Maker(device).of(each, ttnn.float32) for each in (np.ones(len(x)), x))
    assert_close(getattr(ttnn, name)(ones, x, *args)[0], np.array(expected), atol=0)


@pytest.mark.parametrize("name", "sign signbit floor ceil trunc isinf isfinite fmod remainder logaddexp2".split())  # noqa: SIM905
def test_a_golden_of_floats_matches_pytorch(name):
    values = torch.tensor(every_tuple(EXTREMES, 1 + (name in ("fmod", "remainder", "logaddexp2"))))
    values = values.nan_to_num() if name == "sign" else values  # PyTorch makes 0 of the sign of NaN
    assert_close(ttnn.get_golden_function(getattr(ttnn, name))(*values), getattr(torch, name)(*values), atol=1e-12)


@pytest.mark.parametrize(
    "name",
    [*(f"bitwise_{each}" for each in ("and", "or", "xor", "left_shift", "right_shift")), "gcd", "fmod", "remainder"],
)
def test_a_golden_of_integers_matches_pytorch_and_its_kernel(device, name):
    a, b = torch.tensor(every_tuple(WORDS[:-1] if name == "gcd" else WORDS, 2), dtype=torch.int32)
    a, b = (each[(b != 0) & (b != -1)] for each in (a, b))  # by these PyTorch may refuse to divide
    assert torch.equal(ttnn.get_golden_function(getattr(ttnn, name))(a, b), getattr(torch, name)(a, b))
    check_operation(getattr(ttnn, name), *(Maker(device).of(each, ttnn.int32) for each in every_tuple(WORDS, 2)))


@pytest.mark.parametrize("op_type", [each for each in ttnn.UnaryOpType if each.formula], ids=lambda each: each.name)
def test_a_fused_activation_agrees_with_the_golden_of_its_own_op(device, op_type):
    is_on_bits = "BITWISE" in op_type.name or "SHIFT" in op_type.name
    x = Maker(device).of(WORDS, ttnn.int32) if is_on_bits else Maker(device).of(EXTREMES, ttnn.float32)
    numbers = (ttnn.float32.value, ttnn.bfloat16.value) if op_type.name == "TYPECAST" else (2.0, 3.0)
    for count in set(parameters_of(op_type.formula)):
        check_operation(ttnn.unary_chain, x, [ttnn.UnaryWithParam(op_type, *numbers[:count])])


@pytest.mark.parametrize(
    "config", [None, ttnn.LayerNormDefaultProgramConfig(use_welford=True)], ids=["sums", "Welford"]
)
def test_the_goldens_of_a_distributed_norm_add_up_to_pytorchs(config):
    x = torch.randn(1, 1, 5, 96, dtype=torch.float64, generator=torch.manual_seed(0)) + torch.arange(96) / 20
    before, after = map(ttnn.get_golden_function, (ttnn.layer_norm_pre_all_gather, ttnn.layer_norm_post_all_gather))
    stats = torch.cat([before(part, program_config=config) for part in x.chunk(3, -1)], -1)
    parts = [after(part, stats, epsilon=0.1, program_config=config) for part in x.chunk(3, -1)]
    assert_close(torch.cat(parts, -1), torch.nn.functional.layer_norm(x, [96], eps=0.1))
