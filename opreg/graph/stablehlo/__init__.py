"""Importing StableHLO as a graph of `ttir` calls.

`reading` parses the text into a `program`. `unrolling` makes that one straight line, with the help of `folding`, and
`importing` traces the line, with one rule for each op. The rules are in the other files, by kind.
"""

from opreg.graph.stablehlo.importing import CONVERTERS, from_stablehlo
from opreg.graph.stablehlo.program import DTYPES
from opreg.graph.stablehlo.sites import Site

__all__ = ["CONVERTERS", "DTYPES", "Site", "from_stablehlo"]
