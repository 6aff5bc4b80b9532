"""The names under `ttnn.distributed`."""

from opreg.ttnn.distributed import distributed as distributed
from opreg.ttnn.distributed.distributed import *
from opreg.ttnn.distributed.distributed import __all__ as __all__
