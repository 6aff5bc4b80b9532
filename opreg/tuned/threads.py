"""Sharing a long loop among the host's cores, by helper threads that never need the interpreter lock.

A compiled loop that can be shared takes `start`, `stop` and `team` last, and begins by offering itself:

    @jit
    def double(values, start, stop, team):
        if shared(team):
            return
        for i in range(start, stop): ...

    double(values, 0, values.size, team_for(values.size))

Its results must not depend on where the range is cut. The thread that offers a loop runs parts of it too, so a late
helper delays nothing, and a loop that finds the team busy runs alone.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from opreg.tuned.jit import inlined, jit, primitive

GRAIN = 1 << 16  # elements: sharing a shorter loop costs more than it saves
CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 8)
PARTS_PER_CORE = 4
PATIENCE = 1000  # times that an idle helper yields its core before it sleeps: long enough to span a few small ops

# The words of a team. After them each helper has two: whether it is asleep, and the lock that it sleeps on.
_RUN, _SIZE, _BUSY, _CODE, _DATA, _COUNT, _PARTS, _UNCLAIMED, _FROM_END, _DONE, _FAILED, _HELPERS = range(12)
_WORD = ir.IntType(64)
_PART = ir.FunctionType(_WORD, [_WORD] * 3)  # of its data, start and stop. It gives 0, unless it failed.
_OFFER = ir.FunctionType(_WORD, [_WORD] * 4)


def _word(builder: Any, team: Any, place: Any) -> Any:
    return builder.gep(builder.inttoptr(team, _WORD.as_pointer()), [place])


@primitive(numba.intp)
def _get(builder: Any, team: Any, place: Any) -> Any:
    return builder.load_atomic(_word(builder, team, place), "seq_cst", 8)


@primitive(numba.intp)
def _swap(builder: Any, team: Any, place: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", _word(builder, team, place), value, "seq_cst")


@primitive(numba.intp)
def _add(builder: Any, team: Any, place: Any, value: Any) -> Any:
    return builder.atomic_rmw("add", _word(builder, team, place), value, "seq_cst")


@primitive(numba.intp)
def _call(builder: Any, code: Any, *arguments: Any) -> Any:
    return builder.call(builder.inttoptr(code, _PART.as_pointer()), arguments)


_yield = numba.types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", numba.int32())
_new_lock = numba.types.ExternalFunction("PyThread_allocate_lock", numba.intp())
_acquire = numba.types.ExternalFunction("PyThread_acquire_lock", numba.int32(numba.intp, numba.int32))
_release = numba.types.ExternalFunction("PyThread_release_lock", numba.void(numba.intp))


@primitive(numba.boolean)
def _ran_in_parts(builder: Any, team: Any) -> Any:
    """Have the team call the function that this is in, with the same arguments but the last three."""
    loop = builder.function
    result, error, *arguments, _, count, _ = loop.args  # Numba's first two are for the result and the exception
    given = cgutils.make_anonymous_struct(builder, arguments)

    part = ir.Function(builder.module, _PART, f"{loop.name}.part")
    part.linkage, inner = "internal", ir.IRBuilder(part.append_basic_block())
    data, start, stop = part.args
    saved = inner.load(inner.inttoptr(data, given.type.as_pointer()))
    places = [inner.alloca(each.type.pointee) for each in (result, error)]
    status = inner.call(loop, [*places, *cgutils.unpack_tuple(inner, saved, len(arguments)), start, stop, _WORD(0)])
    inner.ret(inner.zext(inner.icmp_signed(">", status, status.type(0)), _WORD))

    offer = builder.inttoptr(_get(builder, team, _WORD(_RUN)), _OFFER.as_pointer())
    addresses = [builder.ptrtoint(each, _WORD) for each in (part, cgutils.alloca_once_value(builder, given))]
    return builder.icmp_signed("==", builder.call(offer, [team, *addresses, count]), _WORD(0))


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def shared(team: int) -> bool:
    """Whether the team has done all of the calling loop's work, from 0 to its `stop`."""
    if not team:
        return False
    if not _ran_in_parts(team):
        raise MemoryError("a loop could not get its scratch memory")
    return True


