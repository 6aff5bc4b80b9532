"""Compare a whole run on opreg with the same run on TT-NN: each call's programs and L1 peak, and each buffer's address.

    python benchmarks/addresses.py record ttnn.json SCRIPT [ARG ...]            # on TT-NN, with a card or its mock
    opreg run --no-compute benchmarks/addresses.py record opreg.json SCRIPT [ARG ...]
    opreg run benchmarks/addresses.py compare ttnn.json opreg.json

For SCRIPT, `pytest` runs tests. A mock card gives addresses only in a `NORMAL` capture, and circular buffers only in a
`NO_DISPATCH` one, so the program is run twice, each time in a process of its own. This needs `fork`.
"""

import difflib
import itertools
import json
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import ttnn

measure = runpy.run_path(str(Path(__file__).parents[1] / "tests/footprints/measure.py"))
SHOWN = 8


class Call(NamedTuple):
    name: str
    steps: str  # in the words of measure.py
    buffers: list[str]  # each one's kind, bytes in a bank and address, as in "L2048@1497088"


def calls_in(graph: list[dict[str, Any]]) -> Iterator[Call]:
    """The outermost calls that run a program or allocate a buffer."""
    depth, nodes = 0, []
    for node in graph:
        nodes.append(node)
        depth += {"function_start": 1, "function_end": -1}.get(node["node_type"], 0)
        if depth == 0:
            steps = measure["summary"](nodes)
            buffers = [
                f"{measure['KINDS'][each['buffer_type']]}{each['max_size_per_bank']}@{each['address']}"
                for each in (node["params"] for node in nodes if node["node_type"] == "buffer_allocate")
                if each["max_size_per_bank"]
            ]
            if buffers or ":" in steps:
                yield Call(nodes[0]["params"].get("name", ""), steps, buffers)
            nodes = []


class Recorder:
    """Captures a script, or as a pytest plugin the body of each test."""

    def __init__(self, mode: str) -> None:
        self.mode, self.calls = getattr(ttnn.graph.RunMode, mode), list[Call]()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        ttnn.graph.begin_graph_capture(self.mode)
        try:
            yield
        finally:
            self.calls += calls_in(ttnn.graph.end_graph_capture())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        with self.capturing():
            return (yield)

    def run(self, command: list[str]) -> None:
        if command[0] == "pytest":
            pytest.main(command[1:], [self])
            return
        sys.argv, sys.path[0] = command, str(Path(command[0]).parent)
        with self.capturing():
            runpy.run_path(command[0], run_name="__main__")


def record(path: Path, command: list[str]) -> None:
    if chips := getattr(sys.modules.get("opreg.device"), "CHIPS", None):
        import attrs

        chips["blackhole"] = attrs.evolve(chips["blackhole"], grid=ttnn.CoreCoord(12, 10))  # as the mock card has
    else:  # TT-NN would print each call's arguments, which leaves a function open in its capture
        ttnn.graph.record_python_operation = lambda *_: None
    path.write_text("{}")
    for mode in ("NORMAL", "NO_DISPATCH"):
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        recorder = Recorder(mode)
        try:
            recorder.run(command)
        except BaseException:  # no values are computed, so a program's own checks may fail
            traceback.print_exc()
        path.write_text(json.dumps(json.loads(path.read_text()) | {mode: recorder.calls}))
        sys.stdout.flush()
        os._exit(0)


def joined(calls: list[Call]) -> Call:
    names, steps, buffers = zip(*calls or [Call("nothing", "", [])], strict=True)
    return Call(" ".join(names), " ".join(steps), list(itertools.chain(*buffers)))


def paired(want: list[Call], got: list[Call]) -> list[tuple[Call, Call]]:
    """Each call of one record beside the other's. What is one op in one may be several in the other, and is joined."""
    pairs: list[tuple[Call, Call]] = []
    matcher = difflib.SequenceMatcher(None, *([call.name for call in each] for each in (want, got)), autojunk=False)
    for _, a, a_end, b, b_end in matcher.get_opcodes():
        ours, theirs = got[b:b_end], want[a:a_end]
        pairs += zip(theirs, ours, strict=True) if len(theirs) == len(ours) else [(joined(theirs), joined(ours))]
    return pairs


def score(title: str, pairs: list[tuple[Call, Call]], facts: Callable[[Call], list[Any]]) -> bool:
    """Print the first calls whose facts differ and how many facts agree, and say whether all do."""
    rows = [list(itertools.zip_longest(facts(want), facts(got))) for want, got in pairs]
    wrong = [index for index, row in enumerate(rows) if any(a != b for a, b in row)]
    print(f"{title}: {sum(a == b for row in rows for a, b in row)} of {sum(map(len, rows))} agree")
    for index in wrong[:SHOWN]:
        for label, call in zip((f"{index:5} want", "got"), pairs[index], strict=True):
            print(f"{label:>10} {call.name} {call.steps} | {' '.join(call.buffers)}")
    return bool(rows) and not wrong


def compare(*paths: str) -> bool:
    records = [json.loads(Path(path).read_text()) for path in paths]
    normal, dry = (
        paired(*([Call(*call) for call in each[mode]] for each in records)) for mode in ("NORMAL", "NO_DISPATCH")
    )
    return all([
        score("Calls' programs", normal, lambda call: [re.findall(r"(\w+):", call.steps)]),
        score("Calls' L1 peaks", dry, lambda call: [measure["figures"](call.steps)]),
        score("Buffers' addresses", normal, lambda call: call.buffers),
    ])  # fmt: skip


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", path, *command] if command:
            record(Path(path).resolve(), command)
        case ["compare", want, got]:
            sys.exit(not compare(want, got))
        case _:
            sys.exit(__doc__)
