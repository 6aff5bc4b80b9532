"""Card arithmetic against what TT-NN gave on ttsim."""

import pytest

from tests.card.calls import FILES, cases_in, digest, error

CASES = {f"{path.stem}-{number}": case for path in FILES for number, case in enumerate(cases_in(path))}


@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_call_gives_the_simulators_bits_or_its_size_of_error(names, case):
    values = names.values_of(case.call, case.definitions)
    if case.twin:
        assert 1 / 1.5 <= error(values, names.ideal(case.twin)) / float(case.recorded) <= 1.5, case.call
    else:
        assert digest(values) == case.recorded, case.call
