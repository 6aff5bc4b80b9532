"""The names for conversion that TT-NN also keeps at this path."""

from opreg.ops.host.conversion import from_torch as from_torch
from opreg.ops.host.conversion import to_torch as to_torch
from opreg.ops.host.files import as_tensor as as_tensor
from opreg.ops.host.files import dump_tensor as dump_tensor
from opreg.ops.host.files import load_tensor as load_tensor
