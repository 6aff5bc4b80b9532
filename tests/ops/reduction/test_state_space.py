import numpy as np

from opreg import ttnn
from tests.samples import Maker


def test_a_prefix_scan_carries_on_from_where_the_last_one_stopped(device):
    t = Maker(device)
    ones, state = t.of(np.ones((1, 1, 32, 32))), t.of(np.zeros((1, 1, 1, 32)), layout=ttnn.ROW_MAJOR_LAYOUT)
    runs = [ttnn.experimental.prefix_scan(ones, ones, state).to_numpy()[0, 0, :, 0] for _ in range(2)]
    assert np.concatenate(runs).tolist() == list(range(1, 65))
