import dataclasses
import threading
from typing import NamedTuple

import attrs
import numpy as np
import pytest
import torch

import opreg
from opreg import OpError, Tensor, launch_op, pending, register_operation, ttir, ttnn
from opreg import register_operation_with_auto_launch_op as auto_launched
from opreg.decorators.operation import observers
from opreg.launch.taps import taps
from tests.graph.looking import bits, free_ranges, names, shared


def test_tracing_allocates_nothing_and_runs_no_kernel(device, t):
    ran = []

    @register_operation("ttnn.my.noted")
    def noted(x: Tensor) -> Tensor:
        return launch_op(lambda a: ran.append(1) or a, [x], x.spec)

    x = t(4, 4)
    before = free_ranges(device)
    graph = opreg.trace(lambda x: noted(ttnn.zeros((1 << 20, 1 << 20), device=device)), x)
    assert names(graph) == ["ttnn.zeros", "ttnn.my.noted"]
    assert (ran, free_ranges(device), taps, observers) == ([], before, [], [])


def test_a_node_lists_its_tensor_operands_flat(t):
    graph = opreg.trace(lambda a, b: ttnn.concat([a, b, a], dim=0), t(2, 4), t(3, 4))
    (node,) = graph.nodes
    a, b = graph.inputs
    assert (node.name, node.inputs, list(node.outputs[0].shape)) == ("ttnn.concat", (a, b, a), [7, 4])


def test_composite_and_auto_launched_bodies_are_seen_through_on_the_callers_thread(t):
    threads = []

    def wanted(g: Tensor, x: Tensor, flags: tuple[bool, bool]) -> list[Tensor | None]:
        return [pending() if flag else None for flag in flags]

    @auto_launched("ttnn.my.bw", create_async_output_tensors=wanted)
    def bw(g: Tensor, x: Tensor, flags: tuple[bool, bool]) -> list[Tensor | None]:
        threads.append(threading.current_thread())
        return [g * x if flags[0] else None, ttnn.exp(g) + x if flags[1] else None]

    g, x = t(3, 5), t(3, 5)
    graph = opreg.trace(lambda g, x: bw(g, x, (False, True)), g, x)
    assert (names(graph), threads) == (["ttnn.exp", "ttnn.add"], [threading.current_thread()])
    assert bits(graph(g, x)) == bits(bw(g, x, (False, True)))


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


@pytest.mark.parametrize("pure", [False, True])
def test_every_return_contract_survives(t, pure):
    @register_operation("ttnn.my.pair", pure=pure)
    def pair(x: Tensor) -> Pair:
        return Pair(*launch_op(lambda a: (a - 1, a + 1), [x], (x.spec, x.spec)))

    @register_operation("ttnn.my.gaps", pure=pure)
    def gaps(x: Tensor) -> list[Tensor | None]:
        return launch_op(lambda a: [None, -a], [x], [None, x.spec])

    @register_operation("ttnn.my.sized", pure=pure)
    def sized(x: Tensor) -> tuple[Tensor, int]:
        return launch_op(np.abs, [x], x.spec), len(x.shape)

    def function(x):
        return {"pair": pair(x), "gaps": gaps(x), "sized": sized(x), "same": x, "none": None}

    x = t(3, 5)
    result = opreg.trace(function, x).optimize().lower()(x)
    assert bits(result) == bits(function(x))
    assert type(result["pair"]) is Pair and result["same"] is x


@pytest.mark.parametrize("pure", [False, True])
def test_an_op_that_both_launches_and_calls_ops_is_one_node(t, pure):
    @register_operation("ttnn.my.mixed", pure=pure)
    def mixed(x: Tensor) -> Tensor:
        return ttnn.relu(launch_op(np.subtract, [ttnn.exp(x), x], x.spec))

    graph, other = opreg.trace(mixed, t(3, 5)), t(3, 5)
    assert names(graph) == ["ttnn.my.mixed"]
    assert bits(graph(other)) == bits(mixed(other))


def test_a_users_impure_op_is_called_at_every_run(t):
    log = []

    @register_operation("ttnn.my.counted")
    def counted(x: Tensor) -> Tensor:
        count = len(log)
        return launch_op(lambda a: a + count, [x], x.spec)

    @register_operation("ttnn.my.log")
    def note(x: Tensor) -> None:
        log.append(x.shape)

    x = t.of([0.0])
    graph = opreg.trace(lambda x: note(x) or counted(x), x).optimize()
    assert [graph(x).item() for _ in range(2)] == [2, 3]


