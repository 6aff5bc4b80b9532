import sys
import types

import pytest

import opreg
from tests.processes import python, script


def test_opreg_run_runs_a_script_as_python_would(tmp_path):
    script(tmp_path, "WORD = 'beside'", "app/sibling.py")
    path = script(
        tmp_path,
        """
        import sys, sibling, ttnn.types
        from ttnn.types import Shape
        import opreg
        assert ttnn is opreg.ttnn and Shape is ttnn.Shape and "torch" not in sys.modules
        print(__name__, sibling.WORD, sys.argv[1:], ttnn.open_device(device_id=0).arch().name)
        sys.exit(3)
        """,
        "app/main.py",
    )
    done = python("-m", "opreg", "run", "--arch", "blackhole", path, "--arch", "x", "-m")
    assert (done.returncode, done.stdout) == (3, "__main__ beside ['--arch', 'x', '-m'] BLACKHOLE\n")


def test_opreg_run_runs_a_module_and_shows_its_traceback_alone(tmp_path):
    script(tmp_path, "import sys, ttnn\nraise ValueError(sys.argv[1:])", "package/__main__.py")
    done = python("-m", "opreg", "run", "-m", "package", "-v", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.endswith("ValueError: ['-v']\n") and "runpy" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give a script"), (["nowhere.py"], "no file 'nowhere.py'"), (["-m", "no.where"], "no module 'no.where'")],
)
def test_opreg_run_refuses_what_is_not_there(arguments, message):
    done = python("-m", "opreg", "run", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_a_users_namespace_can_be_imported():
    @opreg.register_operation("ttnn.mine.deep.same")
    def same(x: opreg.Tensor) -> opreg.Tensor:
        return x

    from ttnn.mine.deep import same as imported

    assert imported is same
    with pytest.raises(ModuleNotFoundError):
        import ttnn.nowhere  # noqa: F401


def test_install_refuses_to_mix_with_another_ttnn(monkeypatch):
    monkeypatch.setitem(sys.modules, "ttnn", types.ModuleType("ttnn"))
    with pytest.raises(opreg.OpError, match="already imported"):
        opreg.install()


def test_importing_opreg_loads_nothing_heavy():
    done = python("-c", "import opreg, sys; print({'numba', 'torch', 'opreg.ops', 'ttnn'} & set(sys.modules))")
    assert done.stdout == "set()\n"


def test_the_pytest_plugin_serves_only_with_its_flag(tmp_path):
    script(
        tmp_path,
        """
        def test_device(device):
            import ttnn
            assert device.arch() is ttnn.Arch.BLACKHOLE

        def test_alias():
            import ttnn
        """,
        "test_model.py",
    )
    assert "2 passed" in python("-m", "pytest", "--opreg", "--arch", "blackhole", cwd=tmp_path).stdout
    without = python("-m", "pytest", cwd=tmp_path).stdout
    assert "fixture 'device' not found" in without and "No module named 'ttnn'" in without
