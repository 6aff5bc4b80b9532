import json
import re

import pytest

from tests.processes import python, script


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
    without = python("-m", "pytest", "-Werror", cwd=tmp_path).stdout
    assert "fixture 'device' not found" in without and "No module named 'ttnn'" in without


MODEL = """
    import numpy as np, pytest, ttnn
    from opreg import card_warning

    @pytest.mark.parametrize("rows", [32, 2**20], ids=["<b>small", "<b>large"])
    def test_fit(device, rows):
        card_warning("odd")
        ttnn.empty([rows, 1024], ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)

    def test_settings():
        assert (ttnn.CONFIG.compute, ttnn.CONFIG.synchronous, ttnn.CONFIG.exact) == (False, True, True)
"""


@pytest.mark.parametrize(("workers", "trace"), [("-n0", "time.json"), ("-n1", "time-gw0.json")])
def test_each_test_gets_a_report_and_a_span_in_the_profile(tmp_path, workers, trace):
    script(tmp_path, MODEL, "test_model.py")
    options = ["--no-compute", "--synchronous", "--exact", "--report=out.html", "--profile=time.json", workers]
    printed = python("-m", "pytest", "--opreg", *options, cwd=tmp_path).stdout
    assert "1 failed, 2 passed" in printed and "on 1 source line;" in printed
    index = (tmp_path / "out.html").read_text("utf-8")
    small, large, _ = ((tmp_path / link).read_text("utf-8") for link in re.findall('href="(.*?)"', index))
    assert "<b>small" not in index + small and "test_fit[&lt;b&gt;small]" in small
    assert ["Out of memory" in page for page in (small, large)] == [False, True]
    names = {event["name"] for event in json.loads((tmp_path / trace).read_text())["traceEvents"]}
    assert {"test_model.py::test_settings", "ttnn.empty"} <= names


def test_plugins_and_conftests_import_ttnn_and_keep_their_own_options(tmp_path):
    script(tmp_path, "[pytest]\naddopts = --opreg -p early", "pytest.ini")
    script(tmp_path, "import ttnn\nfrom tracy import signpost\nassert ttnn.device.is_blackhole()", "early.py")
    script(
        tmp_path,
        """
        import ttnn

        def pytest_addoption(parser):
            parser.addoption("--compare", default=ttnn.get_arch_name())
        """,
        "conftest.py",
    )
    script(
        tmp_path,
        """
        import early, opreg

        def test_options(request):
            assert early.ttnn is opreg.ttnn and early.ttnn.CONFIG.enable_comparison_mode
            assert request.config.getoption("--compare") == "blackhole"
        """,
        "test_model.py",
    )
    done = python("-m", "pytest", "--arch=blackhole", "--opreg-compare", cwd=tmp_path)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def test_a_tt_metal_checkout_needs_no_pythonpath(tmp_path):
    script(tmp_path, "[pytest]\naddopts = --import-mode=importlib", "pytest.ini")
    script(tmp_path, "import ttnn", "ttnn/tt_lib/__init__.py")
    script(tmp_path, "NAME = 'net'", "models/net.py")
    script(tmp_path, "import models.net, tt_lib\ndef test_it(): assert tt_lib.ttnn.add", "tests/test_model.py")
    assert "1 passed" in python("-P", "-m", "pytest", "--opreg", cwd=tmp_path).stdout
