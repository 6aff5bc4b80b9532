import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import opreg
from opreg import OpError, Plan, Run, launch_plan, ttnn
from tests.processes import python

graph, NO_DISPATCH, L1 = ttnn.graph, ttnn.graph.RunMode.NO_DISPATCH, ttnn.L1_MEMORY_CONFIG
TOP, BOTTOM = 1_499_136, 103_744


def two_programs(card, x):
    middle = card.run(Run("move", "First", {"input": 4096, "output": 2048}), [x], x.spec)
    return card.run(Run("map", "Second", {"input": 1024}), [middle], x.spec)


@opreg.register_operation("ttnn.test.roundabout_negative")
def negative(x: ttnn.Tensor) -> ttnn.Tensor:
    return launch_plan(Plan(x.spec, np.negative, two_programs), [x])


@opreg.register_operation_with_auto_launch_op("ttnn.test.queued_negative")
def queued_negative(x: ttnn.Tensor) -> ttnn.Tensor:
    return negative(x)


@pytest.fixture
def x(device):
    return ttnn.from_torch(np.ones((64, 64)), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device, memory_config=L1)


def captured(function, mode=None):
    graph.begin_graph_capture(mode)
    try:
        result = function()
    finally:
        nodes = graph.end_graph_capture()
    return nodes, result


def params(nodes, kind, key):
    return [node["params"][key] for node in nodes if node["node_type"] == kind]


def test_a_capture_lists_the_steps_that_the_allocator_followed(x):
    nodes, y = captured(lambda: negative(x))
    make, free = "tt::tt_metal::create_device_tensor", "Tensor::deallocate"
    assert graph.extract_calltrace(nodes) == [negative.name, "First", make, "Second", make, free]
    assert params(nodes, "buffer_allocate", "address") == [TOP - 4096, y.buffer_address()]
    assert params(nodes, "circular_buffer_allocate", "address") == [BOTTOM, BOTTOM + 4096, BOTTOM]
    assert [node["counter"] for node in nodes] == list(range(len(nodes)))
    assert y.to_list() == [[-1.0] * 64] * 64 and not ttnn.CONFIG.synchronous


def test_a_result_in_its_inputs_buffer_keeps_it_with_no_new_allocation(x):
    held = [negative(x)]
    address = held[0].buffer_address()
    nodes, y = captured(lambda: ttnn.reshape(held.pop(), (33, 64), (64, 64)))
    assert params(nodes, "buffer_allocate", "address") == params(nodes, "buffer_deallocate", "address") == []
    assert y.buffer_address() == address


def test_without_dispatch_nothing_runs_takes_room_or_is_compiled(device, x):
    def too_much():
        return negative(x), ttnn.empty([4096, 65536], ttnn.bfloat16, ttnn.TILE_LAYOUT, device, L1)

    nodes, (y, _) = captured(too_much, NO_DISPATCH)
    assert params(nodes, "buffer_allocate", "address") == [0, 0, 0]
    assert y.to_list() == [[0.0] * 64] * 64 and device.num_program_cache_entries() == 0
    assert ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_allocated_per_bank == 2048
    assert negative(x).to_list() == [[-1.0] * 64] * 64


@pytest.mark.parametrize("op", [negative, queued_negative])
def test_the_readers_give_the_peaks_and_the_outputs(x, op):
    nodes, _ = captured(lambda: op(x))
    assert graph.extract_resource_usage_per_core(nodes) == (6144, 4096, 10240)
    assert graph.extract_peak_L1_memory_usage(nodes) == 6144 + 2 * 8192
    assert graph.extract_output_info(nodes) == [(ttnn.Shape([64, 64]), 8192, ttnn.BufferType.L1)]
    assert graph.count_intermediate_and_output_tensors(nodes) == (1, 1)
    assert graph.extract_operation_durations(nodes)[op.name] <= graph.extract_total_duration_from_graph(nodes)


