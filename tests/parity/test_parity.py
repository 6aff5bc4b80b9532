"""opreg against the recorded outcomes of TT-NN 0.71.2. Each known miss has a `bug` that says what TT-NN gets wrong."""

from pathlib import Path

import pytest

from tests.parity.replay import load, mismatches


@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.jsonl")), ids=lambda path: path.name)
def test_every_call_matches_unless_the_real_outcome_is_a_bug(device, path):
    cases = load(path)
    unexplained = [
        (case["call"], case["result"], got, message)
        for case, got, message in mismatches(cases, device)
        if got in ("crashed", "failed on the worker") or not ("bug" in case or case["result"] == "crashed")
    ]
    assert cases and unexplained == []
