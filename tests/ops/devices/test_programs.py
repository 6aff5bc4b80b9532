from pathlib import Path

from tests.processes import python

ROOT = Path(__file__).parents[3]


def test_the_tensor_parallel_block_matches_one_device():
    done = python("-m", "opreg", "run", "examples/tensor_parallel.py", cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == ["1x2", "1x8", "2x4"]


def test_a_short_stress_run_has_no_hang_wrong_value_or_leak():
    done = python("-m", "benchmarks.stress", "--ops", 3000, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    assert "spoiled reads" in done.stdout


def test_the_mesh_option_sets_the_fixture_and_the_device_count(tmp_path):
    test = tmp_path / "test_mesh.py"
    test.write_text(
        "import ttnn\n"
        "def test_it(mesh_device):\n"
        "    assert (list(mesh_device.shape), ttnn.get_num_devices()) == ([2, 4], 8)\n"
    )
    done = python("-m", "pytest", "-q", "--opreg", "--mesh", "2x4", "--rootdir", tmp_path, test, cwd=ROOT)
    assert "1 passed" in done.stdout
