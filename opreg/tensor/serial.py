"""TT-NN's JSON for its records: fields by name, enums by number, and `null` for what is absent."""

from __future__ import annotations

import enum
import json
import typing
from collections.abc import Sequence
from typing import Any, Self

import attrs

from opreg.errors import OpError


class Serializable:
    """Gives an attrs class `to_json` and `from_json`. Override `plain` and `from_plain` where it is not its fields."""

    __slots__ = ()

    def to_json(self) -> str:
        return json.dumps(plain(self), sort_keys=True, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, /) -> Self:
        try:
            return cls.from_plain(json.loads(text))
        except (ValueError, TypeError, LookupError) as error:
            raise OpError(f"{text!r} is not the JSON of a {cls.__name__}: {error!r}") from None

    def plain(self) -> Any:
        """What the JSON holds. Its parts may be enums and other `Serializable`s."""
        return {name: getattr(self, name) for name in _public_fields(type(self))}

    @classmethod
    def from_plain(cls, data: Any) -> Self:
        hints = typing.get_type_hints(cls)
        return cls(**{name: _restored(hints[name], data[name]) for name in _public_fields(cls) if name in data})


def _public_fields(kind: Any) -> list[str]:
    return [name for name in attrs.fields_dict(kind) if not name.startswith("_")]


def plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if isinstance(value, Serializable):
        return plain(value.plain())
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(map(plain, value))
    return value.value if isinstance(value, enum.Enum) else value


def _restored(hint: Any, data: Any) -> Any:
    for kind in () if data is None else typing.get_args(hint) or (hint,):
        if isinstance(kind, type) and issubclass(kind, Serializable):
            return kind.from_plain(data)
        if isinstance(kind, enum.EnumType) and isinstance(data, int):
            return kind(data)
    return data
