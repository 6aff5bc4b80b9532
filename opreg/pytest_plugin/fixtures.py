"""Device fixtures with the names that tt-metal's tests use. A conftest's own take their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pytest

import opreg
from opreg.config import CONFIG
from opreg.device import MeshDevice


class Fixtures:
    @pytest.fixture
    def device_params(self, request: pytest.FixtureRequest) -> dict[str, Any]:
        """Keywords to open the device with, and fabric and dispatch settings; parametrise it indirectly."""
        return dict(getattr(request, "param", {}))

    @pytest.fixture
    def device(self, device_params: dict[str, Any]) -> Iterator[MeshDevice]:
        """A newly opened device. A worker error that the test never read fails its teardown."""
        yield from _opened((1, 1), device_params)

    @pytest.fixture
    def mesh_device(self, request: pytest.FixtureRequest, device_params: dict[str, Any]) -> Iterator[MeshDevice]:
        """A newly opened mesh of the `--mesh` shape. Parametrise it indirectly with a shape, or a count for one row."""
        shape = getattr(request, "param", None) or CONFIG.mesh_shape
        yield from _opened((1, shape) if isinstance(shape, int) else shape, device_params)


def _opened(shape: Sequence[int], params: dict[str, Any]) -> Iterator[MeshDevice]:
    ttnn, options = opreg.ttnn, dict(params)
    before, tensix = ttnn.get_fabric_config(), options.pop("fabric_tensix_config", None)
    fabric = options.pop("fabric_config", None) or before
    ttnn.set_fabric_config(
        ttnn.FabricConfig.FABRIC_1D if fabric is True else fabric,
        options.pop("reliability_mode", None),
        fabric_tensix_config=tensix,
        router_config=options.pop("fabric_router_config", None),
    )
    cores = options.pop("dispatch_core_type", None), options.pop("dispatch_core_axis", None)
    try:
        options.setdefault("dispatch_core_config", ttnn.DispatchCoreConfig(*cores, tensix))
        device = ttnn.open_mesh_device(shape, **options)
        device.enable_program_cache()
        ttnn.SetDefaultDevice(device)
        yield device
        ttnn.close_device(device)
    finally:
        ttnn.set_fabric_config(before)
