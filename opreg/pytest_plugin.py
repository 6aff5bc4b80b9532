"""`pytest --opreg`: opreg as `ttnn`, with a `device` fixture. Without the flag the plugin does nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

import opreg
from opreg.config import CONFIG, parse_mesh_shape
from opreg.device import CHIPS, MeshDevice


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("opreg").addoption(
        "--opreg",
        action="store_true",
        help="make `import ttnn` give opreg, provide device fixtures, and accept --arch, --mesh, --lenient and --exact",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> None:
    if not early_config.known_args_namespace.opreg:
        return
    opreg.install()  # a conftest may import ttnn
    add = parser.getgroup("opreg").addoption  # only now, since other projects have options with these names
    add("--arch", choices=CHIPS, help="the chip to model")
    add("--mesh", type=parse_mesh_shape, metavar="ROWSxCOLS", help="the devices that the machine reports")
    add("--lenient", action="store_true", help="warn of a limit of the card, and compute the answer anyway")
    add("--exact", action="store_true", help="multiply at full precision, whatever the math fidelity")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("opreg"):
        opreg.install()
        CONFIG.arch = config.getoption("arch", None) or CONFIG.arch
        CONFIG.mesh_shape = config.getoption("mesh", None) or CONFIG.mesh_shape
        CONFIG.lenient |= config.getoption("lenient", False)
        CONFIG.exact |= config.getoption("exact", False)
        config.pluginmanager.register(_Fixtures(), "opreg-fixtures")


class _Fixtures:
    @pytest.fixture
    def device_params(self, request: pytest.FixtureRequest) -> dict[str, Any]:
        """Keywords to open the device with; parametrise it indirectly."""
        return dict(getattr(request, "param", {}))

    @pytest.fixture
    def device(self, device_params: dict[str, Any]) -> Iterator[MeshDevice]:
        """A newly opened device. A worker error that the test never read fails its teardown."""
        device = opreg.ttnn.open_device(device_id=0, **device_params)
        yield device
        opreg.ttnn.close_device(device)
