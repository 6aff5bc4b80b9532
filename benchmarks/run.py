"""Time opreg against its peers, in alternating processes, and check the results: python benchmarks/run.py [WORD...]."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

HERE = Path(__file__).resolve().parent
SECONDS = 1.5  # of timed runs in each process, after a warm-up


class Side(NamedTuple):
    """A function of on_opreg.py or on_torch.py, or with `python` a command to time whole."""

    runner: str  # opreg, float32, bfloat16 or python
    function: str
    arguments: tuple[Any, ...] = ()


class Row(NamedTuple):
    title: str
    ours: Side
    peer: Side
    target: float
    measure: str = "seconds"
    tolerance: float | None = 0.0  # of each element's error, as a share of the largest element; None: other work
    beside: Side | None = None


def chain(title: str, function: str, target: float) -> Row:
    return Row(title, Side("opreg", function), Side("bfloat16", function), target)


def model(title: str, target: float, function: str, *arguments: Any, measure: str = "seconds") -> Row:
    ours, peer, beside = (Side(runner, function, arguments) for runner in ("opreg", "float32", "bfloat16"))
    return Row(title, ours, peer, target, measure, 0.08, beside)


def growth(title: str, function: str, larger: Any, smaller: Any, target: float, measure: str = "seconds") -> Row:
    return Row(title, Side("opreg", function, larger), Side("opreg", function, smaller), target, measure, None)


ONE_OP = (
    "from opreg import ttnn; d = ttnn.open_device(device_id=0); x = ttnn.ones([32, 32], device=d); (x + x).to_list()"
)
ROWS = [
    chain("32×32 add; `custom_op`", "add_chain", 0.7),
    chain("A user's `launch_op` op; `custom_op`", "user_chain", 1.0),
    chain("A user's auto-launched op, one output absent; `custom_op` returning a tuple", "auto_chain", 1.5),
    Row("Compiled chain of adds; the eager chain", Side("opreg", "replayed_chain"), Side("opreg", "add_chain"), 0.5),
    model("BERT-base encoder, 128 tokens, batch 1", 1.0, "bert", 1),
    model("BERT-base encoder, 128 tokens, batch 8", 1.0, "bert", 8),
    model("GPT-2 forward pass, 128 tokens", 1.5, "gpt2_forward"),
    model("GPT-2 decoding, per token", 1.0, "gpt2_decode"),
    model("ResNet-18, batch 1", 1.5, "resnet18"),
    *(model(f"{name} on 1024×3072", 1.5, "block", name) for name in ("add", "gelu", "softmax", "layer_norm")),
    model("Peak host memory, GPT-2 decoding", 1.3, "gpt2_decode", measure="bytes"),
    Row(
        "`import opreg`; `import numpy`",
        Side("python", "import opreg"),
        Side("python", "import numpy"),
        3,
        tolerance=None,
    ),
    Row(
        "A script that runs one op; `import torch`",
        Side("python", ONE_OP),
        Side("python", "import torch"),
        1,
        tolerance=None,
    ),
    growth("Time per op, 100,000 ops; 10,000", "add_chain", [10**5], [10**4], 1.2),
    growth("Peak memory, 1,000,000 ops; 10,000", "add_chain", [10**6], [10**4], 1.1, "bytes"),
    growth("add on 30720×3072; on 3072×3072", "block", ["add", 30720], ["add", 3072], 12),
    growth("Peak memory of the same", "block", ["add", 30720], ["add", 3072], 10, "bytes"),
]


def measure_here(side: Side, output: Path) -> None:
    """The child process: time one side, and save its figures and its result."""
    import resource

    sys.path.append(str(HERE.parent / "examples"))
    if side.runner == "opreg":
        import on_opreg

        work = getattr(on_opreg, side.function)(*side.arguments)
    else:
        import on_torch

        work = getattr(on_torch, side.function)(getattr(on_torch.torch, side.runner), *side.arguments)
    times: list[float] = []
    while sum(times[1:]) < SECONDS:
        result = None
        start = time.perf_counter()
        result = work.run()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    np.savez(output, seconds=min(times[1:]) / work.units, bytes=peak, values=work.values(result)[..., :4096, :])


def measure(side: Side, folder: Path) -> dict[str, Any]:
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    output, start = folder / "result.npz", time.perf_counter()
    command = (
        ["-c", side.function] if side.runner == "python" else [__file__, "--child", json.dumps([side, str(output)])]
    )
    subprocess.run([sys.executable, *command], check=True, env=environment)
    if side.runner == "python":
        return {"seconds": time.perf_counter() - start}
    with np.load(output) as saved:
        return dict(saved)


def compare(row: Row, rounds: int, folder: Path) -> str:
    sides = [row.ours, row.peer, *([row.beside] if row.beside else [])]
    figures: list[list[float]] = [[] for _ in sides]
    for turn in range(rounds):
        results = [measure(side, folder) for side in sides[: 2 if turn else 3]]  # bfloat16 is slow on many CPUs
        if row.tolerance is not None:
            ours, peers = results[0]["values"], results[1]["values"]
            np.testing.assert_allclose(ours, peers, rtol=0, atol=row.tolerance * np.abs(peers).max(), err_msg=row.title)
        for found, result in zip(figures, results, strict=False):
            found.append(float(result[row.measure]))
    ours, peers, *beside = map(min if row.measure == "seconds" else max, figures)
    ratio = f"{ours / peers:.2f}×{'' if ours <= row.target * peers else ' (missed)'}"
    cells = [
        row.title,
        shown(ours, row),
        shown(peers, row),
        ratio,
        f"{row.target:g}×",
        *(shown(each, row) for each in beside),
    ]
    return f"| {' | '.join(cells + [''] * (not beside))} |"


def shown(figure: float, row: Row) -> str:
    if row.measure == "bytes":
        return f"{figure / 2**20:,.0f} MiB"
    return f"{figure * 1e6:.3g} µs" if figure < 1e-4 else f"{figure * 1e3:,.{2 if figure < 0.01 else 1}f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose title has one of these")
    parser.add_argument("--rounds", type=int, default=4, help="processes for each side (default: %(default)s)")
    parser.add_argument("--no-bfloat16", action="store_true", help="leave out the last column")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        side, output = json.loads(options.child)
        measure_here(Side(*side), Path(output))
        return
    print(
        "| Work; peer, if not PyTorch float32 | opreg | Peer | Ratio | Target | PyTorch bfloat16 |\n"
        "|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for row in ROWS:
            if not options.words or any(word.lower() in row.title.lower() for word in options.words):
                print(
                    compare(row._replace(beside=None) if options.no_bfloat16 else row, options.rounds, Path(folder)),
                    flush=True,
                )


if __name__ == "__main__":
    main()
