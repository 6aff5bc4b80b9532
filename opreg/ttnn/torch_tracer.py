"""TT-NN's name for the part of its tracer that follows PyTorch. Here one tracer follows both libraries."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from opreg.observe.tracer import *
else:
    from opreg.ttnn.tracer import __getattr__  # noqa: F401
