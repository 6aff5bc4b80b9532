"""Errors on the worker, and the calls that they name."""

from __future__ import annotations

import traceback

from opreg.calls import Call
from opreg.errors import CardLimitError, ContractError, OpError
from opreg.tensor import Tensor
from opreg.tensor.storage import Spoiled


class Failure(Spoiled):
    """An error on the worker. It stands in for the values of each output of its call, and of all computed from them."""

    def __init__(self, cause: BaseException, call: Call | None) -> None:
        self.cause = cause
        self.call = call
        self.reported = False

    def __str__(self) -> str:
        kind = "" if isinstance(self.cause, ContractError) else f"{type(self.cause).__name__}: "
        return f"{self.call or 'launch_op'} failed{self.cause.__dict__.get('where', '')}: {kind}{self.cause}"

    def error(self) -> OpError:
        """A new exception each time, because raising one again would add the reader's frames to it."""
        kind = next((each for each in (ContractError, CardLimitError) if isinstance(self.cause, each)), OpError)
        error = kind(str(self))
        error.__cause__ = self.cause
        error.__dict__["failure"] = self
        return error


def failure_behind(error: BaseException) -> Failure | None:
    """The worker error that `error` reports, if it reports one."""
    found = error.__dict__.get("failure")
    return found if isinstance(found, Failure) else None


def drop_locals(error: BaseException) -> None:
    """Empty the finished frames of `error` and its causes, so that keeping it keeps no tensor allocated."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        traceback.clear_frames(link.__traceback__)
        if isinstance(link, AttributeError) and isinstance(link.obj, Tensor):
            link.obj = None
        link = link.__cause__ or link.__context__
