import gc
import inspect
import math
import warnings

import numpy as np
import pytest

import opreg
from opreg import Patch, Tensor, launch_op, pending, ttnn
from opreg.launch import shadows
from opreg.observe import accuracy, report
from opreg.observe.comparison import ComparisonError
from opreg.observe.recording import record
from tests.processes import python, script

MODES = ["default", "exact", "card_arithmetic"]
LOFI, HIFI4 = ttnn.MathFidelity.LoFi, ttnn.MathFidelity.HiFi4


@pytest.fixture
def follower():
    with accuracy.follow() as follower:
        yield follower


@pytest.fixture
def mode(request):
    with ttnn.manage_config(*(("exact", False) if request.param == "default" else (request.param, True))):
        yield request.param


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def put(device, values, dtype=ttnn.bfloat16, **options):
    return ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=device, **options)


def config(fidelity=HIFI4, wide=True, **more):
    return ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity, fp32_dest_acc_en=wide, **more)


def worst(follower):
    return follower.drained().ranked()[0]


def relative(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def here():
    return inspect.currentframe().f_back.f_lineno


class Linear:
    def __init__(self, device, inputs, outputs, seed, dtype=ttnn.bfloat16, compute=None):
        self.values = normal(inputs, outputs, seed=seed) / np.float32(math.sqrt(inputs))
        self.weight, self.compute = put(device, self.values, dtype), compute or config()

    def __call__(self, x):
        return ttnn.linear(x, self.weight, compute_kernel_config=self.compute)


class Model:
    """Twelve layers. The second product of the eighth is given `planted`."""

    def __init__(self, device, hidden=64, **planted):
        self.device, self.layers = device, []
        for place in range(12):
            width, more = (hidden, planted) if place == 7 else (64, {})
            self.layers.append((Linear(device, 64, width, place), Linear(device, width, 64, 50 + place, **more)))

    def __call__(self):
        x = put(self.device, normal(32, 64))
        for up, down in self.layers:
            hidden = ttnn.relu(up(ttnn.rms_norm(x, epsilon=1e-5, compute_kernel_config=config())))
            x, self.line = ttnn.add(x, down(hidden)), here()
        return ttnn.to_numpy(x)

    def reference(self):
        x = normal(32, 64).astype(float)
        for up, down in self.layers:
            x = x + np.maximum(x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) @ up.values, 0) @ down.values
        return x


WEIGHT = {"dtype": ttnn.bfloat4_b}, {"dtype": ttnn.bfloat8_b}, 0, "dtype=ttnn.bfloat8_b for input_tensor_b"
FIDELITY = {"compute": config(LOFI)}, {}, 1, "math_fidelity=ttnn.MathFidelity.HiFi4"
LONG_SUM = {"hidden": 8192, "compute": config(wide=False)}, {"hidden": 8192}, 1, "fp32_dest_acc_en=True"


@pytest.mark.parametrize(
    ("mode", "planted", "cured", "part", "advice"),
    [*((mode, *WEIGHT) for mode in MODES), *((mode, *FIDELITY) for mode in MODES[::2]), (MODES[2], *LONG_SUM)],
    indirect=["mode"],
)
def test_a_planted_fault_ranks_first_and_the_advice_cures_it(device, mode, planted, cured, part, advice):
    unwatched = Model(device, **planted)()
    with accuracy.follow() as follower:
        model = Model(device, **planted)
        np.testing.assert_array_equal(model(), unwatched)
        found = worst(follower)
    assert (found.place.op, found.place.sites[1], found.number) == ("ttnn.linear", (__file__, model.line), 8)
    assert np.argmax(found.parts) == part and advice in found.advice
    assert follower.ledger.last[1].error == pytest.approx(relative(unwatched, model.reference()), 0.02)
    with accuracy.follow() as follower:
        Model(device, **cured)()
        assert worst(follower).own.error < found.own.error / 3


def attention(x, w, **config):
    return ttnn.transformer.scaled_dot_product_attention(*[ttnn.reshape(w, (1, 32, 128, 64))] * 3, **config)


