"""A mypy plugin that reports, under the code `op-contract`, what registration or a launch would refuse.

Turn it on with `plugins = ["opreg.mypy_plugin"]`. The rules are those of `opreg.decorators.rules`; this package only
describes definitions to them, and says nothing where mypy cannot tell what the runtime will see. It also types the
results that annotations cannot: those of launches with many outputs, and of `grad`.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from opreg import __version__ as __version__  # mypy discards its cache when this changes

if TYPE_CHECKING:
    from mypy.plugin import Plugin


def plugin(version: str) -> type[Plugin]:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (1, 7):  # these crash on NumPy's stubs
        raise SystemExit(f"opreg.mypy_plugin cannot run on mypy {version}: upgrade to mypy 1.11.2 or later")
    from opreg.mypy_plugin.hooks import ContractPlugin  # only now, since an older mypy lacks what it imports

    return ContractPlugin
