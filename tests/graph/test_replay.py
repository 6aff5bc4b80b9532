import itertools
import sys

import numpy as np
import pytest

import opreg
from opreg import OpError, OutOfMemoryError, Patch, Tensor, launch_op, register_operation, ttnn
from opreg import register_operation_with_auto_launch_op as auto_launched
from opreg.graph import compiler
from tests.graph.looking import bits, free_ranges, names

L1 = ttnn.L1_MEMORY_CONFIG


def chain(x, length=6):
    for _ in range(length):
        x = ttnn.add(x, 1.0)
    return x


def test_a_replay_calls_no_op_and_does_nothing_per_node_on_the_callers_thread(device, t):
    def calls(length):
        graph, count = opreg.trace(lambda x: chain(x, length), x), itertools.count()
        graph(x)
        ttnn.synchronize_device(device)
        sys.setprofile(lambda *_: next(count))
        graph(x)
        sys.setprofile(None)
        return next(count)

    x = t(2)
    assert calls(200) <= calls(2) + 10


@pytest.mark.parametrize("deferred", [False, True])
def test_a_replay_gives_eager_addresses_and_leaves_the_allocator_clean(device, t, deferred):
    @auto_launched("ttnn.my.later")
    def later(x: Tensor) -> Tensor:
        return -x

    def addresses(function):
        results = [function(later(x) if deferred else -x) for _ in range(3)]
        return [each.buffer_address() for each in results], bits(results)

    x = t(40, 40)
    graph, before = opreg.trace(lambda x: chain(x), x), free_ranges(device)
    expected = addresses(lambda y: graph(y))
    assert addresses(lambda y: graph(y)) == expected
    assert expected[1] == addresses(chain)[1] and len(set(expected[0])) == 3
    assert free_ranges(device) == before
    replayed = graph(x).buffer_address()
    assert replayed == chain(x).buffer_address()


@pytest.mark.parametrize("device_params", [{"worker_l1_size": 5000}], indirect=True, ids=["room for two tiles"])
@pytest.mark.parametrize("compute", [True, False])
def test_intermediates_and_deallocated_inputs_make_room_as_they_do_eagerly(device, t, compute):
    def function(x):
        y = ttnn.add(x, 1.0)
        ttnn.deallocate(x)
        for _ in range(4):
            y = ttnn.add(y, 1.0)
        return y

    with ttnn.manage_config("compute", compute):
        before, x = free_ranges(device), t(32, 32, memory_config=L1)
        result = opreg.trace(function, x)(x)
        assert result.is_allocated() and not x.is_allocated()
        too_much = opreg.trace(chain, result)
        with pytest.raises(OutOfMemoryError, match=r"ttnn\.add \(called at .*test_replay\.py:\d+\): Out of Memory"):
            too_much(result)
        del result
        assert free_ranges(device) == before


@pytest.mark.parametrize("pure", [False, True])
def test_a_kernel_error_names_the_op_and_the_traced_line_and_spoils_only_its_results(t, pure):
    @register_operation("ttnn.my.picky", pure=pure)
    def picky(x: Tensor) -> Tensor:
        return launch_op(lambda a: a * (1 // int(a[0])), [x], x.spec)

    def function(x):
        return -ttnn.neg(picky(x)), -x

    graph = opreg.trace(function, t.of([1.0]))
    bad, good = graph(t.of([0.0]))
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(OpError, match=rf"ttnn\.my\.picky \(called at .*test_replay\.py:{line}\) failed: ZeroDivision"):
        bad.item()
    assert (good.item(), graph(t.of([1.0]))[0].item()) == (0, 1)


def test_writes_keep_their_order_and_reach_the_callers_tensor_through_views(t):
    @register_operation("ttnn.my.set_row", pure=True)
    def set_row(cache: Tensor, row: Tensor) -> None:
        launch_op(lambda values: Patch(1, values), [row], cache.spec, out=cache)

    def function(cache, same, row):
        before = ttnn.neg(same)
        set_row(ttnn.reshape(cache, (2, 2)), row)
        return before + ttnn.neg(same)

    graph = opreg.trace(function, t(1, 2, 2), t(1, 2, 2), t(2)).optimize()
    cache = t.of([[[1.0, 2.0], [3.0, 4.0]]])
    assert graph(cache, cache, t.of([10.0, 20.0])).to_list() == [[[-2, -4], [-13, -24]]]
    assert cache.to_list() == [[[1, 2], [10, 20]]]


def test_each_run_has_outputs_and_random_numbers_of_its_own(device):
    graph = opreg.trace(lambda: [ttnn.rand((8,), device=device) for _ in range(2)]).optimize()
    assert len({each.to_numpy().tobytes() for each in graph() + graph()}) == 4


def test_a_graph_runs_in_synchronous_mode_and_inside_an_auto_launched_body(t):
    x = t(3)
    graph = opreg.trace(chain, x)

    @auto_launched("ttnn.my.runs")
    def runs(x: Tensor) -> Tensor:
        return graph(x)

    assert bits(runs(x)) == bits(graph(runs(x) * 0 + x)) == bits(chain(x))
    with ttnn.manage_config("synchronous", True):
        assert bits(graph(x)) == bits(chain(x))


def test_compile_traces_once_for_each_kind_of_call(t):
    traced = []

    @opreg.compile
    def scale(parts, *, by):
        traced.append(by)
        return {"sum": ttnn.multiply(parts["a"] + parts["b"][0], by)}

    for by in (1, 1.0, True, 0.0, -0.0, float("nan")) * 2:
        a, b = t.of([1.0]), t.of([2.0])
        assert bits(scale({"a": a, "b": [b]}, by=by)) == bits({"sum": ttnn.multiply(a + b, by)})
    assert len(traced) == 6
    scale({"a": t(2), "b": [t(2)]}, by=1)
    assert scale({"a": a, "b": [a]}, by=1)["sum"].item() == 2
    assert len(traced) == 8


def test_compile_sees_changes_to_mutable_arguments(device, t):
    @opreg.compile
    def function(x, bias, config):
        bias = ttnn.from_torch(bias, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        return ttnn.matmul(x, x, compute_kernel_config=config) + bias

    x, bias, config = t(32, 32), np.zeros(32), ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)
    results = [bits(function(x, bias, config))]
    bias += 1
    results.append(bits(function(x, bias, config)))
    config.math_fidelity = ttnn.MathFidelity.HiFi4
    results.append(bits(function(x, bias, config)))
    assert len(set(results)) == 3 and results[2] == bits(function.__wrapped__(x, bias, config))


def test_compile_works_on_methods_and_keeps_a_bounded_cache(t, monkeypatch):
    monkeypatch.setattr(compiler, "MAX_GRAPHS", 2)
    traced = []

    class Model:
        @opreg.compile
        def forward(self, x, step):
            traced.append(step)
            return x + step

    model, x = Model(), t.of([1.0])
    assert [model.forward(x, step).item() for step in (1, 2, 1, 3, 1, 2)] == [2, 3, 2, 4, 2, 3]
    assert traced == [1, 2, 3, 2]


def test_compile_optimises_and_lowers(t):
    function = opreg.compile(lambda x: opreg.ttir.permute(opreg.ttir.permute(x, (1, 2, 0)), (0, 2, 1)))
    assert names(function.graph(t(2, 3, 4))) == ["ttnn.transpose"]
