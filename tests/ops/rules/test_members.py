from __future__ import annotations

import inspect
from typing import Annotated, TypedDict, Unpack

import pytest

from opreg.ops.rules.members import Default, spelled_out, spelled_out_first


class Sized(TypedDict):
    size: int


class Keywords(Sized, total=False):
    name: str | None
    exact: Annotated[bool, Default(True)]


@spelled_out
def echo(first: int, *, own: int = 2, **keywords: Unpack[Keywords]) -> Keywords:
    return keywords


def test_each_key_is_a_keyword_of_the_signature():
    expected = "(first: 'int', *, own: 'int' = 2, size: int, name: str | None = None, exact: bool = True) -> 'Keywords'"
    assert str(inspect.signature(echo)) == expected


def test_the_body_gets_every_key():
    assert echo(1, size=3) == {"size": 3, "name": None, "exact": True}
    assert echo(first=1, own=5, size=3, exact=False) == {"size": 3, "name": None, "exact": False}


@pytest.mark.parametrize("keywords", [{}, {"size": 3, "exakt": False}])
def test_a_missing_or_unknown_keyword_is_refused(keywords):
    with pytest.raises(TypeError, match=r"size|exakt"):
        echo(1, **keywords)


def test_shared_keywords_may_come_before_the_own_ones():
    function = spelled_out_first(inspect.unwrap(echo))
    assert list(inspect.signature(function).parameters) == ["first", "size", "name", "exact", "own"]
