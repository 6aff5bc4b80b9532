"""Compiled loops. Most read and write `rows.Rows` in vectors of `lanes`, and are shared among `threads`.

Importing Numba takes longer than importing the rest of opreg, so reach a module as `tuned.rounding`, which loads it
on first use, rather than importing it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opreg.tuned import attention as attention
    from opreg.tuned import card_products as card_products
    from opreg.tuned import convolution as convolution
    from opreg.tuned import fused as fused
    from opreg.tuned import groups as groups
    from opreg.tuned import matrix_unit as matrix_unit
    from opreg.tuned import movement as movement
    from opreg.tuned import normalization as normalization
    from opreg.tuned import products as products
    from opreg.tuned import ranking as ranking
    from opreg.tuned import reductions as reductions
    from opreg.tuned import rotary as rotary
    from opreg.tuned import rounding as rounding
    from opreg.tuned import rows as rows
    from opreg.tuned import small as small
    from opreg.tuned import special as special
    from opreg.tuned import steps as steps
    from opreg.tuned import threads as threads
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
