import re
import sys
import warnings

import pytest

from opreg import ttnn
from opreg.decorators import registry
from tests.decorators.cases import HEADER, op


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make each keyword an installed package whose entry point is a module with that source."""

    def install(target="", **sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(HEADER + source)
            info = tmp_path / f"{name}-1.0.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[opreg.operations]\n{name} = {name}{target}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(registry, "_packages_loaded", False)

    yield install
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    "is_there",
    [
        lambda: callable(ttnn.acme.op),
        lambda: "acme" in dir(ttnn),
        lambda: registry.find("ttnn.acme.op"),
        lambda: "ttnn.acme.op" in [each.name for each in ttnn.query_registered_operations()],
    ],
)
def test_a_package_is_loaded_when_its_op_is_first_wanted(install, is_there):
    install(acme=op("Tensor", name='"ttnn.acme.op"'))
    assert ttnn.matmul and "acme" not in sys.modules
    assert is_there()


def test_an_entry_point_may_be_a_function_that_registers(install):
    install(":setup", acme='def f(x: Tensor) -> Tensor: ...\ndef setup(): plain("ttnn.acme.op")(f)')
    assert ttnn.acme.op.name == "ttnn.acme.op"


def test_broken_packages_are_reported_once_and_the_rest_load(install):
    install(
        a_half=op("Tensor", name='"ttnn.half.op"') + "import no_such_module",
        b_exits="raise SystemExit(3)",
        c_clashes=op("Tensor", name='"ttnn.matmul"'),
        d_sound=op("Tensor", name='"ttnn.acme.op"'),
    )
    with pytest.warns(RuntimeWarning) as caught:
        assert callable(ttnn.acme.op)
    for warning, words in zip(caught, ["a_half.*no_such_module", "b_exits.*SystemExit", "already"], strict=True):
        assert re.search(words, str(warning.message))
    with warnings.catch_warnings(action="error"):
        assert not hasattr(ttnn, "half")