@pytest.mark.parametrize("mode", ["card_arithmetic"], indirect=True)
@pytest.mark.parametrize(
    ("op", "settings", "cure"),
    [
        (ttnn.matmul, {}, {"packer_l1_acc": True}),
        (
            lambda x, w, **config: ttnn.sum(ttnn.abs(x), -1, **config),
            {"fp32_dest_acc_en": False},
            {"fp32_dest_acc_en": True},
        ),
        (lambda x, w, **config: ttnn.softmax(x, -1, **config), {}, {"math_approx_mode": False}),
        (attention, {"math_fidelity": LOFI}, {"math_fidelity": HIFI4}),
    ],
)
def test_the_advice_for_a_cards_arithmetic_helps(device, mode, op, settings, cure):
    def found(**settings):
        with accuracy.follow() as follower:
            given = ttnn.WormholeComputeKernelConfig(**{"math_fidelity": HIFI4, "fp32_dest_acc_en": True} | settings)
            op(put(device, normal(1, 1, 32, 4096)), put(device, normal(4096, 64, seed=1)), compute_kernel_config=given)
            return worst(follower)

    before = found(**settings)
    assert before.advice.startswith(*cure) and found(**cure).own.error < before.own.error / 2


@pytest.mark.parametrize("mode", ["card_arithmetic"], indirect=True)
def test_an_approximate_function_is_named(device, follower, mode):
    ttnn.exp(put(device, normal(32, 32)), fast_and_approximate_mode=True)
    assert worst(follower).advice == "fast_and_approximate_mode=False"


@pytest.mark.parametrize("rows", [32, 1024], ids=["small", "packed"])
def test_the_shadow_of_a_block_is_float32_throughout(device, follower, rows):
    values = normal(1, 1, rows, 64)
    x = put(device, values)
    y = ttnn.softmax(ttnn.transpose(ttnn.transpose(ttnn.tanh(x * x + x), 2, 3), 2, 3), -1)
    y = ttnn.transformer.scaled_dot_product_attention(x, x, ttnn.layer_norm(y, epsilon=1e-5), is_causal=False)
    ttnn.synchronize_device(device)

    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    v = softmax(np.tanh(values.astype(float) ** 2 + values))
    v = (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-5)
    assert relative(shadows.shadow_of(y._storage), softmax(values @ values.mT / 8.0) @ v) < 1e-5


def test_an_outputs_format_is_charged_to_the_line_that_makes_it(device, follower):
    x = put(device, normal(64, 64))
    narrow, line = ttnn.matmul(x, x, dtype=ttnn.bfloat4_b), here()
    ttnn.matmul(narrow, x, dtype=ttnn.bfloat16)
    first, second = follower.drained().ranked()
    assert first.place.sites[0] == (__file__, line) and first.advice.startswith("dtype=ttnn.bfloat8_b for the output")
    assert first.parts[2] > 0.1 > 0.01 > second.own.error and second.built.error > 0.1


def cached(device, values, folder):
    for _ in range(2):
        options = {"layout": ttnn.TILE_LAYOUT, "memory_config": ttnn.DRAM_MEMORY_CONFIG}
        weight = ttnn.as_tensor(values, ttnn.bfloat4_b, device=device, cache_file_name=folder / "w", **options)
    return weight


def copied(device, values, _):
    weight = put(device, np.zeros_like(values), ttnn.bfloat4_b)
    ttnn.copy_host_to_device_tensor(put(None, values, ttnn.bfloat4_b), weight)
    return weight


@pytest.mark.parametrize(
    "make",
    [
        cached,
        copied,
        lambda device, values, _: ttnn.to_dtype(ttnn.from_torch(values).to(ttnn.TILE_LAYOUT), ttnn.bfloat4_b).to(
            device
        ),
        lambda device, values, _: ttnn.reshape(put(device, values[None], ttnn.bfloat4_b), (64, 64)),
        lambda device, values, _: ttnn.transpose(put(device, values, ttnn.bfloat4_b), 0, 1).cpu().to(device),
    ],
)
def test_a_weight_is_charged_to_its_user_however_it_got_there(device, follower, tmp_path, make):
    ttnn.matmul(put(device, normal(32, 64)), make(device, normal(64, 64, seed=1), tmp_path))
    found = worst(follower)
    assert found.place.op == "ttnn.matmul" and found.parts[0] > 0.1 and "input_tensor_b" in found.advice


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True)
def test_a_weight_that_a_convolution_prepares_is_charged_to_it(device, follower):
    ttnn.conv2d(
        input_tensor=ttnn.from_torch(normal(1, 8, 8, 32), ttnn.bfloat16, device=device),
        weight_tensor=ttnn.from_torch(normal(32, 32, 3, 3)),
        device=device, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8,
        kernel_size=(3, 3), conv_config=ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat4_b),
    )  # fmt: skip
    assert worst(follower).advice.startswith("dtype=ttnn.bfloat8_b for weight_tensor")


