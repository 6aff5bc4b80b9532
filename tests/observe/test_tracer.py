from xml.etree import ElementTree

import networkx
import pytest
import torch

from opreg import OpError, ttnn
from opreg.decorators.operation import observers
from opreg.ttnn import tracer


def test_ttnn_tracer_draws_the_calls_behind_a_result(device, tmp_path):
    with ttnn.tracer.trace():
        x = ttnn.from_torch(torch.zeros(2, 3), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        ttnn.relu(x)
        output = ttnn.to_torch(ttnn.exp(x))
    source = ttnn.tracer.visualize(output, file_name=tmp_path / "calls.svg")
    labels = [each.text for each in ElementTree.parse(tmp_path / "calls.svg").iterfind("{*}text")]
    assert labels == [f"{name} [2, 3]" for name in ("input", "ttnn.from_torch", "ttnn.exp", "ttnn.to_torch")]
    assert (source.count("->"), output.sum(), observers) == (3, 6, [])


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.ReLU(inplace=True))

    def forward(self, x):
        first, second = self.layers(x).chunk(2, dim=-1)
        second = second.clone()
        second[:, 0] = 7
        return {"out": torch.cat([second, first * 2], -1)}


@pytest.fixture
def run():
    model, x = Block(), torch.randn(2, 4)
    with ttnn.torch_tracer.trace():
        assert tracer.is_tracing_enabled()
        result = model(x)
    assert type(result["out"]) is torch.Tensor and not hasattr(x, "node") and not tracer.is_tracing_enabled()
    return model, x, result


def test_a_flat_graph_of_pytorch_calls_can_be_evaluated(run):
    model, x, _ = run
    with tracer.trace():
        y = torch.tanh(model.layers(x)) + x.sum(dim=1, keepdim=True)
    graph, values = tracer.get_graph(y, flatten=True), {}
    for node in networkx.topological_sort(graph):
        inputs = {data["sink_input_index"]: values[source] for source, _, data in graph.in_edges(node, data=True)}
        match graph.nodes[node]["operation"]:
            case tracer.TorchTensor(tensor):
                values[node] = tensor * 3
            case tracer.TorchParameter(parameter):
                values[node] = parameter
            case tracer.TorchFunction(function, pairs):
                given = {k: inputs[v.index] if isinstance(v, tracer.InputTensorIndex) else v for k, v in pairs}
                args = [given.pop(key) for key in list(given) if isinstance(key, tracer.PositionalArgumentName)]
                values[node] = function(*args, **given)
    torch.testing.assert_close(values[y.node], torch.tanh(model.layers(x * 3)) + (x * 3).sum(1, keepdim=True))


def test_a_module_call_is_one_node_with_a_graph_of_its_own(run):
    model, _, result = run

    def modules(graph):
        operations = [operation for _, operation in sorted(graph.nodes(data="operation"))]
        return [each for each in operations if isinstance(each, tracer.TorchModule)]

    graph = tracer.get_graph(result)
    assert [(graph.nodes[a]["shapes"], graph.nodes[b]["shapes"]) for a, b in graph.edges()] == [(((2, 4),), ((2, 6),))]
    (block,) = modules(graph)
    (layers,) = modules(block.graph)
    assert [block.module, *(each.module for each in modules(layers.graph))] == [model, *model.layers]


def test_generated_code_computes_what_was_traced(run):
    model, x, result = run
    exec(tracer.codegen(result), names := {"torch": torch})
    torch.testing.assert_close(names["traced"](x + 1, *model.parameters()), model(x + 1)["out"])


def test_a_picture_names_modules_and_can_fold_them(run):
    *_, result = run
    assert "torch.nn.functional.linear [2, 6] in layers.0" in tracer.visualize(result)
    assert 'torch.Tensor.chunk($0, 2, dim=-1) [2, 3] [2, 3]"' in tracer.visualize(
        result, verbose=True, show_modules=False
    )
    assert '"Block [2, 6]"' in (folded := tracer.visualize(result, max_depth=0)) and folded.count("->") == 1


def test_a_trace_follows_a_tensor_from_pytorch_to_the_device_and_back(device):
    with tracer.trace():
        x = ttnn.from_torch(torch.ones(2, 3).exp(), layout=ttnn.TILE_LAYOUT, device=device)
        y = ttnn.to_torch(ttnn.neg(x)).abs()
    names = [node.name for node in sorted(tracer.get_graph(y))]
    assert names == [
        "torch.ones",
        "torch.Tensor.exp",
        "ttnn.from_torch",
        "ttnn.neg",
        "ttnn.to_torch",
        "torch.Tensor.abs",
    ]
    with pytest.raises(OpError, match="no tensor among its arguments"):
        tracer.codegen(torch.ones(1))


def test_generated_code_spells_constants_and_takes_the_device(device):
    x = torch.tensor([[1.0, -2.0]])
    with tracer.trace():
        masked = x.split(5)[0].masked_fill(x < 0, float("-inf"))
        y = ttnn.exp(ttnn.from_torch(masked, ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device))
    exec(tracer.codegen(y), names := {"torch": torch, "ttnn": ttnn})
    assert names["traced"](torch.tensor([[-1.0, 0.0]]), device).to_list() == [[0, 1]]


def test_a_traced_tensor_is_saved_like_any_other(run, tmp_path):
    *_, result = run
    torch.save(result["out"].detach(), tmp_path / "out.pt")
    assert result["out"].node.name == "torch.cat" and not vars(result["out"])
    torch.testing.assert_close(torch.load(tmp_path / "out.pt"), result["out"])
