"""The ops under `ttnn.experimental`."""

import typing as _typing

from opreg.ops.attention.model_heads import *
from opreg.ops.attention.nlp_heads import *
from opreg.ops.attention.paged_caches import *
from opreg.ops.attention.rotary import *
from opreg.ops.backward.experimental import *
from opreg.ops.collectives.asynchronous import *
from opreg.ops.convolution.volumes import *
from opreg.ops.creation.experimental import *
from opreg.ops.eltwise.experimental import *
from opreg.ops.mesh_composites.experimental import *
from opreg.ops.movement.experimental import *
from opreg.ops.normalization.experimental import *
from opreg.ops.products.minimal import *
from opreg.ops.products.per_user import *
from opreg.ops.reduction.experimental import *

if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __getattr__, __dir__ = _lookup("ttnn.experimental", globals())
