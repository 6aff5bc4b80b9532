"""The ops under `ttnn.transformer`."""

import typing as _typing

from opreg.ops.attention.decode import *
from opreg.ops.attention.delta_rule import *
from opreg.ops.attention.heads import *
from opreg.ops.attention.latent import *
from opreg.ops.attention.prefill import *
from opreg.ops.attention.ring import *
from opreg.ops.attention.sparse import *
from opreg.ops.attention.variants import *
from opreg.ops.normalization.attention import *

if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __getattr__, __dir__ = _lookup("ttnn.transformer", globals())
