from opreg import ttnn
from tests.samples import call

ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}
HOST = {"host": True, **ROWS}
IMAGE = {"batch_size": 2, "input_height": 7, "input_width": 6, "in_channels": 4, "out_channels": 8}
RELU = ttnn.Conv2dConfig(activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU))


def conv(t, weight, **options):
    images = t(2, 7, 6, 4, memory_config=ttnn.L1_MEMORY_CONFIG, **ROWS)
    tensors = {"input_tensor": images, "weight_tensor": t(*weight, **HOST), "bias_tensor": t(1, 1, 1, 8, **HOST)}
    return call(**tensors, device=t.device, kernel_size=weight[2:], check_atol=1e-3, **IMAGE, **options)


def prepared_for_more_channels(t):
    args, kwargs = conv(t, (8, 4, 3, 2), return_weights_and_bias=True)
    return args, kwargs | {"weight_tensor": t(1, 1, 3 * 2 * 16, 32), "bias_tensor": t(1, 1, 32, 32)}


def prepare(t, **options):
    source = {"input_memory_config": ttnn.L1_MEMORY_CONFIG, "input_layout": ttnn.TILE_LAYOUT}
    window = {"kernel_size": (3, 2), "stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 2}
    return call(device=t.device, input_dtype=ttnn.bfloat16, **source, **IMAGE, **window, **options)


def pool(t, *args, **options):
    return call(t(1, 1, 84, 5, **ROWS), 2, 7, 6, 5, *args, **options)


def precomputed(t, mode):
    grid = ttnn.prepare_grid_sample_grid(t(2, 4, 3, 2, dtype=ttnn.float32, **HOST), [2, 3, 5, 32], mode=mode)
    return call(t(2, 3, 5, 32, **ROWS), ttnn.to_device(grid, t.device), mode=mode, use_precomputed_grid=True)


SAMPLES = {
    "ttnn.conv2d": [
        lambda t: conv(t, (8, 4, 3, 2), stride=(2, 1), padding=(1, 0, 2, 1), dilation=(1, 2), conv_config=RELU),
        lambda t: conv(t, (8, 2, 3, 3), groups=2, return_output_dim=True, return_weights_and_bias=True),
        lambda t: conv(t, (8, 3, 1, 1)),
        prepared_for_more_channels,
        lambda t: conv(
            t, (8, 4, 3, 3), padding=(1, 2), conv_config=ttnn.Conv2dConfig(padding_mode=ttnn.PaddingMode.Replicate)
        ),
    ],
    "ttnn.conv1d": [
        lambda t: call(
            input_tensor=t(2, 9, 4, **ROWS),
            weight_tensor=t(4, 1, 3, **HOST),
            device=t.device,
            in_channels=4,
            out_channels=4,
            batch_size=2,
            input_length=9,
            kernel_size=3,
            padding=(2, 0),
            groups=4,
            return_output_dim=True,
            check_atol=1e-3,
        )
    ],
    "ttnn.conv_transpose2d": [
        lambda t: conv(t, (4, 4, 3, 2), stride=(2, 3), padding=(1, 2), output_padding=(1, 0), groups=2),
        lambda t: conv(t, (4, 8, 2, 2), mirror_kernel=False, return_weights_and_bias=True),
    ],
    "ttnn.prepare_conv_weights": [
        lambda t: prepare(t, weight_tensor=t(8, 2, 3, 2, **HOST), weights_format="OIHW", has_bias=True)
    ],
    "ttnn.prepare_conv_transpose2d_weights": [
        lambda t: prepare(t, weight_tensor=t(4, 4, 3, 2, **HOST), weights_format="IOHW", has_bias=True)
    ],
    "ttnn.prepare_conv_bias": [lambda t: prepare(t, bias_tensor=t(1, 1, 1, 8, **HOST))],
    "ttnn.prepare_conv_transpose2d_bias": [lambda t: prepare(t, bias_tensor=t(1, 1, 1, 8, **HOST))],
    "ttnn.max_pool2d": [
        lambda t: pool(t, (3, 2), (2, 2), (1, 0), (1, 2), True),
        lambda t: pool(t, (3, 3), (2, 2), (1, 1), (1, 1), return_indices=True),
    ],
    "ttnn.avg_pool2d": [
        lambda t: pool(t, (3, 3), (2, 2), (1, 1), True),
        lambda t: pool(t, (3, 3), (2, 2), (1, 0, 0, 1), True, False, output_layout=ttnn.TILE_LAYOUT),
        lambda t: pool(t, (7, 6), (1, 1), (0, 0), divisor_override=3),
    ],
    "ttnn.global_avg_pool2d": [lambda t: call(t(2, 3, 5, 33)), lambda t: call(t(3, 5, 33, **ROWS))],
    "ttnn.adaptive_avg_pool2d": [lambda t: pool(t, (3, 2)), lambda t: pool(t, (1, 1))],
    "ttnn.adaptive_max_pool2d": [lambda t: pool(t, (3, 3))],
    "ttnn.upsample": [
        lambda t: call(t(2, 3, 5, 7, **ROWS), [2, 3]),
        lambda t: call(t(2, 3, 5, 7, **ROWS), 1.5),
        lambda t: call(t(2, 3, 5, 32, **ROWS), 3, mode="bilinear"),
    ],
    "ttnn.rotate": [
        lambda t: call(t(2, 5, 6, 3, **ROWS), 30.0, fill=0.5),
        lambda t: call(t(2, 5, 6, 3, **ROWS), -100, center=(1.0, 2.5), fill=1.0, interpolation_mode="bilinear"),
    ],
    "ttnn.prepare_grid_sample_grid": [lambda t: call(t(2, 4, 3, 2, dtype=ttnn.float32, **HOST), [2, 3, 5, 32])],
    "ttnn.grid_sample": [
        lambda t: precomputed(t, "bilinear"),
        lambda t: precomputed(t, "nearest"),
        lambda t: call(t(2, 3, 5, 32, **ROWS), t(2, 4, 3, 4, **ROWS), batch_output_channels=True),
        lambda t: call(t(2, 3, 5, 32, **ROWS), t(2, 4, 3, 2, **ROWS), mode="nearest", align_corners=True),
    ],
}
