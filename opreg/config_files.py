"""Settings as JSON: in the file that `TTNN_CONFIG_PATH` names, and in `TTNN_CONFIG_OVERRIDES` itself."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from opreg.config import CONFIG, Config, SettingError
from opreg.verdicts import warn_caller

__all__ = [
    "CONFIG_OVERRIDES",
    "CONFIG_PATH",
    "load_config_from_dictionary",
    "load_config_from_json_file",
    "save_config_to_json_file",
]

CONFIG_PATH = Path(os.environ["TTNN_CONFIG_PATH"]) if os.environ.get("TTNN_CONFIG_PATH") else None
CONFIG_OVERRIDES = os.environ.get("TTNN_CONFIG_OVERRIDES") or None

# These have flags of `opreg run`. TT-NN's conftest reloads the file for each test, and it must not undo the flags.
_OPREGS_OWN = ("arch", "mesh_shape", "synchronous", "lenient", "strict_card", "exact", "card_arithmetic", "compute")
_KINDS: dict[str, Any] = {"report_name": str | Path | None, "comparison_mode_pcc": float | int | None}


def load_config_from_dictionary(config: Mapping[str, Any], from_file: bool = False) -> None:
    """Change the settings that `config` names: all, or on an error none. With `from_file`, unknown names only warn."""
    if not isinstance(config, Mapping):
        raise SettingError(f"settings are a mapping from names to values, got {config!r}")
    changed, fields = Config(CONFIG), attrs.fields_dict(Config)
    for name, value in config.items():
        if name in fields:
            setattr(changed, name, _converted(name, value, fields[name].default))
        elif name != "report_path":  # TT-NN saves it, though it follows from `report_name`
            message = f"there is no setting {name!r}; the settings are {', '.join(fields)}"
            if not from_file:
                raise SettingError(message)
            warn_caller(message, UserWarning)
    CONFIG.adopt(changed)


def load_config_from_json_file(json_path: str | os.PathLike[str]) -> None:
    """Change the settings that a JSON file names."""
    load_config_from_dictionary(_parsed(Path(json_path).read_bytes(), os.fspath(json_path)), from_file=True)


def save_config_to_json_file(json_path: str | os.PathLike[str]) -> None:
    """Write the settings that opreg shares with TT-NN."""
    settings = attrs.asdict(CONFIG, filter=attrs.filters.exclude(*_OPREGS_OWN))
    Path(json_path).write_text(json.dumps(settings, indent=4, default=str) + "\n", "utf-8")


@functools.cache
def load_from_environment() -> None:
    """Apply the two variables, once. A file that does not exist yet is written, as a template to edit."""
    if CONFIG_PATH is not None and CONFIG_PATH.exists():
        load_config_from_json_file(CONFIG_PATH)
    elif CONFIG_PATH is not None:
        CONFIG_PATH.parent.mkdir(parents=True, exist_ok=True)
        save_config_to_json_file(CONFIG_PATH)
    if CONFIG_OVERRIDES is not None:
        load_config_from_dictionary(_parsed(CONFIG_OVERRIDES, "TTNN_CONFIG_OVERRIDES"))


def _parsed(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise SettingError(f"{source} is not JSON: {error}") from None


def _converted(name: str, value: Any, default: Any) -> Any:
    """JSON has no paths or tuples, and people write 0 and 1 for false and true."""
    if isinstance(value, _KINDS.get(name, type(default))):
        return value
    spelt_as = {bool: int, tuple: list, type(Path()): str}.get(type(default), ())
    if not isinstance(value, spelt_as):
        raise SettingError(f"the setting {name} cannot be {value!r}; its default is {default!r}")
    return type(default)(value)
