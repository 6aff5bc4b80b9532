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


@pytest.mark.parametrize(
    ("k", "p", "shares"),
    [(32, 1, [0.2, 0.5, 0.3]), (2, 1, [0, 0.625, 0.375]), (32, 0.6, [0, 0.625, 0.375]), (32, 0, [0, 1, 0])],
)
def test_draws_follow_what_k_and_p_leave_of_the_softmax(device, k, p, shares):
    sample = sampler(device, k, p)
    drawn = np.concatenate([sample(seed=seed) for seed in range(40)])
    assert np.bincount(drawn - 100, minlength=3) / drawn.size == pytest.approx(shares, rel=0.15)


def test_manual_seed_repeats_a_stream_that_moves_on_between_calls(device):
    sample, runs = sampler(device, 32, 1), []
    for _ in range(2):
        ttnn.manual_seed(5, device=device)
        runs.append([sample().tolist(), sample().tolist()])
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]
