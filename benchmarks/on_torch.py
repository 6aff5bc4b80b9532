"""The peers: PyTorch eager, written with its fused functions and no framework around them."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional
from workloads import (
    BLOCK,
    CHAIN,
    DECODED,
    HEADS,
    LAYERS,
    LLAMA,
    PROMPT,
    TOKENS,
    USERS,
    WIDTH,
    Work,
    chain_operands,
    gpt2_weights,
    linear_weights,
    llama_weights,
    normal,
)

import opreg

torch.set_grad_enabled(False)


@torch.library.custom_op("benchmark::plus", mutates_args=())
def plus(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b


@torch.library.custom_op("benchmark::plus_and_minus", mutates_args=())
def plus_and_minus(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return a + b, a.new_empty(0)  # a custom op cannot return None


def _values(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().numpy()


def _chain(step: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> Work:
    start, addend = (torch.from_numpy(each).bfloat16() for each in chain_operands())

    def run() -> torch.Tensor:
        x = start
        for _ in range(CHAIN):
            x = step(x, addend)
        return x

    return Work(run, _values, CHAIN)


def add_chain(dtype: torch.dtype) -> Work:
    return _chain(plus)


user_chain = add_chain


def auto_chain(dtype: torch.dtype) -> Work:
    return _chain(lambda a, b: plus_and_minus(a, b)[0])


def block(dtype: torch.dtype, name: str) -> Work:
    x, y = (torch.from_numpy(normal(each, *BLOCK)).to(dtype) for each in "xy")
    weight, bias = y[0], y[1]
    chances, aten = x.softmax(-1), torch.ops.aten
    run = {
        "add": lambda: x + y,
        "gelu": lambda: functional.gelu(x),
        "silu": lambda: functional.silu(x),
        "softmax": lambda: x.softmax(-1),
        "layer_norm": lambda: functional.layer_norm(x, BLOCK[1:], weight, bias),
        "sum of rows": lambda: x.sum(-1, keepdim=True),
        "mean of columns": lambda: x.mean(0, keepdim=True),
        "max of rows": lambda: x.amax(-1, keepdim=True),
        "var of rows": lambda: x.var(-1, keepdim=True),
        "gelu_bw": lambda: aten.gelu_backward(y, x),
        "silu_bw": lambda: aten.silu_backward(y, x),
        "mul_bw": lambda: (y * y, y * x)[1],
        "softmax_backward": lambda: aten._softmax_backward_data(y, chances, 1, dtype),
    }
    return Work(run.get(name) or getattr(x, name), _values)


def linears(dtype: torch.dtype) -> Work:
    weights = [torch.tensor(each, dtype=dtype) for each in linear_weights().values()]
    inputs = {width: torch.tensor(normal("x", 1, width), dtype=dtype) for width in (2048, 8192)}
    return Work(
        lambda: [functional.linear(inputs[weight.shape[1]], weight) for weight in weights],
        lambda results: _values(torch.hstack(results)),
    )


def llama_users(dtype: torch.dtype) -> Work:
    weights = {name: torch.tensor(values, dtype=dtype) for name, values in llama_weights().items()}
    width, groups, layers = LLAMA["hidden_size"], LLAMA["num_key_value_heads"], LLAMA["num_hidden_layers"]
    size = width // LLAMA["num_attention_heads"]
    caches = torch.zeros(layers, 2, USERS, groups, TOKENS + 1, size, dtype=dtype)
    angles = TOKENS * LLAMA["rope_theta"] ** -(torch.arange(size // 2) / (size // 2))
    cos, sin = torch.cat([angles.cos()] * 2).to(dtype), torch.cat([-angles.sin(), angles.sin()]).to(dtype)

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"])

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.rms_norm(x, [width], weights[f"{name}.weight"], LLAMA["rms_norm_eps"])

    def run() -> torch.Tensor:
        x = weights["model.embed_tokens.weight"][PROMPT[:USERS]]
        for i, (keys, values) in enumerate(caches):
            layer = f"model.layers.{i}"
            normed = norm(x, f"{layer}.input_layernorm")
            q, k, v = (linear(normed, f"{layer}.self_attn.{each}_proj").view(USERS, -1, size) for each in "qkv")
            q, k = (each * cos + each.roll(size // 2, -1) * sin for each in (q, k))
            keys[:, :, TOKENS], values[:, :, TOKENS] = k, v
            attended = functional.scaled_dot_product_attention(q.view(USERS, groups, -1, size), keys, values)
            x = x + linear(attended.reshape(USERS, width), f"{layer}.self_attn.o_proj")
            normed = norm(x, f"{layer}.post_attention_layernorm")
            gated = functional.silu(linear(normed, f"{layer}.mlp.gate_proj")) * linear(normed, f"{layer}.mlp.up_proj")
            x = x + linear(gated, f"{layer}.mlp.down_proj")
        return linear(norm(x, "model.norm"), "lm_head")[None]

    return Work(run, _values)


class _Transformer:
    def __init__(self, dtype: torch.dtype, prefix: str = "") -> None:
        source = gpt2_weights()
        self.weights = {name: torch.from_numpy(source[name]).to(dtype) for name in source if name.startswith(prefix)}
        for name, weight in self.weights.items():
            if name.startswith("h.") and weight.ndim == 2:
                self.weights[name] = weight.T.contiguous()  # as torch.nn.Linear holds it
        self.caches = torch.empty(LAYERS, 2, 1, HEADS, 1024, WIDTH // HEADS, dtype=dtype)

    def linear(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(x, [WIDTH], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def heads(self, x: torch.Tensor, layer: int) -> torch.Tensor:
        return self.linear(x, f"h.{layer}.attn.c_attn").unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

    def joined(self, attended: torch.Tensor, layer: int) -> torch.Tensor:
        return self.linear(attended.transpose(1, 2).flatten(2), f"h.{layer}.attn.c_proj")

    def mlp(self, x: torch.Tensor, layer: int) -> torch.Tensor:
        return self.linear(functional.gelu(self.linear(x, f"h.{layer}.mlp.c_fc")), f"h.{layer}.mlp.c_proj")

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        for i in range(LAYERS):
            attended = functional.scaled_dot_product_attention(*self.heads(x, i))
            x = self.norm(x + self.joined(attended, i), f"h.{i}.ln_1")
            x = self.norm(x + self.mlp(x, i), f"h.{i}.ln_2")
        return x

    def hidden(self, tokens: list[int], start: int = 0) -> torch.Tensor:
        end = start + len(tokens)
        x = (self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][start:end])[None]
        for i, cache in enumerate(self.caches):
            qkv = self.heads(self.norm(x, f"h.{i}.ln_1"), i)
            cache[..., start:end, :] = qkv[1:]
            attended = functional.scaled_dot_product_attention(qkv[0], *cache[..., :end, :], is_causal=start == 0)
            x = x + self.joined(attended, i)
            x = x + self.mlp(self.norm(x, f"h.{i}.ln_2"), i)
        return x

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(self.norm(x, "ln_f"), self.weights["wte.weight"])


def bert(dtype: torch.dtype, batch: int) -> Work:
    model, x = _Transformer(dtype, "h."), torch.from_numpy(normal("x", batch, TOKENS, WIDTH)).to(dtype)
    return Work(lambda: model.encode(x), _values)


def gpt2_forward(dtype: torch.dtype) -> Work:
    model = _Transformer(dtype)
    return Work(lambda: model.logits(model.hidden(PROMPT[:TOKENS])), _values)


def gpt2_decode(dtype: torch.dtype) -> Work:
    model = _Transformer(dtype)
    model.hidden(PROMPT[:TOKENS])

    def run() -> torch.Tensor:
        for place in range(TOKENS, TOKENS + DECODED):
            logits = model.logits(model.hidden([PROMPT[place]], place))
        return logits

    return Work(run, _values, DECODED)


def resnet18(dtype: torch.dtype) -> Work:
    opreg.install()
    from resnet18 import BLOCKS, random_weights

    weights = {name: torch.from_numpy(values).to(dtype) for name, values in random_weights().items()}
    image = torch.from_numpy(normal("image", 1, 3, 224, 224)).to(dtype)

    def conv(x: torch.Tensor, name: str, norm: str, stride: int = 1) -> torch.Tensor:
        weight = weights[f"{name}.weight"]
        x = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        return functional.batch_norm(
            x, *(weights[f"{norm}.{each}"] for each in ("running_mean", "running_var", "weight", "bias"))
        )

    def run() -> torch.Tensor:
        x = functional.max_pool2d(conv(image, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for name in BLOCKS:
            shrinks = f"{name}.downsample.0.weight" in weights
            y = conv(conv(x, f"{name}.conv1", f"{name}.bn1", 1 + shrinks).relu_(), f"{name}.conv2", f"{name}.bn2")
            x = y.add_(conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x).relu_()
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

    return Work(run, _values)