@inlined
def _work(team: int, is_helper: bool) -> None:
    """Run parts until none is left. Helpers start from the far end, so that a core keeps its data from loop to loop."""
    taken = 0
    while _get(team, _UNCLAIMED) > 0 and _add(team, _UNCLAIMED, -1) > 0:
        count, parts = _get(team, _COUNT), _get(team, _PARTS)
        part = parts - 1 - _add(team, _FROM_END, 1) if is_helper else taken
        start, stop = count * part // parts, count * (part + 1) // parts
        _add(team, _FAILED, _call(_get(team, _CODE), _get(team, _DATA), start, stop))
        _add(team, _DONE, 1)
        taken += 1


def _offer(team: int, code: int, data: int, count: int) -> Any:
    if _swap(team, _BUSY, 1):
        return _call(code, data, 0, count)
    parts = min(count, PARTS_PER_CORE * _get(team, _SIZE))
    job = (_CODE, code), (_DATA, data), (_COUNT, count), (_PARTS, parts), (_FROM_END, 0), (_DONE, 0), (_FAILED, 0)
    for place, value in job:
        _swap(team, place, value)
    _swap(team, _UNCLAIMED, parts)
    for helper in range(min(parts, _get(team, _SIZE)) - 1):
        if _swap(team, _HELPERS + 2 * helper, 0):
            _release(_get(team, _HELPERS + 2 * helper + 1))
    _work(team, False)
    while _get(team, _DONE) < parts:
        _yield()
    failed = _get(team, _FAILED)
    _swap(team, _BUSY, 0)
    return failed


@jit
def _serve(team: int, helper: int) -> None:
    lock, idle = _new_lock(), 0
    _acquire(lock, 1)
    _swap(team, _HELPERS + 2 * helper + 1, lock)
    while True:
        if _get(team, _UNCLAIMED) > 0:
            _work(team, True)
            idle = 0
        elif idle < PATIENCE:
            _yield()
            idle += 1
        else:
            _swap(team, _HELPERS + 2 * helper, 1)
            if _get(team, _UNCLAIMED) <= 0 or not _swap(team, _HELPERS + 2 * helper, 0):
                _acquire(lock, 1)
            idle = 0


_compiled_offer: Any = jit(_offer, no_cfunc_wrapper=False)
_teams: dict[int, int] = {}  # the address of each process's, since a fork leaves the threads behind


def _help(words: Any, helper: int) -> None:
    _serve(words.ctypes.data, helper)


def _new_team() -> int:
    words, signature = np.zeros(_HELPERS + 2 * CORES, np.int64), (numba.intp,) * 4
    _compiled_offer.compile(signature)
    _serve.compile(signature[:2])  # type: ignore[attr-defined]
    compiled = _compiled_offer.overloads[signature]
    words[_RUN], words[_SIZE] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name), CORES
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))  # helpers read it until the process ends
    if _teams.setdefault(os.getpid(), words.ctypes.data) == words.ctypes.data:
        for helper in range(CORES - 1):
            threading.Thread(target=_help, args=(words, helper), name="opreg-loop", daemon=True).start()
    return _teams[os.getpid()]


def team_for(elements: int) -> int:
    """The `team` for a loop that does about as much as to add this many elements: 0 if it should run alone."""
    return 0 if elements < GRAIN or CORES < 2 else _teams.get(os.getpid()) or _new_team()


_Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


def split(loop: Callable[[int, int], object], count: int, elements: int) -> None:
    """Share a Python function `loop(start, stop)`, which pays only if it mostly runs without the interpreter lock."""
    errors: list[BaseException] = []

    def part(_: int, start: int, stop: int) -> int:
        try:
            loop(start, stop)
        except BaseException as error:
            errors.append(error)
        return 0

    if count < 2 or not (team := team_for(elements // 2)):
        loop(0, count)
        return
    callback = _Callback(part)
    _compiled_offer(team, ctypes.c_void_p.from_buffer(callback).value, 0, count)
    if errors:
        raise errors.pop()
