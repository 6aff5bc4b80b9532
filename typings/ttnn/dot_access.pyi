# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Dicts whose keys can be read as attributes."""

from opreg.ttnn.dot_access import DotAccessDict as DotAccessDict
from opreg.ttnn.dot_access import make_dot_access_dict as make_dot_access_dict
