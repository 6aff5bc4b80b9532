"""Random tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.device import MeshDevice, MeshKernel
from opreg.errors import OpError
from opreg.ops.host.mappers import MeshMapperConfig, create_mesh_mapper
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import check_number
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.overloads import alias_keywords
from opreg.ops.rules.streams import USERS, Source, checked_seed, random_source, streams_of
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Shards,
    Tensor,
    TensorSpec,
)

_FLOATS = (DataType.BFLOAT16, DataType.FLOAT32)
_KEEP_SEED = 2**32 - 1


def _uniform_kernel(source: Source, spec: TensorSpec, low: float, high: float) -> Callable[..., Array]:
    check_number("the lower bound", low)
    check_number("the upper bound", high)
    if not low < high:
        raise OpError(f"the lower bound must be below the upper bound, got {low} and {high}")

    def kernel(*_: Array) -> Array:
        values = np.asarray(low + (high - low) * source().random(spec.dims))
        return _rounded_down(values, spec.dtype, low)

    return kernel


def _rounded_down(values: Array, dtype: DataType, low: float) -> Array:
    """`values` on the dtype's grid. Rounding to nearest would reach the upper bound, which is left out."""
    if not dtype.is_float:
        return np.asarray(np.maximum(np.floor(values), np.ceil(low)))
    bits = 24 if dtype is DataType.FLOAT32 else 8 if dtype is DataType.BFLOAT16 else dtype.bits - 1
    step = np.ldexp(1.0, np.frexp(values)[1] - bits)
    floor = np.floor(values / step) * step
    return np.asarray(np.where(floor < low, floor + step, floor))


@register_operation("ttnn.rand")
def rand(
    shape: Sequence[int],
    device: MeshDevice,
    *,
    dtype: DataType = DataType.BFLOAT16,
    layout: Layout = Layout.TILE,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
    low: float = 0.0,
    high: float = 1.0,
    seed: int = 0,
    mesh_mapper: MeshMapperConfig | None = None,
) -> Tensor:
    """Uniform values from `low` up to but not including `high`. A `seed` of 0 is no seed.

    On a mesh every device gets the same values, unless `mesh_mapper` divides a tensor of `shape` among them.
    """
    checks.hint("mesh_mapper", mesh_mapper, MeshMapperConfig)
    if dtype is DataType.UINT8:
        card_limit("dtype is uint8; the card takes every other dtype")
    if layout is Layout.ROW_MAJOR and dtype.is_block_float:
        dtype = DataType.BFLOAT16  # as untilizing gives
    spec = TensorSpec(shape, dtype, layout, memory_config=memory_config)
    draw = _uniform_kernel(random_source(device, seed or None), spec, low, high)
    if mesh_mapper is None:
        return launch_op(draw, [], spec, device=device)
    mapper = create_mesh_mapper(device, mesh_mapper)
    part, spread = mapper.divide(spec.dims)

    def divided() -> Shards:
        values = mapper.split(draw(), np.asarray)
        return values if isinstance(values, Shards) else Shards(dict.fromkeys(device.coords, values))

    return launch_op(MeshKernel(divided, spread), [], spec.replace(shape=part), device=device)


@register_operation("ttnn.randn")
def randn(
    shape: Sequence[int],
    device: MeshDevice,
    *,
    dtype: DataType = DataType.BFLOAT16,
    layout: Layout = Layout.TILE,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    seed: int | None = None,
) -> Tensor:
    """Standard normal values. `compute_kernel_config` is a speed hint."""
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    spec = TensorSpec(shape, dtype, layout, memory_config=memory_config)
    checks.require_dtype("the result", spec, _FLOATS)
    source = random_source(device, seed)
    return launch_op(lambda: source().standard_normal(spec.dims, np.float32), [], spec, device=device)


def _check_input(input: Tensor, compute_kernel_config: DeviceComputeKernelConfig | None) -> None:
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    checks.require_dtype("input", input.spec, _FLOATS)
    checks.require_layout("input", input.spec, Layout.TILE)


