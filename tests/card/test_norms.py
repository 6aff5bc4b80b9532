"""The norms under card arithmetic. tests/card/recorded/norms.txt has the comparisons with ttsim."""

import numpy as np
import pytest

from opreg import ttnn


@pytest.fixture
def put():
    device = ttnn.open_device(device_id=0)
    with ttnn.manage_config("card_arithmetic", True):
        yield lambda values, dtype=ttnn.bfloat16: ttnn.from_torch(
            np.asarray(values, np.float32), dtype, layout=ttnn.TILE_LAYOUT, device=device
        )
    ttnn.close_device(device)


def test_the_sum_of_a_long_row_stalls_unless_the_registers_are_float32(put):
    x, wide = put(np.ones((1, 16384))), ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=True)
    assert ttnn.rms_norm(x).to_numpy().max() > 1.4
    assert ttnn.rms_norm(x, compute_kernel_config=wide).to_numpy().max() == 1


def test_a_layer_norm_takes_the_mean_of_float32_cut_to_bfloat16(put):
    """Both values are cut to 256, which is then the mean. The deviation from that is the root of 5 / 8."""
    got = ttnn.layer_norm(put([[256.5, 257.0] * 16], ttnn.float32)).to_numpy()
    np.testing.assert_allclose(got[0, :2], [0.632, 1.265], atol=2e-3)


def test_welford_keeps_a_mean_that_the_legacy_reduction_loses(put):
    x = put(np.random.RandomState(0).standard_normal((32, 768)) + 4)
    cores = ttnn.num_cores_to_corerangeset(64, x.device().compute_with_storage_grid_size(), True)
    reciprocals = ttnn.create_layer_norm_reciprocals(x.device(), cores, 768)

    def offset(**flags):
        config = ttnn.LayerNormDefaultProgramConfig(**flags)
        return ttnn.layer_norm(x, program_config=config, recip_tensor=reciprocals).to_numpy().mean()

    assert offset(legacy_reduction=True) > 0.1
    assert abs(offset(use_welford=True)) < 0.005
