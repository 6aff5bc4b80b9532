from opreg import ttnn
from tests.samples import call

ROWS = ttnn.ROW_MAJOR_LAYOUT
TILE = ttnn.TILE_LAYOUT

SAMPLES = {
    "ttnn.full": [
        lambda t: call([3, 33], 1.3, device=t.device),
        lambda t: call((), -7, ttnn.int32),
        lambda t: call([3, 33], 1.3, optional_tensor=t(3, 33, dtype=ttnn.bfloat8_b)),
    ],
    "ttnn.zeros": [lambda t: call([0, 3], ttnn.uint8, TILE, t.device)],
    "ttnn.ones": [lambda t: call(ttnn.Shape([3, 33]), ttnn.bfloat4_b, device=t.device)],
    "ttnn.full_like": [
        lambda t: call(t(3, 33), 0.1),
        lambda t: call(t(3, 33, host=True), 2),
        lambda t: call(t(3, 33), 0.1, optional_tensor=t(3, 33)),
    ],
    "ttnn.zeros_like": [lambda t: call(t(3, 33), optional_tensor=t(3, 33))],
    "ttnn.ones_like": [lambda t: call(t(3, 33), ttnn.int32, ROWS)],
    "ttnn.empty": [lambda t: call([3, 33], device=t.device)],
    "ttnn.empty_like": [lambda t: call(t(3, 33))],
    "ttnn.moreh_full": [lambda t: call([3, 33], 0.1, t.device)],
    "ttnn.moreh_full_like": [lambda t: call(t(3, 33, dtype=ttnn.int32), -4)],
    "ttnn.arange": [lambda t: call(5), lambda t: call(40, -3, -7, dtype=ttnn.int32, device=t.device, layout=TILE)],
    "ttnn.moreh_arange": [lambda t: call(-1, 4.2, 0.5, t.device), lambda t: call(0, 5, 1, t.device, untilize_out=True)],
    "ttnn.from_buffer": [lambda t: call([0.1, 2, 3, 4], [2, 2], ttnn.bfloat16, t.device, TILE)],
    "ttnn.rand": [lambda t: call([3, 33], t.device, seed=1), lambda t: call([], t.device, low=-3, high=9, seed=2)],
    "ttnn.randn": [lambda t: call([3, 33], t.device, seed=0), lambda t: call([], t.device, seed=0)],
    "ttnn.uniform": [lambda t: call(t(3, 33), -1, 1, 7)],
    "ttnn.bernoulli": [lambda t: call(t(3, 33, low=0, high=1), 7), lambda t: call(t(3), 7, output=t(3))],
    "ttnn.experimental.dropout": [
        lambda t: call(t(3, 33), 0.25, 4 / 3, 7),
        lambda t: call(t(3, 33), 0.25, 4 / 3, 7, output_tensor=t(3, 33)),
    ],
    "ttnn.manual_seed": [lambda t: call(3, device=t.device), lambda t: call(t(32, dtype=ttnn.uint32, layout=ROWS))],
    "ttnn.fill_rm": [lambda t: call(2, 1, 4, 6, 3, 2, t(1), 0.1, -5.0)],
    "ttnn.fill_ones_rm": [lambda t: call(2, 1, 4, 6, 0, 6, t(1)), lambda t: call(1, 1, 4, 6, 4, 1, t(1))],
    "ttnn.index_fill": [lambda t: call(t(3, 5, 4, layout=ROWS), 1, t.of([4, 0], ttnn.uint32, ROWS), 0.1)],
    "ttnn.index_fill_new": [lambda t: call(t(3, 5, layout=ROWS), -1, t.of([2], ttnn.uint32, ROWS), 7.0)],
}
