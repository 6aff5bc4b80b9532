"""Time opreg against its peers, in alternating processes, and check the results: python benchmarks/run.py [WORD...]."""

import argparse
import importlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

ROUND = 0.3  # seconds: a side repeats its work for this long, and its figure for the round is the mean time
PAUSE = 0.1  # seconds between sides, in which the threads of the last one stop spinning
FRESH_ROUNDS = 3  # of a row that needs a new process for each


class Side(NamedTuple):
    """A function of on_opreg.py, on_torch.py or on_llama_cpp.py, a Python command to time whole, or a fixed figure."""

    runner: str  # opreg, float32, bfloat16, llama_cpp, python or fixed
    function: Any
    arguments: tuple[Any, ...] = ()


class Row(NamedTuple):
    title: str
    ours: Side
    peers: list[Side]  # the ratio is to the quickest
    target: float
    measure: str = "seconds"
    tolerance: float | None = 0.08  # of each element's error, as a share of the largest element; None: other work
    beside: tuple[Side, ...] = ()


def ours(function: str, *arguments: Any) -> Side:
    return Side("opreg", function, arguments)


def chain(title: str, function: str, target: float) -> Row:
    return Row(title, ours(function), [Side("bfloat16", function)], target, tolerance=0)


def model(title: str, target: float, function: str, *arguments: Any, measure: str = "seconds") -> Row:
    peer, beside = (Side(dtype, function, arguments) for dtype in ("float32", "bfloat16"))
    return Row(title, ours(function, *arguments), [peer], target, measure, beside=(beside,))


def block(name: str, dtype: str = "bfloat16") -> Row:
    peer, tolerance = Side("float32", "block", (name,)), 1e-5 if dtype == "float32" else 0.02
    return Row(f"{name} on 1024×3072, {dtype}", ours("block", name, dtype), [peer], 1, tolerance=tolerance)


def other(title: str, side: Side, peer: Side, target: float, measure: str = "seconds") -> Row:
    return Row(title, side, [peer], target, measure, None)


