import contextlib
import subprocess
import sys
import warnings

import numpy as np
import pytest

from opreg import (
    OpError,
    Plan,
    Run,
    Tensor,
    launch_op,
    launch_plan,
    register_operation,
    register_operation_with_auto_launch_op,
    ttnn,
)
from opreg.decorators import registry
from opreg.decorators.operation import active_observers
from opreg.observe.comparison import ComparisonError, ComparisonWarning
from tests.samples import Maker, all_samples


@pytest.fixture
def comparing():
    with (
        ttnn.manage_config("enable_comparison_mode", True),
        ttnn.manage_config("comparison_mode_should_raise_exception", True),
        warnings.catch_warnings(action="error", category=ComparisonWarning),
    ):
        yield
    assert active_observers() == []


def doubling(kernel, golden=lambda x: 2 * x):
    @register_operation("ttnn.my.double", golden=golden)
    def double(x: Tensor) -> Tensor:
        return launch_op(kernel, [x], x.spec)

    return double


def wrong_in_one_place(a):
    result = 2 * a
    result[5, 7] += 0.5
    return result


@pytest.mark.parametrize("kernel", [lambda a: 2.1 * a, wrong_in_one_place, lambda a: a * np.nan, lambda a: 2 * a[::-1]])
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b])
def test_a_stray_is_named_with_its_line(device, comparing, kernel, dtype):
    x = Maker(device)(64, 64, dtype=dtype)
    with pytest.raises(ComparisonError, match=r"ttnn.my.double: .*test_comparison.py:\d+\), `doubling\(kernel\)\(x\)`"):
        doubling(kernel)(x)


@pytest.mark.parametrize("register", [register_operation, register_operation_with_auto_launch_op])
def test_the_innermost_stray_is_the_one_named(device, comparing, register):
    double = doubling(lambda a: 3 * a)

    @register("ttnn.my.outer", golden=lambda x: 2 * x)
    def outer(x: Tensor) -> Tensor:
        return double(x)

    with pytest.raises(OpError, match=r"ttnn\.my\.double: the result strays"):
        outer(Maker(device)(4, 4))


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b, ttnn.bfloat4_b])
@pytest.mark.parametrize(("rows", "inner", "low"), [(1, 512, -2), (96, 256, -2), (96, 256, 0)])
def test_low_fidelity_raises_no_alarm_even_inside_another_op(device, comparing, dtype, rows, inner, low):
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)

    @register_operation("ttnn.my.product", golden=lambda a, b: a @ b)
    def product(a: Tensor, b: Tensor) -> Tensor:
        return ttnn.matmul(a, b, compute_kernel_config=config)

    t = Maker(device)
    for _ in range(20 if rows == 1 else 1):
        assert product(t(rows, inner, low=low), t(inner, rows, dtype=dtype, low=low)).shape == [rows, rows]


@pytest.mark.parametrize(
    ("step", "is_allowed"), [("product", True), (Run("map", approximate=True), True), ("map", False), ((), False)]
)
def test_only_a_plan_says_that_a_result_may_be_a_few_percent_off(device, comparing, step, is_allowed):
    @register_operation("ttnn.my.rough", golden=lambda x: x)
    def rough(x: Tensor, approximate: bool = True, compute_kernel_config: None = None) -> Tensor:
        return launch_plan(Plan(x.spec, lambda a: 1.03 * a, step), [x])

    with contextlib.nullcontext() if is_allowed else pytest.raises(ComparisonError):
        assert rough(Maker(device).of([[100.0]])).item() == 103


def test_a_wrong_op_is_caught_through_low_fidelity(device, comparing):
    @register_operation("ttnn.my.product", golden=lambda a, b: 1.25 * a @ b)
    def product(a: Tensor, b: Tensor) -> Tensor:
        return ttnn.matmul(a, b)

    t = Maker(device)
    with pytest.raises(ComparisonError, match=r"ttnn\.my\.product"):
        product(t(64, 64), t(64, 64))


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
def test_no_sample_of_a_built_in_op_raises_an_alarm(device, comparing):
    alarms = []
    for name, samples in all_samples().items():
        args, kwargs = samples[-1](Maker(device))
        try:
            registry.find(name)(*args, **{key: each for key, each in kwargs.items() if "check_" not in key})
        except (ComparisonError, ComparisonWarning) as alarm:
            alarms.append(str(alarm))
    assert alarms == []


def test_an_op_that_overwrites_its_input_is_judged_on_what_it_was_given(device, comparing):
    @register_operation("ttnn.my.double_", golden=lambda x: 2 * x)
    def double_(x: Tensor) -> Tensor:
        return launch_op(lambda a: 2 * a, [x], x.spec, out=x)

    assert double_(Maker(device).of([1, 2])).to_list() == [2, 4]


def test_ttnn_settings_warn_by_default_and_may_judge_by_correlation(device):
    x = Maker(device)(8, 8)
    with ttnn.manage_config("enable_comparison_mode", True):
        with pytest.warns(ComparisonWarning, match="strays") as caught:
            doubling(lambda a: 3 * a)(x)
        assert caught[0].filename == __file__
        with pytest.warns(ComparisonWarning, match="its golden raised ZeroDivisionError"):
            doubling(lambda a: 2 * a, lambda x: 1 / 0)(x)
        with ttnn.manage_config("comparison_mode_pcc", 0.99), pytest.warns(ComparisonWarning) as caught:
            doubling(lambda a: 3 * a)(x)
            doubling(lambda a: -a)(x)
        assert ["correlation is -1.0" in str(each.message) for each in caught] == [True]


def test_run_compare_stops_at_the_first_stray(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        "import numpy as np, ttnn, opreg\n"
        "@opreg.register_operation('ttnn.my.op', golden=np.negative)\n"
        "def op(x: ttnn.Tensor) -> ttnn.Tensor: return opreg.launch_op(np.abs, [x], x.spec)\n"
        "x = ttnn.from_torch(np.ones(3), device=ttnn.open_device(device_id=0))\n"
        "y = op(x)\n"
        "print('finished')\n"
    )
    done = subprocess.run([sys.executable, "-m", "opreg", "run", "--compare", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "ttnn.my.op: the result strays" in done.stderr
    assert "model.py:5), `y = op(x)`" in done.stderr
