"""opreg against the recorded outcomes of TT-NN 0.71.2."""

from pathlib import Path

import pytest

from tests.parity.replay import load, mismatches

HERE = Path(__file__).parent
DRAWN = {"cases.jsonl": 0.98, "second.jsonl": 0.95}


@pytest.mark.parametrize("group", ["allocator", "rounding"])
def test_addresses_and_rounding_match_completely(device, group):
    cases = [case for case in load(HERE / "cases.jsonl") if case["group"] == group]
    assert len(cases) == 60 and mismatches(cases, device) == []


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.jsonl") if path.name not in DRAWN))
def test_probed_calls_match_unless_the_real_outcome_is_a_bug(device, name):
    cases = [case for case in load(HERE / name) if "bug" not in case and case["result"] != "crashed"]
    assert cases and mismatches(cases, device) == []


@pytest.mark.parametrize(("name", "share"), DRAWN.items())
def test_randomly_drawn_calls_match(device, name, share):
    cases = [case for case in load(HERE / name) if case["result"] != "crashed"]
    wrong = mismatches(cases, device)
    assert [(case["call"], message) for case, got, message in wrong if got in ("crashed", "failed on the worker")] == []
    for refused in (False, True):
        total = sum((case["result"] == "refused") == refused for case in cases)
        missed = sum((case["result"] == "refused") == refused for case, _, _ in wrong)
        assert 1 - missed / total >= share
