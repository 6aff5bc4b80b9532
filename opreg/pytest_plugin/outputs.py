"""`--accuracy`, `--report` and `--profile` under pytest."""

from __future__ import annotations

import re
import zlib
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from opreg.observe import accuracy, findings, marks, profile, report
from opreg.observe.recording import record
from opreg.tensor import BufferType

_LEDGER = pytest.StashKey[findings.Ledger]()


class Accuracy:
    """Lists the worst lines of all tests, each with its test. Shadows outlive a test, as a fixture's model may."""

    def __init__(self, config: pytest.Config) -> None:
        config.add_cleanup((stack := ExitStack()).close)
        self.follower = stack.enter_context(accuracy.follow())
        self.worst: dict[str, tuple[float, str]] = {}  # the error and the entry, for each place
        self.notes: dict[str, None] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        result = yield
        if call.when == "call" and result.failed and (ledger := self.follower.drained()).worst:
            result.sections.append(("opreg accuracy", ledger.summary()))
        if call.when == "teardown":
            ledger = item.stash[_LEDGER] = self.follower.drained()
            self.follower.ledger = findings.Ledger()
            # Plain values on the result, which reaches the controller from an xdist worker.
            worst = ledger.ranked()[: findings.MAX_PRINTED]
            result.opreg_lines = [(repr(each.place), each.own.error, ledger.entry(each)) for each in worst]
            result.opreg_notes = ledger.caveats()
        return result

    def pytest_runtest_logreport(self, report: Any) -> None:
        for place, error, entry in getattr(report, "opreg_lines", ()):
            found = error, f"{entry}\n    in {report.nodeid}"
            self.worst[place] = max(self.worst.get(place, found), found)
        self.notes |= dict.fromkeys(getattr(report, "opreg_notes", ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        entries = (entry for _, entry in sorted(self.worst.values(), reverse=True))
        terminalreporter.write_line("\n".join([findings.listing(entries), *list(self.notes)[: findings.MAX_PRINTED]]))


class Reports:
    """Writes a page for each test into a folder, and an index: `out.html` beside `out/`, or `out/index.html`."""

    def __init__(self, path: Path) -> None:
        is_folder = path.is_dir() or not path.suffix
        self.index, self.folder = (path / "index.html", path) if is_folder else (path, path.with_suffix(""))
        self.folder.mkdir(exist_ok=True)
        self.tests: list[Any] = []
        self.error: BaseException | None = None  # of the test that is running

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self.outcome, self.error = "passed", None
        with record() as self.recording:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        result = yield
        if self.outcome == "passed" and not result.passed:
            self.outcome, self.error = result.outcome, call.excinfo and call.excinfo.value
        if call.when == "teardown" and (self.outcome != "skipped" or self.recording.steps):
            # The checksum tells apart tests whose names differ only in punctuation, in case, or far from the start.
            readable = re.sub(r"[^A-Za-z0-9_.]+", "-", f"{item.path.stem}.{item.name}")[:120].strip("-")
            page = self.folder / f"{readable}-{zlib.crc32(item.nodeid.encode()):08x}.html"
            text = report.render(self.recording, item.nodeid, self.error, ledger=item.stash.get(_LEDGER, None))
            page.write_text(text, "utf-8", "backslashreplace")
            peaks = (report.peak_share(self.recording, kind) for kind in (BufferType.L1, BufferType.DRAM))
            # On the result, which reaches the controller from an xdist worker.
            result.opreg_page = item.nodeid, page.relative_to(self.index.parent).as_posix(), self.outcome, *peaks
        return result

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "opreg_page"):
            self.tests.append(report.opreg_page)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):
            self.index.write_text(report.render_index("pytest", self.tests), "utf-8", "backslashreplace")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"opreg: each test's report is listed in {self.index}")


class Profile:
    """Writes one trace, with a span for each test. Each xdist worker writes its own, with its id in the name."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        worker = getattr(session.config, "workerinput", {}).get("workerid")
        path = self.path.with_stem(f"{self.path.stem}-{worker}") if worker else self.path
        with record(keep_spans=True) as recording:
            try:
                return (yield)
            finally:
                if not session.config.pluginmanager.has_plugin("dsession"):  # xdist's controller runs no test
                    path.write_text(profile.render(recording), "utf-8")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        marks.start_tracy_zone(item.location[0], item.nodeid, (item.location[1] or 0) + 1)
        try:
            return (yield)
        finally:
            marks.stop_tracy_zone()
