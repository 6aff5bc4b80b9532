import pytest
import torch

from opreg import OpError, ttnn
from tests.samples.products import HIFI4


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("groups", [1, 4])
def test_conv3d_agrees_with_pytorch(device, groups, prepared):
    random = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randint(-3, 4, shape, generator=random).float()
        for shape in [(2, 64, 3, 6, 5), (8, 64 // groups, 2, 3, 1), (8,)]
    )
    window = {"stride": (1, 2, 1), "padding": (1, 1, 0), "dilation": (2, 1, 1), "groups": groups}
    given = ttnn.from_torch(weight, ttnn.bfloat16)
    if prepared:
        given = ttnn.experimental.prepare_conv3d_weights(weight_tensor=given, groups=groups, device=device)
    options = {
        "input_tensor": ttnn.from_torch(x.movedim(1, 4), ttnn.bfloat16, device=device),
        "weight_tensor": given,
        "bias_tensor": ttnn.from_torch(bias[None], ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device),
        "dtype": ttnn.float32,
        "output_channels": 8,
        "compute_kernel_config": HIFI4,
    }
    result = ttnn.experimental.conv3d(kernel_size=(2, 3, 1), **options, **window)
    assert torch.equal(ttnn.to_torch(result).movedim(4, 1), torch.nn.functional.conv3d(x, weight, bias, **window))
    with pytest.raises(OpError, match="kernel_size"):
        ttnn.experimental.conv3d(kernel_size=(3, 3, 1), **options, **window)
