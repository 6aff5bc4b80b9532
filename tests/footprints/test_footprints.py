from pathlib import Path

import pytest

from tests.footprints.measure import load, misses


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.jsonl")), ids=lambda path: path.stem)
def test_every_recorded_call_has_the_cards_steps_but_the_known_misses(path):
    cases = load(path)
    wrong = {(case["call"], case.get("card")): (case["steps"], got) for case, got in misses(cases)}
    known = {(case["call"], case.get("card")) for case in cases if "why" in case}
    assert {call: steps for call, steps in wrong.items() if call not in known} == {}
    assert known <= wrong.keys(), "these match now, so remove their `why`"