@pytest.mark.parametrize("mesh_device", [(1, 2)], indirect=True)
def test_shadows_cross_a_mesh(mesh_device, follower):
    a, b = normal(32, 128), normal(128, 64, seed=1)
    x = put(mesh_device, a, mesh_mapper=ttnn.ShardTensorToMesh(mesh_device, 1))
    w = put(mesh_device, b, ttnn.bfloat4_b, mesh_mapper=ttnn.ShardTensorToMesh(mesh_device, 0))
    y = ttnn.all_reduce(ttnn.matmul(x, w), cluster_axis=1)
    got = ttnn.to_numpy(ttnn.get_device_tensors(y)[1])
    assert worst(follower).place.op == "ttnn.matmul"
    assert follower.ledger.last[1].error == pytest.approx(relative(got, a @ b), 0.01)


def test_shadows_pass_through_users_ops_patches_and_views(device, follower):
    @opreg.register_operation("ttnn.test.write_rows", writes="cache")
    def write_rows(cache: Tensor, rows: Tensor) -> Tensor:
        return launch_op(lambda rows: Patch(slice(32, 64), 2 * rows), [rows], cache.spec, out=cache)

    @opreg.register_operation_with_auto_launch_op("ttnn.test.cube", create_async_output_tensors=lambda x: pending())
    def cube(x: Tensor) -> Tensor:
        return launch_op(lambda x: x**3, [x], x.spec)

    values, cache = normal(32, 32), put(device, np.zeros((64, 32), np.float32), ttnn.bfloat4_b)
    write_rows(cache, cube(put(device, values)))
    y = ttnn.typecast(ttnn.reshape(cache, (2, 32, 32)), ttnn.bfloat16)
    ttnn.add_(y, y)
    assert worst(follower).place.op == "ttnn.test.write_rows" and not follower.ledger.restarts
    np.testing.assert_allclose(shadows.shadow_of(y._storage), [0 * values, 4 * values**3], 1e-6)


@pytest.mark.parametrize("how", ["trace", "compile"])
@pytest.mark.parametrize("device_params", [{"trace_region_size": 1 << 20}], indirect=True)
def test_replayed_launches_keep_their_lines(device, follower, how):
    x, layer = put(device, normal(32, 64)), Linear(device, 64, 64, 1, ttnn.bfloat4_b)

    def model(x):
        return ttnn.neg(layer(x + x))

    if how == "trace":
        model(x)
        trace = ttnn.begin_trace_capture(device, cq_id=0)
        y = model(x)
        ttnn.end_trace_capture(device, trace, cq_id=0)
        follower.drained().__init__()
        ttnn.execute_trace(device, trace, cq_id=0)
    else:
        y = opreg.compile(model)(x)
    found = worst(follower)
    assert found.place.op == "ttnn.linear" and "input_tensor_b" in found.advice
    assert found.place.sites[1] == (__file__, model.__code__.co_firstlineno + 1)
    assert relative(shadows.shadow_of(y._storage), -2 * normal(32, 64) @ layer.values) < 1e-5


def test_a_caches_shadow_is_written_where_it_lies(device, follower):
    cache, addresses = put(device, normal(1, 2, 64, 32)), set()
    for place in range(3):
        ttnn.update_cache(cache, put(device, normal(1, 2, 32, 32, seed=place)), place)
        ttnn.synchronize_device(device)
        addresses.add(shadows.shadow_of(cache._storage).ctypes.data)
    assert len(addresses) == 1 and not follower.ledger.restarts


