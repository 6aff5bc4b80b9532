"""Tile programs: kernels for `launch_op` that are written the way the card runs them."""

from opreg.device.tile_cores import Buffer, Core
from opreg.device.tile_programs import CircularBuffer, TileProgram
from opreg.device.tile_tensors import TileGrid

__all__ = ["Buffer", "CircularBuffer", "Core", "TileGrid", "TileProgram"]
