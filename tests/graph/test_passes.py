import itertools
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opreg
from opreg import OpError, Tensor, launch_op, register_operation, ttir, ttnn
from opreg.graph import passes
from tests.graph.looking import bits, free_ranges, names, shared
from tests.samples import Maker

ROWS, TILES = ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT


def optimized(function, *tensors):
    graph = opreg.trace(function, *tensors).optimize()
    graph.verify()
    return graph


def test_dead_calls_go_with_their_deallocation_and_impure_ones_stay(t):
    @register_operation("ttnn.my.impure")
    def impure(x: Tensor) -> Tensor:
        return launch_op(np.abs, [x], x.spec)

    def function(x):
        ttnn.deallocate(ttnn.exp(ttnn.relu(x)))
        impure(x)
        impure(x)
        kept = -x
        ttnn.deallocate(ttnn.reshape(kept, (1, 2, 2)))
        return kept

    x = t(2, 2)
    graph = optimized(function, x)
    assert names(graph) == ["ttnn.my.impure", "ttnn.my.impure", "ttnn.neg", "ttnn.deallocate"]
    assert not graph(x).is_allocated()


def test_equal_calls_merge_and_leave_the_first_graph_alone(t):
    graph = opreg.trace(lambda x: ttnn.relu(ttnn.exp(x)) + ttnn.relu(ttnn.exp(x)), t(2))
    assert (names(graph.optimize()), len(graph.nodes)) == (["ttnn.exp", "ttnn.relu", "ttnn.add"], 5)


def test_calls_that_differ_in_a_scalars_type_or_sign_stay_apart(t):
    graph = optimized(lambda x: ttnn.concat([ttnn.multiply(x, by) for by in (1, 1.0, True, 0.0, -0.0, 1)]), t(1, 2))
    assert names(graph).count("ttnn.multiply") == 5


@pytest.mark.parametrize("target", ["operand", "view of the operand", "first result", "second result"])
def test_nothing_merges_across_or_under_a_write(t, target):
    def function(x):
        x = -x
        first = ttnn.exp(x)
        if target != "second result":
            written = {"operand": x, "first result": first}.get(target) or ttnn.reshape(x, (1, 2, 2))
            ttnn.add(written, 1.0, output_tensor=written)
        second = ttnn.exp(x)
        if target == "second result":
            ttnn.add(second, 1.0, output_tensor=second)
        return first - second

    x = t(2, 2)
    graph = optimized(function, x)
    assert names(graph).count("ttnn.exp") == 2 and bits(graph(x)) == bits(function(x))


def test_outputs_that_are_apart_eagerly_stay_apart(t):
    x = t(2, 3)
    there_and_back = lambda x: ttnn.transpose(ttnn.transpose(x, 0, 1), 0, 1)  # noqa: E731
    graph = optimized(lambda x: (ttnn.exp(x), ttnn.reshape(ttnn.exp(x), (1, 2, 3)), there_and_back(x)), x)
    assert names(graph) == ["ttnn.exp", "ttnn.exp", "ttnn.reshape", "ttnn.clone"]
    assert not any(itertools.starmap(shared, itertools.combinations([x, *graph(x)], 2)))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: ttnn.permute(ttnn.transpose(ttnn.permute(x, (1, 0, 2)), -1, 0), (0, 1, -1)), ["ttnn.permute"]),
        (lambda x: ttnn.transpose(ttnn.permute(x, (1, 2, 0)), 1, 2), ["ttnn.transpose"]),
        (lambda x: ttir.permute(ttir.permute(x, (1, 2, 0)), (1, 2, 0)), ["ttir.permute"]),
        (lambda x: ttir.permute(ttnn.permute(x, (1, 2, 0)), (1, 2, 0)), ["ttnn.permute"]),
        (lambda x: -ttir.permute(ttir.permute(x, (1, 2, 0)), (2, 0, 1)), ["ttnn.neg"]),
        (lambda x: ttnn.reshape(ttnn.reshape(ttnn.unsqueeze(x, 0), (4, 6)), (3, 8)), ["ttnn.reshape"]),
        (lambda x: -ttir.reshape(ttir.reshape(x, (4, 6)), (2, 3, 4)), ["ttnn.neg"]),
        (lambda x: -ttnn.reshape(x, (2, 3, 4)), ["ttnn.neg"]),
        (lambda x: -ttnn.to_layout(ttnn.to_layout(x, ROWS), TILES), ["ttnn.neg"]),
        (lambda x: ttnn.to_layout(ttnn.to_layout(-x, ROWS), TILES), ["ttnn.neg"]),
        (lambda x: -ttnn.to_layout(x, TILES), ["ttnn.neg"]),
    ],
)
def test_chains_of_moves_fold(t, function, expected):
    x = t(2, 3, 4)
    graph = optimized(function, x)
    assert (names(graph), bits(graph(x))) == (expected, bits(function(x)))


def test_steps_that_round_do_not_fold(t):
    blocks, wide = t(32, 32, dtype=ttnn.bfloat8_b), t(32, 32, dtype=ttnn.float32, layout=ROWS)
    assert len(optimized(lambda x: ttnn.transpose(ttnn.transpose(x, 0, 1), 0, 1), blocks).nodes) == 2
    narrowed = optimized(lambda x: ttnn.to_layout(ttnn.to_layout(x, TILES, ttnn.bfloat16), ROWS), wide)
    assert len(narrowed.nodes) == 2


