import numpy as np
import pytest

from opreg import OpError, ttnn
from tests.samples import Maker


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.int32])
@pytest.mark.parametrize(("low", "high"), [(0, 8), (-5, -1), (2.1, 9.7)])
def test_rand_fills_its_range_and_leaves_out_the_upper_bound(device, dtype, low, high):
    values = ttnn.rand([64, 128], device, dtype=dtype, low=low, high=high, seed=3).to_numpy()
    assert low <= values.min() < low + 1
    assert high - 1 <= values.max() < high
    assert values.mean() == pytest.approx((low + high) / 2, abs=0.15 if dtype.is_float else 0.7)


def test_randn_is_standard_normal(device):
    values = ttnn.randn([128, 128], device, dtype=ttnn.float32, seed=0).to_numpy()
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.03)


def test_a_seed_fixes_the_values_and_no_seed_does_not(device):
    one, same, other, free, again = (ttnn.rand([64], device, seed=seed).to_list() for seed in (1, 1, 2, 0, 0))
    assert one == same != other
    assert free != again


def test_manual_seed_restarts_unseeded_calls_whatever_the_timing(device):
    def draws(synchronous):
        with ttnn.manage_config("synchronous", synchronous):
            ttnn.manual_seed(5, device=device)
            first = ttnn.rand([64], device)
            ttnn.manual_seed(2**32 - 1, device=device)
            second = ttnn.rand([64], device)
        return first.to_list(), second.to_list()

    first, second = draws(False)
    assert first != second
    assert draws(True) == (first, second)


def test_uniform_overwrites_its_input(device):
    mine = Maker(device)(32, 32)
    assert ttnn.uniform(mine, 10, 11, 1) is mine
    assert 10 <= mine.to_numpy().min() < mine.to_numpy().max() < 11


def test_bernoulli_follows_each_probability(device):
    chances = Maker(device).of(np.tile([0, 0.25, 1], (4096, 1)))
    never, sometimes, always = ttnn.bernoulli(chances, 1).to_numpy().mean(0)
    assert (never, sometimes, always) == (0, pytest.approx(0.25, abs=0.03), 1)


def test_dropout_scales_what_it_keeps_and_repeats_its_mask(device):
    ones, threes = (Maker(device).of(np.full((64, 64), value)) for value in (1.0, 3.0))
    forward, backward = (ttnn.experimental.dropout(each, 0.75, 4.0, seed=9).to_numpy() for each in (ones, threes))
    assert set(forward.flat) == {0, 4}
    assert forward.mean() == pytest.approx(1, abs=0.1)
    assert np.array_equal(backward, 3 * forward)


@pytest.mark.parametrize("options", [{"low": 1, "high": 1}, {"seed": -1}, {"seed": 0.5}, {"low": "0"}])
def test_bad_arguments_raise_at_the_call(device, options):
    with pytest.raises(OpError, match=r"ttnn\.rand: "):
        ttnn.rand([4], device, **options)


@pytest.mark.parametrize("mesh_device", [(1, 2)], indirect=True)
def test_a_mesh_mapper_divides_the_tensor_that_one_device_would_get(mesh_device):
    config = ttnn.MeshMapperConfig([ttnn.PlacementReplicate(), ttnn.PlacementShard(0)])
    divided, whole = (ttnn.rand([4, 8], mesh_device, seed=1, mesh_mapper=each) for each in (config, None))
    assert divided.shape == [2, 8]
    joined = divided.to_numpy(ttnn.ConcatMeshToTensor(mesh_device, 0))
    assert np.array_equal(joined, ttnn.get_device_tensors(whole)[1].to_numpy())


@pytest.mark.parametrize("mesh_device", [(1, 2)], indirect=True)
@pytest.mark.parametrize("per_device", [False, True])
def test_dropout_differs_between_devices_only_if_asked(mesh_device, per_device):
    ones = ttnn.ones([32, 32], layout=ttnn.TILE_LAYOUT, device=mesh_device)
    dropped = ttnn.experimental.dropout(ones, 0.5, 2.0, 1, use_per_device_seed=per_device)
    first, second = (each.to_list() for each in ttnn.get_device_tensors(dropped))
    assert (first != second) is per_device