def test_the_levelized_graph_links_calls_by_their_tensors(x):
    nodes, _ = captured(lambda: negative(negative(x)))
    calls = [each for each in graph.extract_levelized_graph(nodes, 2) if each["name"] != "Tensor::deallocate"]
    assert [(each["name"], each["in_edges"]) for each in calls] == [
        (negative.name, []), ("First", []), ("Second", [1]), (negative.name, [0]), ("First", [2]), ("Second", [5]),
    ]  # fmt: skip
    assert calls[0]["internals"] == [1, 2, 3] and calls[0]["output_shape"] == ["Shape([64, 64])"]


def test_a_capture_is_printed_and_drawn(x, tmp_path):
    nodes, _ = captured(lambda: negative(x))
    assert "\n    function_start First\n" in graph.pretty_format(nodes)
    assert "n0 -> n1;" in graph.visualize(nodes, file_name=tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text().count("<rect") == len(nodes)


def test_captures_nest_and_leave_other_threads_out(x):
    def outer():
        (other := threading.Thread(target=lambda: ttnn.relu(x))).start()
        other.join()
        return captured(lambda: negative(x))[0]

    nodes, inner = captured(outer)
    assert [name for name in graph.extract_calltrace(nodes) if name.startswith("ttnn.")] == [negative.name]
    assert graph.extract_calltrace(inner)[0] == negative.name and not graph.is_graph_capture_active()
    with pytest.raises(OpError, match="no graph capture"):
        graph.end_graph_capture()


def test_another_thread_computes_during_a_capture_without_dispatch(x):
    def elsewhere():
        with ThreadPoolExecutor() as pool:
            return pool.submit(negative, x).result()

    assert captured(elsewhere, NO_DISPATCH)[1].to_list() == [[-1.0] * 64] * 64


def test_a_report_becomes_a_database_with_a_graph_for_each_call(x, tmp_path):
    with pytest.raises(OpError), graph.full_graph_capture(tmp_path / "run.json"):
        y = negative(x)
        ttnn.reshape(y, [3])
    finished = python("-m", "opreg", "run", "-m", "ttnn.graph_report", tmp_path / "run.json", tmp_path / "report")
    with closing(sqlite3.connect(finished.stdout.strip())) as database:

        def rows(query):
            return database.execute(f"SELECT {query}").fetchall()

        assert rows("name FROM operations") == [(negative.name,), ("ttnn.reshape",)]
        assert rows("tensor_id FROM input_tensors") == [(x.tensor_id,), (y.tensor_id,)]
        assert rows("address FROM buffers WHERE operation_id = '1'") == [(TOP - 2048,), (TOP - 6144,)]
        assert rows("count(*) FROM buffer_pages") == [(16,)]
        assert rows("operation_id, error_type FROM errors") == [(2, "RuntimeError")]
        assert "y = negative(x)" in rows("stack_trace FROM stack_traces")[0][0]
        nodes = json.loads(rows("captured_graph FROM captured_graph")[0][0])
    assert graph.extract_resource_usage_per_core(nodes).peak_total == 10240


def test_a_path_that_cannot_be_written_loses_no_capture(x, tmp_path):
    graph.begin_graph_capture()
    negative(x)
    with pytest.raises(OSError):
        graph.end_graph_capture_to_file(tmp_path)
    assert graph.extract_calltrace(graph.end_graph_capture())[0] == negative.name


def test_a_file_that_is_no_report_is_refused(tmp_path):
    (tmp_path / "other.json").write_text("[]")
    with pytest.raises(OpError, match="not a graph report"):
        graph.import_report(tmp_path / "other.json", tmp_path / "report")
    assert not (tmp_path / "report").exists()


def test_indexing_is_one_call(x):
    nodes, _ = captured(lambda: x[3])
    assert [each["name"] for each in graph.extract_levelized_graph(nodes)] == ["ttnn.Tensor.__getitem__"]


def test_the_arguments_of_an_allocation_are_given_as_data(x):
    nodes, _ = captured(lambda: negative(x))
    shape, dtype, _, _, config = ttnn.graph_tracer_utils.GraphTracerUtils.serialize_graph(nodes)["content"][0][
        "arguments"
    ]
    assert (shape, dtype) == ({"arg0": {"Shape": [64, 64]}}, {"arg1": "DataType::BFLOAT16"})
    assert config["arg4"]["MemoryConfig"]["buffer_type"] == "BufferType::L1"
