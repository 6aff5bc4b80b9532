"""The ops under `ttnn.transformer`."""

import typing as _typing

from opreg.ops.attention.transformer import *
from opreg.ops.normalization.attention import *

if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __getattr__, __dir__ = _lookup("ttnn.transformer", globals())
