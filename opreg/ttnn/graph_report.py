"""Make a folder for ttnn-visualizer from the files of `ttnn.graph.end_graph_capture_to_file`."""

from __future__ import annotations

import json
from contextlib import closing
from os import PathLike
from pathlib import Path

from opreg.errors import OpError
from opreg.observe.capture.files import REPORT_VERSION
from opreg.observe.capture.readers import visualize
from opreg.ttnn import database

__all__ = ["import_report"]


def import_report(
    report_path: str | PathLike[str],
    output_dir: str | PathLike[str],
    db_name: str = database.SQLITE_DB_PATH,
    generate_svgs: bool = False,
) -> Path:
    """Add a report, or each `*.json` in a folder, to the database in `output_dir`, and give that database's path."""
    source, folder = Path(report_path), Path(output_dir)
    reports = {path: _read(path) for path in (sorted(source.glob("*.json")) if source.is_dir() else [source])}
    with closing(database.connect(folder / db_name)) as connection, connection:
        for path, report in reports.items():
            database.add_report(connection, report)
            if generate_svgs:
                (folder / "graphs").mkdir(exist_ok=True)
                visualize(report["graph"], file_name=folder / "graphs" / f"{path.stem}.svg")
    return folder / db_name


def _read(path: Path) -> database.Report:
    try:
        report = json.loads(path.read_bytes())
    except ValueError as error:
        raise OpError(f"{path} is not JSON: {error}") from None
    if not isinstance(report, dict) or report.get("version") != REPORT_VERSION or "python_io" not in report:
        raise OpError(f"{path} is not a graph report of version {REPORT_VERSION} that opreg wrote")
    return report


if __name__ == "__main__":
    import argparse

    parser = argparse.ArgumentParser("ttnn.graph_report", description=__doc__)
    parser.add_argument("report_path", help="a report, or a folder of them")
    parser.add_argument("output_dir")
    parser.add_argument("--db-name", default=database.SQLITE_DB_PATH)
    parser.add_argument("--svg", action="store_true", dest="generate_svgs", help="draw each graph too")
    try:
        print(import_report(**vars(parser.parse_args())))
    except (OpError, OSError) as error:
        parser.error(str(error))
