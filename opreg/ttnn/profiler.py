"""Marks and zones in the profile."""

from opreg.observe.marks import *
