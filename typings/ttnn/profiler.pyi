# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Marks and zones in the profile."""

from opreg.ttnn.profiler import start_tracy_zone as start_tracy_zone
from opreg.ttnn.profiler import stop_tracy_zone as stop_tracy_zone
from opreg.ttnn.profiler import tracy_frame as tracy_frame
from opreg.ttnn.profiler import tracy_message as tracy_message
