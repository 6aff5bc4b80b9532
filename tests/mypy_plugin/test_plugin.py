import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import opreg
from opreg import ContractError, OpError, ttnn
from opreg.mypy_plugin import plugin
from tests.decorators import cases as shared
from tests.decorators.cases import BROKEN, GRADS, SOUND, hooked, op
from tests.decorators.test_registration import define
from tests.mypy_plugin.cases import CALLS, DEFINITIONS, HEADER, TYPES

CASES = shared.CASES | {name: (HEADER + source, refusal) for name, (source, refusal) in DEFINITIONS.items()}
PACKAGE = Path(opreg.__file__).parent
CONFIG = f"""\
[mypy]
plugins = opreg.mypy_plugin
mypy_path = {PACKAGE.parent}
follow_imports = silent
[mypy-flatbuffers.*,jaxlib.*,ml_dtypes.*,numba.*,torch.*,hypothesis.*,pytest.*]
follow_imports = skip
follow_imports_for_stubs = True
"""
ERROR = re.compile(r"^(\w+)\.py:(\d+): error: (.*?)  \[([\w-]+)\]$", re.MULTILINE)


def run(folder, *command):
    """The errors of a mypy run, by module, as (line, message, code)."""
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    errors = defaultdict(list)
    for module, line, message, code in ERROR.findall(done.stdout):
        errors[module].append((int(line), message, code))
    return errors


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    (folder / "mypy.ini").write_text(CONFIG)
    for name, (source, _) in CASES.items():
        (folder / f"case_{name}.py").write_text(source)
    for name, (source, _) in CALLS.items():
        (folder / f"call_{name}.py").write_text(HEADER + source)
    (folder / "typed.py").write_text(TYPES)
    kept = 'kept = auto("ttnn.my.op", create_async_output_tensors=hook, vjp=lambda g, x, /, n: [g[0]])'
    (folder / "hooks.py").write_text(f"{HEADER}def hook(x: Tensor, /, n: int) -> {GRADS}: return []\n{kept}")
    return folder, run(folder, "mypy", ".")


def test_there_are_enough_cases():
    assert len(BROKEN) >= 30 and len(SOUND) >= 15


def test_mypy_and_the_runtime_give_the_same_verdicts(project):
    _, errors = project
    disagreements = {}
    for name, (source, refusal) in CASES.items():
        found = errors[f"case_{name}"]
        try:
            with define(source):
                refused = ""
        except ContractError as error:
            refused = str(error)
        if refusal is None:
            agree = not found and not refused
        else:
            on_the_op = [re.search(r"@|ttnn\.my|Eltwise", source.splitlines()[line - 1]) for line, _, _ in found]
            agree = refusal in refused and found and refusal in found[0][1] and all(on_the_op)
            agree = agree and {code for _, _, code in found} == {"op-contract"}
        if not agree:
            disagreements[name] = (found, refused)
    assert not disagreements, str(disagreements)


def test_mypy_refuses_just_the_ops_that_fail_when_they_are_called(project, device):
    _, errors = project
    x, disagreements = ttnn.ones([1, 1], ttnn.float32, ttnn.TILE_LAYOUT, device), {}
    for name, (source, is_right) in CALLS.items():
        with define(HEADER + source) as module:
            try:
                (opreg.grad(module.op) if module.op.vjp else module.op)(x, False)
                failure = None
            except OpError as error:
                failure = error
            try:
                ttnn.synchronize_device(device)
            except OpError as error:
                failure = error
        if not is_right == (not errors[f"call_{name}"]) == (failure is None):
            disagreements[name] = (errors[f"call_{name}"], failure)
    assert not disagreements, str(disagreements)


def test_launches_and_gradients_have_exact_types(project):
    marked = {number for number, line in enumerate(TYPES.splitlines(), 1) if line.endswith("# error")}
    assert {line for line, _, _ in project[1]["typed"]} == marked, str(project[1]["typed"])


def test_a_mypy_that_would_crash_is_told_the_oldest_version_that_is_tested():
    oldest = re.search(r"mypy==([\d.]+)", (PACKAGE.parent / ".ci/run").read_text())[1]
    with pytest.raises(SystemExit, match=f"on mypy 1.6.1: upgrade to mypy {oldest} or later"):
        plugin("1.6.1")
    assert plugin(oldest) is plugin("10.0+dev.1a2b")
    assert f"supports mypy {oldest} " in (PACKAGE.parent / "docs/writing-ops.md").read_text("utf-8")


def test_a_warm_cache_repeats_the_errors_and_serves_hooks_from_other_modules(project):
    folder, cold = project
    for name, takes in (("fits", "x: Tensor, /, n: int"), ("differs", "x: Tensor, /, m: int")):
        source = op(GRADS, "auto", takes=takes, hook="hook", before="from hooks import hook")
        (folder / f"{name}.py").write_text(HEADER + source)
    (folder / "ignored.py").write_text(HEADER + op("int", "auto").replace(")\n", ")  # type: ignore[op-contract]\n"))
    for name, returns in (("uses_kept", GRADS), ("misuses_kept", "list[Tensor]")):
        source = f"from hooks import kept\n@kept\ndef op(x: Tensor, /, n: int) -> {returns}: return []\n"
        (folder / f"{name}.py").write_text(HEADER + source)
    warm = run(folder, "mypy", ".")
    assert "the hook returns" in warm.pop("misuses_kept")[0][1]
    assert "the hook takes" in warm.pop("differs")[0][1]
    assert warm == {module: errors for module, errors in cold.items() if errors}


def test_the_daemon_follows_edits(tmp_path):
    # A daemon that follows imports by default ignores the skips above, and reads all of PyTorch.
    config = CONFIG.replace("= silent", "= skip")
    (tmp_path / "mypy.ini").write_text(config)
    twice = op("Tensor") + op("Tensor", function="other")
    edits = [(hooked(GRADS), ""), (hooked(GRADS, hook_takes="y: Tensor"), "the hook takes"), (twice, "already")]
    try:
        for source, refusal in [*edits, (op("Tensor", function="other"), "")]:
            (tmp_path / "ops.py").write_text(HEADER + source)
            errors = run(tmp_path, "mypy.dmypy", "run", "--timeout=120", "--", "ops.py", PACKAGE)["ops"]
            assert [refusal in message for _, message, _ in errors] == [True] * bool(refusal)
    finally:
        run(tmp_path, "mypy.dmypy", "stop")
