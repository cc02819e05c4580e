"""Ends a segment: finds the program for a request, runs it, and carries over what stays pending."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._plan.access import Array, Ints
from ..._plan.overlap import bounds_meet, owner_id
from ..ir.log import BUDGET, SLACK, Log
from ..ir.program import Program, Request, Scope
from ..ir.versions import registers_in
from ..schedule import remainder, schedule
from ..schedule.costs import saving
from .actions import Action, action_for
from .cache import Place, cache
from .observer import Cause
from .proxy import Proxy, buffer_of, fill
from .trace import Trace
from .values import is_array


class Sequel(NamedTuple):
    """Where a trace goes on after a program."""

    place: Place
    moves: Mapping[int, int]  # the new number of each register that is kept
    arrays: Sequence[int]  # those of the new numbers that are buffers with memory

    @staticmethod
    def of(place: Place, moves: Mapping[int, int]) -> Sequel:
        return Sequel(place, moves, [*{n for n, version in place.log.entries if version.leaf}])


class Routine(NamedTuple):
    """A program, ready to run."""

    program: Program
    actions: Sequence[Action]
    sequel: Sequel
    saving: float


def compute(trace: Trace, cause: Cause, request: Request) -> None:
    """Serve the request, and then keep what is still pending within the bound on memory."""
    with trace.lock:
        if request.scope is Scope.SHARING and (let_go := _excess(trace)):
            request = request._replace(let_go=let_go)
        _serve(trace, cause, request)
        if trace.pending and request.scope not in (Scope.ALONE, Scope.DISCARD):
            free_excess(trace, cause)


def free_excess(trace: Trace, cause: Cause, grows: bool = False) -> None:
    """Compute the formulas that alone keep large arrays, if those take too much memory.

    If it `grows`, the library is about to make another such array.
    """
    while kept := _excess(trace, grows):
        written = tuple([number for number in kept if number in trace.writers])
        may_be_dead = trace.place.log.parent is not None  # and an empty program drops those
        _serve(trace, cause, Request() if may_be_dead else Request(written, kept))


def _excess(trace: Trace, grows: bool = False) -> Ints:
    if not trace.pending or trace.footprint.total <= SLACK or trace.is_recording:
        return ()
    live, arrays = trace.live().values(), trace.numbers.values()
    aside = trace.place.bytes_aside
    return tuple(sorted(trace.footprint.excess(trace.registers, arrays, live, grows, aside)))


def _serve(trace: Trace, cause: Cause, request: Request) -> None:
    live, place = trace.live(), trace.place
    if trace.observer and request.scope is Scope.FOR_ITEMS:
        trace.observer.needs_values(cause)
    key = request, *live
    if (routine := place.routines.get(key)) is None:
        routine = place.routines[key] = _routine(schedule(place.log, live.keys(), request))
        trace.misses += 1
    if trace.notes:
        trace.running(routine.program)
    _run(trace, cause, request, routine, live)


def _routine(program: Program) -> Routine:
    inputs = [len(instruction.inputs) for instruction in program.instructions]
    cache.grow(1 + sum(inputs) + len(program.carried.new_nodes))
    sequel = Sequel.of(cache.carried(program.carried), program.moves)
    return Routine(program, [*map(action_for, program.instructions)], sequel, saving(program))


def _run(
    trace: Trace, cause: Cause, request: Request, routine: Routine, live: dict[int, Proxy]
) -> None:
    program, actions, sequel, saved = routine
    log, registers, at, made = trace.place.log, trace.registers, 0, list[Array]()
    trace.epoch += len(actions)
    trace.saved += saved
    try:
        registers |= program.constants
        for number in program.frees:
            del registers[number]
        for at, action in enumerate(actions):  # noqa: B007
            trace.perform(cause, action, made := [])
            _deliver(trace, action, made, live)
            for number in action.instruction.frees:
                del registers[number]
        _carry(trace, sequel, registers, live)
    except BaseException:  # such as Ctrl-C: a pass that has written must not run again
        if made:
            _deliver(trace, actions[at], made, live)
        if (done := at + bool(made)) < len(actions):
            sequel = _after(log, live, request, done)
        _carry(trace, sequel, registers, live)
        trace.give_up("one of its passes has failed")
        raise


def _deliver(trace: Trace, action: Action, made: Sequence[Any], live: dict[int, Proxy]) -> None:
    for number, array in zip(action.results, made):
        if number:
            trace.registers[number] = array  # which an interrupted action has not done
            trace.footprint.note(array, proxy := live.get(number))
            if proxy is not None:
                fill(proxy, array)


def _after(log: Log, live: dict[int, Proxy], request: Request, done: int) -> Sequel:
    """Return the sequel of a program that has failed after so many instructions."""
    while True:
        with contextlib.suppress(KeyboardInterrupt):  # the first one is about to be raised
            left = remainder(log, live.keys(), request, done)
            return Sequel.of(Place(left), {n: n for n in registers_in(left.latest()[0])})


def _carry(trace: Trace, sequel: Sequel, old: dict[int, Any], live: dict[int, Proxy]) -> None:
    """Go on to the next segment. Doing this twice does no harm."""
    place, moves, arrays = sequel
    registers, numbers, owners, proxies = {}, {}, set(), {}
    if moves:
        registers = {new: old[number] for number, new in moves.items() if number in old}
        numbers = {id(registers[number]): number for number in arrays}
        owners = {owner_id(registers[number]) for number in arrays}
    for number, proxy in live.items():
        proxy._number = moves.get(number, 0) if proxy._array is None else 0
        if proxy._number:
            proxies[proxy._number] = weakref.ref(proxy)
    trace.place, trace.pending, trace.proxies = place, bool(moves), proxies
    trace.registers, trace.numbers, trace.owners = registers, numbers, owners


def wait_for(trace: Trace, cause: Cause, used: Sequence[Any], written: Sequence[Any] = ()) -> None:
    """Compute what other code is about to use, and all that reads what it is about to write.

    Both hold arrays and proxies, and the `written` are among the `used`.
    """
    with trace.lock:
        wanted = [buffer_of(v) for v in used if type(v) is trace.proxy_type and v._array is None]
        if trace.writers:
            wanted += _meeting(trace, trace.writers, used)
        if wanted:
            changed = _meeting(trace, trace.numbers.values(), written) if written else ()
            compute(trace, cause, Request(tuple(wanted), changed))
        # Also what reads a value that has just been given its memory.
        if written and (changed := _meeting(trace, trace.numbers.values(), written)):
            compute(trace, cause, Request((), changed))


def _meeting(trace: Trace, numbers: Iterable[int], values: Sequence[Any]) -> Ints:
    """Return those of the registers whose arrays may share memory with one of the values."""
    arrays = [v._array if type(v) is trace.proxy_type else v for v in values]
    arrays = [*filter(is_array, arrays)]
    return tuple([n for n in numbers if any([bounds_meet(trace.registers[n], a) for a in arrays])])


def end_round(trace: Trace) -> None:
    """Cut the log if another such round would not fit, so that later ones find the same program."""
    log = trace.place.log
    if log.work + max(log.work - trace.work_before_round, 0) > BUDGET:
        compute(trace, "the length of the pending formulas", Request(scope=Scope.ALL_IF_LONG))
    elif log.has_selections or (log.has_shifts and log.writers):
        compute(trace, "the start of another time step", Request(scope=Scope.ALL_IF_STEPPED))
    trace.work_before_round = trace.work


def shape_of(proxy: Proxy, cause: Cause) -> Ints:
    """Return the shape of a proxy, for which a selection has to be extracted."""
    if proxy._form.is_masked:
        compute(proxy._trace, cause, Request((proxy._number,), (), Scope.FOR_ITEMS))
    return proxy._form.type.shape
