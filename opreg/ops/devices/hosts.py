"""The processes that drive a mesh together. Here there is one, so it is rank 0 of 1, in the only subcontext."""

from __future__ import annotations

import operator

from opreg.errors import OpError


class Rank(int):
    """A process's place among the processes."""


class Size(int):
    """A number of processes."""


class SubcontextId(int):
    """Names a group of the processes."""


def using_distributed_env() -> bool:
    """Whether the mesh spans several host processes, which opreg's never does."""
    return False


def init_distributed_context() -> None:
    """Join the other processes. A lone process is joined from the start."""


def distributed_context_is_initialized() -> bool:
    return True


def distributed_context_get_rank() -> Rank:
    return Rank(0)


def distributed_context_get_size() -> Size:
    return Size(1)


def distributed_context_barrier() -> None:
    """Return when every process has come this far, which is at once."""


def distributed_context_allgather_int(value: int) -> list[int]:
    """The `value` of every process."""
    return [operator.index(value)]


def distributed_context_subcontext_id() -> int | None:
    """This process's subcontext, or `None` when the processes have not been divided."""
    return None


def distributed_context_subcontext_count() -> int:
    return 1


def distributed_context_subcontext_sizes() -> list[int]:
    return [1]


def distributed_context_subcontext_size(subcontext_id: int) -> Size:
    _require_zero("subcontext_id", subcontext_id)
    return Size(1)


def distributed_context_local_to_world_rank(subcontext_id: int, local_rank: int) -> Rank:
    _require_zero("subcontext_id", subcontext_id)
    _require_zero("local_rank", local_rank)
    return Rank(0)


def _require_zero(name: str, value: int) -> None:
    if value != 0:
        raise OpError(f"{name} is {value}, and with one process it must be 0")


distributed_context_world_rank = distributed_context_get_rank
distributed_context_world_size = distributed_context_get_size