def test_weights_are_read_when_the_graph_runs(t):
    weight, x = t.of([1.0, 2.0]), t.of([10.0, 10.0])
    graph = opreg.trace(lambda x: x * weight, x)
    ttnn.add(weight, 1.0, output_tensor=weight)
    assert graph(x).to_list() == [20, 30]
    ttnn.deallocate(weight)
    with pytest.raises(OpError, match=r"a constant .* has been deallocated"):
        graph(x)


def test_a_weight_that_an_ops_body_closes_over_orders_the_calls(t):
    weight, x = t.of([1.0]), t.of([10.0])

    @register_operation("ttnn.my.scaled", pure=True)
    def scaled(x: Tensor) -> Tensor:
        return launch_op(np.multiply, [x, weight], x.spec)

    def function(x):
        before = scaled(x)
        ttnn.add(weight, 1.0, output_tensor=weight)
        return before + scaled(x)

    graph = opreg.trace(function, x).optimize()
    assert (weight.item(), graph(x).item(), weight.item()) == (1, 30, 2)


def test_arguments_are_taken_as_they_were_at_the_call(device, t):
    def function(x):
        source, sizes = torch.ones(2), [1, 2]
        first = ttnn.from_torch(source, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        source += 1
        second = ttnn.to_device(ttnn.from_torch(source, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT), device)
        result = ttnn.reshape(x + first + second, sizes)
        sizes.reverse()
        return result

    x = t.of([0.0, 1.0])
    assert opreg.trace(function, x)(x).to_list() == [[3, 4]]


def test_a_host_tensor_can_be_an_input(device, t):
    graph = opreg.trace(lambda host: ttnn.neg(ttnn.to_device(host, device)), t.of([1.0], host=True))
    assert graph(t.of([5.0], host=True)).item() == -5


def test_tensors_may_travel_in_dataclasses(t):
    @dataclasses.dataclass
    class Output:
        logits: Tensor

    x = t.of([2.0])
    assert opreg.trace(lambda x: Output(-x), x)(x).logits.item() == -2


@pytest.mark.parametrize("read", [ttnn.to_torch, ttnn.from_device, Tensor.item, Tensor.buffer_address])
def test_reading_while_tracing_is_an_error(t, read):
    with pytest.raises(OpError, match="while tracing"):
        opreg.trace(lambda x: read(ttnn.exp(x)), t(1))
    assert (taps, observers) == ([], [])


def test_a_traced_tensor_that_escapes_refuses_every_use(t):
    kept = []
    opreg.trace(lambda x: kept.extend([x, ttnn.exp(x), ttnn.reshape(x, (1, 2))]), t(2))
    for tensor in kept:
        for use in (ttnn.exp, ttnn.to_torch, lambda y: ttnn.add(t(2), y), lambda y: opreg.trace(lambda x: x + y, t(2))):
            with pytest.raises(OpError, match="made while tracing"):
                use(tensor)


def test_work_outside_an_op_and_hidden_operands_are_refused(t):
    def hides(x):
        @register_operation("ttnn.my.hides")
        def op(y: Tensor) -> Tensor:
            return launch_op(np.add, [x, y], y.spec)

        return op(-x)

    with pytest.raises(OpError, match="outside any op"):
        opreg.trace(lambda x: launch_op(np.abs, [x], x.spec), t(2))
    with pytest.raises(OpError, match="not among its arguments"):
        opreg.trace(hides, t(2))
    with pytest.raises(TypeError, match=r"argument 0 must be a ttnn\.Tensor"):
        opreg.trace(abs, 3)


def test_use_after_deallocation_is_found_while_tracing(t):
    x = t(2, 2)
    with pytest.raises(OpError, match="deallocated"):
        opreg.trace(lambda x: ttnn.deallocate(ttnn.reshape(x, (1, 2, 2))) or ttnn.exp(x), x)
    assert x.is_allocated()


def test_an_unforced_deallocation_spares_shared_memory_as_it_does_eagerly(t):
    def function(x):
        y = ttnn.exp(x)
        alias = ttnn.reshape(y, (1, 2, 2))
        y.deallocate()
        result = -alias
        del alias
        y.deallocate()
        return result

    assert names(opreg.trace(function, t(2, 2))) == ["ttnn.exp", "ttnn.reshape", "ttnn.neg", "ttnn.deallocate"]


def test_a_move_that_a_view_prevents_stays_prevented(t):
    def function(x):
        y = -x
        return ttnn.reallocate(ttnn.concat([y])) + y

    x = t.of([1.0])
    assert opreg.trace(function, x)(x).item() == -2


def test_other_threads_go_on_untouched(t):
    x, seen = t.of([3.0]), []

    def function(y):
        other = threading.Thread(target=lambda: seen.append((x * x).item()))
        other.start()
        other.join()
        return -y

    assert (names(opreg.trace(function, x)), seen) == (["ttnn.neg"], [9])


def test_a_graph_or_a_compiled_function_is_inlined_in_another_trace(t):
    x = t(2)
    inner, compiled = opreg.trace(ttnn.exp, x), opreg.compile(ttnn.relu)
    assert names(opreg.trace(lambda x: compiled(inner(x)), x)) == ["ttnn.exp", "ttnn.relu"]


@pytest.mark.parametrize(
    ("shapes", "expected", "operands"),
    [
        ([(2, 0), (3, 0)], "ttnn.full", 0),
        ([(0, 4), (0, 4)], "ttnn.clone", 1),
        ([(0, 4), (3, 4)], "ttnn.clone", 1),
        ([(2, 4), (0, 4), (3, 4)], "ttnn.concat", 2),
    ],
)
def test_the_graph_shows_what_a_concat_of_empty_tensors_settles_into(t, shapes, expected, operands):
    tensors = [t(*shape) for shape in shapes]
    graph = opreg.trace(lambda *parts: ttnn.concat(parts, 0), *tensors)
    assert [(node.name, len(node.inputs)) for node in graph.nodes] == [(expected, operands)]
    assert bits(graph(*tensors)) == bits(ttnn.concat(tensors, 0))


def test_an_input_that_nothing_reads_is_still_guarded(t):
    first = t(2, 0)
    graph = opreg.trace(lambda a, b: ttnn.concat([a, b], 0), first, t(3, 0)).optimize().lower()
    other = ttnn.open_device(device_id=1)
    try:
        for wrong in (t(3, 2), t(3, 0, dtype=ttnn.float32), t(3, 0, host=True), type(t)(other)(3, 0)):
            with pytest.raises(OpError, match=r"input 1 is .* traced on \[3, 0\] bfloat16"):
                graph(first, wrong)
    finally:
        ttnn.close_device(other)
    with pytest.raises(TypeError, match="takes 2 tensors, got 1"):
        graph(first)


def test_outputs_that_are_views_eagerly_are_views(t):
    def function(x):
        return ttnn.pad(x, [(0, 0)], 0.0), ttnn.concat([x], 0), ttnn.permute(x, (0, 1)), ttir.permute(x, (0, 1)), -x

    x = t(2, 3)
    graph = opreg.trace(function, x)
    assert names(graph) == ["ttir.permute", "ttnn.neg"]
    for each in (graph, graph.optimize(), graph.lower(), graph.lower().optimize()):
        assert [shared(x, output) for output in each(x)] == [True, True, True, True, False]


def test_verify_finds_broken_graphs(t):
    graph = opreg.trace(lambda x: ttnn.reshape(ttnn.exp(x), (3, 2)), t(2, 3))
    graph.verify()
    first, second = graph.nodes
    wrong = attrs.evolve(second, args=(second.args[0], (6, 1)))
    for nodes, message in [
        ((second, first), "no earlier call"),
        ((first, first, second), "already defined"),
        ((first,), "the result uses"),
        ((first, wrong), "the graph expects"),
    ]:
        with pytest.raises(OpError, match=message):
            attrs.evolve(graph, nodes=nodes).verify()


def test_a_graph_prints_as_text_and_as_graphviz(t):
    weight = t(3, dtype=ttnn.float32)

    def step(x):
        y = ttnn.add(x, weight, memory_config=ttnn.L1_MEMORY_CONFIG)
        ttnn.deallocate(x)
        return y, None

    graph = opreg.trace(step, t(2, 3))
    assert str(graph).splitlines() == [
        "func @step(%arg0: tensor<2x3xbf16, tile>) {",
        "  %const0 = constant : tensor<3xf32, tile>",
        "  %0 = ttnn.add(%arg0, %const0, memory_config=<l1>) : tensor<2x3xbf16, tile, l1>",
        "  ttnn.deallocate(%arg0)  // frees %arg0",
        "  return (%0, None)",
        "}",
    ]
    assert graph.to_dot().startswith('digraph "step" {')
    assert 'n0 -> result [label="tensor<2x3xbf16, tile, l1>"];' in graph.to_dot()