def test_kernels_that_draw_or_count_run_once(device):
    def run():
        draw, calls, x = np.random.default_rng(0), {"count": 0}, put(device, normal(32, 32))
        np.random.seed(0)
        ttnn.manual_seed(1, device=device)

        def counting(x):
            calls["count"] += 1
            return x + calls["count"]

        for _ in range(2):
            for kernel in (counting, lambda x: x + draw.normal(), lambda x: x + np.random.rand()):
                x = launch_op(kernel, [x * 1.1], x.spec)
            x = x + ttnn.rand((32, 32), device=device)
        return ttnn.to_numpy(x)

    unwatched = run()
    with accuracy.follow() as follower:
        np.testing.assert_array_equal(run(), unwatched)
        assert worst(follower).own.error < 0.01 and "The shadow starts again at" in follower.ledger.summary()


def test_a_kernel_that_fails_on_shadows_does_not_stop_the_run(device, follower):
    def picky(x):
        assert not (x.view(np.uint32) & 0xFFFF).any()
        return x

    x = put(device, normal(32, 32))
    np.testing.assert_array_equal(ttnn.to_numpy(launch_op(picky, [x], x.spec)), ttnn.to_numpy(x))
    assert follower.drained().restarts


@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min, -1e9, -1e4])
def test_masks_neither_count_as_error_nor_hide_it(device, follower, fill):
    mask = put(device, np.triu(np.full((64, 64), fill, np.float32), 1))
    ttnn.softmax(mask + put(device, normal(64, 64), ttnn.bfloat4_b), -1)
    add = next(each for each in follower.drained().ranked() if each.place.op == "ttnn.add")
    assert 0.1 < add.built.error < 0.2


def test_indices_comparisons_and_zeros_are_no_error(device, follower):
    x = put(device, np.where(normal(32, 64) > 0, 0.7, 1 + normal(32, 64) / 999).astype(np.float32))
    ttnn.gather(x, 1, ttnn.topk(x, 32)[1])
    ttnn.eq(x, 0.7) * x + (x - x)
    assert all(max(each.own.error, each.built.error) < 0.005 for each in follower.drained().ranked())


def test_one_overflow_ranks_first(device, follower):
    values = normal(1024, 64)
    values[777, 5] = 1e15
    x = put(device, values, ttnn.float32)
    y = launch_op(lambda x: np.where(x > 1e9, np.inf, x) if not opreg.calls.thread.is_ideal else x, [x], x.spec)
    ttnn.neg(y)
    first, second = follower.drained().ranked()
    assert (first.place.op, first.own.error, second.own.error) == ("launch_op", math.inf, 0)


def test_shadows_die_with_their_tensors_and_keep_to_their_allowance(device, follower):
    gc.collect()
    used = shadows.allowance.used
    shadows.allowance.limit = used + 6000
    first, second = put(device, normal(32, 32)), put(device, normal(32, 32))
    assert "Memory was short for 1 " in follower.drained().summary() and second._storage.shadow is None
    ttnn.deallocate(first)
    ttnn.synchronize_device(device)
    assert shadows.allowance.used == used


def test_the_page_draws_the_error_and_escapes_source(device, follower):
    with record() as recording:
        ttnn.exp(put(device, normal(32, 32), ttnn.bfloat4_b))  # <script>
    page = report.render(recording, "model", ledger=follower.drained())
    assert 'aria-label="Error"' in page and "# &lt;script&gt;" in page and "# <script>" not in page


PROGRAM = """
    import numpy as np, ttnn

    def test_model(device):
        values = np.random.default_rng(0).standard_normal((64, 64))
        x, w = (ttnn.from_torch(values, each, layout=ttnn.TILE_LAYOUT, device=device)
                for each in (ttnn.bfloat16, ttnn.bfloat4_b))
        y = ttnn.relu(x) @ w
        assert y is None

    if __name__ == "__main__":
        test_model(ttnn.open_device(device_id=0))
"""


