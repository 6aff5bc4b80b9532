"""Nested values: what is in them, copies of them, and keys that tell them apart exactly."""

from opreg.trees.forms import Reach, register_leaf
from opreg.trees.keys import exact_key
from opreg.trees.walks import leaves, map_leaves, snapshot

__all__ = ["Reach", "exact_key", "leaves", "map_leaves", "register_leaf", "snapshot"]
