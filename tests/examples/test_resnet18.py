import numpy as np
import pytest
import resnet18
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.numpy import save_file

pytestmark = pytest.mark.parametrize(
    "device_params", [{"l1_small_size": resnet18.L1_SMALL_SIZE}], indirect=True, ids=[""]
)


def in_pytorch(weights, images):
    """timm's forward pass, with its batch norms unfolded."""
    w = {name: torch.tensor(values) for name, values in weights.items()}

    def conv(x, name, norm, stride=1):
        x = F.conv2d(x, w[f"{name}.weight"], stride=stride, padding=w[f"{name}.weight"].shape[-1] // 2)
        return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))

    x = F.max_pool2d(conv(torch.tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in resnet18.BLOCKS:
        stride = 2 if name in ("layer2.0", "layer3.0", "layer4.0") else 1
        y = conv(conv(x, f"{name}.conv1", f"{name}.bn1", stride).relu(), f"{name}.conv2", f"{name}.bn2")
        x = (y + (x if stride == 1 else conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2))).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


def test_small_random_weights_give_pytorchs_logits_at_any_size(device):
    weights = resnet18.random_weights(width=8, classes=10)
    model = resnet18.ResNet18(weights, device)
    for shape in (2, 3, 64, 48), (1, 3, 37, 37), (2, 3, 64, 48):
        images = np.random.default_rng(0).standard_normal(shape, np.float32)
        expected = in_pytorch(weights, images)
        np.testing.assert_allclose(model(images), expected, atol=0.03 * abs(expected).max())


@pytest.mark.models
def test_pretrained_weights_give_pytorchs_logits(device):
    y, x = np.mgrid[:224, :224]
    stripes, checks = np.sin(x / 3 + y / 9), (x // 28 + y // 28) % 2 * 4 - 2
    images = np.stack([[stripes] * 3, [checks] * 3]).astype(np.float32)
    weights = resnet18.Checkpoint(resnet18.MODEL)
    logits, expected = resnet18.ResNet18(weights, device)(images), in_pytorch(weights, images)
    np.testing.assert_allclose(logits, expected, atol=0.03 * abs(expected).max())
    assert logits.argmax(1).tolist() == expected.argmax(1).tolist()


def test_the_script_classifies_an_image_with_weights_from_a_folder(device_params, tmp_path, monkeypatch, capsys):
    Image.radial_gradient("L").resize((300, 200)).save(image := tmp_path / "glow.png")
    weights = resnet18.random_weights(width=8, classes=10)
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr("sys.argv", ["resnet18.py", str(image), "--model", str(tmp_path)])
    resnet18.main()
    assert f"classes {in_pytorch(weights, resnet18.read_image(image)[None]).argmax()} (" in capsys.readouterr().out
