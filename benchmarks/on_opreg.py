"""The work, in opreg: tensors in tile layout, bfloat16 unless told, default math fidelity, every check on."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
from workloads import (
    BLOCK,
    CHAIN,
    DECODED,
    GPT2,
    HEADS,
    LAYERS,
    LLAMA,
    LLAMA_DECODED,
    LLAMA_PROMPT,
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
    peak_memory,
)

import opreg
from opreg import Tensor, launch_op, pending, ttnn
from opreg.observe import accuracy

opreg.install()
device = ttnn.open_device(device_id=0, l1_small_size=32768)
_lasting = ExitStack()


@opreg.register_operation("ttnn.benchmark.plus")
def plus(a: Tensor, b: Tensor) -> Tensor:
    return launch_op(np.add, [a, b], a.spec)


def wanted_outputs(a: Tensor, b: Tensor, *, wanted: tuple[bool, bool] = (True, False)) -> list[Tensor | None]:
    return [pending() if flag else None for flag in wanted]


@opreg.register_operation_with_auto_launch_op(
    "ttnn.benchmark.plus_and_minus", create_async_output_tensors=wanted_outputs
)
def plus_and_minus(a: Tensor, b: Tensor, *, wanted: tuple[bool, bool] = (True, False)) -> list[Tensor | None]:
    return [ttnn.add(a, b) if wanted[0] else None, ttnn.subtract(a, b) if wanted[1] else None]


def put(values: np.ndarray, dtype: str = "bfloat16") -> Tensor:
    return ttnn.from_torch(np.atleast_2d(values), getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT, device=device)


def _waited(run: Callable[[], Tensor], units: int = 1) -> Work:
    def finished() -> Tensor:
        return ttnn.from_device(run())

    return Work(finished, Tensor.to_numpy, units)


def _chain(step: Callable[[Tensor, Tensor], Tensor], length: int = CHAIN) -> Work:
    start, addend = map(put, chain_operands())

    def run() -> Tensor:
        x = start
        for _ in range(length):
            x = step(x, addend)
        return x

    return _waited(run, length)


def add_chain(length: int = CHAIN) -> Work:
    return _chain(ttnn.add, length)


def user_chain() -> Work:
    return _chain(plus)


def auto_chain() -> Work:
    return _chain(lambda a, b: plus_and_minus(a, b)[0])


def replayed_chain() -> Work:
    def hundred(x: Tensor, addend: Tensor) -> Tensor:
        for _ in range(100):
            x = ttnn.add(x, addend)
        return x

    return _chain(opreg.compile(hundred), CHAIN // 100)._replace(units=CHAIN)


def block(name: str, dtype: str = "bfloat16", rows: int = BLOCK[0]) -> Work:
    x, y = (normal(each, rows, BLOCK[1]) for each in "xy")
    x, y, weight, bias = (put(each, dtype) for each in (x, y, y[0], y[1]))
    chances = ttnn.softmax(x, dim=-1) if name == "softmax_backward" else None
    run = {
        "add": lambda: ttnn.add(x, y),
        "softmax": lambda: ttnn.softmax(x, dim=-1),
        "layer_norm": lambda: ttnn.layer_norm(x, weight=weight, bias=bias, epsilon=1e-5),
        "sum of rows": lambda: ttnn.sum(x, -1, keepdim=True),
        "mean of columns": lambda: ttnn.mean(x, 0, keepdim=True),
        "max of rows": lambda: ttnn.max(x, -1, keepdim=True),
        "var of rows": lambda: ttnn.var(x, -1, keepdim=True, correction=True),
        "gelu_bw": lambda: ttnn.gelu_bw(y, x)[0],
        "silu_bw": lambda: ttnn.silu_bw(y, x)[0],
        "mul_bw": lambda: ttnn.mul_bw(y, x, y)[1],
        "softmax_backward": lambda: ttnn.moreh_softmax_backward(chances, y, 1),
    }
    return _waited(run.get(name) or partial(getattr(ttnn, name), x))


def product(is_on_card: bool, rows: int, fidelity: str, fp32_dest_acc_en: bool) -> Work:
    ttnn.CONFIG.card_arithmetic = is_on_card
    a, b = put(normal("x", rows, 768)), put(normal("y", 768, 3072))
    config = ttnn.WormholeComputeKernelConfig(
        math_fidelity=getattr(ttnn.MathFidelity, fidelity), fp32_dest_acc_en=fp32_dest_acc_en, packer_l1_acc=True
    )
    return _waited(lambda: ttnn.matmul(a, b, compute_kernel_config=config))


def linears(dtype: str = "bfloat8_b") -> Work:
    """One token through each weight. Its memory figure also covers a first pass of many rows at the lowest fidelity."""
    inputs = {width: put(normal("x", 1, width)) for width in (2048, 8192)}
    many = {width: put(normal("x", 64, width)) for width in inputs}

    def loaded(values: np.ndarray) -> Tensor:
        weight = put(values.T, dtype)
        for rows in (inputs, many):
            ttnn.linear(rows[weight.shape[0]], weight, core_grid=device.core_grid).cpu()
        return weight

    sources = linear_weights()
    loaded(sources["0"][:512])  # so that Numba and the loops are in memory already
    resident, weights = peak_memory(), list(map(loaded, sources.values()))

    def run() -> list[Tensor]:
        results = [ttnn.linear(inputs[weight.shape[0]], weight) for weight in weights]
        ttnn.synchronize_device(device)
        return results

    return Work(run, lambda results: np.hstack([each.to_numpy() for each in results]), 1, resident)


def llama(dtype: str, is_8b: bool = False) -> Work:
    from llama import Llama
    from plan_llama import CONFIG

    config = CONFIG if is_8b else LLAMA
    model = Llama(llama_weights(config), config, device, 256, getattr(ttnn, dtype))
    model(PROMPT[:LLAMA_PROMPT])

    def run() -> Tensor:
        for place in range(LLAMA_PROMPT, LLAMA_PROMPT + LLAMA_DECODED):
            logits = ttnn.from_device(model([PROMPT[place]], place))
        return logits

    return Work(run, Tensor.to_numpy, LLAMA_DECODED)


def llama_users(dtype: str = "bfloat8_b") -> Work:
    """A token for each user, after `TOKENS` whose keys and values are zeros."""
    from llama import Llama

    model = Llama(llama_weights(), LLAMA, device, 256, getattr(ttnn, dtype), USERS)
    return _waited(lambda: model(PROMPT[:USERS], TOKENS))


def bert(batch: int) -> Work:
    source = gpt2_weights()
    weights = {name: put(source[name]) for name in source if name.startswith("h.")}
    tokens = put(normal("x", batch, TOKENS, WIDTH))

    def linear(x: Tensor, name: str) -> Tensor:
        return ttnn.linear(x, weights[f"{name}.weight"], bias=weights[f"{name}.bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        return ttnn.layer_norm(x, weight=weights[f"{name}.weight"], bias=weights[f"{name}.bias"], epsilon=1e-5)

    def run() -> Tensor:
        x = tokens
        for i in range(LAYERS):
            qkv = linear(x, f"h.{i}.attn.c_attn")
            heads = ttnn.transformer.split_query_key_value_and_split_heads(qkv, num_heads=HEADS, transpose_key=False)
            attended = ttnn.transformer.scaled_dot_product_attention(*heads, is_causal=False)
            x = norm(x + linear(ttnn.transformer.concatenate_heads(attended), f"h.{i}.attn.c_proj"), f"h.{i}.ln_1")
            x = norm(x + linear(ttnn.gelu(linear(x, f"h.{i}.mlp.c_fc")), f"h.{i}.mlp.c_proj"), f"h.{i}.ln_2")
        return x

    return _waited(run)


def shadowed(function: str, *arguments: object) -> Work:
    """Another work under `--accuracy`, which stays on for as long as the process lives."""
    _lasting.enter_context(accuracy.follow())
    return globals()[function](*arguments)


def gpt2_forward() -> Work:
    import gpt2

    model = gpt2.GPT2(gpt2_weights(), GPT2, device)
    rows = [gpt2.indices(each, device) for each in (PROMPT[:TOKENS], range(TOKENS))]
    return _waited(lambda: model.logits(model.hidden(*rows)))


def gpt2_decode() -> Work:
    import gpt2

    model = gpt2.GPT2(gpt2_weights(), GPT2, device)
    model(PROMPT[:TOKENS])

    def run() -> Tensor:
        for place in range(TOKENS, TOKENS + DECODED):
            logits = ttnn.from_device(model([PROMPT[place]], place))  # each token waits, as sampling must
        return logits

    return Work(run, Tensor.to_numpy, DECODED)


def resnet18() -> Work:
    import resnet18

    model, image = resnet18.ResNet18(resnet18.random_weights(), device), normal("image", 1, 3, 224, 224)
    return Work(lambda: model(image), np.asarray)
