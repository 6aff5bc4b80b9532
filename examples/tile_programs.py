"""Add, a row sum and a blocked matmul, written as tile programs. Run it to compare them with the built-in ops."""

import numpy as np

from opreg import OpError, Tensor, launch_op, register_operation, ttnn
from opreg.testing import assert_close
from opreg.tiles import CircularBuffer, Core, TileGrid, TileProgram


async def write_tiles(core: Core) -> None:
    """The writer of any program whose unit of work is one output tile."""
    for tile in core.work:
        core.write(0, tile, await core["out"].pop())


@register_operation("ttnn.tiled.add", golden=np.add, pure=True)
def add(a: Tensor, b: Tensor) -> Tensor:
    """`a + b`, for tensors of one shape. Padding only ever meets padding, so it needs no fill."""
    if a.shape != b.shape:
        raise OpError(f"a and b must have one shape, got {a.shape} and {b.shape}")

    async def reader(core: Core) -> None:
        for tile in core.work:
            await core["a"].push(core.read(0, tile))
            await core["b"].push(core.read(1, tile))

    async def compute(core: Core) -> None:
        for _ in core.work:
            await core["out"].push(await core["a"].pop() + await core["b"].pop())

    buffers = {"a": CircularBuffer(2, a.dtype), "b": CircularBuffer(2, b.dtype), "out": CircularBuffer(2, a.dtype)}
    program = TileProgram(reader, compute, write_tiles, work=TileGrid.of(a).count, buffers=buffers)
    return launch_op(program, [a, b], a.spec)


@register_operation("ttnn.tiled.row_sum", golden=lambda x: x.sum(-1, np.float64, keepdims=True), pure=True)
def row_sum(x: Tensor) -> Tensor:
    """The sum over the last dimension, which is kept. A unit of work is one row of tiles."""
    spec, columns = x.spec.replace(shape=[*x.spec.dims[:-1], 1]), TileGrid.of(x).columns

    async def reader(core: Core) -> None:
        for row in core.work:
            for column in range(columns):
                await core["x"].push(core.read(0, row * columns + column, fill=0))

    async def compute(core: Core) -> None:
        for _ in core.work:
            total = np.zeros((32, 32))
            for _ in range(columns):
                total[:, 0] += (await core["x"].pop()).sum(axis=1, dtype=np.float64)
            await core["out"].push(total)

    buffers = {"x": CircularBuffer(2, x.dtype), "out": CircularBuffer(2, x.dtype)}
    program = TileProgram(reader, compute, write_tiles, work=TileGrid.of(spec).count, buffers=buffers)
    return launch_op(program, [x], spec)


@register_operation("ttnn.tiled.matmul", golden=lambda a, b: a.astype(np.float64) @ b, pure=True)
def matmul(a: Tensor, b: Tensor, *, block: int = 2) -> Tensor:
    """`a @ b`, for a matrix `b`. The inner dimension passes through L1 in blocks of up to `block` tiles."""
    if len(a.shape) < 2 or len(b.shape) != 2 or a.shape[-1] != b.shape[0]:
        raise OpError(f"a must be [..., M, K] and b must be [K, N], got {a.shape} and {b.shape}")
    spec, inner = a.spec.replace(shape=[*a.spec.dims[:-1], b.shape[1]]), range(TileGrid.of(a).columns)
    buffers = {
        "a": CircularBuffer(2 * block, a.dtype),
        "b": CircularBuffer(2 * block, b.dtype),
        "out": CircularBuffer(2, a.dtype),
    }
    blocks = [inner[start : start + block] for start in inner[::block]]

    async def reader(core: Core) -> None:
        for tile in core.work:
            batch, row, column = core.outputs[0].locate(tile)
            for ks in blocks:
                await core["a"].push(*(core.read(0, (batch, row, k), fill=0) for k in ks))
                await core["b"].push(*(core.read(1, (0, k, column), fill=0) for k in ks))

    async def compute(core: Core) -> None:
        for _ in core.work:
            total = np.zeros((32, 32))
            for count in map(len, blocks):
                total += np.hstack(await core["a"].front(count), dtype=float) @ np.vstack(await core["b"].front(count))
                core["a"].release(count)
                core["b"].release(count)
            await core["out"].push(total)

    program = TileProgram(reader, compute, write_tiles, work=TileGrid.of(spec).count, buffers=buffers)
    return launch_op(program, [a, b], spec)


def main() -> None:
    device, random = ttnn.open_device(device_id=0), np.random.default_rng(0)
    a, b = (
        ttnn.from_torch(random.normal(size=shape), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        for shape in [(2, 70, 100), (100, 45)]
    )
    full_fidelity = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)
    assert_close(add(a, a), ttnn.add(a, a))
    assert_close(row_sum(a), ttnn.sum(a, dim=-1, keepdim=True))
    assert_close(matmul(a, b), ttnn.matmul(a, b, compute_kernel_config=full_fidelity))
    print("add, row_sum and matmul equal the built-in ops")
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
