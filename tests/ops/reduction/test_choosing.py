import numpy as np
import pytest

from opreg import ttnn
from tests.samples import Maker

RM = ttnn.ROW_MAJOR_LAYOUT


def sampler(device, k, p):
    """Draws label 100, 101 or 102 with chances of 0.2, 0.5 and 0.3."""
    t, scores = Maker(device), np.full((1, 1, 32, 32), -np.inf)
    scores[..., :3] = np.log([0.2, 0.5, 0.3])
    labels = t.of(np.broadcast_to(100 + np.arange(32), scores.shape), ttnn.int32, RM)
    operands = (
        t.of(scores),
        labels,
        t.of([k] * 32, ttnn.uint32, RM),
        t.of([p] * 32, layout=RM),
        t.of([1] * 32, layout=RM),
    )
    return lambda **options: ttnn.sampling(*operands, **options).to_numpy().ravel()


def seed_users(device, seeds):
    t = Maker(device)
    ttnn.manual_seed(t.of(list(seeds), ttnn.uint32, RM), user_ids=t.of(list(range(32)), ttnn.uint32, RM))


@pytest.mark.parametrize(
    ("k", "p", "shares"),
    [(32, 1, [0.2, 0.5, 0.3]), (2, 1, [0, 0.625, 0.375]), (32, 0.6, [0, 0.625, 0.375]), (32, 0, [0, 1, 0])],
)
def test_draws_follow_what_k_and_p_leave_of_the_softmax(device, k, p, shares):
    sample = sampler(device, k, p)
    seed_users(device, range(32))
    drawn = np.concatenate([sample() for _ in range(40)])
    assert np.bincount(drawn - 100, minlength=3) / drawn.size == pytest.approx(shares, rel=0.15)


def test_manual_seed_repeats_a_stream_that_moves_on_between_calls(device):
    sample, runs = sampler(device, 32, 1), []
    for _ in range(2):
        ttnn.manual_seed(5, device=device)
        runs.append([sample()[0] for _ in range(20)])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) > 1


def test_a_users_draws_depend_on_their_own_seed_alone(device):
    sample, runs = sampler(device, 32, 1), []
    for seeds in (range(32), range(31, -1, -1)):
        seed_users(device, seeds)
        runs.append(np.array([sample() for _ in range(8)]))
    assert runs[0].tolist() == runs[1][:, ::-1].tolist()


def test_only_the_best_32_can_be_drawn_whatever_k_is(device):
    t = Maker(device)
    scores = t.of(np.tile(np.repeat([0.25, 0.0], 32), (1, 1, 32, 1)))
    labels, ones = t.of(np.tile(np.arange(64), (1, 1, 32, 1)), ttnn.int32, RM), t.of([1] * 32, layout=RM)
    assert ttnn.sampling(scores, labels, t.of([64] * 32, ttnn.uint32, RM), ones, ones).to_numpy().max() < 32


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
