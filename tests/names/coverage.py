"""How much of TT-NN's API opreg has. `python -m tests.names.coverage` writes docs/operations.md.

`operations.txt` lists the ops that TT-NN 0.71.2 registers, experimental ones aside, and `operations-0.80.0.tsv` those
of that release with their parameters. `usage.tsv` counts the names and keywords that 1,835 files of 12 public
repositories use.
"""

import csv
import inspect
import re
import warnings
from collections import defaultdict
from pathlib import Path

from opreg import ttnn
from opreg.cli.check import gaps_in
from opreg.cli.ops import signature_of, with_aliases
from opreg.cli.uses import Use
from opreg.decorators import registry
from opreg.observe.recording import record
from tests.samples import Maker, all_samples

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "operations.md"
RUNS_CPP = re.compile(r"generic_op|[Dd]escriptor|RuntimeArgs|AccessorArgs|NOC|DataMovementProcessor")

TTNN_OPERATIONS = (HERE / "operations.txt").read_text().split()
NEWER = [
    Use(name, 0, dict.fromkeys(parameters.split(), 0))
    for name, parameters in csv.reader((HERE / "operations-0.80.0.tsv").read_text().splitlines()[1:], delimiter="\t")
]
USAGE = [
    row
    for row in csv.DictReader((HERE / "usage.tsv").read_text().splitlines(), delimiter="\t")
    if not RUNS_CPP.search(row["name"])
]
COMMON = [row for row in USAGE if int(row["repos"]) >= 2 or int(row["files"]) >= 20]


def missing(names):
    return incomplete(Use(name, 0) for name in names)


def incomplete(uses):
    return [use.name for use in uses if any(gaps_in(use))]


def keywords_of(row):
    return [each.partition(":")[0] for each in (row["keywords"] or "").split(",") if each]


def missing_keywords(rows):
    """Those of a missing name are missing too."""
    return [
        f"{row['name']}({keyword}=)"
        for row in rows
        for keyword in keywords_of(row)
        if any(gaps_in(Use(row["name"], 0, {keyword: 0})))
    ]


def unmodelled():
    """The ops for which some sample call runs a program whose circular buffers are not known."""
    found = set()
    with ttnn.manage_device(device_id=0, l1_small_size=16384) as device, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, samples in all_samples().items():
            for args, kwargs in (sample(Maker(device)) for sample in samples):
                with record() as recording:
                    registry.find(name)(*args, **{key: each for key, each in kwargs.items() if key[:6] != "check_"})
                    ttnn.synchronize_device(device)
                found |= {name for each in recording.ops.values() if not each.is_modelled}
    return sorted(found)


def page():
    families = defaultdict(list)
    for operation, aliases in with_aliases().items():
        if (origin := registry.origins[operation.name]).is_built_in:
            families[origin.module.removeprefix("opreg.").removeprefix("ops.").partition(".")[0]] += [
                _row(operation, aliases)
            ]
    common, every = ([row["name"] for row in rows] for rows in (COMMON, USAGE))
    measures = {
        "Ops that TT-NN 0.71.2 registers, experimental ones aside": (len(TTNN_OPERATIONS), missing(TTNN_OPERATIONS)),
        "Those of 0.80.0, with all their keywords": (len(NEWER), incomplete(NEWER)),
        "Names that 2 or more of the repositories, or 20 or more files, use": (len(common), missing(common)),
        "Keywords passed to those names": (sum(len(keywords_of(row)) for row in COMMON), missing_keywords(COMMON)),
        "Names that any of the files uses": (len(every), missing(every)),
    }
    lines = [
        "# Operations",
        "",
        "Generated from the registry by `python -m tests.names.coverage`. `opreg ops PATTERN` prints an op's types,",
        "and `help(ttnn.add)` its whole docstring. `opreg check PATH` lists what your own code uses and opreg lacks.",
        "",
        "## Coverage",
        "",
        "Use is counted over 1,835 files of 12 public repositories, some written for other releases of TT-NN. Whatever",
        "runs C++ kernels (`generic_op`, its descriptors and their enums) is left out of those counts.",
        "",
        "| What | opreg has | Of |",
        "|---|---:|---:|",
        *(f"| {what} | {total - len(gaps)} | {total} |" for what, (total, gaps) in measures.items()),
    ]
    for what, (_, gaps) in measures.items():
        lines += ["", f"**{what}.** Missing: {', '.join(f'`{each[5:]}`' for each in gaps)}."] * bool(gaps)
    lines += [
        "",
        "## Scratch that is not modelled",
        "",
        "The [circular buffers and temporaries](fitting.md) of these ops are not counted, in some or all of their",
        "calls. A report names those that its run called.",
        "",
        ", ".join(f"`{name.removeprefix('ttnn.')}`" for name in unmodelled()) + ".",
    ]
    for family, rows in sorted(families.items()):
        lines += ["", f"## {family.capitalize()}", "", "| Op | Parameters | Returns | Summary |", "|---|---|---|---|"]
        lines += rows
    return "\n".join(lines) + "\n"


def _row(operation, aliases):
    summary = " ".join(inspect.cleandoc(operation.__doc__ or "").partition("\n\n")[0].split())
    names = ", ".join(f"`{name.removeprefix('ttnn.')}`" for name in (operation.name, *aliases))
    returns = f"`{operation.contract}`{' (auto-launched)' * operation.auto_launched}"
    cells = [names, f"`{signature_of(operation, annotated=False)}`", returns, summary]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
