import ast
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opreg import ttnn
from opreg.cli import main
from opreg.decorators import registry

ROOT = Path(__file__).parents[2]
USER_OPS = '''\
from typing import TYPE_CHECKING, Literal, NamedTuple, Optional
import numpy as np
import opreg
from opreg import Tensor as T
if TYPE_CHECKING:
    from fractions import Fraction
class Shape(NamedTuple):
    low: T
    high: Optional[T]
@opreg.register_operation("ttnn.acme.deep.split")
def split(x: T, /, by: "Fraction | None" = None, *rest: slice, mode: Literal["a", "T"] = "a") -> Shape:
    """Split "it" at \\\\n, or at "by\\""""
    raise NotImplementedError
@opreg.register_operation("ttnn.halves")
def halves(x: opreg.Tensor, index: slice, scale: float = 1e30) -> Shape:
    raise NotImplementedError
cube = opreg.EltwiseUnary("ttnn.acme.cube", np.cbrt)
'''
CALLER = """\
import opreg, ttnn, ttnn.acme.deep
from opreg import ttnn as direct
def model(x: ttnn.Tensor, y: opreg.Tensor, config: ttnn.WormholeComputeKernelConfig) -> opreg.Tensor:
    ttnn.rleu(x)  # error
    direct.rleu(x)  # error
    ttnn.relu(ttnn.mul_bw(x, x, y)[0])  # error
    direct.relu(direct.mul_bw(x, x, y)[0])  # error
    ttnn.relu(ttnn.acme.deep.split(x).high)  # error
    ttnn.acme.deep.split(x, mode="b")  # error
    ttnn.acme.cube(x, memory_confg=None)  # error
    ttnn.halves(x, 1)  # error
    a: list[opreg.Tensor] = opreg.launch_op(abs, [x], [x.spec if each else None for each in range(2)])  # error
    b: list[opreg.Tensor | None] = opreg.launch_op(abs, [x, None], [x.spec])
    c: tuple[opreg.Tensor, opreg.Tensor] = opreg.launch_op(abs, [x], (x.spec, x.spec, x.spec, x.spec))  # error
    ttnn.relu(opreg.launch_plan(opreg.Plan((x.spec, None), abs), [x])[0])
    ttnn.relu(opreg.launch_plan(opreg.Plan((x.spec, None), abs), [x])[1])  # error
    ttnn.halves(ttnn.acme.deep.split(x, None, slice(1), mode="T").low, slice(1))
    return ttnn.acme.cube(ttnn.mul(ttnn.matmul(x, y, compute_kernel_config=config), 2.0) + y)
"""


def run(folder, *command):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MYPYPATH": os.pathsep.join([str(ROOT), "typings"])}
    return subprocess.run([sys.executable, "-m", *command], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Stubs with a user's ops, and code that is wrong on the lines that say so: with each op, among others."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "user_ops.py").write_text(USER_OPS)
    done = run(folder, "opreg", "stubs", "--import", "user_ops")
    assert done.returncode == 0, done.stderr
    operations = [name[5:] for name, origin in registry.origins.items() if origin.is_built_in and name[:5] == "ttnn."]
    operations += [name for name, value in vars(ttnn).items() if name[0] != "_" and hasattr(value, "contract")]
    classes = [name for name in ttnn.__all__ if isinstance(getattr(ttnn, name), type)]
    lines = ["from typing import Any", "args: Any = ()"]
    names = [f"{root}.{name}" for root in ("ttnn", "direct") for name in sorted(set(operations))]
    lines += [f"def calls_{place}() -> None: {name}(*args, misspelt=1)  # error" for place, name in enumerate(names)]
    lines += [f"def takes_{place}(value: ttnn.{name}) -> None: ..." for place, name in enumerate(classes)]
    (folder / "caller.py").write_text(CALLER + "\n".join(lines) + "\n")
    return folder


def assert_errors_are_the_marked_lines(project, errors):
    lines = (project / "caller.py").read_text().splitlines()
    marked = {("caller.py", number) for number, line in enumerate(lines, 1) if line.endswith("# error")}
    assert [lines[number - 1] for _, number in sorted(marked - set(errors))] == []
    assert {place: message for place, message in errors.items() if place not in marked} == {}
    assert [message for message in errors.values() if "attribute" in message and "rleu" not in message] == []


def test_mypy_sees_every_true_signature_without_the_plugin(project):
    (project / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n[mypy-opreg.*]\nignore_errors = True\n"
        "[mypy-flatbuffers.*,jaxlib.*,ml_dtypes.*,numba.*,torch.*,hypothesis.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    found = re.findall(r"^(\S+?):(\d+): error: (.*)", run(project, "mypy", "caller.py").stdout, re.MULTILINE)
    assert_errors_are_the_marked_lines(project, {(file, int(line)): message for file, line, message in found})


def test_pyright_sees_every_true_signature(project):
    (project / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    done = run(project, "pyright", "--outputjson", "--pythonpath", sys.executable, "caller.py")
    if "generalDiagnostics" not in done.stdout:
        pytest.skip(f"pyright cannot start here, perhaps for want of Node.js: {done.stderr[-200:]}")
    found = [each for each in json.loads(done.stdout)["generalDiagnostics"] if each["severity"] == "error"]
    errors = {(Path(each["file"]).name, each["range"]["start"]["line"] + 1): each["message"] for each in found}
    assert_errors_are_the_marked_lines(project, errors)


@pytest.mark.parametrize("command", [["check"], ["format", "--diff"]])
def test_stubs_pass_ruff_as_written(project, command):
    done = run(project, "ruff", *command, "--config", ROOT / "pyproject.toml", "typings")
    assert done.returncode == 0, done.stdout


def test_stubs_carry_docstrings(project):
    def docstring(file, name):
        tree = ast.parse((project / "typings" / "ttnn" / file).read_text("utf-8"))
        return next(ast.get_docstring(node) for node in tree.body if getattr(node, "name", "") == name)

    assert docstring("acme/deep.pyi", "split").strip() == 'Split "it" at \\n, or at "by"'
    assert docstring("__init__.pyi", "mul").split() == inspect.getdoc(ttnn.multiply).split()


def test_writing_again_removes_only_its_own_stale_files(tmp_path):
    assert main(["stubs", str(tmp_path)]) == 0
    (tmp_path / "ttnn" / "old.pyi").write_bytes((tmp_path / "ttnn" / "types.pyi").read_bytes())
    (tmp_path / "ttnn" / "mine.pyi").write_text("x: int\n")
    assert [main(["stubs", str(tmp_path), *flags]) for flags in (["--check"], [], ["--check"])] == [1, 0, 0]
    assert [(tmp_path / "ttnn" / name).exists() for name in ("old.pyi", "mine.pyi")] == [False, True]


def test_the_checked_in_stubs_are_fresh():
    done = run(ROOT, "opreg", "stubs", "--check")
    assert done.returncode == 0, f"{done.stdout}{done.stderr}Run `opreg stubs`."
