"""Ordinary JAX functions, each with the arguments to call it on."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

random = np.random.default_rng(0)


def f(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def i(limit, *shape, low=0, dtype=np.int32):
    return random.integers(low, limit, shape).astype(dtype)


def grad(function, argnums=0):
    """The gradient of a weighted sum of the results, so that no two cotangents are alike."""

    def loss(*args):
        y = function(*args)
        return (y * jnp.cos(jnp.arange(y.size)).reshape(y.shape)).sum()

    return jax.grad(loss, argnums)


def conv(x, w, strides=(1, 1), padding="SAME", **options):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options)


def max_pool(x, size=2, stride=2, padding="VALID"):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), padding)


def avg_pool(x, size=2, stride=2, padding="VALID"):
    return lax.reduce_window(x, 0.0, lax.add, (1, size, size, 1), (1, stride, stride, 1), padding) / size**2


def batch_norm(x, scale, bias):
    return (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5) * scale + bias


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[..., None], -1).mean()


def cnn(p, x):
    x = max_pool(nn.relu(batch_norm(conv(x, p["first"]), p["scale"], p["bias"])))
    x = avg_pool(nn.relu(conv(x, p["second"], (2, 2))))
    return x.reshape(len(x), -1) @ p["head"]


def rope(x, positions):
    angles = positions[:, None, None] * 100.0 ** -(jnp.arange(0, x.shape[-1], 2) / x.shape[-1])
    a, b = x[..., ::2], x[..., 1::2]
    turned = [a * jnp.cos(angles) - b * jnp.sin(angles), a * jnp.sin(angles) + b * jnp.cos(angles)]
    return jnp.stack(turned, -1).reshape(x.shape)


def transformer(p, tokens):
    x = p["embedding"][tokens] + p["positions"][: tokens.shape[1]]
    q, k, v = (each.reshape(*tokens.shape, 2, 4) for each in jnp.split(nn.standardize(x) @ p["qkv"], 3, -1))
    x = x + nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    return (x + nn.gelu(x @ p["up"]) @ p["up"].T) @ p["embedding"].T


def decode(p, cache, token, position):
    x = p["embedding"][token] + p["positions"][position]
    q, k, v = (each.reshape(-1, 1, 2, 4) for each in jnp.split(x @ p["qkv"], 3, -1))
    keys = lax.dynamic_update_slice(cache[0], rope(k, position[None]), (0, position, 0, 0))
    values = cache[1].at[:, position].set(v[:, 0])
    scores = jnp.einsum("bqhd,bkhd->bhqk", rope(q, position[None]), keys)
    weights = nn.softmax(jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -1e9))
    logits = jnp.einsum("bhqk,bkhd->bqhd", weights, values).reshape(x.shape) @ p["embedding"].T
    return logits.argmax(-1), (keys, values)


def generate(p, cache, token):
    def step(carry, position):
        token, cache = decode(p, carry[1], carry[0], position)
        return (token, cache), token

    return lax.scan(step, (token, cache), jnp.arange(3))[1]


def lstm(w, xs):
    def cell(state, x):
        keep, admit, new, show = jnp.split(jnp.concatenate([x, state[0]], -1) @ w, 4, -1)
        c = nn.sigmoid(keep) * state[1] + nn.sigmoid(admit) * jnp.tanh(new)
        return (h := nn.sigmoid(show) * jnp.tanh(c), c), h

    return lax.scan(cell, (jnp.zeros((2, 4)),) * 2, xs)[1]


def adam(w, m, v, step, x, labels):
    g = jax.grad(lambda w: cross_entropy(x @ w, labels))(w)
    g = g * jnp.minimum(1, 1 / jnp.linalg.norm(g))
    m, v, step = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2, step + 1
    return w - 1e-2 * (m / (1 - 0.9**step)) / (jnp.sqrt(v / (1 - 0.999**step)) + 1e-8), m, v, step


def experts(x, router, w):
    weights, chosen = lax.top_k(x @ router, 2)
    return jnp.einsum("tk,td,tkde->te", nn.softmax(weights), x, w[chosen])


def nucleus(logits):
    order = jnp.argsort(-logits)
    dropped = jnp.cumsum(nn.softmax(jnp.take_along_axis(logits, order, -1)), -1) > 0.8
    return jnp.where(jnp.take_along_axis(dropped, jnp.argsort(order), -1), -jnp.inf, logits)


def dropout(key, x):
    return jnp.where(jax.random.bernoulli(key, 0.75, x.shape), x / 0.75, 0)


CNN = {"first": f(3, 3, 2, 4), "scale": f(4), "bias": f(4), "second": f(3, 3, 4, 6), "head": f(6, 5)}
GPT = {"embedding": f(11, 8), "positions": f(6, 8), "qkv": f(8, 24), "up": f(8, 12)}
IMAGES, CACHE, TOKENS = f(2, 8, 8, 2), (f(2, 6, 2, 4), f(2, 6, 2, 4)), i(11, 2, 5)
LARGE = i(2**31, 3, 7, low=-(2**31))

PROGRAMS = {
    # Convolutions and pools
    "cnn": (cnn, CNN, IMAGES),
    "cnn gradient": (jax.value_and_grad(lambda p, x, y: cross_entropy(cnn(p, x), y)), CNN, IMAGES, i(5, 2)),
    "conv nchw": (lambda x, w: lax.conv(x, w, (1, 1), "VALID"), f(2, 3, 6, 7), f(4, 3, 3, 2)),
    "conv strided gradient": (grad(lambda x, w: conv(x, w, (2, 3)), (0, 1)), IMAGES, f(3, 3, 2, 4)),
    "conv dilated gradient": (grad(lambda x, w: conv(x, w, rhs_dilation=(2, 3)), (0, 1)), IMAGES, f(3, 2, 2, 3)),
    "conv depthwise": (lambda x, w: conv(x, w, feature_group_count=2), IMAGES, f(3, 3, 1, 4)),
    "conv depthwise gradient": (grad(lambda x, w: conv(x, w, feature_group_count=2), 1), IMAGES, f(3, 3, 1, 2)),
    "conv grouped gradient": (
        grad(lambda x, w: conv(x, w, feature_group_count=2), (0, 1)),
        f(2, 5, 5, 4),
        f(3, 3, 2, 6),
    ),
    "conv transposed": (lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"), f(1, 4, 4, 3), f(3, 3, 3, 2)),
    "conv transposed gradient": (
        grad(lambda x, w: lax.conv_transpose(x, w, (2, 2), "VALID"), (0, 1)),
        f(1, 3, 3, 2),
        f(2, 2, 2, 3),
    ),
    "conv causal 1d": (lambda x, w: lax.conv_general_dilated(x, w, (1,), [(2, 0)]), f(2, 3, 9), f(4, 3, 3)),
    "conv 3d": (lambda x, w: lax.conv(x, w, (1, 2, 1), "SAME"), f(1, 2, 4, 5, 4), f(3, 2, 2, 3, 2)),
    "convolve": (lambda a, b: jnp.convolve(a, b), f(9), f(4)),
    "max pool overlapping gradient": (grad(lambda x: max_pool(x, 3, 2, "SAME")), IMAGES),
    "max pool of ties gradient": (grad(max_pool), IMAGES.round()),
    "avg pool gradient": (grad(lambda x: avg_pool(x, 3, 2, "SAME")), IMAGES),
    "batch norm gradient": (grad(batch_norm, (0, 1, 2)), IMAGES, f(2), f(2)),
    "resize": (lambda x: [jax.image.resize(x, (2, 12, 12, 2), how) for how in ("nearest", "bilinear")], IMAGES),
    # Transformers, losses and optimisers
    "transformer": (transformer, GPT, TOKENS),
    "transformer gradient": (jax.grad(lambda p, t: cross_entropy(transformer(p, t[:, :-1]), t[:, 1:])), GPT, TOKENS),
    "decode": (decode, GPT, CACHE, i(11, 2), np.int32(3)),
    "generate": (generate, GPT, CACHE, i(11, 2)),
    "cache by user": (
        jax.vmap(lambda c, x, at: lax.dynamic_update_slice(c, x, (at, 0))),
        f(3, 6, 4),
        f(3, 2, 4),
        i(7, 3),
    ),
    "rope gradient": (grad(rope), f(2, 5, 2, 4), np.arange(5, dtype=np.int32)),
    "embedding gradient": (grad(lambda table, ids: jnp.take(table, ids, 0)), f(11, 8), TOKENS),
    "cross entropy": (jax.value_and_grad(cross_entropy), f(6, 10), i(10, 6)),
    "cross entropy by index": (
        jax.value_and_grad(lambda x, y: (nn.logsumexp(x, 1) - x[jnp.arange(6), y]).mean()),
        f(6, 10),
        i(10, 6),
    ),
    "cross entropy one hot": (lambda x, y: -(nn.one_hot(y, 10) * nn.log_softmax(x)).sum(-1), f(6, 10), i(10, 6)),
    "binary cross entropy": (
        jax.value_and_grad(lambda x, y: -jnp.where(y, nn.log_sigmoid(x), nn.log_sigmoid(-x)).mean()),
        f(9),
        f(9) > 0,
    ),
    "accuracy": (lambda x, y: (x.argmax(-1) == y).mean(), f(20, 3), i(3, 20)),
    "adam": (adam, f(4, 3), f(4, 3), f(4, 3) ** 2, np.int32(4), f(6, 4), i(3, 6)),
    "experts": (experts, f(5, 4), f(4, 6), f(6, 4, 3)),
    "experts gradient": (grad(experts, (0, 1, 2)), f(5, 4), f(4, 6), f(6, 4, 3)),
    "nucleus": (nucleus, f(3, 9) * 3),
    "dropout": (dropout, np.array([1, 2], np.uint32), f(4, 6)),
    "rematerialised": (grad(jax.checkpoint(lambda x, w: jnp.tanh(x @ w))), f(3, 4), f(4, 5)),
    # Loops and branches
    "lstm": (lstm, f(7, 16), f(3, 2, 3)),
    "lstm gradient": (grad(lstm), f(7, 16), f(3, 2, 3)),
    "scan over layers": (lambda x, ws: lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, ws)[0], f(2, 4), f(3, 4, 4)),
    "scan reversed": (lambda r: lax.scan(lambda g, r: (r + 0.9 * g,) * 2, 0.0, r, reverse=True)[1], f(5)),
    "fori_loop": (lambda x: lax.fori_loop(1, 5, lambda n, x: x.at[n].add(x[n - 1] * n), x), f(5, 3)),
    "while with a counter": (
        lambda x: lax.while_loop(lambda s: s[0] < 20, lambda s: (s[0] * 2, s[1] / 2), (1, x)),
        f(3),
    ),
    "associative scan": (lambda x: lax.associative_scan(jnp.add, x), f(7, 2)),
    "cond": (lambda x: lax.cond(x.sum() > 0, jnp.sin, lambda x: x * 2, x), f(4)),
    "switch": (lambda n, x: lax.switch(n, [jnp.sin, jnp.cos, jnp.abs], x), np.int32(1), f(4)),
    # Indexing and movement
    "pad": (lambda x: [jnp.pad(x, ((1, 2), (2, 0)), how) for how in ("constant", "reflect", "edge", "wrap")], f(3, 4)),
    "pad inside and negative": (lambda x, v: lax.pad(x, v, [(-1, 2, 1), (1, -2, 2)]), f(3, 4), f()),
    "strided slice gradient": (grad(lambda x: x[1::2, ::-3]), f(5, 8)),
    "flip and roll": (
        lambda x, n: (jnp.flip(x), jnp.roll(x, 2, 1), jnp.roll(x, n, 0), jnp.rot90(x)),
        f(4, 5),
        np.int32(3),
    ),
    "repeat and tile": (lambda x: (jnp.repeat(x, 2, 1), jnp.tile(x, (2, 1))), f(3, 4)),
    "fancy indexing": (lambda x, a, b: (x[a, :, b], x[:, a], x[a[:, None], b]), f(4, 5, 6), i(4, 3, low=-4), i(5, 3)),
    "take out of range": (
        lambda x, n: [jnp.take(x, n, 0, mode=how) for how in ("fill", "clip", "wrap")],
        f(4, 3),
        i(9, 8, low=-9),
    ),
    "at": (lambda x, n, v: (x.at[n].add(v), x.at[n].max(v), x.at[n].min(v), x.at[n].mul(v)), f(4, 3), i(6, 9), f(9, 3)),
    "at set": (lambda x, v: (x.at[1:3, ::2].set(0), x.at[jnp.array([3, 9, 0])].set(v)), f(4, 5), f(3, 5)),
    "dynamic slice gradient": (grad(lambda x, n: lax.dynamic_slice(x, (n, n + 4), (2, 3))), f(5, 6), np.int32(1)),
    "segment sum": (lambda x, ids: (jax.ops.segment_sum(x, ids, 4), jnp.bincount(ids, length=4)), f(9, 2), i(4, 9)),
    "diagonals": (lambda x: (jnp.diag(x), jnp.diag(x[0]), jnp.trace(x), jnp.triu(x, 1)), f(4, 4)),
    # Order and running totals
    "argmax": (lambda x, n: (x.argmax(), x.argmin(0), n.argmax(1), (x > 0).argmax(1)), f(3, 7).round(), LARGE),
    "top_k": (lambda x: lax.top_k(x, 3), f(2, 9)),
    "sort": (
        lambda x, n: (jnp.sort(x, 0), jnp.argsort(x, descending=True), jnp.sort(n), jnp.median(x)),
        f(3, 7).round(1),
        LARGE,
    ),
    "sort gradient": (grad(jnp.sort), f(2, 6)),
    "lexsort": (lambda a, b: jnp.lexsort((a, b)), f(12), i(3, 12)),
    "cumulative": (lambda x, n: (x.cumsum(1), x.cumprod(0), lax.cummax(x, 1, True), n.cumsum(1)), f(3, 7), LARGE),
    "searchsorted": (lambda x, v: jnp.searchsorted(jnp.sort(x), v), f(9), f(4)),
    "reductions": (
        lambda x, n: (x.prod(1), (x > 0).any(0), (x > 0).all(), n.sum(1), n.max(0), n.min(), x.std()),
        f(3, 7),
        LARGE,
    ),
    # Elementwise
    "activations": (
        lambda x: [g(x) for g in (nn.celu, nn.selu, nn.mish, nn.hard_swish, nn.leaky_relu, nn.glu, nn.soft_sign)],
        f(3, 4) * 4,
    ),
    "rounding": (
        lambda x: (jnp.floor(x), jnp.ceil(x), jnp.round(x), lax.round(x), jnp.sign(x), x % 0.7, x // 0.7),
        np.arange(-3, 3, 0.5, np.float32),
    ),
    "trigonometry": (
        lambda x: [
            g(x) for g in (jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arctanh)
        ],
        f(8),
    ),
    "special": (
        lambda x, y: (
            jnp.arctan2(x, y),
            jnp.cbrt(x),
            lax.erf_inv(x),
            lax.lgamma(x + 2),
            lax.digamma(x + 2),
            jnp.hypot(x, y),
        ),
        f(8),
        f(8),
    ),
    "not finite": (
        lambda x: (jnp.isfinite(x), jnp.isnan(x), jnp.nan_to_num(x), jnp.nanmax(x), jnp.signbit(x)),
        np.float32([1, -0.0, np.nan, -np.inf]),
    ),
    "integer arithmetic": (
        lambda a, b: (a + a, a * a, a // b, a % b, -a, abs(a), a**3, a > a[::-1] + 1),
        LARGE,
        i(9, 3, 7, low=-9),
    ),
    "bits": (lambda a, n: (a & n, a | n, a ^ n, ~a, a << n, a >> n, lax.population_count(a)), LARGE, i(40, 3, 7)),
    "pixels": (lambda x: (x / 255.0, x + x, (x.astype(jnp.int8) >> 1).astype(jnp.int32)), i(256, 3, 7, dtype=np.uint8)),
    "quantise": (lambda x: jnp.round(x * 127).astype(jnp.int8).astype(jnp.float32) / 127, f(3, 7)),
    "mixed precision": (
        lambda x, w: jnp.dot(x.astype(jnp.bfloat16), w.astype(jnp.bfloat16), preferred_element_type=jnp.float32),
        f(3, 7),
        f(7, 2),
    ),
}
