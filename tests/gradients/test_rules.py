"""The rules of products, reductions, movement, norms, attention and losses, against PyTorch."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opreg import OpError, ttir, ttnn
from tests.gradients.cases import Operand, between, case, chosen, compare, fixed, in_each_form, indices

ROWS = ttnn.ROW_MAJOR_LAYOUT
X = (2, 3, 4, 5)
TIES = [[[1, 3, 3, 0], [2, 2, 2, 2]], [[-1, 3, -1, 0], [0, 0, 5, 1]]]
ZEROS = [[[2, 0, 3, -1, 2], [0, 1.5, 0, 2, 1]], [[1, 2, -3, 0.5, 2], [4, 1, 2, 1, 0]]]


def twins(name, **options):
    return partial(getattr(ttnn, name), **options), partial(getattr(torch, name), **options)


def product(left, right, transpose_a=False, transpose_b=False):
    ours = partial(ttnn.matmul, transpose_a=transpose_a, transpose_b=transpose_b)
    name = f"{left}{'T' * transpose_a} @ {right}{'T' * transpose_b}"
    return case(name, ours, lambda a, b: (a.mT if transpose_a else a) @ (b.mT if transpose_b else b), left, right)


FUSED_SILU = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(1, 1), in0_block_w=1, out_subblock_h=1, out_subblock_w=1, per_core_M=1,
    per_core_N=1, transpose_mcast=False, fused_activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.SILU),
)  # fmt: skip
PRODUCTS = [
    product((3, 5), (5, 33)),
    product((2, 3, 4, 5), (5, 6)),
    product((2, 3, 4, 5), (1, 1, 6, 5), transpose_b=True),
    product((2, 3, 4, 5), (2, 3, 5, 6)),
    product((2, 5, 4), (2, 6, 5), True, True),
    product((2, 5, 4), (5, 6), True),
    product((2, 1, 4, 5), (2, 3, 5, 6)),
    product((4, 5), (1, 1, 5, 6)),
    product((5,), (5, 3)),
    product((2, 3, 5), (5,)),
    product((5,), (5,)),
    product((0, 5), (5, 3)),
    case("operator", lambda a, b: a @ b, None, (3, 5), (5, 2)),
    case("ttir", ttir.matmul, torch.matmul, (3, 5), (5, 2)),
    case("activation", partial(ttnn.matmul, activation="gelu"), lambda a, b: F.gelu(a @ b), (2, 3, 5), (5, 2)),
    case("config", partial(ttnn.matmul, program_config=FUSED_SILU), lambda a, b: F.silu(a @ b), (3, 5), (5, 2)),
    case("linear", lambda x, w, b: ttnn.linear(x, w, bias=b), lambda x, w, b: x @ w + b, X, (5, 6), (1, 6)),
    case("linear with no bias", ttnn.linear, torch.matmul, X, (5, 6)),
    case(
        "linear with everything",
        lambda x, w, b: ttnn.linear(x, w, bias=b, transpose_b=True, activation="silu", dtype=ttnn.float32),
        lambda x, w, b: F.silu(F.linear(x, w, b)),
        X, (6, 5), (6,),
    ),
    case("addmm", *twins("addmm", alpha=0.3, beta=2), (3, 4), (3, 5), (5, 4)),
    case("outer", ttnn.outer, lambda a, b: a.mT @ b, (1, 1, 1, 3), (1, 1, 1, 5)),
    case(
        "minimal_matmul",
        lambda x, w, b: ttnn.experimental.minimal_matmul(x, w, bias_tensor=b),
        lambda x, w, b: x @ w + b,
        (32, 64), (64, 32), (1, 32), narrow=True,
    ),
    case(
        "moreh_matmul",
        partial(ttnn.moreh_matmul, transpose_other=True),
        lambda a, b: a @ b.mT,
        (2, 1, 4, 5), (3, 6, 5), narrow=True,
    ),
    case("moreh_bmm", ttnn.moreh_bmm, torch.bmm, (2, 3, 5), (2, 5, 4), narrow=True),
    case("moreh_dot", ttnn.moreh_dot, lambda a, b: (a * b).sum(), (1, 1, 1, 7), (1, 1, 1, 7), narrow=True),
    case("moreh_linear", lambda x, w, b: ttnn.moreh_linear(x, w, bias=b), F.linear, X, (6, 5), (1, 6), narrow=True),
]  # fmt: skip


def reductions(name, theirs, operand, **options):
    return [
        case(
            f"{name} {dim} {keepdim} {options}",
            partial(getattr(ttnn, name), dim=dim, keepdim=keepdim, **options),
            partial(theirs, dim=dim, keepdim=keepdim),
            operand,
        )
        for dim, keepdim in ((None, False), (-1, True), (0, False), ([0, 2], False))
    ]


REDUCTIONS = [
    *reductions("sum", torch.sum, X),
    *reductions("mean", lambda x, **kw: torch.mean(x * 0.3, **kw), (3, 7, 5), scalar=0.3),
    *reductions("max", torch.amax, TIES),
    *reductions("max", lambda x, **kw: torch.amax(x * -2, **kw), TIES, scalar=-2),
    *reductions("min", torch.amin, TIES),
    *reductions("var", torch.var, (3, 7, 5)),
    *reductions("std", lambda x, **kw: torch.std(x * -2, correction=0, **kw), (3, 7, 5), correction=False, scalar=-2),
    case("sum of a scalar", ttnn.sum, torch.sum, ()),
    case("mean of a vector", ttnn.mean, torch.mean, (33,)),
    case("var_hw", ttnn.var_hw, lambda x: x.var((2, 3), correction=0), X),
    case("std_hw", ttnn.std_hw, lambda x: x.std((2, 3), correction=0), X),
    case("prod", ttnn.prod, torch.prod, between(0.5, 1.5, 2, 3, 4), narrow=True),
    *(case(f"prod {d}", *twins("prod", dim=d), ZEROS, narrow=True) for d in (0, -1)),
    *(case(f"cumsum {d}", *twins("cumsum", dim=d), X) for d in (1, -1)),
    *(case(f"cumprod {d}", *twins("cumprod", dim=d), ZEROS) for d in (0, -1)),
    case("cumsum back", partial(ttnn.cumsum, dim=2, reverse_order=True), lambda x: x.flip(2).cumsum(2).flip(2), X),
    case("cumprod back", partial(ttnn.cumprod, dim=2, reverse_order=True), lambda x: x.flip(2).cumprod(2).flip(2), X),
    case(
        "fast_reduce_nc",
        lambda x: ttnn.experimental.fast_reduce_nc(x, dims=[1]),
        lambda x: F.pad(x.sum(1, keepdim=True), (0, 27, 0, 29)),
        (2, 4, 3, 5),
        narrow=True,
    ),
    case("moreh_sum", partial(ttnn.moreh_sum, dim=[1, 3]), lambda x: x.sum((1, 3)), X, narrow=True),
    case("moreh_mean", partial(ttnn.moreh_mean, dim=2), lambda x: x.mean(2), X, narrow=True),
    case("moreh_cumsum", partial(ttnn.moreh_cumsum, dim=1), lambda x: x.cumsum(1), X, narrow=True),
    case("moreh_abs_pow", partial(ttnn.moreh_abs_pow, p=2.5), lambda x: x.abs() ** 2.5, X, narrow=True),
    *(
        case(f"norm {p}", partial(ttnn.moreh_norm, p=p, dim=2), partial(torch.norm, p=p, dim=2), ZEROS, narrow=True)
        for p in (1, 2, 3, math.inf)
    ),
]  # fmt: skip


def through_shards(x):
    tall, wide = (
        ttnn.create_sharded_memory_config([64, 64], ttnn.CoreGrid(y=1, x=2), strategy)
        for strategy in (ttnn.ShardStrategy.HEIGHT, ttnn.ShardStrategy.WIDTH)
    )
    return ttnn.sharded_to_interleaved(ttnn.reshard(ttnn.interleaved_to_sharded(x, tall), wide))


def through_copies(x):
    x = ttnn.copy(ttnn.assign(x, memory_config=ttnn.L1_MEMORY_CONFIG), ttnn.zeros_like(x))
    x = ttnn.tilize_with_zero_padding(ttnn.untilize(ttnn.experimental.typecast(ttnn.reallocate(x), x.dtype)))
    x = ttnn.tilize_with_val_padding(ttnn.untilize(x), [1, 1, 32, 32], 7)
    return ttnn.experimental.view(ttnn.reshape_on_device(ttnn.untilize(x), 1, 1, 4, 8), [4, 8])


MOVEMENT = [
    case("shards", through_shards, torch.clone, (64, 64)),
    case("copies", through_copies, torch.clone, (1, 1, 2, 16), narrow=True),
    case("padding", lambda x: ttnn.fill_implicit_tile_padding(x * 2, 7), lambda x: x * 2, X),
    case("reshape", lambda x: x.reshape(6, -1, 2), None, X),
    case("view", partial(ttnn.view, shape=[6, 4, 5]), lambda x: x.view(6, 4, 5), X),
    case("squeeze", lambda x: ttnn.unsqueeze(ttnn.squeeze(x, 1), -1), lambda x: x.squeeze(1)[..., None], (2, 1, 3)),
    case("unsqueeze_to_4D", ttnn.unsqueeze_to_4D, lambda x: x[None, None], (2, 3)),
    case("permute", partial(ttnn.permute, dims=(2, 0, -1, 1)), lambda x: x.permute(2, 0, 3, 1), X),
    case("transpose", lambda x: ttnn.transpose(x, 1, -1), lambda x: x.transpose(1, -1), X),
    case("concat", lambda a, b: ttnn.concat([a, b, a], -1), lambda a, b: torch.cat([a, b, a], -1), (2, 3), (2, 33)),
    case("concat with nothing", lambda *x: ttnn.concat(x, 0), lambda *x: torch.cat(x), (2, 3), (0, 3)),
    case("stack", lambda *x: ttnn.stack(x, 1), lambda *x: torch.stack(x, 1), (2, 3), (2, 3)),
    case("index", lambda x: x[1, ..., 1:-1, -2], None, X),
    case("steps", lambda x: x[:, ::2, 1::3, 1:4:2], None, X),
    case("index of a vector", lambda x: x[3:40:5], None, (50,)),
    case("an empty slice", lambda x: x[1:1], None, X),
    case("slice", partial(ttnn.slice, starts=[0, -2], ends=[1, 5]), lambda x: x[:1, -2:], (3, 5)),
    case("narrow", lambda x: ttnn.narrow(x, 0, 12, 2), lambda x: x[12:14], (15, 2, 3)),
    case("split", lambda x: ttnn.split(x, [1, 3], 2), lambda x: x.split([1, 3], 2), X),
    case("halves", lambda x: ttnn.split(x, 32, -1)[1], lambda x: x[..., 32:], (1, 1, 64, 64)),
    case("chunk", lambda x: ttnn.chunk(x, 2, -1), lambda x: x.chunk(2, -1), X),
    case("pad", lambda x: ttnn.pad(x, [(0, 2), (0, 30)], 7), lambda x: F.pad(x, (0, 30, 0, 2), value=7), X),
    case("pad in front", lambda x: ttir.pad(x, [(1, 0), (2, 1)]), lambda x: F.pad(x, (2, 1, 1, 0)), X),
    case(
        "pad to a shape",
        lambda x: ttnn.pad(x, [4, 8], [1, 2], 0),
        lambda x: F.pad(x, (2, 1, 1, 0)),
        between(-1, 1, 3, 5, layout=ROWS),
    ),
    case("repeat", lambda x: ttnn.repeat(x, [2, 2, 1, 3]), lambda x: x.repeat(2, 2, 1, 3), (3, 4, 5)),
    *(case(f"repeat_interleave {d}", *twins("repeat_interleave", repeats=3, dim=d), X) for d in (1, -1)),
    case("expand", lambda x: ttnn.expand(x, [2, -1, 5]), lambda x: x.expand(2, -1, 5), (1, 3, 1)),
    case("broadcast_to", lambda x: ttnn.experimental.broadcast_to(x, X), lambda x: x.expand(X), (1, 3, 1, 5)),
    case("roll", lambda x: ttnn.roll(x, 2, -1), lambda x: x.roll(2, -1), X),
    case("tril", partial(ttnn.tril, diagonal=1), partial(torch.tril, diagonal=1), X),
    case("triu", partial(ttnn.triu, diagonal=-1), partial(torch.triu, diagonal=-1), X),
    case("typecast", lambda x: ttnn.typecast(x, ttnn.float32), torch.clone, X, narrow=True),
    case("integers", lambda x: x + ttir.typecast(ttir.typecast(x, ttnn.int32), x.dtype), lambda x: x + x.trunc(), X),
    case("layouts", lambda x: ttnn.tilize(ttnn.untilize(ttnn.clone(x))), torch.clone, (32, 32)),
    case("memories", lambda x: ttnn.move(ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG)), torch.clone, X),
    case("unpadding", lambda x: ttnn.untilize_with_unpadding(x, [1, 2]), lambda x: x[:2, :3], (3, 5)),
    case("like", lambda x: ttnn.ones_like(x) + ttnn.zeros_like(x) + x, lambda x: x + 1, X),
    case("gather", lambda x, i: ttnn.gather(x, -1, i), lambda x, i: x.gather(-1, i), X, indices(5, 2, 3, 4, 9)),
    case("gather a corner", lambda x, i: ttnn.gather(x, 1, i), lambda x, i: x.gather(1, i), X, indices(3, 1, 5, 2, 3)),
    case(
        "scatter_add",
        lambda x, i, y: ttnn.scatter_add(x, 1, i, y),
        lambda x, i, y: x.scatter_add(1, i, y[:, :7]),
        (3, 5), indices(5, 3, 7, dtype=ttnn.int32), (3, 8), narrow=True,
    ),
    case(
        "scatter twice to a place",
        lambda x, i, y: ttnn.scatter(x, 1, i, y),
        lambda x, i, y: torch.stack([y[:, 1], x[:, 1], y[:, 2]], 1),
        (2, 3), fixed([[2, 0, 2]] * 2, ttnn.int32), (2, 3), narrow=True,
    ),
    case("topk", *twins("topk", k=3), Operand(np.arange(128).reshape(2, 64) * 37 % 101), narrow=True),
    case("sort", partial(ttnn.sort, dim=1), partial(torch.sort, dim=1, stable=True), TIES, narrow=True),
    case(
        "index_fill",
        lambda x, i: ttnn.index_fill(x, 1, i, 2.0),
        lambda x, i: x.index_fill(1, i, 2.0),
        between(-1, 1, *X, layout=ROWS), fixed([2, 0], ttnn.uint32, ROWS),
    ),
    case(
        "moreh_getitem",
        lambda x, i, j: ttnn.moreh_getitem(x, [i, j], [1, 2]),
        lambda x, i, j: x[:, i, j],
        between(-1, 1, *X, layout=ROWS), fixed([2, -1, 0], ttnn.int32, ROWS), fixed([3, 3, 1], ttnn.int32, ROWS),
        narrow=True,
    ),
    case("embedding", ttnn.embedding, F.embedding, indices(7, 2, 9, layout=ROWS), (7, 5), narrow=True),
    case(
        "embedding in rows",
        partial(ttnn.embedding, layout=ttnn.TILE_LAYOUT),
        F.embedding,
        indices(40, 2, 32, layout=ROWS), between(-1, 1, 40, 32, layout=ROWS), narrow=True,
    ),
]  # fmt: skip


def rms_norm(x, weight, bias, residual):
    return F.rms_norm(x + residual, x.shape[-1:], eps=0.01) * weight + bias


def in_rows(shape):
    return between(-1, 1, *shape, layout=ROWS)


IMAGES, CHANNELS = (2, 4, 3, 5), (1, 4, 1, 1)
NORMS = [
    *(case(f"softmax {d}", partial(ttnn.softmax, dim=d), partial(torch.softmax, dim=d), X) for d in (1, -1)),
    case("softmax of a vector", ttnn.softmax, partial(torch.softmax, dim=0), (7,)),
    case("softmax in place", lambda x: ttnn.softmax_in_place(x * 2), lambda x: (x * 2).softmax(-1), X),
    case("moreh_softmax", partial(ttnn.moreh_softmax, dim=0), partial(F.softmax, dim=0), X, narrow=True),
    case(
        "scale_mask_softmax_in_place",
        lambda x, mask: ttnn.scale_mask_softmax_in_place(x * 2, 0.3, mask, is_causal_mask=True),
        lambda x, mask: (x * 0.6 + mask.repeat(1, 1, 2, 1)).softmax(-1),
        (1, 2, 64, 32), (1, 1, 32, 32),
    ),
    case("moreh_softmin", partial(ttnn.moreh_softmin, dim=2), partial(F.softmin, dim=2), X, narrow=True),
    case("moreh_logsoftmax", partial(ttnn.moreh_logsoftmax, dim=3), partial(F.log_softmax, dim=3), X, narrow=True),
    case(
        "scale_mask_softmax",
        lambda x, mask: ttnn.scale_mask_softmax(x, 0.3, mask),
        lambda x, mask: (x * 0.3 + mask).softmax(-1),
        X, (2, 1, 1, 5),
    ),
    case(
        "attention_softmax_",
        lambda x, mask: ttnn.transformer.attention_softmax_(x * 2, head_size=3, attention_mask=mask, causal_mask=True),
        lambda x, mask: (x * 2 / 3**0.5 + mask).softmax(-1),
        (2, 3, 32, 32), (2, 1, 32, 32),
    ),
    case(
        "attention_softmax",
        partial(ttnn.transformer.attention_softmax, head_size=3),
        lambda x: (x / 3**0.5).softmax(-1),
        X,
    ),
    case("layer_norm", ttnn.layer_norm, lambda x: F.layer_norm(x, [5], eps=1e-12), X),
    case(
        "layer_norm with everything",
        lambda x, w, b, r: ttnn.layer_norm(x, weight=w, bias=b, residual_input_tensor=r, epsilon=0.01),
        lambda x, w, b, r: F.layer_norm(x + r, [5], w[0], b[0], 0.01),
        X, (1, 5), (1, 5), X,
    ),
    case(
        "layer_norm with a weight in rows",
        lambda x, w: ttnn.layer_norm(x, weight=w),
        lambda x, w: F.layer_norm(x, [40], w.ravel()[:40], eps=1e-12),
        (3, 40), in_rows((2, 32)),
    ),
    case(
        "rms_norm",
        lambda x, w, b, r: ttnn.rms_norm(x, weight=w, bias=b, residual_input_tensor=r, eps=0.01),
        rms_norm,
        X, (5,), (5,), X,
    ),
    case("normalize_hw", ttnn.normalize_hw, lambda x: F.layer_norm(x, [4, 5], eps=0), X),
    case("normalize_global", ttnn.normalize_global, lambda x: F.layer_norm(x, X, eps=0), X),
    case(
        "batch_norm in training",
        lambda x, w, b, mean: ttnn.batch_norm(x, weight=w, bias=b, running_mean=mean, training=True),
        lambda x, w, b, _: F.batch_norm(x, None, None, w.ravel(), b.ravel(), True),
        IMAGES, CHANNELS, CHANNELS, fixed(np.zeros(CHANNELS)),
    ),
    case(
        "batch_norm",
        lambda x, mean, var: ttnn.batch_norm(x, running_mean=mean, running_var=var),
        lambda x, mean, var: (x - mean) / (var + 1e-5).sqrt(),
        IMAGES, CHANNELS, between(1, 2, *CHANNELS),
    ),
    case(
        "group_norm",
        lambda x, w: ttnn.group_norm(x, num_groups=2, weight=w, inplace=False, core_grid=ttnn.CoreGrid(y=1, x=1)),
        lambda x, w: F.group_norm(x.transpose(1, 3), 2, w.ravel()).transpose(1, 3),
        (1, 1, 32, 64), in_rows((1, 1, 2, 32)), narrow=True,
    ),
    case(
        "moreh_layer_norm",
        lambda x, w, b: ttnn.moreh_layer_norm(x, 2, 0.01, w, b),
        lambda x, w, b: F.layer_norm(x, [4, 5], w, b, 0.01),
        X, (4, 5), (4, 5), narrow=True,
    ),
    case(
        "moreh_group_norm",
        lambda x, w: ttnn.moreh_group_norm(x, 2, 0.01, w, are_required_outputs=(True, True, False)),
        lambda x, w: [F.group_norm(x, 2, w.ravel(), eps=0.01), x.reshape(4, -1).mean(1)],
        IMAGES, (1, 1, 1, 4), narrow=True,
    ),
]  # fmt: skip


def attention(name, operands, seen=None, **options):
    def theirs(q, k, v, mask=None):
        behind = torch.arange(q.shape[2])[:, None] - torch.arange(k.shape[2])
        mask, scale = seen(behind) if seen else mask, options.get("scale")
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # which has a second derivative
            return F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)

    def ours(q, k, v, mask=None):
        return ttnn.transformer.scaled_dot_product_attention(q, k, v, attn_mask=mask, **options)

    return case(name, ours, theirs, *operands, narrow=True)


def with_sink(q, k, v, sink):
    scores = torch.cat([q @ k.mT, sink.expand(*q.shape[:3], 1)], -1) / 32**0.5
    return (scores.softmax(-1)[..., :-1] @ v).transpose(1, 2)


def heads(x, *counts):
    return [each.unflatten(-1, (-1, 32)).transpose(1, 2) for each in x.split([32 * each for each in counts], -1)]


def turned(x):
    return torch.cat([-x[..., 32:], x[..., :32]], -1)


QUERY, KEY, TABLE = (2, 4, 7, 32), (2, 2, 7, 32), (1, 1, 32, 64)
HIDDEN = np.where(np.arange(49).reshape(1, 1, 7, 7) % 9 < np.arange(1, 8)[::-1, None] + 2, -np.inf, 0)
ATTENTION = [
    attention("causal", [QUERY] * 3, lambda behind: behind >= 0),
    attention("grouped", [QUERY, KEY, KEY], is_causal=False, scale=0.1),
    attention("a learned mask", [QUERY, KEY, KEY, (1, 4, 7, 7)], is_causal=False),
    attention("a query that sees nothing", [QUERY, KEY, KEY, fixed(HIDDEN)], is_causal=False),
    attention("causal window", [QUERY] * 3, lambda behind: (behind >= 0) & (behind < 3), sliding_window_size=3),
    attention("window", [QUERY] * 3, lambda behind: abs(behind) <= 2, sliding_window_size=4, is_causal=False),
    case(
        "sink",
        lambda q, k, v, sink: ttnn.transformer.scaled_dot_product_attention(
            q, k, v, is_causal=False, attention_sink=sink, output_concat_heads=True
        ),
        with_sink,
        QUERY, QUERY, QUERY, between(5, 15, 1, 4, 1, 1), narrow=True,
    ),
    case("concatenate_heads", ttnn.transformer.concatenate_heads, lambda x: x.transpose(1, 2), QUERY),
    case("nlp_concat_heads", ttnn.experimental.nlp_concat_heads, lambda x: x.transpose(1, 2), X),
    case(
        "split heads",
        partial(ttnn.transformer.split_query_key_value_and_split_heads, num_heads=2),
        lambda x: [each.mT if place == 1 else each for place, each in enumerate(heads(x, 2, 2, 2))],
        (2, 7, 192),
    ),
    case(
        "nlp_create_qkv_heads",
        partial(ttnn.experimental.nlp_create_qkv_heads, num_heads=4, num_kv_heads=2, transpose_k_heads=False),
        lambda q, kv: [*heads(q[:, 0], 4), *heads(kv[:, 0], 2, 2)],
        (2, 1, 7, 128), (2, 1, 7, 128),
    ),
    case(
        "rotary_embedding",
        ttnn.experimental.rotary_embedding,
        lambda x, cos, sin: F.pad(x * cos[:, :, :7] + turned(x) * sin[:, :, :7], (0, 0, 0, 25)),
        (1, 2, 7, 64), TABLE, TABLE,
    ),
    case(
        "rotary_embedding of a token",
        partial(ttnn.experimental.rotary_embedding, token_index=3),
        lambda x, cos, sin: x * cos[:, :, 3] + turned(x) * sin[:, :, 3],
        (1, 2, 32, 64), TABLE, TABLE,
    ),
    case(
        "rotary_embedding_hf",
        ttnn.experimental.rotary_embedding_hf,
        lambda x, cos, sin: x * cos + turned(x) * sin,
        (1, 2, 32, 64), TABLE, TABLE, narrow=True,
    ),
    case(
        "rotary_embedding_llama",
        ttnn.experimental.rotary_embedding_llama,
        lambda x, cos, sin, turn: x * cos + x @ torch.block_diag(turn[0, 0], turn[0, 0]) * sin,
        (1, 2, 32, 64), TABLE, TABLE, fixed(np.kron(np.eye(16), [[0, 1], [-1, 0]])[None, None]), narrow=True,
    ),
]  # fmt: skip


def nll_loss(reduction):
    def ours(x, target, weight):
        divisor = ttnn.zeros([1, 1], ttnn.bfloat16, ttnn.TILE_LAYOUT, x.device())
        return ttnn.moreh_nll_loss(x, target, reduction, weight_tensor=weight, divisor_tensor=divisor, ignore_index=1)

    operands = (9, 4), indices(4, 9, dtype=ttnn.int32), fixed([1, 2, 0.5, 3])
    return case(
        f"nll {reduction}", ours, partial(F.nll_loss, reduction=reduction, ignore_index=1), *operands, narrow=True
    )


LOSSES = [
    *(
        case(
            f"{name} {mode.name}",
            partial(getattr(ttnn, name), reduction=mode),
            partial(getattr(F, name), reduction=mode.name.lower()),
            X,
            X,
        )
        for name in ("l1_loss", "mse_loss")
        for mode in ttnn.LossReductionMode
    ),
    *map(nll_loss, ("none", "sum", "mean")),
]


def on_images(name, ours, theirs, *operands, **options):
    """For two images of 6 × 7 pixels, which PyTorch takes with their channels first."""

    def channels_last(x, *others):
        return theirs(x.reshape(2, 6, 7, -1).permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1)

    return case(name, ours, channels_last, *operands, **options)


def conv2d(weight, **options):
    def ours(x, w, b):
        return ttnn.conv2d(
            input_tensor=x, weight_tensor=w, bias_tensor=b, device=x.device(), in_channels=4, out_channels=6,
            batch_size=2, input_height=6, input_width=7, kernel_size=weight[2:], return_output_dim=True,
            conv_config=ttnn.Conv2dConfig(activation=ttnn.UnaryOpType.SILU, config_tensors_in_dram=True), **options,
        )[0]  # fmt: skip

    def theirs(x, w, b):
        return F.silu(F.conv2d(x, w, b.ravel(), **options))

    return on_images(f"conv2d {options}", ours, theirs, (1, 1, 84, 4), in_rows(weight), in_rows((1, 1, 1, 6)))


def pool(name, **options):
    options |= {"kernel_size": (3, 2), "stride": (2, 2), "padding": (1, 1)}
    ours = partial(getattr(ttnn, name), batch_size=2, input_h=6, input_w=7, channels=16, config_tensor_in_dram=True)
    tied = Operand(np.random.default_rng(0).integers(-3, 3, (1, 1, 84, 16)), layout=ROWS)
    return on_images(
        f"{name} {options}", partial(ours, **options), partial(getattr(F, name), **options), tied, narrow=True
    )


IN_DRAM = ttnn.Conv2dConfig(config_tensors_in_dram=True)
TRANSPOSED = {"stride": (2, 3), "padding": (1, 0), "output_padding": (1, 0), "groups": 2}
FOLDED = {"output_size": (4, 5), "kernel_size": (2, 3), "stride": (1, 2), "padding": (0, 2)}
WINDOWS = [
    conv2d((6, 4, 3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2)),
    conv2d((6, 2, 2, 2), groups=2),
    on_images(
        "conv_transpose2d",
        lambda x, w: ttnn.conv_transpose2d(
            input_tensor=x, weight_tensor=w, device=x.device(), in_channels=4, out_channels=6, batch_size=2,
            input_height=6, input_width=7, kernel_size=(3, 2), conv_config=IN_DRAM, **TRANSPOSED,
        ),
        partial(F.conv_transpose2d, **TRANSPOSED),
        (1, 1, 84, 4), in_rows((4, 3, 3, 2)),
    ),
    case(
        "moreh_fold", partial(ttnn.moreh_fold, **FOLDED), partial(F.fold, **FOLDED), in_rows((2, 12, 12)), narrow=True
    ),
    case(
        "conv1d",
        lambda x, w: ttnn.conv1d(
            input_tensor=x, weight_tensor=w, device=x.device(), in_channels=4, out_channels=6, batch_size=2,
            input_length=9, kernel_size=3, stride=2, padding=1, conv_config=IN_DRAM,
        ),
        lambda x, w: F.conv1d(x.mT, w, stride=2, padding=1).mT,
        in_rows((2, 9, 4)), in_rows((6, 4, 3)),
    ),
    pool("max_pool2d", dilation=(1, 1), ceil_mode=True),
    pool("avg_pool2d", ceil_mode=True),
    pool("avg_pool2d", count_include_pad=False),
    pool("avg_pool2d", divisor_override=5),
    case("global_avg_pool2d", ttnn.global_avg_pool2d, lambda x: x.mean((1, 2)), X),
    on_images(
        "upsample", partial(ttnn.upsample, scale_factor=(2, 3)), partial(F.interpolate, scale_factor=(2, 3)),
        in_rows((2, 6, 7, 8)),
    ),
]  # fmt: skip
ONCE = ("nll", "conv", "max_pool", "avg_pool")  # the first has no second gradient, and the others take long
CASES = [*WINDOWS, *PRODUCTS, *REDUCTIONS, *MOVEMENT, *NORMS, *ATTENTION, *LOSSES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_two_orders_of_gradient_are_pytorchs(device, case):
    compare(device, case, order=1 if case.name.startswith(ONCE) else 2)


@in_each_form
@chosen(CASES, "max -1 True {}", "var 0 False {}", "permute", "index", "steps", "softmax -1")
def test_in_other_forms(device, case, form):
    compare(device, case, **form)


@chosen(CASES, "linear", "activation", "layer_norm with everything", "rms_norm", "grouped", "gather", "mse_loss MEAN")
def test_in_bfloat16_at_the_default_fidelity(device, case):
    compare(device, case, ttnn.bfloat16, exact=False)


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d"])
def test_an_adaptive_pool_has_a_gradient_if_its_windows_are_even(device, name):
    def pool_to(size):
        ours, theirs = getattr(ttnn, name), partial(getattr(F, name), output_size=size)
        return on_images(name, lambda x: ours(x, 2, 6, 7, 16, size), theirs, in_rows((1, 1, 84, 16)), narrow=True)

    compare(device, pool_to((2, 1)))
    with pytest.raises(OpError, match="no gradient with output_size"):
        compare(device, pool_to((2, 2)))
