"""Running a JAX function both ways."""

import warnings

import jax
import numpy as np

from opreg import ttnn
from opreg.graph import from_stablehlo

DTYPES = {
    **dict.fromkeys(("float32", "bool"), ttnn.float32),
    **dict.fromkeys(("int4", "int8", "int16", "int32"), ttnn.int32),
    **dict.fromkeys(("uint4", "uint8"), ttnn.uint8),
    "bfloat16": ttnn.bfloat16,
    "uint16": ttnn.uint16,
    "uint32": ttnn.uint32,
}
QUICKLY = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


def put(device, array):
    dtype = DTYPES[array.dtype.name]
    return ttnn.from_torch(np.asarray(array).astype(dtype.numpy), dtype, device=device)


def lowered(function, *args):
    return jax.jit(function, keep_unused=True).lower(*args)


def assert_like_jax(device, function, *args):
    """Check each element, with exact products and no warning from the card. Gives the graph, its inputs and results."""
    program = lowered(function, *args)
    with ttnn.manage_config("exact", True), warnings.catch_warnings(action="error"):
        graph, tensors = from_stablehlo(program.as_text()), [put(device, each) for each in jax.tree.leaves(args)]
        results = jax.tree.leaves(graph(*tensors))
    for place, (ours, theirs) in enumerate(zip(results, jax.tree.leaves(program.compile(QUICKLY)(*args)), strict=True)):
        assert ours.dtype is DTYPES[theirs.dtype.name]
        rtol, atol = {"float32": (1e-4, 1e-5), "bfloat16": (2e-2, 2e-2)}.get(theirs.dtype.name, (0, 0))
        expected = np.asarray(theirs).astype(ours.dtype.numpy)
        np.testing.assert_allclose(ours.to_numpy(), expected, rtol, atol, err_msg=f"result {place}", strict=True)
    return graph, tensors, results
