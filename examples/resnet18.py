"""Classify images with ResNet-18.

    opreg run examples/resnet18.py photo.jpg

The weights are timm's `resnet18.a1_in1k`, from the Hugging Face hub or from a folder that has its files.
"""

import argparse
from pathlib import Path

import numpy as np
import ttnn
from checkpoint import Checkpoint
from weights import loading

MODEL = "timm/resnet18.a1_in1k"
L1_SMALL_SIZE = 32768  # the card keeps the tables of convolutions and pools there
BLOCKS = [f"layer{layer}.{block}" for layer in (1, 2, 3, 4) for block in (0, 1)]


class Conv:
    """A convolution with the batch norm after it folded in. It takes and gives flat images and their (N, H, W)."""

    def __init__(self, weights, conv, norm, device, *, stride=1, relu=False):
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        weight = weights[f"{conv}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        self.on_host = [ttnn.from_torch(each, ttnn.bfloat16) for each in (weight, bias.reshape(1, 1, 1, -1))]
        self.prepared = {}  # by input size, on which the card's layout of a weight depends
        out_channels, in_channels, kernel, _ = weight.shape
        activation = ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU) if relu else None
        self.options = {
            "device": device,
            "in_channels": in_channels,
            "out_channels": out_channels,
            "kernel_size": (kernel, kernel),
            "stride": (stride, stride),
            "padding": (kernel // 2, kernel // 2),
            "conv_config": ttnn.Conv2dConfig(activation=activation),
        }

    def __call__(self, x, size):
        batch, height, width = size
        weight, bias = self.prepared.get(size, self.on_host)
        x, (height, width), self.prepared[size] = ttnn.conv2d(
            input_tensor=x,
            weight_tensor=weight,
            bias_tensor=bias,
            batch_size=batch,
            input_height=height,
            input_width=width,
            return_output_dim=True,
            return_weights_and_bias=True,
            **self.options,
        )
        return x, (batch, height, width)


class Block:
    def __init__(self, weights, name, device):
        shrinks = f"{name}.downsample.0.weight" in weights
        self.first = Conv(weights, f"{name}.conv1", f"{name}.bn1", device, stride=1 + shrinks, relu=True)
        self.second = Conv(weights, f"{name}.conv2", f"{name}.bn2", device)
        self.shortcut = None
        if shrinks:
            self.shortcut = Conv(weights, f"{name}.downsample.0", f"{name}.downsample.1", device, stride=2)

    def __call__(self, x, size):
        y, new_size = self.second(*self.first(x, size))
        if self.shortcut:
            x, _ = self.shortcut(x, size)
        return ttnn.add(y, x, activations=[ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU)]), new_size


class ResNet18:
    """`weights` maps timm's names to float32 arrays. Open `device` with `l1_small_size=L1_SMALL_SIZE`."""

    def __init__(self, weights, device):
        self.device = device
        self.stem = Conv(weights, "conv1", "bn1", device, stride=2, relu=True)
        self.blocks = [Block(weights, name, device) for name in BLOCKS]
        self.weight, self.bias = (
            ttnn.from_torch(np.ascontiguousarray(each), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
            for each in (weights["fc.weight"].T, weights["fc.bias"][None])
        )

    def __call__(self, images):
        """The logits, as an array, for an array of normalised NCHW images."""
        pixels = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
        x, size = self.stem(ttnn.from_torch(pixels, ttnn.bfloat16, device=self.device), pixels.shape[:3])
        window = {"kernel_size": (3, 3), "stride": (2, 2), "padding": (1, 1), "dilation": (1, 1)}
        x = ttnn.max_pool2d(x, *size, x.shape[-1], **window, memory_config=ttnn.DRAM_MEMORY_CONFIG)
        x = ttnn.to_layout(x, ttnn.TILE_LAYOUT)
        size = size[0], *(ttnn.get_conv_output_dim(side, 3, 2, 1) for side in size[1:])
        for block in self.blocks:
            x, size = block(x, size)
        x = ttnn.global_avg_pool2d(ttnn.reshape(x, (*size, x.shape[-1])))
        logits = ttnn.linear(x, self.weight, bias=self.bias, dtype=ttnn.float32)
        return logits.cpu().to_numpy().reshape(len(images), -1)


def random_weights(width=64, classes=1000, seed=0):
    """Weights under timm's names, for tests and benchmarks. The defaults give the real sizes."""
    draw, weights = np.random.default_rng(seed), {}

    def add(conv, norm, inputs, outputs, kernel):
        weights[f"{conv}.weight"] = draw.normal(0, (inputs * kernel**2) ** -0.5, (outputs, inputs, kernel, kernel))
        weights.update({f"{norm}.{name}": draw.uniform(0.5, 1.5, outputs) for name in ("weight", "running_var")})
        weights.update({f"{norm}.{name}": draw.normal(0, 0.1, outputs) for name in ("bias", "running_mean")})

    add("conv1", "bn1", 3, width, 7)
    inputs = width
    for place, name in enumerate(BLOCKS):
        outputs = width << place // 2
        add(f"{name}.conv1", f"{name}.bn1", inputs, outputs, 3)
        add(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3)
        if inputs != outputs:
            add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, outputs, 1)
        inputs = outputs
    weights |= {"fc.weight": draw.normal(0, inputs**-0.5, (classes, inputs)), "fc.bias": draw.normal(0, 0.1, classes)}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def read_image(path):
    """The middle 224×224 of an image, normalised as the model was trained."""
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        square = ImageOps.fit(image.convert("RGB"), (224, 224), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = (np.asarray(square) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return pixels.transpose(2, 0, 1).astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    args = parser.parse_args()
    images = np.stack([read_image(path) for path in args.images])
    device = ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_SIZE)
    with loading(Checkpoint(args.model)) as weights:
        model = ResNet18(weights, device)
    logits = model(images)
    ttnn.close_device(device)
    for path, row in zip(args.images, logits, strict=True):
        chances = np.exp(row - np.logaddexp.reduce(row))
        print(f"{path}: ImageNet classes", ", ".join(f"{i} ({chances[i]:.1%})" for i in np.argsort(-row)[:5]))


if __name__ == "__main__":
    main()
