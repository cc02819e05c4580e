"""Defers an operation: by one look-up if its step is known, and otherwise by its rule."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from ..._adapters.errstate import buffer_size, error_state, ignores_errors
from ..._adapters.nests import replaced
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._adapters.warning_filters import filters
from ..._graph.slots import Slot
from ..._plan.access import Ints
from ..._plan.folds import CHUNK
from ..._plan.interrupts import is_interruption
from ..ir.draft import Test
from ..ir.log import BUDGET
from ..ir.program import Request, Scope
from .actions import checking
from .barrier import finalize
from .learning import LIKE_NUMPYS, Case, learned
from .operands import Key, NoKey, keyed, own_of
from .programs import compute
from .proxy import Proxy, presented
from .steps import Step, Wait, take
from .trace import Trace

AGAIN = "a selection has been extracted, and the operation is yet to be done"
MOST_MISSES, MISS_NS = 2000, 100_000  # beyond which the cache cannot hold one call, and their cost


def is_state_usual() -> bool:
    """Return whether NumPy's state, on which rules depend, is as it almost always is."""
    return ignores_errors() and buffer_size(error_state()) == CHUNK


def _has_usual_state(trace: Trace) -> bool:
    if (error_state(), filters()) != trace.usual_state:
        if not is_state_usual():
            return False
        trace.usual_state = error_state(), filters().copy()
    return True


def recall(
    trace: Trace, operation: object, values: Sequence[Any], keywords: Key = ()
) -> Prepared | None:
    """Take the known step for such a call, and return what gives its result.

    `values` may be anything, and end with those of the keywords.
    """
    if trace.dropped:
        finalize(trace)
    if id(operation) not in trace.place.steps or trace.is_recording or not _has_usual_state(trace):
        return None
    # Only opaque code can have shown a proxy to another thread.
    is_locked = trace.barriers and trace.lock.acquire()
    try:
        key, subjects, newcomers = keyed(trace, values, keywords)
        for step in trace.place.steps[id(operation)].get(key, ()):
            is_whole = step.wait is None and step.why_declined is None
            if is_whole and (given := take(trace, step, values, subjects, newcomers)):
                return given.pop
    except (NoKey, KeyError):
        pass
    finally:
        if is_locked:
            trace.lock.release()
    return None


def deferred(
    trace: Trace, name: object, rule: Function, function: Function, args: Args, kwargs: Keywords
) -> Any:
    """Return the operation's result, or else `AGAIN` or the words for why it is declined.

    `name` stands for the rule and the function together, and outlasts the call.
    """
    verdicts: dict[str, Hashable] = {}
    while True:
        if trace.work > BUDGET and not trace.is_filling:
            compute(trace, "the length of the pending formulas", Request(scope=Scope.ALL_IF_LONG))
        try:
            step, result = _next_step(
                trace, Case(name, rule, function, args, kwargs, [], {}, verdicts)
            )
        except NoKey:
            return "an operand is long, or of a kind that no rule takes"
        if step.why_declined is not None:
            return step.why_declined
        if (wait := step.wait) is None:
            return result
        if wait.is_done:
            return _computed_at_once(trace, wait, result)
        compute(trace, wait.cause, wait.request)
        if wait.request.scope is Scope.FOR_ITEMS:
            return AGAIN
        if wait.test:
            verdict = verdicts[wait.cause] = _verdict(trace, wait.test, result[0])
            if verdict and result[1] is not None:
                return presented(result[1])


def _next_step(trace: Trace, case: Case) -> tuple[Step, Any]:
    """Take a step, which is first learnt if need be, and return it with its result."""
    values, place = (*case.args, *case.kwargs.values()), trace.place
    key, subjects, newcomers = keyed(trace, values, (*case.kwargs,))
    if case.verdicts or not _has_usual_state(trace):
        key = "unusual", key, buffer_size(error_state()), *case.verdicts.items()
    while True:
        for step in place.steps.get(id(case.name), {}).get(key, ()):
            if given := take(trace, step, values, subjects, newcomers):
                return step, given[0]
        step = learned(trace, case._replace(subjects=subjects, newcomers=newcomers))
        place.add_step(case.name, key, step, 1 + len(step.next.log.new_nodes if step.next else ()))
        trace.misses += 1
        trace.saved -= MISS_NS * (trace.misses > MOST_MISSES)


def _verdict(trace: Trace, test: Test, tested: Proxy) -> Hashable:
    verdict = test(tested._array)
    if trace.notes:
        trace.looked(checking(test, verdict, [Slot(0)]), tested._array)
    return verdict


def _computed_at_once(trace: Trace, wait: Wait, result: Any) -> Any:
    """Return the result once it is computed. If that fails, the operation is taken back."""
    proxies = result if type(result) is tuple else (result,)
    try:
        compute(trace, wait.cause, wait.request)
    except BaseException as error:
        compute(trace, wait.cause, Request(_buffers_of(trace, proxies), (), Scope.DISCARD))
        if trace.is_recording or not isinstance(error, LIKE_NUMPYS) or is_interruption(error):
            raise
        return "it cannot be deferred with these arguments"
    return replaced(result, presented)


def _buffers_of(trace: Trace, subjects: Sequence[Any]) -> Ints:
    owns = [*map(own_of, subjects)]
    return tuple([o._number if isinstance(o, Proxy) else trace.numbers.get(id(o), 0) for o in owns])
