"""The arguments in a captured graph, as data in place of text."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from opreg.observe.capture.nodes import Node

__all__ = ["GraphTracerUtils"]


def _parsed(text: str) -> Any:
    """A shape as its sizes, a memory config as its fields, and anything else as it is."""
    if shape := re.fullmatch(r"Shape\((\[[\d, ]*\])\)", text):
        return {"Shape": json.loads(shape[1])}
    if config := re.fullmatch(r"MemoryConfig\((.*)\)", text):
        return {"MemoryConfig": dict(field.split("=", 1) for field in re.split(r",(?=\w+=)", config[1]))}
    return text


class GraphTracerUtils:
    @staticmethod
    def serialize_arguments_to_json(operation_name: str, arguments: Sequence[str]) -> dict[str, Any]:
        parsed = [{f"arg{place}": _parsed(text)} for place, text in enumerate(arguments)]
        return {"operation": operation_name, "arguments": parsed}

    @staticmethod
    def serialize_graph(captured_graph: Sequence[Node]) -> dict[str, Any]:
        """Each function that has arguments, under "content"."""
        serialize = GraphTracerUtils.serialize_arguments_to_json
        functions = [node for node in captured_graph if node["arguments"]]
        return {"content": [serialize(node["params"]["name"], node["arguments"]) for node in functions]}
