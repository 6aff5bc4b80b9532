import numpy as np
import pytest
import torch

from opreg import OpError, ttnn
from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import RM, cores, ints, sharded, token


def numbered_heads(t, count, **options):
    """[1, 32, count × 32], in which each head holds its number."""
    return t.of(np.broadcast_to(np.arange(count).repeat(32), (1, 32, count * 32)), **options)


@pytest.mark.parametrize(
    ("config", "expected"),
    [(None, [[0, 1, 2, 3], [4, 5], [6, 7]]), (sharded(2, [32, 128], "BLOCK"), [[0, 1, 4, 5], [2, 6], [3, 7]])],
)
def test_heads_come_in_order_or_by_group_if_sharded(device, config, expected):
    parts = ttnn.transformer.split_query_key_value_and_split_heads(
        numbered_heads(Maker(device), 8, memory_config=config), num_heads=4, num_kv_heads=2,
        memory_config=config and ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG,
    )  # fmt: skip
    assert [part.to_numpy()[0, :, 0, 0].tolist() for part in parts] == expected


def test_joining_undoes_splitting(device):
    x = Maker(device)(2, 5, 192)
    q, k, v = ttnn.transformer.split_query_key_value_and_split_heads(x, num_heads=2)
    joined = [ttnn.transformer.concatenate_heads(each) for each in (q, ttnn.transpose(k, 2, 3), v)]
    assert_close(ttnn.concat(joined, 2), x, rtol=0, atol=0)


def test_both_rotary_embeddings_multiply_by_a_complex_phase(device):
    t, angles = Maker(device), torch.outer(torch.arange(32.0), torch.linspace(0, 1, 32))
    x = ttnn.to_torch(t(1, 2, 32, 64)).float()
    turned = torch.complex(x[..., :32], x[..., 32:]) * torch.polar(torch.ones(32, 32), angles)
    halves = [t.of(each.repeat(1, 1, 1, 2)) for each in (angles.cos(), angles.sin())]
    assert_close(
        ttnn.experimental.rotary_embedding(t.of(x), *halves), torch.cat([turned.real, turned.imag], -1), atol=0.01
    )
    pairs = [t.of(each.repeat_interleave(2, 1)[None, None]) for each in (angles.cos(), angles.sin())]
    matrix, paired = (
        t.of(np.kron(np.eye(16), [[0, 1], [-1, 0]])[None, None]),
        torch.stack(x.chunk(2, -1), -1).flatten(-2),
    )
    result = ttnn.experimental.rotary_embedding_llama(t.of(paired), *pairs, matrix)
    assert_close(result, torch.view_as_real(turned).flatten(-2), atol=0.01)


def test_embedding_takes_rows_and_an_index_out_of_range_is_an_error(device):
    t = Maker(device)
    table = t.of([[1, 2], [3, 4]])
    assert ttnn.embedding(ints(t, [[1, 0, 1]], ttnn.uint32), table).to_list() == [[[3, 4], [1, 2], [3, 4]]]
    for indices, index in ((ints(t, [0, 2], ttnn.uint32), 2), (t.of([-1]), -1)):
        with pytest.raises(OpError, match=f"index {index}, and weight has 2 rows"):
            ttnn.embedding(indices, table).to_numpy()


def test_sharded_heads_stay_on_the_inputs_cores_whatever_shard_spec_is_given(device):
    x = numbered_heads(Maker(device), 6, memory_config=sharded(2, [32, 96], "BLOCK"))
    q, _, _ = ttnn.transformer.split_query_key_value_and_split_heads(x, num_heads=2, memory_config=sharded(1, [32, 96]))
    joined = ttnn.transformer.concatenate_heads(q, memory_config=sharded(1, [64, 64], "BLOCK"))
    assert (q.memory_config(), joined.memory_config()) == (sharded(2, [32, 32]), sharded(2, [32, 32], "BLOCK"))
    assert joined.to_numpy()[0, 0, ::32].tolist() == [0, 3]


def test_decoded_heads_are_joined_on_the_sub_grid_from_the_inputs_first_core_on(device):
    joined = ttnn.experimental.nlp_concat_heads_decode(
        token(Maker(device), first=3), num_heads=2, sub_core_grids=cores(6, 1)
    )
    assert joined.memory_config().shard_spec.grid == cores(2, 3)


def test_a_models_own_split_gives_whole_tiles_of_tokens(device):
    x = Maker(device)(1, 1, 5, 2304)
    query = ttnn.experimental.nlp_create_qkv_heads_vit(x)[0].to_numpy()
    assert query.shape == (1, 12, 32, 64)
    np.testing.assert_array_equal(query[0, 1], np.pad(x.to_numpy()[0, 0, :, 64:128], [(0, 27), (0, 0)]))


def test_pairs_of_tokens_split_into_heads_and_join_again(device):
    x = Maker(device)(1, 5, 5, 192)
    parts = ttnn.experimental.nlp_create_qkv_heads_boltz(x, num_heads=2, transpose_k_heads=False)
    assert_close(parts[1], ttnn.to_torch(x).reshape(5, 5, 3, 2, 32)[:, :, 1].permute(2, 0, 1, 3), rtol=0, atol=0)
    assert_close(ttnn.concat([ttnn.experimental.nlp_concat_heads_boltz(each) for each in parts], 3), x, rtol=0, atol=0)


def test_a_rotary_embedding_chooses_its_own_shards(device):
    t = Maker(device)
    operands = t(1, 3, 64, 64), t(1, 1, 64, 64), t(1, 1, 64, 64)
    result = ttnn.experimental.rotary_embedding(*operands, memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG)
    assert result.memory_config() == sharded(6, [32, 64])
    assert_close(result, ttnn.experimental.rotary_embedding(*operands), rtol=0, atol=0)


def test_a_row_major_embedding_keeps_the_tables_dtype_and_warns(device):
    t = Maker(device)
    with pytest.warns(CardLimitWarning, match="leaves as bfloat16"):
        result = ttnn.embedding(ints(t, [1], ttnn.uint32), t.of([[1], [3]], layout=RM), dtype=ttnn.float32)
    assert (result.dtype, result.to_list()) == (ttnn.bfloat16, [[3]])
