"""The keywords that many elementwise ops end with, declared once as `**output: Unpack[OutputKeywords]`."""

from __future__ import annotations

from typing import TypedDict

from opreg.tensor import CoreRangeSet, MemoryConfig, Tensor


class OutputKeywords(TypedDict, total=False):
    memory_config: MemoryConfig | None
    output_tensor: Tensor | None


class UnaryKeywords(OutputKeywords, total=False):
    sub_core_grids: CoreRangeSet | None
