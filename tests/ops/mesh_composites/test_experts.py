"""Sixteen experts on a 2×4 mesh: expert `e` is on device `e % 8`. Each row of the mesh has the same eight tokens."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpError, ttnn

CHOSEN = np.array([[0, 8], [9, 1], [2, 7], [3, 12], [15, 4], [5, 0], [10, 6], [11, 3]])
TOKENS = np.arange(1, 9)[:, None] * np.ones(4)


@pytest.fixture
def table(mesh):
    return mesh.rows([np.tile(np.eye(8), (2, 1))[None, None]] * 8, ttnn.uint16)


def dispatched(mesh, table, chosen=CHOSEN, **options):
    tokens, indices = (np.tile(each.reshape(4, 2, 1, 1, -1), (2, 1, 1, 1, 1)) for each in (TOKENS, chosen))
    return ttnn.all_to_all_dispatch(
        mesh.rows(tokens), mesh.rows(indices, ttnn.uint16), table, cluster_axis=1, **options
    )


@pytest.mark.parametrize(("dim", "shape"), [(1, [1, 8, 1, 4]), (2, [1, 2, 4, 4])])
def test_a_token_reaches_only_the_devices_of_its_experts(mesh, table, dim, shape):
    rows, metadata = dispatched(mesh, table, output_concat_dim=dim)
    assert rows.shape == shape
    expected = [TOKENS * (device == CHOSEN % 8).any(-1, keepdims=True) for device in range(8)]
    assert_array_equal(mesh.stacked(rows).reshape(8, 8, 4), expected)
    assert_array_equal(mesh.stacked(metadata).reshape(8, 8, 2), [CHOSEN] * 8)


def test_an_expert_that_does_not_exist_is_an_error(mesh, table):
    with pytest.raises(OpError, match="has 16, and there are 16 experts"):
        dispatched(mesh, table, CHOSEN + 1)[0].cpu()


def test_each_experts_row_returns_to_its_tokens_device_and_choice(mesh, table):
    rows, metadata = dispatched(mesh, table)
    results = [np.concatenate([each * device, each * (device + 8)]) for device, each in enumerate(mesh.stacked(rows))]
    combined = mesh.stacked(ttnn.all_to_all_combine(mesh.rows(results), metadata, table, cluster_axis=1))
    by_row = combined.reshape(2, 4, 2, 2, 4).transpose(0, 1, 3, 2, 4).reshape(2, 8, 2, 4)
    for row in (0, 1):
        assert_array_equal(by_row[row], TOKENS[:, None] * (CHOSEN * (row == CHOSEN % 8 // 4))[..., None])


def test_a_locally_reduced_row_takes_the_place_of_the_devices_first_expert(mesh, table):
    rows, metadata = dispatched(mesh, table)
    out = mesh.rows(np.full((8, 2, 2, 1, 4), -1))
    ttnn.all_to_all_combine(rows, metadata, table, cluster_axis=1, local_reduce=True, output_tensor=out)
    assert mesh.stacked(out)[0, :, :, 0, 0].tolist() == [[1, -1], [-1, 2]]


def test_a_device_keeps_the_scores_of_its_chosen_experts_and_marks_their_blocks(mesh, table):
    scores = mesh.rows([np.arange(128).reshape(1, 8, 1, 16)] * 8)
    kept, blocks = ttnn.moe_expert_token_remap(scores, table, dispatched(mesh, table)[1], reduction_size=4)
    assert mesh.stacked(kept)[3].reshape(8, 2).tolist() == [[0, 0]] * 3 + [[51, 0]] + [[0, 0]] * 3 + [[115, 123]]
    assert mesh.stacked(blocks)[3].tolist() == [[[[1, 0], [1, 1]]]]


def test_routing_weights_are_shared_out_in_order(mesh):
    shares = ttnn.moe_routing_remap(mesh.rows([[[0, 1, 2, 0, 0, 3, 0, 4]]] * 8), 4, 2, 0)
    assert mesh.parts(shares) == [[[0, 1, 2, 0, 0, 0, 0, 0]]] * 4 + [[[0, 0, 0, 0, 0, 3, 0, 4]]] * 4


def test_a_tensor_that_comes_cut_up_is_scattered_part_by_part(mesh):
    parts = [mesh.numbered(), mesh.same(10)]
    result = ttnn.experimental.deepseek_moe_reduce_scatter(parts, ttnn.L1_MEMORY_CONFIG, 0, cluster_axis=0)
    assert mesh.items(result) == [4, 6, 8, 10, 20, 20, 20, 20]


def test_a_string_for_the_output_tensors_is_refused_by_type(device):
    x = ttnn.zeros([1, 1, 1, 32], device=device)
    with pytest.raises(TypeError, match="must be Tensor or None, got str"):
        ttnn.all_to_all_dispatch(x, x, x, output_tensors="ab")
