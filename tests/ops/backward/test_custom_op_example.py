import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_example_fits_its_line_without_pytorch():
    script = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__'); sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", script, str(ROOT / "examples" / "custom_op.py")]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.stdout.splitlines() == [
        "the gradient of x was not wanted: None",
        "fitted scale 3.000 and shift -2.000",
        "refused at the call: ttnn.my.affine_bw: grad must have the shape of x, [64, 1], got [1, 1]",
    ], done.stderr
    assert done.returncode == 0