@register_operation("ttnn.uniform")
def uniform(
    input: Tensor,
    from_: float = 0.0,
    to: float = 1.0,
    seed: int = 0,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Overwrite `input` with uniform values from `from_` up to but not including `to`, and return it.

    A `seed` of 0 is no seed. `memory_config` and `compute_kernel_config` are speed hints.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    _check_input(input, compute_kernel_config)
    kernel = _uniform_kernel(random_source(device_of([input]), seed or None), input.spec, from_, to)
    return launch_op(kernel, [input], input.spec, out=input)


alias_keywords(uniform, **{"from": "from_"})


@register_operation("ttnn.bernoulli")
def bernoulli(
    input: Tensor,
    seed: int = 0,
    *,
    output: Tensor | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """1 with the probability that each element of `input` gives, and else 0, in float32 unless told.

    A `seed` of 0 is no seed. `compute_kernel_config` is a speed hint.
    """
    _check_input(input, compute_kernel_config)
    spec = placement.output_spec(input.spec, memory_config, dtype=dtype or DataType.FLOAT32)
    if output is not None:
        _check_input(output, None)
        spec = spec.replace(dtype=output.dtype)
    source = random_source(device_of([input]), seed or None)
    return launch_op(lambda chance: source().random(chance.shape) < chance, [input], spec, out=output)


@register_operation("ttnn.experimental.dropout", pure=True)
def dropout(
    input_tensor: Tensor,
    probability: float,
    scale: float,
    seed: int,
    *,
    use_per_device_seed: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Zero each element with `probability`, and multiply the others by `scale`.

    The seed alone picks the elements, so the same call on a gradient is the backward pass. With `use_per_device_seed`,
    each device of a mesh adds its id to the seed.
    """
    check_number("probability", probability)
    check_number("scale", scale)
    checks.require_dtype("input_tensor", input_tensor.spec, [DataType.BFLOAT16])
    if not input_tensor.is_sharded():
        checks.require_layout("input_tensor", input_tensor.spec, Layout.TILE)
    seed, device = checked_seed(seed), device_of([input_tensor])
    offsets = dict(zip(device.coords, device.ids, strict=True)) if use_per_device_seed else {}

    def drop(x: Array, offset: int) -> Array:
        return np.where(np.random.default_rng(seed + offset).random(x.shape) < probability, 0, x * np.float32(scale))

    kernel = MeshKernel(lambda xs: Shards({coord: drop(x, offsets.get(coord, 0)) for coord, x in xs.items()}))
    spec = placement.output_spec(input_tensor.spec, memory_config)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor)


@register_operation("ttnn.manual_seed")
def manual_seed(
    seeds: int | Tensor = 0,
    *,
    device: MeshDevice | None = None,
    user_ids: int | Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Restart the streams that unseeded calls draw from. A seed of 2³² − 1 leaves a stream as it is.

    `ttnn.sampling` has a stream for each user, and only those of `user_ids` restart, each from its own seed. The other
    ops share one stream, which all the seeds and user ids start together.
    `sub_core_grids` is a speed hint, and the tensor that is returned means nothing.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    tensors = {name: each for name, each in (("seeds", seeds), ("user_ids", user_ids)) if isinstance(each, Tensor)}
    for name, tensor in tensors.items():
        checks.require_dtype(name, tensor.spec, [DataType.UINT32])
        checks.require_layout(name, tensor.spec, Layout.ROW_MAJOR)
    if len(volumes := {tensor.spec.volume for tensor in tensors.values()}) > 1:
        raise OpError(f"seeds and user_ids must have as many elements as each other, got {sorted(volumes)}")
    if not isinstance(user_ids, Tensor | None) and user_ids not in range(USERS):
        raise OpError(f"user_ids must be from 0 to {USERS - 1}, got {user_ids}")
    numbers = [checked_seed(each) for each in (seeds, user_ids) if not isinstance(each, Tensor | None)]
    device, seeded_by_tensor = device_of(list(tensors.values()), device), "seeds" in tensors
    stream = streams_of(device)

    def kernel(*arrays: Array) -> Array:
        if np.any((arrays[0] if seeded_by_tensor else numbers[0]) != _KEEP_SEED):
            stream[0] = np.random.default_rng([*numbers, *(int(each) for array in arrays for each in array.flat)])
        users = arrays[-1].ravel() if "user_ids" in tensors else numbers[not seeded_by_tensor :] or range(USERS)
        for user, seed in zip(users, arrays[0].flat if seeded_by_tensor else numbers[:1] * len(users), strict=False):
            if user < USERS and seed != _KEEP_SEED:
                stream[1 + user] = np.random.default_rng(seed)
        return np.zeros(1, np.uint32)

    return launch_op(kernel, list(tensors.values()), TensorSpec([1], DataType.UINT32, Layout.ROW_MAJOR), device=device)
