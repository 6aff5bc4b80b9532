"""Does an 8B-parameter Llama fit? opreg run --no-compute [--mesh 1x8] [--report plan.html] examples/plan_llama.py."""

import argparse

import numpy as np
import ttnn
from llama import Llama, open_mesh

WIDTH, MLP, KEYS, WORDS, LAYERS = 4096, 14336, 1024, 128256, 32
CONFIG = {
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}
LAYER = {
    "input_layernorm": [WIDTH],
    "post_attention_layernorm": [WIDTH],
    "self_attn.q_proj": [WIDTH, WIDTH],
    "self_attn.k_proj": [KEYS, WIDTH],
    "self_attn.v_proj": [KEYS, WIDTH],
    "self_attn.o_proj": [WIDTH, WIDTH],
    "mlp.gate_proj": [MLP, WIDTH],
    "mlp.up_proj": [MLP, WIDTH],
    "mlp.down_proj": [WIDTH, MLP],
}
SHAPES = {"model.embed_tokens": [WORDS, WIDTH], "model.norm": [WIDTH], "lm_head": [WORDS, WIDTH]} | {
    f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in LAYER.items()
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Plan the memory of an 8B-parameter Llama.")
    parser.add_argument("--dtype", default="bfloat8_b", choices=["bfloat16", "bfloat8_b", "bfloat4_b"])
    parser.add_argument("--context", type=int, default=8192, help="tokens in the prompt and the KV cache")
    options = parser.parse_args()
    if ttnn.CONFIG.compute:
        parser.error("run this with `opreg run --no-compute`: the values would take 32 GB of host memory")

    weights = {f"{name}.weight": np.broadcast_to(np.float32(0), shape) for name, shape in SHAPES.items()}
    mesh = open_mesh(CONFIG)
    model = Llama(weights, CONFIG, mesh, options.context, getattr(ttnn, options.dtype))
    model([0] * (options.context - 1))
    model([0], options.context - 1)

    mesh.clear_program_cache()  # which holds the tables of some reshapes
    dram = ttnn.get_memory_view(mesh, ttnn.BufferType.DRAM)
    used, size = (
        each * dram.num_banks / 2**30 for each in (dram.total_bytes_allocated_per_bank, dram.total_bytes_per_bank)
    )
    parameters = sum(values.size for values in weights.values())
    print(f"{parameters / 1e9:.2f}B parameters in {options.dtype} and {options.context} tokens fit on {mesh}:")
    print(f"weights and KV cache take {used:.2f} of each device's {size:.2f} GiB of DRAM")
    ttnn.close_mesh_device(mesh)


if __name__ == "__main__":
    main()
