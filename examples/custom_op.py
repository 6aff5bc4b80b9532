"""Register an op with optional outputs, and fit a line with it. Run: python examples/custom_op.py"""

import numpy as np

from opreg import OpError, Tensor, launch_op, pending, register_operation, register_operation_with_auto_launch_op, ttnn


# A plain op: the body runs on the caller's thread, and its NumPy kernel on the device's worker.
@register_operation("ttnn.my.affine")
def affine(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """`x * scale + shift`."""
    return launch_op(lambda x, scale, shift: x * scale + shift, [x, scale, shift], x.spec)


# The hook takes the op's arguments, and tells the caller at once which outputs there will be.
def wanted_gradients(
    grad: Tensor, x: Tensor, scale: Tensor, *, wanted: tuple[bool, bool, bool] = (True, True, True)
) -> list[Tensor | None]:
    if grad.shape != x.shape:
        raise OpError(f"grad must have the shape of x, {list(x.shape)}, got {list(grad.shape)}")
    specs = x.spec, scale.spec, scale.spec
    return [pending(spec) if flag else None for spec, flag in zip(specs, wanted, strict=True)]


# An auto-launched op: the whole body runs on the worker, and is held to what the hook promised.
@register_operation_with_auto_launch_op("ttnn.my.affine_bw", create_async_output_tensors=wanted_gradients)
def affine_bw(
    grad: Tensor, x: Tensor, scale: Tensor, *, wanted: tuple[bool, bool, bool] = (True, True, True)
) -> list[Tensor | None]:
    """The gradients of `x`, `scale` and `shift`, with `None` for each that is not wanted."""
    return [
        grad * scale if wanted[0] else None,
        column_sums(grad * x) if wanted[1] else None,
        column_sums(grad) if wanted[2] else None,
    ]


def column_sums(rows: Tensor) -> Tensor:
    return launch_op(lambda a: a.sum(0, keepdims=True), [rows], rows.spec.replace(shape=[1, rows.shape[1]]))


def main() -> None:
    device = ttnn.open_device(device_id=0)
    points = np.linspace(-1, 1, 64).reshape(64, 1)
    x, y, scale, shift = (
        ttnn.from_numpy(values, ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device)
        for values in (points, 3 * points - 2, np.zeros((1, 1)), np.zeros((1, 1)))
    )

    for _ in range(50):
        error = (ttnn.my.affine(x, scale, shift) - y) / len(points)
        x_grad, scale_grad, shift_grad = ttnn.my.affine_bw(error, x, scale, wanted=(False, True, True))
        scale, shift = scale - scale_grad, shift - shift_grad

    print(f"the gradient of x was not wanted: {x_grad}")
    print(f"fitted scale {scale.item():.3f} and shift {shift.item():.3f}")  # the first line that needs values

    try:
        ttnn.my.affine_bw(scale, x, scale)
    except OpError as refusal:
        print(f"refused at the call: {refusal}")
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