def test_opreg_run_prints_the_worst_lines_though_the_program_fails(tmp_path):
    path = script(tmp_path, PROGRAM)
    done = python("-m", "opreg", "run", "--accuracy", "--report", "out.html", path, cwd=tmp_path)
    assert done.returncode == 1 and " 1. program.py:8 ttnn.matmul: y = ttnn.relu(x) @ w" in done.stderr
    assert "id=accuracy" in (tmp_path / "out.html").read_text("utf-8")
    assert "--accuracy needs values" in python("-m", "opreg", "run", "--accuracy", "--no-compute", path).stderr


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_pytest_prints_them_for_a_failed_test_and_at_the_end(tmp_path, workers):
    script(tmp_path, PROGRAM, "test_model.py")
    printed = python("-m", "pytest", "--opreg", "--accuracy", "--report=out", workers, cwd=tmp_path).stdout
    assert printed.count(" 1. test_model.py:8 ttnn.matmul") == 2 and "in test_model.py::test_model" in printed
    assert "id=accuracy" in next((tmp_path / "out").glob("test_*.html")).read_text("utf-8")


@pytest.mark.parametrize("mode", ["card_arithmetic"], indirect=True)
def test_comparison_excuses_a_cards_own_error_and_no_other(device, mode):
    @opreg.register_operation("ttnn.test.wrong", golden=lambda a, b: a @ b)
    def wrong(a: Tensor, b: Tensor) -> Tensor:
        return ttnn.matmul(a, b, compute_kernel_config=config()) * 1.5

    a, b = (put(device, np.abs(normal(*shape))) for shape in ((32, 16384), (16384, 32)))
    with ttnn.manage_config("enable_comparison_mode", True), warnings.catch_warnings(action="error"):
        got = ttnn.to_numpy(ttnn.matmul(a, b, compute_kernel_config=config(wide=False)))
        with ttnn.manage_config("comparison_mode_should_raise_exception", True), pytest.raises(ComparisonError):
            wrong(a, b)
    assert relative(got, ttnn.to_numpy(a) @ ttnn.to_numpy(b)) > 0.2


@pytest.mark.parametrize("mode", MODES[::2], indirect=True)
def test_a_fault_in_a_users_product_is_found_under_the_error_of_many_layers(device, follower, mode):
    def product(x, w, fidelity):
        return launch_op(opreg.card_arithmetic(config(fidelity), x.dtype, w.dtype).multiply, [x, w], x.spec)

    x = put(device, normal(32, 64))
    for layer in range(40):
        x = product(x, put(device, normal(64, 64, seed=layer) / 8, ttnn.bfloat8_b), LOFI if layer == 37 else HIFI4)
    found = worst(follower)
    assert found.own.error > 0.015 and "in place of LoFi" in found.advice


def test_the_format_of_the_hosts_values_is_charged_to_the_line_that_writes_them_into_a_cache(device, follower):
    cache = put(device, np.zeros((1, 2, 64, 32), np.float32), ttnn.bfloat8_b)
    ttnn.fill_cache(cache, put(device, normal(1, 2, 32, 32), ttnn.bfloat8_b), 0)
    found = worst(follower)
    assert found.parts[0] > 0.005 and found.advice.startswith("dtype=ttnn.bfloat16 for input")


def test_a_weight_is_traced_past_the_helper_that_converts_it(device, follower):
    weight, line = put(device, normal(64, 64), ttnn.bfloat4_b), here()
    ttnn.matmul(put(device, normal(32, 64)), weight)
    assert worst(follower).advice.endswith(f", from test_accuracy.py:{line}")


@pytest.mark.parametrize("mode", ["card_arithmetic"], indirect=True)
def test_a_softmax_is_told_both_of_its_cures_and_attention_that_it_has_none(device, follower, mode):
    ttnn.softmax(put(device, normal(32, 1024)), -1)
    attention(None, put(device, normal(4096, 64)), compute_kernel_config=config(math_approx_mode=False))
    advice = {each.place.op.rpartition(".")[2]: each.advice for each in follower.drained().ranked()}
    assert advice["softmax"] == "math_approx_mode=False and fp32_dest_acc_en=True in the compute config"
    assert advice["scaled_dot_product_attention"].startswith("matmul and softmax in its place")


def test_a_pass_that_other_lines_repeat_is_listed_once(device, follower):
    layer, x = Linear(device, 64, 64, 1, ttnn.bfloat4_b), put(device, normal(32, 64))
    layer(x)
    layer(x)
    layer(put(device, normal(32, 64, seed=5)))
    assert [each.place.op for each in follower.drained().ranked()].count("ttnn.linear") == 2
