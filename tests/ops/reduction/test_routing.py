import numpy as np
import pytest

from opreg import ttnn
from tests.samples import Maker


def test_the_gate_passes_over_the_best_expert_if_its_group_is_weak(device):
    t, bias = Maker(device), np.zeros((1, 1, 1, 8, 32))
    bias[..., 0, 0] = 12  # alone in its group
    bias[..., 4:, :2] = np.arange(7, 11, 0.5).reshape(4, 2)
    weights, chosen = ttnn.experimental.deepseek_grouped_gate(
        t.of(np.zeros((1, 1, 1, 256))), t.of(bias.reshape(1, 1, 1, 256)), route_scale=2.0
    )
    assert chosen.to_numpy().ravel().tolist() == [225, 224, 193, 192, 161, 160, 129, 128]
    assert weights.to_numpy().ravel().tolist() == [0.25] * 8


def test_the_router_gives_the_best_experts_and_their_softmax(device):
    t, bias = Maker(device), np.zeros((32, 128))
    bias[:, [70, 5]] = 2, 1
    chosen, weights = ttnn.experimental.topk_router_gpt(
        t.of(np.zeros((32, 32))), weight_tensor=t(32, 128), bias_tensor=t.of(bias), k=2
    )
    assert chosen.to_list()[31] == [70, 5, 0, 0, 0, 0, 0, 0]
    assert weights.to_list()[31] == pytest.approx([0.731, 0.269, 0, 0, 0, 0, 0, 0], abs=0.003)
