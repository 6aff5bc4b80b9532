import jax
import pytest

import opreg
from opreg import ttnn
from opreg.graph import from_stablehlo
from tests.graph.looking import bits, names
from tests.graph.stablehlo.comparing import assert_like_jax, lowered, put
from tests.graph.stablehlo.programs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_matches_jax(device, name):
    assert_like_jax(device, *PROGRAMS[name])


@pytest.mark.parametrize("name", ["conv grouped gradient", "decode"])
def test_a_graph_lowers_compiles_and_runs_without_computing(device, name):
    function, *args = PROGRAMS[name]
    graph = from_stablehlo(lowered(function, *args).as_text())
    tensors = [put(device, each) for each in jax.tree.leaves(args)]
    results, low = graph(*tensors), graph.optimize().lower().optimize()
    low.verify()
    assert {name[:5] for name in names(graph)} == {"ttir."} and {name[:5] for name in names(low)} == {"ttnn."}
    assert bits(low(*tensors)) == bits(opreg.compile(graph)(*tensors)) == bits(results)
    with ttnn.manage_config("compute", False):
        assert [each.spec for each in graph(*tensors)] == [each.spec for each in results]
