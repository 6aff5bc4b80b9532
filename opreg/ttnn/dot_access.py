"""Dicts whose keys can be read as attributes."""

from opreg.ops.preprocessing.dot_access import DotAccessDict, make_dot_access_dict

__all__ = ["DotAccessDict", "make_dot_access_dict"]
