"""The GPT-2 example, with small random weights."""

import numpy as np
import pytest
from checkpoint import indices
from gpt2 import GPT2

import opreg
from opreg import ttnn
from tests.graph.looking import bits, free_ranges, names

WIDTH = 64
CONFIG = {"n_embd": WIDTH, "n_head": 2, "n_layer": 2, "n_positions": 32, "layer_norm_epsilon": 1e-5}
LAYERS = {
    "attn.c_attn": (1, 3),
    "attn.c_proj": (1, 1),
    "mlp.c_fc": (1, 4),
    "mlp.c_proj": (4, 1),
    "ln_1": (1,),
    "ln_2": (1,),
}
PROMPTS = [5, 17, 3, 48], [9, 1, 30, 2]


@pytest.fixture
def make(device):
    layers = {"ln_f": (1,)} | {f"h.{i}.{name}": sizes for i in range(2) for name, sizes in LAYERS.items()}
    shapes = {"wte.weight": (50, WIDTH), "wpe.weight": (32, WIDTH)}
    for name, sizes in layers.items():
        shapes |= {f"{name}.weight": [WIDTH * size for size in sizes], f"{name}.bias": [WIDTH * sizes[-1]]}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return lambda: GPT2(weights, CONFIG, device)


def forward(model):
    return lambda tokens, places, start=0: model.logits(model.hidden(tokens, places, start))


def test_the_traced_optimised_and_lowered_graphs_give_the_eager_logits(device, make):
    function, places = forward(make()), indices(range(4), device)
    first, second = (indices(prompt, device) for prompt in PROMPTS)
    graph, before = opreg.trace(function, first, places), free_ranges(device)
    assert names(graph).count("ttnn.linear") == 9 and "ttnn.layer_norm(%" in str(graph)
    for each in (graph, graph.optimize(), graph.optimize().lower()):
        each.verify()
        assert bits(each(second, places)) == bits(function(second, places))
    assert free_ranges(device) == before


def test_compiled_decoding_keeps_the_cache_as_eager_decoding_does(make):
    eager, model = make(), make()
    compiled = opreg.compile(model)
    for tokens, start in [(PROMPTS[0], 0), ([7], 4), ([8], 5), (PROMPTS[1], 0), ([7], 4)]:
        assert bits(compiled(tokens, start)) == bits(eager(tokens, start))
    assert bits(model.caches) == bits(eager.caches)


def test_a_captured_forward_pass_takes_new_tokens(device, make):
    function, tokens, places = forward(make()), indices(PROMPTS[0], device), indices(range(4), device)
    function(tokens, places)
    trace = ttnn.begin_trace_capture(device)
    logits = function(tokens, places)
    ttnn.end_trace_capture(device, trace)
    for prompt in reversed(PROMPTS):
        ttnn.copy_host_to_device_tensor(ttnn.from_device(indices(prompt, device)), tokens)
        ttnn.execute_trace(device, trace, blocking=False)
        assert bits(logits) == bits(function(indices(prompt, device), places))
