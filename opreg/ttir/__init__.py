"""General ops that take tensors in any layout.

Each body makes the `ttnn` calls that the op lowers to, so running one eagerly and lowering it cannot disagree.
"""

import typing as _typing

from opreg.ttir.algebra import *
from opreg.ttir.elementwise import *
from opreg.ttir.images import *
from opreg.ttir.indexing import *
from opreg.ttir.movement import *
from opreg.ttir.ordering import *

# Hidden from type checkers, so that to them a misspelt op is an error.
if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __getattr__, __dir__ = _lookup("ttir", globals())
