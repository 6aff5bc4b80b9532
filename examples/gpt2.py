"""GPT-2 in plain TT-NN code, with a KV cache: opreg run examples/gpt2.py "a prompt"."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ttnn
from checkpoint import Checkpoint, generate, indices, stream
from weights import loading


class GPT2:
    """The model on a device. `weights` and `config` have Hugging Face's names."""

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        config: Mapping[str, Any],
        device: ttnn.MeshDevice,
        dtype: ttnn.DataType = ttnn.bfloat16,
        fidelity: ttnn.MathFidelity | None = None,
    ) -> None:
        prefix = "transformer." if "transformer.wte.weight" in weights else ""

        def put(name: str, dtype: ttnn.DataType = ttnn.bfloat16, layout: ttnn.Layout = ttnn.TILE_LAYOUT) -> ttnn.Tensor:
            return ttnn.from_torch(np.atleast_2d(weights[prefix + name]), dtype, layout=layout, device=device)

        def layer(name: str) -> tuple[ttnn.Tensor, ttnn.Tensor]:
            return put(f"{name}.weight", ttnn.bfloat16 if "ln_" in name else dtype), put(f"{name}.bias")

        self.device, self.heads, self.epsilon = device, config["n_head"], config["layer_norm_epsilon"]
        self.compute = fidelity and ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity)
        self.words, self.places = (put(f"{name}.weight", layout=ttnn.ROW_MAJOR_LAYOUT) for name in ("wte", "wpe"))
        self.output = ttnn.to_layout(self.words, ttnn.TILE_LAYOUT, dtype)  # the output layer is tied to the embedding
        parts = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
        self.blocks = [{part: layer(f"h.{i}.{part}") for part in parts} for i in range(config["n_layer"])]
        self.final_norm = layer("ln_f")
        cache = [1, self.heads, config["n_positions"], config["n_embd"] // self.heads]
        self.caches = [[ttnn.zeros(cache, ttnn.bfloat16, ttnn.TILE_LAYOUT, device) for _ in "kv"] for _ in self.blocks]

    def __call__(self, tokens: Sequence[int], start: int = 0) -> ttnn.Tensor:
        """The logits that follow a whole prompt, or one more token at position `start`."""
        places = range(start, start + len(tokens))
        x = self.hidden(indices(tokens, self.device), indices(places, self.device), start)
        return self.logits(x[:, -1:, :])

    def hidden(self, tokens: ttnn.Tensor, places: ttnn.Tensor, start: int = 0) -> ttnn.Tensor:
        x = ttnn.add(
            ttnn.embedding(tokens, self.words, layout=ttnn.TILE_LAYOUT),
            ttnn.embedding(places, self.places, layout=ttnn.TILE_LAYOUT),
        )
        for block, cache in zip(self.blocks, self.caches, strict=True):
            qkv = self.linear(self.norm(x, block["ln_1"]), block["attn.c_attn"])
            x = ttnn.add(x, self.linear(self.attend(qkv, cache, start), block["attn.c_proj"]))
            wide = self.linear(self.norm(x, block["ln_2"]), block["mlp.c_fc"])
            x = ttnn.add(x, self.linear(ttnn.gelu(wide, fast_and_approximate_mode=True), block["mlp.c_proj"]))
        return x

    def logits(self, x: ttnn.Tensor) -> ttnn.Tensor:
        # They lie around -80, where bfloat16's steps of 0.5 would tie the likeliest tokens.
        x = self.norm(x, self.final_norm)
        return ttnn.linear(x, self.output, transpose_b=True, dtype=ttnn.float32, compute_kernel_config=self.compute)

    def attend(self, qkv: ttnn.Tensor, cache: Sequence[ttnn.Tensor], start: int) -> ttnn.Tensor:
        keys, values = cache
        q, k, v = ttnn.transformer.split_query_key_value_and_split_heads(qkv, num_heads=self.heads, transpose_key=False)
        if start == 0:
            ttnn.fill_cache(keys, k, 0)
            ttnn.fill_cache(values, v, 0)
            attended = ttnn.transformer.scaled_dot_product_attention(q, k, v, is_causal=True)
            return ttnn.transformer.concatenate_heads(attended)
        ttnn.update_cache(keys, k, start)
        ttnn.update_cache(values, v, start)
        q = ttnn.transpose(q, 1, 2)
        attended = ttnn.transformer.scaled_dot_product_attention_decode(q, keys, values, cur_pos=[start])
        return ttnn.reshape(attended, [1, 1, -1])

    def linear(self, x: ttnn.Tensor, layer: tuple[ttnn.Tensor, ttnn.Tensor]) -> ttnn.Tensor:
        return ttnn.linear(x, layer[0], bias=layer[1], compute_kernel_config=self.compute)

    def norm(self, x: ttnn.Tensor, layer: tuple[ttnn.Tensor, ttnn.Tensor]) -> ttnn.Tensor:
        return ttnn.layer_norm(x, weight=layer[0], bias=layer[1], epsilon=self.epsilon)


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a prompt with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a Hugging Face name, or a folder")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate")
    options = parser.parse_args()

    weights = Checkpoint(options.model)
    config, tokenizer = weights.config, weights.tokenizer()
    if config.get("model_type") != "gpt2":
        parser.error(f"{options.model} is a {config.get('model_type')} model, not a gpt2 one")
    prompt = tokenizer.encode(options.prompt).ids or [config["bos_token_id"]]
    if len(prompt) + options.tokens > config["n_positions"]:
        parser.error(f"{len(prompt)} tokens of prompt and {options.tokens} more exceed {config['n_positions']}")

    device = ttnn.open_device(device_id=0)
    with loading(weights) as shown:
        model = GPT2(shown, config, device)
    print(options.prompt, end="", flush=True)
    stream(generate(model, prompt, options.tokens, config["eos_token_id"]), tokenizer)
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
