"""Run a script or a module, with opreg as its `ttnn`."""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

from opreg.alias import install
from opreg.config import CONFIG, PACKAGE, parse_mesh_shape
from opreg.device import CHIPS
from opreg.launch import lifetime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script.py | -m module) [args ...]"
    add = parser.add_argument
    add("--arch", choices=CHIPS, default=CONFIG.arch, help="the chip to model (default: %(default)s)")
    add(
        "--mesh", type=parse_mesh_shape, default="1x1", metavar="ROWSxCOLS", help="the devices that the machine reports"
    )
    add("--synchronous", action="store_true", help="run all work on the caller's thread, for a debugger")
    add("--lenient", action="store_true", help="warn of a limit of the card, and compute the answer anyway")
    add("--exact", action="store_true", help="multiply at full precision, whatever the math fidelity")
    add("--no-compute", action="store_true", help="run only specs and the allocator, to see whether a model fits")
    add("--report", type=_writable, metavar="OUT.html", help="write a page that shows the use of L1 and DRAM")
    add("--profile", type=_writable, metavar="OUT.json", help="write a Perfetto trace of host time")
    add("--compare", action="store_true", help="stop at the first op whose result strays from its golden")
    add("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def main(options: argparse.Namespace) -> int:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.parser.error("give a script, or -m and a module")
    CONFIG.arch, CONFIG.mesh_shape, CONFIG.compute = options.arch, options.mesh, not options.no_compute
    CONFIG.synchronous, CONFIG.lenient, CONFIG.exact = options.synchronous, options.lenient, options.exact
    if options.compare:
        if options.no_compute:
            options.parser.error("--compare needs values, and --no-compute has none")
        CONFIG.enable_comparison_mode = CONFIG.comparison_mode_should_raise_exception = True
    install()
    sys.argv = program
    sys.path.insert(0, os.getcwd() if options.module else os.path.dirname(os.path.realpath(program[0])))
    if not (_is_module(program[0]) if options.module else os.path.exists(program[0])):
        options.parser.error(f"there is no {'module' if options.module else 'file'} {program[0]!r}")
    outputs = [path for path in (options.report, options.profile) if path is not None]
    if len({*outputs, Path(program[0]).resolve()}) <= len(outputs):
        options.parser.error("--report, --profile and the program must be different files")
    with _recording(options, shlex.join(program)) if outputs else nullcontext(list[Exception]()) as errors:
        status = _run(program[0], options.module, errors)
        unread = lifetime.report_unread_errors()
    return status or int(unread)


def _writable(text: str) -> Path:
    """Refuse a path now, rather than after a long run."""
    path = Path(text).resolve()  # the program may change folder
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file that can be written")
    if path.suffix == ".py":
        raise argparse.ArgumentTypeError(f"{text!r} is Python source; name the file to write, and then the program")
    return path


@contextmanager
def _recording(options: argparse.Namespace, title: str) -> Iterator[list[Exception]]:
    """Write the report and the profile however the block ends. It adds the program's error to the list."""
    from opreg.observe import profile, recording, report

    errors: list[Exception] = []
    with recording.record(keep_spans=options.profile is not None) as recorded:
        try:
            yield errors
        finally:
            if options.report:
                options.report.write_text(report.render(recorded, title, *errors), "utf-8", "backslashreplace")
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
