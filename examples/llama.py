"""A Llama-style decoder with a KV cache and bfloat8_b weights: opreg run examples/llama.py "a question".

On a mesh (--mesh 1x3) each device takes some of the heads and a part of each MLP.
"""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ttnn
from checkpoint import Checkpoint, generate, indices, stream
from weights import loading

# Each weight, and the dimension of its [in, out] matrix that is divided among the devices.
LINEAR = {
    "self_attn.q": 1,
    "self_attn.k": 1,
    "self_attn.v": 1,
    "self_attn.o": 0,
    "mlp.gate": 1,
    "mlp.up": 1,
    "mlp.down": 0,
}


class Llama:
    """The model on a mesh, with `context` tokens for each user. `weights` and `config` have Hugging Face's names."""

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        config: Mapping[str, Any],
        mesh: ttnn.MeshDevice,
        context: int,
        dtype: ttnn.DataType = ttnn.bfloat8_b,
        users: int = 1,
    ) -> None:
        def put(values: np.ndarray, layout: ttnn.Layout = ttnn.TILE_LAYOUT) -> ttnn.Tensor:
            return ttnn.from_torch(np.atleast_2d(values), ttnn.bfloat16, layout=layout, device=mesh)

        def matrix(name: str, dim: int) -> ttnn.Tensor:
            mapper = ttnn.ShardTensorToMesh(mesh, dim=dim)
            return ttnn.from_torch(weights[name].T, dtype, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)

        def block(prefix: str) -> dict[str, ttnn.Tensor]:
            norms = {name: put(weights[f"{prefix}.{name}_layernorm.weight"]) for name in ("input", "post_attention")}
            return norms | {name: matrix(f"{prefix}.{name}_proj.weight", dim) for name, dim in LINEAR.items()}

        self.mesh, self.epsilon = mesh, config["rms_norm_eps"]
        self.head_size = config["hidden_size"] // config["num_attention_heads"]
        self.words = put(weights["model.embed_tokens.weight"], ttnn.ROW_MAJOR_LAYOUT)
        self.blocks = [block(f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
        self.final_norm = put(weights["model.norm.weight"])
        self.output = matrix("lm_head.weight" if "lm_head.weight" in weights else "model.embed_tokens.weight", 1)

        theta = config.get("rope_parameters", config)["rope_theta"]
        angles = np.outer(range(context), theta ** -np.linspace(0, 1, self.head_size // 2, endpoint=False))
        self.cos = put(np.hstack([np.cos(angles), np.cos(angles)]), ttnn.ROW_MAJOR_LAYOUT)
        self.sin = put(np.hstack([-np.sin(angles), np.sin(angles)]), ttnn.ROW_MAJOR_LAYOUT)
        heads = config["num_key_value_heads"] // mesh.get_num_devices()
        cache = [users, heads, -(-context // 32) * 32, self.head_size]
        self.caches = [[ttnn.zeros(cache, ttnn.bfloat16, ttnn.TILE_LAYOUT, mesh) for _ in "kv"] for _ in self.blocks]

    def __call__(self, tokens: Sequence[int], start: int = 0, user: int = 0) -> ttnn.Tensor:
        """The logits that follow a user's whole prompt, or those that follow each user's token at position `start`."""
        x = ttnn.embedding(indices(tokens, self.mesh), self.words, layout=ttnn.TILE_LAYOUT)
        places = indices([start] * len(tokens) if start else range(len(tokens)), self.mesh)
        turn = [ttnn.embedding(places, table, layout=ttnn.TILE_LAYOUT) for table in (self.cos, self.sin)]
        for block, cache in zip(self.blocks, self.caches, strict=True):
            normed = ttnn.rms_norm(x, weight=block["input"], epsilon=self.epsilon)
            x = x + self.summed(self.attend(normed, block, cache, turn, start, user) @ block["self_attn.o"])
            normed = ttnn.rms_norm(x, weight=block["post_attention"], epsilon=self.epsilon)
            gated = ttnn.silu(normed @ block["mlp.gate"]) * (normed @ block["mlp.up"])
            x = x + self.summed(gated @ block["mlp.down"])
        logits = ttnn.rms_norm(x if start else x[:, -1:, :], weight=self.final_norm, epsilon=self.epsilon) @ self.output
        return logits if self.mesh.get_num_devices() == 1 else ttnn.all_gather(logits, dim=-1)

    def attend(
        self,
        x: ttnn.Tensor,
        block: Mapping[str, ttnn.Tensor],
        cache: Sequence[ttnn.Tensor],
        turn: Sequence[ttnn.Tensor],
        start: int,
        user: int,
    ) -> ttnn.Tensor:
        keys, values = cache
        heads = [1, x.shape[1], -1, self.head_size]
        q, k, v = (ttnn.transpose(ttnn.reshape(x @ block[f"self_attn.{name}"], heads), 1, 2) for name in "qkv")
        q, k = self.rotated(q, *turn), self.rotated(k, *turn)
        if start == 0:
            ttnn.fill_cache(keys, k, user)
            ttnn.fill_cache(values, v, user)
            attended = ttnn.transformer.scaled_dot_product_attention(q, k, v, is_causal=True)
            return ttnn.transformer.concatenate_heads(attended)
        ttnn.update_cache(keys, k, start)
        ttnn.update_cache(values, v, start)
        q = ttnn.transpose(q, 1, 2)
        attended = ttnn.transformer.scaled_dot_product_attention_decode(q, keys, values, cur_pos=[start] * x.shape[1])
        return ttnn.reshape(attended, [1, x.shape[1], -1])

    def rotated(self, x: ttnn.Tensor, cos: ttnn.Tensor, sin: ttnn.Tensor) -> ttnn.Tensor:
        half = self.head_size // 2
        return x * cos + ttnn.concat([x[..., half:], x[..., :half]], dim=-1) * sin

    def summed(self, part: ttnn.Tensor) -> ttnn.Tensor:
        return part if self.mesh.get_num_devices() == 1 else ttnn.all_reduce(part)


def shapes_of(config: Mapping[str, Any]) -> dict[str, list[int]]:
    """The shape of each weight of a checkpoint."""
    width, wide, words = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    matrices = [width, width], [keys, width], [keys, width], [width, width], [wide, width], [wide, width], [width, wide]
    layer = {f"{name}_proj": shape for name, shape in zip(LINEAR, matrices, strict=True)}
    layer |= {"input_layernorm": [width], "post_attention_layernorm": [width]}
    shapes = {"model.embed_tokens": [words, width], "model.norm": [width], "lm_head": [words, width]}
    shapes |= {f"model.layers.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def open_mesh(config: Mapping[str, Any]) -> ttnn.MeshDevice:
    """All the machine's devices, in one row."""
    count = ttnn.get_num_devices()
    if config["num_key_value_heads"] % count:
        raise SystemExit(f"{config['num_key_value_heads']} key heads cannot be shared among {count} devices")
    if count > 1:
        ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    return ttnn.open_mesh_device(ttnn.MeshShape(1, count))


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a question with a small Llama-style model.")
    parser.add_argument("question")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hugging Face name, or a folder"
    )
    parser.add_argument("--tokens", type=int, default=60, help="the most to generate")
    options = parser.parse_args()

    weights = Checkpoint(options.model)
    config, tokenizer = weights.config, weights.tokenizer()
    if config.get("model_type") != "llama" or config.get("rope_scaling"):
        parser.error(f"{options.model} is not a llama model with unscaled rotary embeddings")
    prompt = tokenizer.encode(f"<|im_start|>user\n{options.question}<|im_end|>\n<|im_start|>assistant\n").ids
    mesh = open_mesh(config)
    with loading(weights) as shown:
        model = Llama(shown, config, mesh, context=len(prompt) + options.tokens)
    stream(generate(model, prompt, options.tokens, config["eos_token_id"]), tokenizer)
    ttnn.close_mesh_device(mesh)


if __name__ == "__main__":
    main()
