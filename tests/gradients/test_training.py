"""The example trains as PyTorch does."""

import numpy as np
import torch
import torch.nn.functional as F
import train_transformer as example


def loss_of(w, tokens, targets):
    x = w["words"][tokens] + w["places"]
    for layer in range(example.LAYERS):
        fused = (F.layer_norm(x, x.shape[-1:]) * w[f"attention_norm{layer}"]) @ w[f"qkv{layer}"]
        heads = fused.unflatten(-1, (3, example.HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2) @ w[f"mix{layer}"]
        normed = F.layer_norm(x, x.shape[-1:]) * w[f"mlp_norm{layer}"]
        x = x + F.gelu(normed @ w[f"up{layer}"] + w[f"up_bias{layer}"]) @ w[f"down{layer}"]
    logits = (F.rms_norm(x, x.shape[-1:], eps=1e-5) * w["final_norm"]) @ w["head"]
    return F.cross_entropy(logits.flatten(0, 1), targets)


def pytorch_losses(steps):
    weights = {name: torch.tensor(each).float().requires_grad_() for name, each in example.initial_weights().items()}
    adam = torch.optim.Adam(weights.values(), example.RATE, (example.BETA1, example.BETA2), example.EPSILON)
    for batch in example.batches(steps):
        adam.zero_grad()
        (loss := loss_of(weights, *map(torch.tensor, batch))).backward()
        adam.step()
        yield loss.item()


def test_the_loss_follows_pytorchs_at_every_step(device):
    losses = list(example.train(device, 20))
    np.testing.assert_allclose(losses, list(pytorch_losses(20)), rtol=0.01)
    assert losses[-1] < 0.75 * losses[0]