def test_a_chain_does_not_fold_across_a_write_to_its_start(t):
    def function(x):
        x = -x
        moved = ttnn.transpose(x, 0, 1)
        ttnn.add(x, 1.0, output_tensor=x)
        return ttnn.transpose(moved, 0, 1) - x

    assert names(optimized(function, t(2, 3))).count("ttnn.transpose") == 2


def test_each_pass_can_be_run_alone(t):
    def function(x):
        x = ttnn.transpose(ttnn.transpose(x, 0, 1), 0, 1)
        x = ttnn.reshape(ttnn.reshape(x, (6, 1)), (2, 3))
        return -ttnn.to_layout(ttnn.to_layout(x, ROWS), TILES)

    graph = opreg.trace(function, t(2, 3))
    steps = passes.compose_permutes, passes.fold_reshapes, passes.fold_layout_changes
    assert [set(names(graph)) - set(names(step(graph))) for step in steps] == [
        {"ttnn.transpose"},
        {"ttnn.reshape"},
        {"ttnn.to_layout"},
    ]


def test_the_work_of_every_stage_grows_in_step_with_the_graph(t):
    def function(x, length):
        for _ in range(length):
            x = ttnn.reshape(ttir.permute(ttir.permute(ttir.neg(x), (1, 0)), (1, 0)) + ttir.neg(x), (2, 2))
        return x

    def calls(length):
        count = itertools.count()
        sys.setprofile(lambda *_: next(count))
        try:
            graph = opreg.trace(lambda x: function(x, length), x).optimize().lower()
            graph.verify(), str(graph), graph(x)
        finally:
            sys.setprofile(None)
        return next(count)

    x = t(2, 2)
    calls(1)
    assert calls(100) < 10.5 * calls(10)


def test_a_long_chain_meets_no_recursion_limit(t):
    def function(x):
        for _ in range(sys.getrecursionlimit() + 1):
            x = ttnn.transpose(x, 0, 1)
        return x

    assert len(optimized(function, t(2, 3)).nodes) == 1


def _order(x, k):
    orders = list(itertools.permutations(range(len(x.shape))))
    return orders[k % len(orders)]


def _write(x, y, k):
    return ttnn.add(x, 1.0, output_tensor=x)


def _free(x, y, k):
    ttnn.deallocate(x)
    return y


SHAPES = [(2, 3, 4), (1, 6, 4), (6, 4), (2, 12), (2, 1, 3, 4)]
STEPS = [
    lambda x, y, k: ttnn.exp(x),
    lambda x, y, k: ttir.neg(x),
    lambda x, y, k: ttnn.multiply(x, (0.0, -0.0, 1, 1.5)[k % 4]),
    lambda x, y, k: ttir.maximum(x, ttir.reshape(y, x.shape)),
    lambda x, y, k: ttir.permute(x, _order(x, k)),
    lambda x, y, k: ttnn.permute(x, _order(x, k)),
    lambda x, y, k: ttnn.transpose(x, k % 2, -1),
    lambda x, y, k: ttnn.transpose(ttnn.transpose(x, k % 2, -1), k % 2, -1),
    lambda x, y, k: ttnn.reshape(x, SHAPES[k % 5]),
    lambda x, y, k: ttir.reshape(ttir.reshape(x, SHAPES[k % 5]), x.shape),
    lambda x, y, k: ttnn.to_layout(x, (ROWS, TILES)[k % 2]),
    lambda x, y, k: ttnn.to_layout(ttnn.to_layout(x, (ROWS, TILES)[k % 2]), x.layout),
    lambda x, y, k: ttnn.to_memory_config(x, (ttnn.L1_MEMORY_CONFIG, ttnn.DRAM_MEMORY_CONFIG)[k % 2]),
    lambda x, y, k: ttir.typecast(x, (ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b)[k % 3]),
    lambda x, y, k: ttir.softmax(x),
    lambda x, y, k: ttnn.concat([x], 0),
    _write,
    _free,
]
small = st.integers(0, 5)
programs = st.lists(st.tuples(st.sampled_from(STEPS), small, small, small, st.booleans()), min_size=2, max_size=14)


@settings(max_examples=80)
@given(programs, st.sets(small, min_size=1), st.sampled_from([ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b]))
def test_optimised_lowered_and_eager_programs_agree_bit_for_bit(device, program, returned, dtype):
    def function(*tensors):
        values = list(tensors)
        for step, first, second, k, twice in program:
            x, y = values[-1 - first % len(values)], values[-1 - second % len(values)]
            for _ in range(1 + twice):
                try:
                    values.append(step(x, y, k))
                except OpError:  # a refused call is left out, the same way eagerly and in a trace
                    break
        return [values[-1 - place % len(values)] for place in returned]

    def outcome(run):
        t = Maker(device)
        inputs = [t(2, 3, 4, dtype=dtype), t(6, 4, layout=ROWS)]
        tensors = [*inputs, *run(*inputs)]
        addresses = [each.is_allocated() and each.buffer_address() for each in tensors]
        return [each.is_allocated() and bits(each) for each in tensors], list(map(addresses.index, addresses))

    device.clear_program_cache()
    before, expected = free_ranges(device), outcome(function)
    t = Maker(device)
    graph = opreg.trace(function, t(2, 3, 4, dtype=dtype), t(6, 4, layout=ROWS))
    for each in (graph, graph.optimize(), graph.lower(), graph.optimize().lower().optimize()):
        each.verify()
        assert outcome(each) == expected, f"{graph}\n{each}"
    device.clear_program_cache()  # it holds the maps of tiled reshapes
    assert free_ranges(device) == before
