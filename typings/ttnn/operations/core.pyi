# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for conversion that TT-NN also keeps at this path."""

import os
import torch  # type: ignore[import-not-found, unused-ignore]
from collections.abc import Callable
from opreg.ops.host.conversion import TensorIfGiven
from opreg.ttnn import DataType
from opreg.ttnn import DumpTensorMode
from opreg.ttnn import Layout
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshDevice
from opreg.ttnn import MeshToTensor
from opreg.ttnn import Tensor
from opreg.ttnn import TensorSpec
from opreg.ttnn import TensorToMesh
from opreg.ttnn import Tile
from torch import Tensor as TorchTensor  # type: ignore[import-not-found, unused-ignore]
from typing import Any

def as_tensor(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = ...,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cache_dump_mode: DumpTensorMode = ...,
) -> TensorIfGiven:
    """`from_torch` of `preprocess(tensor)`, kept in a file that is named for `cache_file_name`, dtype and layout.

    If that file exists, it is loaded and `tensor` is not looked at. One that cannot be loaded is made again.
    """

def dump_tensor(file_name: str | os.PathLike[str], tensor: Tensor, *, mode: DumpTensorMode = ...) -> None:
    """Write a tensor to a `.tensorbin` file that TT-NN can load. If the write fails, any old file is left whole."""

def from_torch(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    pad_value: float | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cq_id: int | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> TensorIfGiven:
    """Copy a PyTorch tensor or a NumPy array into a new tensor, on the host or on `device`. `None` gives `None`.

    `mesh_mapper` divides it among the devices of a mesh; without one each gets all of it. `col_tilize` transposes the
    last two dimensions of a block float first. With a `mesh_mapper` the card converts floats itself, unless told to
    `preserve_nan_values`, and block floats too with `enable_bfloat_opt`. Only card arithmetic shows that in the values.
    """

def load_tensor(file_name: str | os.PathLike[str], *, device: MeshDevice | None = None) -> Tensor:
    """Read a `.tensorbin` file, to the host or to `device` in the memory config that the file has."""

def to_torch(
    tensor: Tensor,
    dtype: torch.dtype | None = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: MeshToTensor | None = None,
    device: MeshDevice | None = None,
    cq_id: int | None = None,
) -> TorchTensor:
    """Copy a tensor's values into a PyTorch tensor. Block floats come back as float32.

    `torch_rank` drops leading dimensions of 1 until the rank is no more than that. `device` is a speed hint.
    """
