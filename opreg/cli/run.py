"""Run a script or a module, with opreg as its `ttnn`."""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

from opreg.alias import install
from opreg.calls import PACKAGE
from opreg.launch import exits
from opreg.options import OPTIONS, apply, warning_summary
from opreg.verdicts import warned_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script.py | -m module) [args ...]"
    add = parser.add_argument
    for name, keywords in OPTIONS.items():
        add(f"--{name}", **keywords)
    add("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def main(options: argparse.Namespace) -> int:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.parser.error("give a script, or -m and a module")
    try:
        apply(vars(options))
    except ValueError as error:
        options.parser.error(str(error))
    install()
    sys.argv = program
    sys.path.insert(0, os.getcwd() if options.module else os.path.dirname(os.path.realpath(program[0])))
    if not (_is_module(program[0]) if options.module else os.path.exists(program[0])):
        options.parser.error(f"there is no {'module' if options.module else 'file'} {program[0]!r}")
    outputs = [path for path in (options.report, options.profile) if path is not None]
    if Path(program[0]).resolve() in outputs:
        options.parser.error("--report, --profile and the program must be different files")
    is_watched = outputs or options.accuracy
    left_errors_unread = exits.supervise()
    with _recording(options, shlex.join(program)) if is_watched else nullcontext(list[Exception]()) as errors:
        status = _run(program[0], options.module, errors)
        unread = left_errors_unread()
    if warned_lines:
        print(warning_summary(len(warned_lines)), file=sys.stderr)
    return status or int(unread)


@contextmanager
def _recording(options: argparse.Namespace, title: str) -> Iterator[list[Exception]]:
    """Give the accuracy, the report and the profile however the block ends. The block adds any error to the list."""
    from opreg.observe import accuracy, profile, recording, report

    errors: list[Exception] = []
    with ExitStack() as stack:
        if options.report or options.profile:
            recorded = stack.enter_context(recording.record(keep_spans=options.profile is not None))
        follower = stack.enter_context(accuracy.follow()) if options.accuracy else None
        try:
            yield errors
        finally:
            if ledger := follower.drained() if follower else None:
                print(ledger.summary(), file=sys.stderr)
            if options.report:
                page = report.render(recorded, title, *errors, ledger=ledger)
                options.report.write_text(page, "utf-8", "backslashreplace")
            if options.profile:
                options.profile.write_text(profile.render(recorded), "utf-8")


def _is_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return False


def _run(target: str, is_module: bool, errors: list[Exception]) -> int:
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except Exception as error:
        errors.append(error)
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename.startswith((PACKAGE, "<frozen runpy")):
            trace = trace.tb_next  # start where Python itself would
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0
