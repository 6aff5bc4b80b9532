"""The rules that the moreh ops share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DataType, Dims, MemoryConfig, Tensor, TensorSpec

ComputeConfig: TypeAlias = DeviceComputeKernelConfig | None

BFLOAT16 = (DataType.BFLOAT16,)
NARROW_FLOATS = (DataType.BFLOAT16, DataType.BFLOAT8_B)


class Output(NamedTuple):
    """What a call says of one of its outputs."""

    name: str
    given: TensorSpec | None  # of the tensor to write into
    memory_config: MemoryConfig | None

    @staticmethod
    def of(name: str, tensor: Tensor | None, memory_config: MemoryConfig | None) -> Output:
        return Output(name, checks.spec_of(tensor), memory_config)

    def spec(self, like: TensorSpec, dims: Dims | None = None) -> TensorSpec:
        """That of the given tensor, or else of a new one that takes after `like`."""
        spec = placement.output_spec(like, self.memory_config, shape=dims)
        require_fit(self.name, self.given, spec.dims)
        return self.given or spec


def check_operands(
    inputs: Mapping[str, TensorSpec | None],
    out: Sequence[Output],
    config: ComputeConfig,
    dtypes: Collection[DataType] = BFLOAT16,
) -> None:
    """Each tensor that is given must be tiled, and have one of `dtypes`."""
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    for name, tensor in (*inputs.items(), *((each.name, each.given) for each in out)):
        if tensor is not None:
            checks.require_tiled(name, tensor, dtypes)


def require_fit(name: str, tensor: TensorSpec | None, dims: Dims) -> None:
    """A moreh op overlooks dimensions of 1 in the shapes of its outputs and statistics."""
    if tensor is not None and _squeezed(tensor.dims) != _squeezed(dims):
        raise OpError(f"{name} has shape {list(tensor.dims)}, and must have shape {list(dims)}, dimensions of 1 aside")


def unsigned_axis(dim: int, rank: int) -> int:
    axis = checks.axis(dim, rank)
    if dim < 0:
        card_limit(f"dim is {dim}; the card counts only from the front, where it is {axis}")
    return axis


def _squeezed(dims: Dims) -> Dims:
    return tuple(size for size in dims if size != 1)
