import json
import multiprocessing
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


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_the_alias_and_the_options_reach_children(tmp_path, method):
    path = script(
        tmp_path,
        """
        import multiprocessing, sys, ttnn

        def settings():
            return ttnn.get_arch_name(), ttnn.get_num_devices(), ttnn.CONFIG.compute, ttnn.CONFIG.strict_card

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(*pool.apply_async(settings).get(100))
        """,
    )
    done = python("-m", "opreg", "run", "--arch=blackhole", "--mesh=1x2", "--no-compute", "--strict-card", path, method)
    assert done.stdout == "blackhole 2 False True\n", done.stderr


def test_signposts_and_zones_are_in_the_profile(tmp_path):
    path = script(
        tmp_path,
        """
        import ttnn
        from tracy import Profiler, signpost

        (profiler := Profiler()).enable()
        signpost(header="start", message="first pass")
        ttnn.start_tracy_zone("model.py", "layer", 7)
        ttnn.profiler.tracy_message("inside")
        print(ttnn.stop_tracy_zone(), profiler.disable(), ttnn.stop_tracy_zone())
        """,
    )
    assert python("-m", "opreg", "run", "--profile", tmp_path / "out.json", path).stdout == "False None True\n"
    events = [each for each in json.loads((tmp_path / "out.json").read_text())["traceEvents"] if each["ph"] != "M"]
    assert [(each["name"], each["ph"], each["args"]["detail"]) for each in events[:3]] == [
        ("start", "i", "first pass"),
        ("inside", "i", ""),
        ("layer", "X", "model.py:7"),
    ]
    assert events[3]["name"] == "tracy.Profiler" and events[3]["ts"] <= events[0]["ts"]


def test_a_run_ends_with_a_count_of_the_lines_that_a_card_would_refuse(tmp_path):
    path = script(tmp_path, "from opreg import card_warning\nfor _ in 'ab': card_warning('x')\ncard_warning('y')")
    done = python("-m", "opreg", "run", path)
    assert (done.returncode, done.stderr.count("CardLimitWarning")) == (0, 2) and "on 2 source lines" in done.stderr
    assert python("-m", "opreg", "run", "--strict-card", path).stderr.endswith("CardLimitError: x\n")


def test_paths_into_the_compiled_module_give_the_public_objects():
    import ttnn._ttnn.deprecated.operations.primary
    from ttnn._ttnn.tensor import Tensor

    assert Tensor is ttnn.Tensor and ttnn._ttnn.multi_device.MeshDevice is ttnn.MeshDevice
    assert ttnn._ttnn.operations.ccl.Topology is ttnn.Topology and ttnn.ttnn.add is ttnn._ttnn.operations.binary.add
    assert not hasattr(ttnn._ttnn.tensor, "Nothing") and not hasattr(ttnn._ttnn, "program_descriptor")
