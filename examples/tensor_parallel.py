"""A transformer block divided over a mesh, checked against the same block on one device.

    opreg run examples/tensor_parallel.py            # 1x2, 1x8 and 2x4
    opreg run examples/tensor_parallel.py 4x2

The mesh's columns share the attention heads and the MLP's hidden units, and its rows share the batch.
"""

import sys

import numpy as np
import ttnn

BATCH, TOKENS, WIDTH, HEAD = 4, 64, 256, 32
COLUMN_PARALLEL, ROW_PARALLEL = 1, 0  # the dimension of a weight that the mesh's columns divide
WEIGHTS = {
    "query": ((WIDTH, WIDTH), COLUMN_PARALLEL),
    "key": ((WIDTH, WIDTH), COLUMN_PARALLEL),
    "value": ((WIDTH, WIDTH), COLUMN_PARALLEL),
    "mix": ((WIDTH, WIDTH), ROW_PARALLEL),
    "up": ((WIDTH, 4 * WIDTH), COLUMN_PARALLEL),
    "down": ((4 * WIDTH, WIDTH), ROW_PARALLEL),
}


def block(x, weights, columns):
    """Each device has its rows of the batch, whole, before and after. Nothing else here knows of the mesh."""

    def heads(name):
        projected = ttnn.linear(normed, weights[name])
        return ttnn.permute(ttnn.reshape(projected, (x.shape[0], TOKENS, -1, HEAD)), (0, 2, 1, 3))

    normed = ttnn.layer_norm(x)
    attended = ttnn.transformer.scaled_dot_product_attention(heads("query"), heads("key"), heads("value"))
    partial = ttnn.linear(ttnn.transformer.concatenate_heads(attended), weights["mix"])
    x = x + (ttnn.all_reduce(partial, cluster_axis=1) if columns > 1 else partial)

    partial = ttnn.linear(ttnn.gelu(ttnn.linear(ttnn.layer_norm(x), weights["up"])), weights["down"])
    if columns > 1:  # the same sum as above, in the two steps that a card takes
        partial = ttnn.all_gather(ttnn.reduce_scatter(partial, dim=2, cluster_axis=1), dim=2, cluster_axis=1)
    return x + partial


def run(rows, columns):
    random = np.random.default_rng(0)
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(rows, columns))

    def place(values, dims):
        mapper = ttnn.ShardTensor2dMesh(mesh, mesh_shape=(rows, columns), dims=dims)
        return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)

    try:
        x = place(random.standard_normal((BATCH, TOKENS, WIDTH), np.float32), (0, None))
        weights = {
            name: place(random.standard_normal(shape, np.float32) / shape[0] ** 0.5, (None, dim))
            for name, (shape, dim) in WEIGHTS.items()
        }
        first_column = ttnn.create_mesh_composer(mesh, ttnn.MeshComposerConfig([0, 1], ttnn.MeshShape(rows, 1)))
        return block(x, weights, columns).to_numpy(first_column)
    finally:
        ttnn.close_mesh_device(mesh)


def main(shapes):
    alone = run(1, 1)
    step = 2.0 ** (np.floor(np.log2(np.abs(alone).max())) - 7)  # between bfloat16 values at the top of the range
    worst = 0.0
    for shape in shapes:
        steps = np.abs(run(*map(int, shape.split("x"))) - alone).max() / step
        print(f"{shape}: differs from one device by at most {steps:.2f} bfloat16 steps")
        worst = np.maximum(worst, steps)
    return 0 if worst <= 2 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["1x2", "1x8", "2x4"]))
