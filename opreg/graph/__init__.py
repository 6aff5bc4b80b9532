"""Graphs of op calls: tracing, verifying, rewriting, lowering and replaying them."""

from opreg.graph import passes
from opreg.graph.compiler import Compiled, compile
from opreg.graph.graph import Graph, trace
from opreg.graph.nodes import Node, Value
from opreg.graph.rewrites import Rewrite
from opreg.graph.stablehlo import from_stablehlo

__all__ = ["Compiled", "Graph", "Node", "Rewrite", "Value", "compile", "from_stablehlo", "passes", "trace"]
