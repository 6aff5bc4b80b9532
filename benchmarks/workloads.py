"""The sizes and the seeded weights that both sides of the benchmark use."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

CHAIN = 10_000  # ops in a chain
BLOCK = (1024, 3072)
TOKENS, DECODED = 128, 32
WIDTH, HEADS, LAYERS = 768, 12, 12
GPT2 = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": 1024, "layer_norm_epsilon": 1e-5}
PROMPT = np.random.default_rng(0).integers(0, 50257, TOKENS + DECODED).tolist()


class Work(NamedTuple):
    """`run` does `units` of work and waits for it; `values` turns what it returns into an array, to be checked."""

    run: Callable[[], Any]
    values: Callable[[Any], np.ndarray]
    units: int = 1


def normal(name: str, *shape: int, scale: float = 1.0) -> np.ndarray:
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    values *= scale
    return values


def chain_operands() -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, so that both sides round alike however long the chain is."""
    return np.rint(normal("start", 32, 32, scale=4)), np.rint(normal("step", 32, 32))


class Weights(Mapping[str, np.ndarray]):
    """A 124M-parameter GPT-2, each weight drawn when it is asked for. Its blocks also have BERT-base's sizes."""

    def __init__(self) -> None:
        block = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
        layers = {f"h.{i}.{name}": [WIDTH * n for n in sizes] for i in range(LAYERS) for name, sizes in block.items()}
        layers |= {name: [WIDTH] for name in ["ln_f", *(f"h.{i}.ln_{n}" for i in range(LAYERS) for n in (1, 2))]}
        self.shapes = {"wte.weight": [50257, WIDTH], "wpe.weight": [1024, WIDTH]}
        for name, shape in layers.items():
            self.shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}

    def __getitem__(self, name: str) -> np.ndarray:
        values = normal(name, *self.shapes[name], scale=0.02)
        return values + 1 if "ln_" in name and name.endswith("weight") else values

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)
