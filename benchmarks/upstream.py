"""Count the tests of a tt-metal checkout that pass on opreg, with no change to the checkout.

    python benchmarks/upstream.py TT_METAL [FILE_OR_FOLDER ...] [options of pytest --opreg]

The unit is a test function that takes the fixture. A few of its parameter sets are drawn, seeded by its name. It passes
if one of them passes and none fails, and is not counted if all are skipped. This needs `fork`, so Linux or macOS.
"""

import argparse
import ast
import contextlib
import multiprocessing
import os
import random
import signal
import sys
from collections import Counter, defaultdict
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import pytest
import torch

import opreg.ttnn  # noqa: F401  Loaded once here, and so in every forked process.

UNIT_TESTS = Path("tests/ttnn/unit_tests")
FAMILIES = ["conv", "data_movement", "eltwise", "fused", "matmul", "pool", "reduce", "transformers"]
SCORED = [UNIT_TESTS / "base_functionality", UNIT_TESTS / "tensor", *(UNIT_TESTS / "operations" / f for f in FAMILIES)]


class Sampler:
    """A pytest plugin that runs `sets` cases of each function, and keeps their outcomes."""

    def __init__(self, sets: int, seconds: int) -> None:
        self.sets, self.seconds = sets, seconds
        self.outcomes: dict[str, dict[str, str]] = defaultdict(dict)  # by function: each outcome, with a reason

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        every, items[:] = list(items), []
        for name in dict.fromkeys(item.originalname for item in every):
            cases = [item for item in every if item.originalname == name]
            items += random.Random(name).sample(cases, min(self.sets, len(cases)))

    def pytest_runtest_setup(self) -> None:
        torch.manual_seed(0)
        signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"it took more than {self.seconds} s of CPU time"))
        signal.setitimer(signal.ITIMER_PROF, self.seconds)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.outcomes["*"]["failed"] = str(report.longrepr).splitlines()[-1]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            reason = getattr(getattr(report.longrepr, "reprcrash", None), "message", str(report.longrepr))
            self.outcomes[report.nodeid.split("::")[1].partition("[")[0]][report.outcome] = reason


def run_file(tests: list[str], sampler: Sampler, options: list[str]) -> dict[str, dict[str, str]]:
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    pytest.main(["--opreg", "--tb=line", "--assert=plain", "-p", "no:cacheprovider", *options, *tests], [sampler])
    signal.setitimer(signal.ITIMER_PROF, 0)
    return sampler.outcomes


def functions_that_take(fixtures: set[str], path: Path) -> list[str]:
    tests = [f for f in ast.parse(path.read_bytes()).body if isinstance(f, ast.FunctionDef) and f.name[:5] == "test_"]
    return sorted({test.name for test in tests if fixtures & {parameter.arg for parameter in test.args.args}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("places", nargs="*", type=Path, default=SCORED, help="relative to the checkout")
    parser.add_argument("--fixtures", default="device", help="their names, with commas between (default: %(default)s)")
    parser.add_argument("--sets", type=int, default=2, help="parameter sets for each function (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=30, help="of CPU time for each set (default: %(default)s)")
    args, options = parser.parse_known_args()
    for path in [args.checkout / "conftest.py", *(args.checkout / place for place in args.places)]:
        if not path.exists():
            parser.error(f"there is no {path}")
    os.chdir(args.checkout)
    files = sorted(file for place in args.places for file in ([place] if place.is_file() else place.rglob("test_*.py")))
    totals: Counter[str] = Counter()
    for file in files:
        outcomes, names = {}, functions_that_take(set(args.fixtures.split(",")), file)
        with contextlib.suppress(BrokenExecutor), ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            job = [f"{file}::{name}" for name in names], Sampler(args.sets, args.seconds), options
            outcomes = pool.submit(run_file, *job).result() if names else {}
        for name in names:
            seen = outcomes.get(name) or outcomes.get("*") or {"failed": "pytest did not start, or died"}
            verdict = next(each for each in ("failed", "passed", "skipped") if each in seen)
            totals[verdict] += 1
            if verdict == "failed":
                print(f"{file}::{name}: {' '.join(seen['failed'].split())[:200]}", flush=True)
    counted = totals["passed"] + totals["failed"]
    if not counted:
        sys.exit("No test function ran.")
    share, skipped = totals["passed"] / counted, totals["skipped"]
    print(f"{totals['passed']} of {counted} test functions pass ({share:.1%}); {skipped} more skip themselves.")


if __name__ == "__main__":
    main()
