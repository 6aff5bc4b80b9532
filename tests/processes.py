"""Running programs as a user would, in a process of their own."""

import subprocess
import sys
import textwrap


def python(*arguments, cwd=None, timeout=180):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=timeout)


def script(folder, source, name="program.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path
