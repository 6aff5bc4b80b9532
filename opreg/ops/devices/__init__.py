"""Opening, closing and asking about devices."""

from opreg.ops.devices.opening import close_device, open_device, synchronize_device

__all__ = ["close_device", "open_device", "synchronize_device"]
