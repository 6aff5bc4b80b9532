import json
import os
from pathlib import Path

import pytest

from tests.processes import python

TOOL = Path(__file__).parents[2] / "benchmarks" / "addresses.py"
SCRIPT = """
import ttnn
device = ttnn.open_device(device_id=0)
ttnn.neg(ttnn.empty([32, 32], ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each capture has a process of its own")
def test_a_moved_buffer_is_found_between_two_records(tmp_path):
    script, want, got = (tmp_path / name for name in ("script.py", "want.json", "got.json"))
    script.write_text(SCRIPT)
    python("-m", "opreg", "run", TOOL, "record", want, script)
    assert json.loads(want.read_text())["NORMAL"][-1][2] == ["L2048@1495040"]
    got.write_text(want.read_text().replace("@1495040", "@1492992"))
    done = python("-m", "opreg", "run", TOOL, "compare", want, got)
    assert done.returncode == 1 and "peaks: 2 of 2" in done.stdout and "addresses: 1 of 2" in done.stdout
