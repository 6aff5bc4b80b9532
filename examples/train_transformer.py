"""Train a small transformer to continue runs of numbers, with `opreg.value_and_grad` inside `opreg.compile`.

    opreg run examples/train_transformer.py                                       # 60 steps
    opreg run --no-compute --report step.html examples/train_transformer.py 1     # the memory of one step

The weights and Adam's state are float32, and the model computes in bfloat16.
"""

import sys

import numpy as np
import ttnn

import opreg

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, TOKENS = 64, 64, 2, 2, 8, 32
RATE, BETA1, BETA2, EPSILON = 3e-3, 0.9, 0.99, 1e-8


def initial_weights():
    random = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, WIDTH), "places": (TOKENS, WIDTH), "head": (WIDTH, VOCABULARY)}
    weights = {"final_norm": np.ones((1, WIDTH))}
    for layer in range(LAYERS):
        shapes |= {f"qkv{layer}": (WIDTH, 3 * WIDTH), f"mix{layer}": (WIDTH, WIDTH)}
        shapes |= {f"up{layer}": (WIDTH, 4 * WIDTH), f"down{layer}": (4 * WIDTH, WIDTH)}
        weights |= {f"{name}{layer}": np.ones((1, WIDTH)) for name in ("attention_norm", "mlp_norm")}
        weights[f"up_bias{layer}"] = np.zeros((1, 4 * WIDTH))
    return weights | {name: random.standard_normal(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}


def batches(count):
    """Tokens, and the one after each. A row counts up from anywhere, in steps of 1 to 4."""
    random = np.random.default_rng(1)
    for _ in range(count):
        starts, steps = random.integers(VOCABULARY, size=(BATCH, 1)), random.integers(1, 5, (BATCH, 1))
        rows = (starts + steps * np.arange(TOKENS + 1)) % VOCABULARY
        yield rows[:, :-1], rows[:, 1:].ravel()


def loss_of(weights, tokens, targets):
    w = {name: ttnn.typecast(weight, ttnn.bfloat16) for name, weight in weights.items()}
    x = ttnn.embedding(tokens, w["words"]) + w["places"]
    for layer in range(LAYERS):
        fused = ttnn.layer_norm(x, weight=w[f"attention_norm{layer}"], epsilon=1e-5) @ w[f"qkv{layer}"]
        heads = ttnn.transformer.split_query_key_value_and_split_heads(fused, num_heads=HEADS, transpose_key=False)
        attended = ttnn.transformer.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + ttnn.transformer.concatenate_heads(attended) @ w[f"mix{layer}"]
        normed = ttnn.layer_norm(x, weight=w[f"mlp_norm{layer}"], epsilon=1e-5)
        x = x + ttnn.gelu(ttnn.linear(normed, w[f"up{layer}"], bias=w[f"up_bias{layer}"])) @ w[f"down{layer}"]
    logits = ttnn.rms_norm(x, weight=w["final_norm"], epsilon=1e-5) @ w["head"]
    chances = ttnn.moreh_logsoftmax(logits.reshape(-1, VOCABULARY), 1)
    return ttnn.mean(ttnn.typecast(ttnn.moreh_nll_loss(chances, targets, "none"), ttnn.float32))


@opreg.compile
def train_step(weights, moments, corrections, tokens, targets):
    """One step of Adam. Its `corrections` change at each step, so they are tensors: a new number would trace again."""
    loss, gradients = opreg.value_and_grad(loss_of)(weights, tokens, targets)
    moved, kept = {}, {}
    for name, gradient in gradients.items():
        mean = ttnn.lerp(gradient, moments[name][0], BETA1)
        square = ttnn.lerp(ttnn.square(gradient), moments[name][1], BETA2)
        moved[name] = weights[name] - mean / corrections[0] / (ttnn.sqrt(square / corrections[1]) + EPSILON) * RATE
        kept[name] = mean, square
    return loss, moved, kept


def train(device, steps):
    """Give the loss before each step."""

    def put(values, dtype=ttnn.float32, layout=ttnn.TILE_LAYOUT):
        return ttnn.from_torch(np.asarray(values), dtype, layout=layout, device=device)

    weights = {name: put(values) for name, values in initial_weights().items()}
    moments = {name: (ttnn.zeros_like(weight), ttnn.zeros_like(weight)) for name, weight in weights.items()}
    for step, (tokens, targets) in enumerate(batches(steps), 1):
        corrections = put([[1 - BETA1**step]]), put([[1 - BETA2**step]])
        batch = put(tokens, ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT), put(targets, ttnn.int32)
        loss, weights, moments = train_step(weights, moments, corrections, *batch)
        yield loss.item()


if __name__ == "__main__":
    device = ttnn.open_device(device_id=0)
    for step, loss in enumerate(train(device, int(sys.argv[1]) if sys.argv[1:] else 60)):
        print(f"step {step}: loss {loss:.4f}")
    ttnn.close_device(device)
