import numpy as np
import pytest

from opreg import ttnn
from opreg.errors import CardLimitWarning

prefill = ttnn.transformer.scaled_dot_product_attention
decode = ttnn.transformer.scaled_dot_product_attention_decode


def chunks_of(keys):
    return ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(2, 1), q_chunk_size=32, k_chunk_size=keys)


def test_the_mean_of_ones_is_not_quite_one(names):
    ones = names["V"](np.ones((1, 1, 32, 64)))
    assert prefill(ones, ones, ones).to_numpy()[0, 0, :4, 0].tolist() == [0.96875, 0.96875, 1.0, 0.96875]


def test_a_skipped_user_gives_zeros_and_keys_past_a_position_are_not_read(names):
    q, cache = names["R"](1, (1, 2, 8, 32)), np.random.RandomState(2).standard_normal((2, 1, 128, 32))
    places, results = names["V"]([-1, 70], "int32", "ROW_MAJOR"), []
    for stale in 0, np.nan:
        cache[:, :, 71:] = stale
        results.append(decode(q, names["V"](cache), names["V"](cache), cur_pos_tensor=places).to_numpy())
    assert not results[0][0, 0].any() and results[0][0, 1].all()
    assert np.array_equal(*results)


def test_a_chunk_size_that_only_leniency_allows_is_rounded_up(names):
    x = names["R"](1, (1, 1, 100, 32))
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning, match="chunk sizes"):
        odd = prefill(x, x, x, program_config=chunks_of(48))
    assert np.array_equal(odd.to_numpy(), prefill(x, x, x, program_config=chunks_of(64)).to_numpy())