def weights_memory(dtype: str, tile_bytes: int) -> Row:
    on_card = Side("fixed", 22 * 2048 * 8192 // 1024 * tile_bytes)  # of `linear_weights`
    return other(f"Memory for 369M {dtype} weights; the card's bytes", ours("linears", dtype), on_card, 1.2, "bytes")


def decoding(dtype: str, kind: str) -> Row:
    peer = Side("llama_cpp", "llama", (kind,))
    return Row(f"1B Llama in {dtype}, per token; llama.cpp {kind}", ours("llama", dtype), [peer], 1.25)


def decoding_for_users(dtype: str) -> Row:
    peers = [Side(each, "llama_users") for each in ("bfloat16", "float32")]
    return Row(f"1B Llama in {dtype}, 32 users; PyTorch's faster dtype", ours("llama_users", dtype), peers, 0.9)


def with_accuracy(title: str, *work: Any) -> Row:
    return Row(f"{title} with `--accuracy`; without", ours("shadowed", *work), [ours(*work)], 4, tolerance=0)


def card_product(rows: int, fidelity: str, is_wide: bool = False) -> Row:
    card, default = (ours("product", is_on_card, rows, fidelity, is_wide) for is_on_card in (True, False))
    title = f"Card arithmetic, {rows}×768×3072, {fidelity}{', float32 sums' * is_wide}; the default"
    return Row(title, card, [default], 30)


ONE_OP = (
    "from opreg import ttnn; d = ttnn.open_device(device_id=0); x = ttnn.ones([32, 32], device=d); (x + x).to_list()"
)
SMALL, LARGE = (ours("block", "add", "bfloat16", rows) for rows in (3072, 30720))
ROWS = [
    *(weights_memory(*each) for each in (("bfloat16", 2048), ("bfloat8_b", 1088), ("bfloat4_b", 576))),
    other("Peak memory, 8B Llama decoding; 12 GB", ours("llama", "bfloat8_b", True), Side("fixed", 12e9), 1, "bytes"),
    Row("One token through bfloat8_b linears; PyTorch bfloat16", ours("linears"), [Side("bfloat16", "linears")], 0.5),
    decoding("bfloat8_b", "Q8_0"),
    decoding("bfloat4_b", "Q4_0"),
    *map(decoding_for_users, ("bfloat8_b", "bfloat4_b")),
    model("BERT-base encoder, 128 tokens, batch 1", 0.9, "bert", 1),
    model("BERT-base encoder, 128 tokens, batch 8", 0.9, "bert", 8),
    model("ResNet-18, batch 1", 0.9, "resnet18"),
    model("GPT-2 forward pass, 128 tokens", 1.5, "gpt2_forward"),
    model("GPT-2 decoding, per token", 1, "gpt2_decode"),
    model("Peak memory, GPT-2 decoding", 1.3, "gpt2_decode", measure="bytes"),
    with_accuracy("BERT-base encoder", "bert", 1),
    with_accuracy("ResNet-18", "resnet18"),
    with_accuracy("GPT-2 decoding", "gpt2_decode"),
    *map(block, ("add", "gelu", "softmax", "layer_norm")),
    *(block(name, "float32") for name in ("add", "gelu", "silu", "sigmoid", "tanh", "exp")),
    *map(block, ("sum of rows", "mean of columns", "max of rows", "var of rows")),
    block("sum of rows", "float32"),
    *map(block, ("gelu_bw", "silu_bw", "mul_bw", "softmax_backward")),
    block("gelu_bw", "float32"),
    *(card_product(128, fidelity) for fidelity in ("LoFi", "HiFi2", "HiFi4")),
    card_product(128, "HiFi4", True),
    card_product(1, "HiFi2"),
    chain("32×32 add; `custom_op`", "add_chain", 0.5),
    chain("A user's `launch_op` op; `custom_op`", "user_chain", 1),
    chain("A user's auto-launched op, one output absent; `custom_op` returning a tuple", "auto_chain", 1.3),
    Row("Compiled chain of adds; the eager chain", ours("replayed_chain"), [ours("add_chain")], 0.5, tolerance=0),
    other("`import opreg`; `import numpy`", Side("python", "import opreg"), Side("python", "import numpy"), 3),
    other("A script that runs one op; `import torch`", Side("python", ONE_OP), Side("python", "import torch"), 1),
    other("Time per op, 100,000 ops; 10,000", ours("add_chain", 10**5), ours("add_chain", 10**4), 1.2),
    other("Peak memory, 1,000,000 ops; 10,000", ours("add_chain", 10**6), ours("add_chain", 10**4), 1.1, "bytes"),
    other("add on 30720×3072; on 3072×3072", LARGE, SMALL, 12),
    other("Peak memory of add on 30720×3072; on 3072×3072", LARGE, SMALL, 10, "bytes"),
]


def serve(side: Side, parent: Connection) -> None:
    """The child process: give the work's result, and then the figures of one round each time that it is asked."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
    from workloads import peak_memory

    if side.runner in ("float32", "bfloat16"):
        module = importlib.import_module("on_torch")
        work = getattr(module, side.function)(getattr(module.torch, side.runner), *side.arguments)
    else:
        work = getattr(importlib.import_module(f"on_{side.runner}"), side.function)(*side.arguments)
    result = work.run()
    peak = peak_memory()
    parent.send(work.values(result)[..., :4096, :])
    while parent.recv():
        start, runs = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < ROUND:
            result = None
            result = work.run()
            runs += 1
        parent.send({"seconds": elapsed / runs / work.units, "bytes": peak - work.resident})


@contextmanager
def started(side: Side) -> Iterator[tuple[Any, Callable[[], dict[str, float]]]]:
    """A side's result, once it is warm, and a function that measures a round."""

    def command() -> dict[str, float]:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", side.function], check=True)
        return {"seconds": time.perf_counter() - start}

    def ask() -> dict[str, float]:
        child.send(True)
        return child.recv()

    if side.runner in ("fixed", "python"):
        yield None, command if side.runner == "python" else lambda: {"bytes": side.function}
        return
    # A child that this process started itself would count our memory in its peak.
    child, parent = multiprocessing.Pipe()
    process = multiprocessing.get_context("forkserver").Process(target=serve, args=(side, parent), daemon=True)
    process.start()
    parent.close()
    yield child.recv(), ask
    child.send(False)
    process.join()


def rounds_of(row: Row, count: int) -> list[list[float]]:
    """In one set of processes, each round's figure for each side."""
    with ExitStack() as stack:
        sides = [stack.enter_context(started(side)) for side in (row.ours, *row.peers, *row.beside)]
        for expected, _ in sides[1 : 1 + len(row.peers)] if row.tolerance is not None else ():
            limit = row.tolerance * np.abs(expected).max()
            np.testing.assert_allclose(sides[0][0], expected, rtol=0, atol=limit, equal_nan=False, err_msg=row.title)
        return [[time.sleep(PAUSE) or measure()[row.measure] for _, measure in sides] for _ in range(count)]


def compare(row: Row, rounds: int) -> str:
    if row.peers[0].runner == "llama_cpp" and not shutil.which("llama-bench"):
        return f"| {row.title} | llama.cpp is not on the PATH | | | | | |"
    if row.measure == "bytes":
        table = [rounds_of(row, 1)[0] for _ in range(min(rounds, FRESH_ROUNDS))]
    else:
        table = rounds_of(row, 1 + rounds)[1:]
    own, *others = zip(*table, strict=True)
    peer, beside = min(others[: len(row.peers)], key=median), others[len(row.peers) :]
    ratios = np.divide(own, peer)
    cells = [
        row.title,
        shown(median(own), row),
        shown(median(peer), row),
        f"{median(ratios):.2f}×{'' if median(ratios) <= row.target else ' (missed)'}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{row.target:g}×",
        shown(median(beside[0]), row) if beside else "",
    ]
    return f"| {' | '.join(cells)} |"


def shown(figure: float, row: Row) -> str:
    if row.measure == "bytes":
        return f"{figure / 2**20:,.0f} MiB"
    return f"{figure * 1e6:.3g} µs" if figure < 1e-3 else f"{figure * 1e3:,.{2 if figure < 0.01 else 1}f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose title has one of these")
    parser.add_argument("--rounds", type=int, default=9, help="timed rounds for each side (default: %(default)s)")
    parser.add_argument("--no-bfloat16", action="store_true", help="leave out the last column")
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    print("| Work; peer, if not PyTorch float32 | opreg | Peer | Ratio | Range | Target | PyTorch bfloat16 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row in ROWS:
        if not options.words or any(word.lower() in row.title.lower() for word in options.words):
            print(compare(row._replace(beside=()) if options.no_bfloat16 else row, options.rounds), flush=True)


if __name__ == "__main__":
    main()
