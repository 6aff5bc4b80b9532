"""Nested dicts whose keys can be read as attributes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class _MissingKey(AttributeError, KeyError):
    """`hasattr` and `copy` expect the first, and code written for TT-NN may catch the second."""


class DotAccessDict(dict[Any, Any]):
    """A dict in which `d.key` is `d["key"]`."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise _MissingKey(f"there is no {key!r}; the keys are {list(self)}")
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value

    def __delattr__(self, key: str) -> None:
        del self[key]


class ModuleArgs(DotAccessDict):
    """One layer's settings and input size."""


class ParameterDict(DotAccessDict):
    """A module's parameters and submodules, by name."""


class ParameterList(list[Any]):
    """The parameters of each module of a `torch.nn.ModuleList`. As with a dict, `3 in layers` asks for a place."""

    def __contains__(self, item: object) -> bool:
        return item < len(self) if isinstance(item, int) else super().__contains__(item)


def make_dot_access_dict(
    dictionary: Mapping[Any, Any], *, ignore_types: type | tuple[type, ...] | None = None
) -> DotAccessDict:
    """`dictionary` and the dicts in it, but for those of `ignore_types`, with attribute access."""
    if isinstance(dictionary, DotAccessDict):
        return dictionary
    return DotAccessDict(
        (key, make_dot_access_dict(value, ignore_types=ignore_types))
        if isinstance(value, dict) and not isinstance(value, ignore_types or ())
        else (key, value)
        for key, value in dictionary.items()
    )


def make_parameter_dict(dictionary: Mapping[Any, Any]) -> ParameterDict:
    """`dictionary` and the dicts in it as `ParameterDict`s."""
    if isinstance(dictionary, ParameterDict):
        return dictionary
    return ParameterDict(
        (key, make_parameter_dict(value) if isinstance(value, dict) and not isinstance(value, ModuleArgs) else value)
        for key, value in dictionary.items()
    )
