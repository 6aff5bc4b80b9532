"""Random tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import MeshDevice, MeshKernel
from opreg.device.steps import Steps
from opreg.errors import OpError
from opreg.ops.host.mappers import MeshMapperConfig, create_mesh_mapper
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.shapes import spec_like
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import check_number
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.overloads import alias_keywords
from opreg.ops.rules.shapes import unchanged
from opreg.ops.rules.streams import USERS, Source, checked_seed, random_source, streams_of
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    CoreRangeSet,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    Packed,
    Shards,
    Spread,
    Tensor,
    TensorSpec,
    Values,
    ceil_div,
    quantize,
)
from opreg.tensor.packed import is_packed, new

_FLOATS = (DataType.BFLOAT16, DataType.FLOAT32)
_KEEP_SEED = 2**32 - 1
_STRIP = 1 << 15  # elements, whose float64 temporaries stay in the cache
_FLOAT_TILE = tile_bytes(DataType.FLOAT32)
_DRAWS = {"draws": 2 * _FLOAT_TILE}


def _check_bounds(low: float, high: float) -> None:
    check_number("the lower bound", low)
    check_number("the upper bound", high)
    if not low < high:
        raise OpError(f"the lower bound must be below the upper bound, got {low} and {high}")


def _drawn(spec: TensorSpec, draw: Callable[[Dims], Array]) -> Held:
    """`draw(spec.dims)`, a strip at a time if the result is packed. A generator gives the same numbers either way."""
    if not is_packed(spec.dims, spec.dtype):
        return draw(spec.dims)
    result, width = new(spec.dims, spec.dtype), spec.dims[-1]
    rows, step = cast(Packed, result.reshape(-1, width)), ceil_div(_STRIP, width)
    for top in range(0, len(rows), step):
        rows.write(slice(top, top + step), draw((min(step, len(rows) - top), width)))
    return result


def _uniform_values(spec: TensorSpec, source: Source, low: float, high: float, *_: Held) -> Held:
    generator = source()
    return _drawn(spec, lambda dims: _rounded_down(low + (high - low) * generator.random(dims), low, spec.dtype))


def _normal_values(spec: TensorSpec, source: Source) -> Held:
    """They are rounded here, so that a seed gives the same ones in every arithmetic."""
    generator = source()
    return _drawn(spec, lambda dims: quantize(generator.standard_normal(dims, np.float32), spec.dtype))


def _rounded_down(values: Array, low: float, dtype: DataType) -> Array:
    """Rounding to nearest would reach the upper bound, which is left out."""
    if not dtype.is_float:
        return np.asarray(np.maximum(np.floor(values), np.ceil(low)))
    bits = 24 if dtype is DataType.FLOAT32 else 8 if dtype is DataType.BFLOAT16 else dtype.bits - 1
    step = np.ldexp(1.0, np.frexp(values)[1] - bits)
    floor = np.floor(values / step) * step
    return np.asarray(np.where(floor < low, floor + step, floor))


def _drawing(out: TensorSpec, run: Run, dtype: DataType) -> Steps:
    """The card draws tiles of `dtype`, and converts them."""

    def steps(card: Card) -> CardTensor:
        tiles = spec_like(TensorSpec(out.dims, dtype, Layout.TILE), out.dims, out.memory_config)
        result = card.run(run, [], tiles)
        result = result if out.dtype is dtype else typecast(card, result, out.dtype)
        return to_layout(card, result, out.layout)

    return steps


def _rand_steps(out: TensorSpec) -> Steps:
    return _drawing(out, Run("map", "RandDeviceOperation", _DRAWS | {"output": _FLOAT_TILE}), DataType.FLOAT32)


@cached_rule
def rand_plan(spec: TensorSpec) -> Plan:
    return Plan(spec, functools.partial(_uniform_values, spec), _rand_steps(spec))


@cached_rule
def uniform_plan(spec: TensorSpec) -> Plan:
    run = Run("map", "UniformDeviceOperation", _DRAWS | {"output": tile_bytes(spec.dtype)})
    return Plan(spec, functools.partial(_uniform_values, spec), run, packed=True)


@cached_rule
def divided_uniform_plan(whole: TensorSpec, part: Dims, spread: Spread | None) -> Plan:
    def kernel(split: Callable[..., Values], coords: Sequence[MeshCoordinate], *draw: Any) -> Shards:
        values = split(_uniform_values(whole, *draw), unchanged)
        return values if isinstance(values, Shards) else Shards(dict.fromkeys(coords, values))

    return Plan(out := whole.replace(shape=part), MeshKernel(kernel, spread), _rand_steps(out))


@register_operation("ttnn.rand", writes=())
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
    _check_bounds(low, high)
    dtype = row_major_dtype(dtype) if layout is Layout.ROW_MAJOR else dtype
    spec = TensorSpec(shape, dtype, layout, memory_config=memory_config)
    draw = random_source(device, seed or None), low, high
    if mesh_mapper is None:
        return launch_plan(rand_plan(spec), [], device=device, args=draw)
    mapper = create_mesh_mapper(device, mesh_mapper)
    plan = divided_uniform_plan(spec, *mapper.divide(spec.dims))
    return launch_plan(plan, [], device=device, args=[mapper.split, device.coords, *draw])


@cached_rule
def randn_plan(spec: TensorSpec) -> Plan:
    checks.require_dtype("the result", spec, _FLOATS)
    steps = _drawing(spec, Run("map", "RandnDeviceOperation", {"output": 2 * tile_bytes(spec.dtype)}), spec.dtype)
    return Plan(spec, functools.partial(_normal_values, spec), steps)


@register_operation("ttnn.randn", writes=())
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
    plan = randn_plan(TensorSpec(shape, dtype, layout, memory_config=memory_config))
    return launch_plan(plan, [], device=device, args=[random_source(device, seed)])


@register_operation("ttnn.uniform", writes="input")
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
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    checks.require_tiled("input", input.spec, _FLOATS)
    _check_bounds(from_, to)
    source = random_source(device_of([input]), seed or None)
    return launch_plan(uniform_plan(input.spec), [input], out=input, args=[source, from_, to])


alias_keywords(uniform, **{"from": "from_"})


@cached_rule
def bernoulli_plan(
    spec: TensorSpec, output: TensorSpec | None, dtype: DataType | None, memory_config: MemoryConfig | None
) -> Plan:
    checks.require_tiled("input", spec, _FLOATS)
    result = placement.output_spec(spec, memory_config, dtype=dtype or DataType.FLOAT32)
    if output is not None:
        checks.require_tiled("output", output, _FLOATS)
        result = result.replace(dtype=output.dtype)
    buffers = {"input": 2 * tile_bytes(spec.dtype), **_DRAWS, "output": tile_bytes(result.dtype)}
    run = Run("map", "BernoulliDeviceOperation", buffers)
    return Plan(result, lambda source, chance: source().random(chance.shape) < chance, run)


@register_operation("ttnn.bernoulli", writes="output")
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
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    plan = bernoulli_plan(input.spec, checks.spec_of(output), dtype, memory_config)
    return launch_plan(plan, [input], out=output, args=[random_source(device_of([input]), seed or None)])


@cached_rule
def dropout_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    checks.require_dtype("input_tensor", spec, [DataType.BFLOAT16])
    if not spec.memory_config.is_sharded():
        checks.require_layout("input_tensor", spec, Layout.TILE)

    def kernel(seeds: dict[MeshCoordinate, int], probability: float, scale: np.float32, inputs: Shards) -> Shards:
        dropped = {at: np.random.default_rng(seeds[at]).random(spec.dims) < probability for at in inputs}
        return Shards({at: np.where(dropped[at], 0, x * scale) for at, x in inputs.items()})

    run = Run("map", "DropoutDeviceOperation", dict.fromkeys(("input", "output"), 2 * tile_bytes(spec.dtype)))
    return Plan(placement.output_spec(spec, memory_config), MeshKernel(kernel), run)


@register_operation("ttnn.experimental.dropout", pure=True, writes="output_tensor")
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
    plan, seed, device = dropout_plan(input_tensor.spec, memory_config), checked_seed(seed), device_of([input_tensor])
    seeds = {at: seed + id if use_per_device_seed else seed for at, id in zip(device.coords, device.ids, strict=True)}
    return launch_plan(plan, [input_tensor], out=output_tensor, args=[seeds, probability, np.float32(scale)])


@cached_rule
def manual_seed_plan(**tensors: TensorSpec) -> Plan:
    for name, spec in tensors.items():
        checks.require_row_major(name, spec, DataType.UINT32)
    if len(volumes := {spec.volume for spec in tensors.values()}) > 1:
        raise OpError(f"seeds and user_ids must have as many elements as each other, got {sorted(volumes)}")

    def kernel(streams: list[np.random.Generator], numbers: dict[str, Any], *arrays: Array) -> Array:
        given = {name: np.ravel(each).tolist() for name, each in (*numbers.items(), *zip(tensors, arrays, strict=True))}
        seeds, users = given["seeds"], given.get("user_ids", range(USERS))
        if any(seed != _KEEP_SEED for seed in seeds):
            streams[0] = np.random.default_rng([number for each in given.values() for number in each])
        for user, seed in zip(users, seeds * len(users) if "seeds" in numbers else seeds, strict=False):
            if user < USERS and seed != _KEEP_SEED:
                streams[1 + user] = np.random.default_rng(seed)
        return np.zeros(1, np.uint32)

    buffers = dict.fromkeys([*tensors, "choice"] if tensors else [], tile_bytes(DataType.UINT32))
    return Plan(
        TensorSpec([1], DataType.UINT32, Layout.ROW_MAJOR), kernel, Run("map", "ManualSeedDeviceOperation", buffers)
    )


@register_operation("ttnn.manual_seed", writes=())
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
    if not isinstance(user_ids, Tensor | None) and user_ids not in range(USERS):
        raise OpError(f"user_ids must be from 0 to {USERS - 1}, got {user_ids}")
    given = {"seeds": seeds} if user_ids is None else {"seeds": seeds, "user_ids": user_ids}
    tensors = {name: each for name, each in given.items() if isinstance(each, Tensor)}
    numbers = {name: checked_seed(each) for name, each in given.items() if not isinstance(each, Tensor)}
    plan, inputs = manual_seed_plan(**{name: each.spec for name, each in tensors.items()}), list(tensors.values())
    return launch_plan(plan, inputs, device=device, args=[streams_of(device_of(inputs, device)), numbers])
