"""Does an 8B-parameter Llama fit? opreg run --no-compute [--mesh 1x8] [--report plan.html] examples/plan_llama.py.

Without --no-compute it also runs, on random weights, in about 10 GB of host memory.
"""

import argparse
import math
import time

import ttnn
from checkpoint import generate
from llama import Llama, open_mesh, shapes_of
from weights import loading, random_weights

CONFIG = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Plan the memory of an 8B-parameter Llama.")
    parser.add_argument("--dtype", default="bfloat8_b", choices=["bfloat16", "bfloat8_b", "bfloat4_b"])
    parser.add_argument("--context", type=int, default=8192, help="tokens in the KV cache, and in a planned prompt")
    options = parser.parse_args()

    shapes, mesh, dtype = shapes_of(CONFIG), open_mesh(CONFIG), getattr(ttnn, options.dtype)
    if ttnn.CONFIG.compute:
        with loading(random_weights(shapes)) as weights:
            model = Llama(weights, CONFIG, mesh, options.context, dtype)
        times = [time.perf_counter() for _ in generate(model, range(16), 10)]
        print(f"After a prompt of 16 tokens, it decodes one in {(times[-1] - times[1]) / 8:.2f} s.")
    else:
        model = Llama(random_weights(shapes), CONFIG, mesh, options.context, dtype)
        model([0] * (options.context - 1))
        model([0], options.context - 1)

    mesh.clear_program_cache()  # which holds the tables of some reshapes
    dram = ttnn.get_memory_view(mesh, ttnn.BufferType.DRAM)
    used, size = (
        each * dram.num_banks / 2**30 for each in (dram.total_bytes_allocated_per_bank, dram.total_bytes_per_bank)
    )
    parameters = sum(map(math.prod, shapes.values()))
    print(f"{parameters / 1e9:.2f}B parameters in {options.dtype} and {options.context} tokens fit on {mesh}:")
    print(f"weights and KV cache take {used:.2f} of each device's {size:.2f} GiB of DRAM")
    ttnn.close_mesh_device(mesh)


if __name__ == "__main__":
    main()
