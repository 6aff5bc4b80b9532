"""The sizes and the seeded weights that every side of the benchmark uses."""

import resource
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from weights import Weights, random_weights

import opreg

CHAIN = 10_000  # ops in a chain
BLOCK = (1024, 3072)
TOKENS, DECODED = 128, 32
WIDTH, HEADS, LAYERS = 768, 12, 12
GPT2 = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": 1024, "layer_norm_epsilon": 1e-5}
LLAMA = {  # the sizes of Llama 3.2 1B
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}
LLAMA_PROMPT, LLAMA_DECODED, USERS = 32, 4, 32
PROMPT = np.random.default_rng(0).integers(0, 50257, TOKENS + DECODED).tolist()


class Work(NamedTuple):
    """`run` does `units` of work and waits for it; `values` turns what it returns into an array, to be checked."""

    run: Callable[[], Any]
    values: Callable[[Any], np.ndarray]
    units: int = 1
    resident: int = 0  # bytes that the process held before the work, and that a memory figure leaves out


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def normal(name: str, *shape: int, scale: float = 1.0) -> np.ndarray:
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    values *= scale
    return values


def chain_operands() -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, so that both sides round alike however long the chain is."""
    return np.rint(normal("start", 32, 32, scale=4)), np.rint(normal("step", 32, 32))


def gpt2_weights() -> Weights:
    """A 124M-parameter GPT-2, each weight drawn when it is asked for. Its blocks also have BERT-base's sizes."""
    block = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    layers = {f"h.{i}.{name}": [WIDTH * n for n in sizes] for i in range(LAYERS) for name, sizes in block.items()}
    layers |= {name: [WIDTH] for name in ["ln_f", *(f"h.{i}.ln_{n}" for i in range(LAYERS) for n in (1, 2))]}
    shapes = {"wte.weight": [50257, WIDTH], "wpe.weight": [1024, WIDTH]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}

    def read(name: str) -> np.ndarray:
        values = normal(name, *shapes[name], scale=0.02)
        return values + 1 if "ln_" in name and name.endswith("weight") else values

    return Weights(shapes.keys(), read)


def llama_weights(config: dict[str, Any] = LLAMA) -> Weights:
    opreg.install()  # the example imports ttnn
    from llama import shapes_of

    return random_weights(shapes_of(config))


def linear_weights() -> Weights:
    """369 million weights, as [outputs, inputs]."""
    return random_weights({str(i): [2048, 8192] if i % 2 else [8192, 2048] for i in range(22)})
