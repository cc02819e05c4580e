"""Makes a step, by running a rule on the types of its operands.

A number is first replaced by a sample. If the rule does nothing with that but make constants of
formulas, those become parameters, and the step holds for other numbers too.
"""

from __future__ import annotations

import contextlib
import functools
import traceback
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.nests import items_in
from ..._adapters.operations import Args, Function, Keywords
from ..._graph.node import Node, in_order, leaf
from ..._graph.slots import Slot
from ..._plan.access import CONSTANT, CUDA, Ints
from ..._plan.interrupts import is_interruption
from ..._plan.overlap import overlaps_itself
from ..ir.draft import Declined, Draft, Looks, Needs, Ref, Test
from ..ir.log import Log
from ..ir.program import Request
from ..ir.versions import Array, roots_of, stored
from ..rules.cupy_functions import rule_on_device
from ..rules.gather import is_traced
from .actions import Action, checking
from .cache import Place
from .operands import Newcomers, Subjects, is_literal, is_subject, overlapping, own_of, register_of
from .parameters import INTEGERS, NUMBERS, Use
from .proxy import Form, Proxy, derive, presented, type_of_array
from .steps import Number, Result, Step, Wait
from .trace import Trace
from .values import is_device_array, takes_writes

HUGE = 1 << 27  # items, for which there may be no memory
# Integers that every dtype holds, and that no rule has as constants of its own.
SAMPLES = range(67, 127)
LIKE_NUMPYS = (TypeError, ValueError, IndexError, OverflowError, AttributeError)


class Case(NamedTuple):
    """An operation that no step is known for."""

    name: object
    rule: Function
    function: Function  # that the program calls
    args: Args
    kwargs: Keywords
    subjects: Subjects
    newcomers: Newcomers
    verdicts: Mapping[str, Hashable]


def learned(trace: Trace, case: Case) -> Step:
    numbers = [at for at, subject in enumerate(case.subjects) if type(subject) in NUMBERS]
    varying = [] if trace.is_recording else numbers
    while True:
        with contextlib.closing(_Lesson(trace, case, varying)) as lesson:
            step = lesson.step()
        if (usable := [at for at in varying if lesson.uses_of(at)]) == varying:
            break
        varying = usable
    if step.wait and step.next is None and not trace.is_recording:
        return step  # computing a value is right whatever the numbers are
    found = [Number(at, case.subjects[at], lesson.uses_of(at)) for at in numbers]
    items = {use.register: np.array(n, use.dtype) for _, n, uses in found for use in uses}
    return step._replace(numbers=found, items=items)


class _Lesson:
    """One run of a rule, with samples in place of the numbers at some positions."""

    def __init__(self, trace: Trace, case: Case, varying: Sequence[int]) -> None:
        self._trace, self._case = trace, case
        self._log = Draft(trace.place.log, self._ask, case.verdicts)
        self._old_nodes = trace.place.log.nodes()
        self._samples = dict(zip(varying, self._fresh_samples(varying)))
        self._uses: dict[int, list[Use | None]] = {id(s): [] for s in self._samples.values()}
        self._questions: list[Action] = []
        self._operands: list[Any] = []  # what the rule has for each subject

    def close(self) -> None:
        """Break the cycle through the draft, which would keep the operands alive."""
        del self._log.ask

    def _fresh_samples(self, varying: Sequence[int]) -> Iterator[Any]:
        """Yield numbers that are known again by their identity, which small integers share."""
        if not varying:
            return
        literals = {id(node.source) for node in self._old_nodes if node.rule is None}
        literals.update(map(id, items_in([*self._case.args, *self._case.kwargs.values()])))
        for at, sample in zip(varying, [n for n in SAMPLES if id(n) not in literals]):
            kind = type(self._case.subjects[at])
            yield kind(sample if kind in INTEGERS else sample + 0.25)

    def uses_of(self, at: int) -> Sequence[Use]:
        """Return the uses of the sample at this position, if they all hold for the real number."""
        uses = self._uses[id(self._samples[at])] if at in self._samples else []
        are_plain = all(use and use.takes(self._case.subjects[at]) for use in uses)
        return uses if are_plain else ()  # type: ignore[return-value]

    def step(self) -> Step:
        """Run the rule, and return its step but for the numbers."""
        case, log = self._case, self._log
        log.has_device_operand = any(map(is_device_array, case.subjects))
        step = Step(case.name, (), {}, self._questions, log.has_device_operand)
        try:
            result, wait = self._run_rule(), log.at_once and Wait(*log.at_once, is_done=True)
        except Declined as declined:
            return step._replace(why_declined=str(declined))
        except Needs as needs:
            return step._replace(wait=Wait(needs.cause, needs.request))
        except Looks as looks:
            result = looks.tested, looks.result
            wanted = tuple([ref.buffer for ref in result if ref is not None])
            wait = Wait(looks.cause, Request(wanted), test=looks.test)
        except LIKE_NUMPYS as error:
            # The library words its own errors best, but a recording cannot call it.
            if is_interruption(error) or (self._trace.is_recording and _is_within_rule(error)):
                raise
            return step._replace(why_declined="it cannot be deferred with these arguments")
        return self._with_entries(step._replace(result=self._maker(result), wait=wait))

    def _run_rule(self) -> Any:
        case, log = self._case, self._log
        known: Newcomers = {}
        for key, array in case.newcomers.items():
            log.new(_version_of(log.count + 1, array, overlapping(self._trace, array, known)))
            known[key] = array
        log.last_operand = log.count
        self._operands = [*map(self._operand, range(len(case.subjects)))]
        operands = iter(self._operands)
        args = [_with_operands(value, operands) for value in case.args]
        kwargs = {name: _with_operands(value, operands) for name, value in case.kwargs.items()}
        rule = case.rule
        if log.has_device_operand:
            rule = rule_on_device(rule, case.function, args, kwargs)
        return rule(log, *args, **kwargs)

    def _operand(self, at: int) -> Any:
        trace, subject = self._trace, self._case.subjects[at]
        if type(subject) in NUMBERS:
            return self._samples.get(at, subject)
        if isinstance(own := own_of(subject), Proxy):
            ref = Ref(self._log, own._number)
        elif is_literal(subject):
            return np.array(own)
        else:
            ref = Ref(self._log, register_of(trace, own, self._case.newcomers))
        if isinstance(subject, Proxy) and subject._form.key:
            ref.view, ref.part, ref.is_frozen, ref.is_scalar = subject._form.key  # type: ignore[misc]
        return ref

    def _ask(self, test: Test, /, *leaves: Node) -> Any:
        """Answer a rule's question, and see that every later call is asked it too."""
        trace, slots = self._trace, [node.data for node in leaves if type(node.data) is Slot]
        literals = [None if type(node.data) is Slot else node.data for node in leaves]
        for node in leaves:
            self._uses.get(id(node.source), []).append(None)

        def asked(*arrays: Any) -> Hashable:
            given = iter(arrays)
            return test(*[next(given) if item is None else item for item in literals])

        newcomers = enumerate(self._case.newcomers.values(), trace.place.log.count + 1)
        registers = trace.registers | dict(newcomers)
        verdict = asked(*[slot.of(registers[slot.register]) for slot in slots])
        if slots or not leaves:
            self._questions.append(checking(asked, verdict, slots))
        return verdict

    def _with_entries(self, step: Step) -> Step:
        log, entries = self._log, self._log.new_entries()
        if not any(version.is_pending for _, version in entries):
            return step
        views = dict([*log.views.items()][log.old_views :])
        roots = [*roots_of(version for _, version in entries), *views.values()]
        if self._samples:
            self._make_parameters(self._new_nodes(roots))
        extended = Log(log.mode, log.base, entries, log.count, views, self._new_nodes(roots))
        made = [v.type for n, v in entries if n > log.last_operand and type(v) is Array]
        return step._replace(
            next=Place(extended),
            on_device=step.on_device or any(kind.home is CUDA for kind in made),
            huge=[kind for kind in made if kind.size >= HUGE and kind.home is not CUDA],
        )

    def _new_nodes(self, roots: Sequence[Node]) -> list[Node]:
        old = self._old_nodes
        return [node for node in in_order(roots, lambda node: node not in old) if node not in old]

    def _make_parameters(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.rule:
                is_power = str(node.rule.op) == "power"
                operands = enumerate(node.operands)
                node.operands = [self._parameter(o, is_power and at == 1) for at, o in operands]

    def _parameter(self, node: Node, is_exponent: bool) -> Node:
        """Return a leaf over a new register in place of a constant that was made of a sample."""
        if node.rule or id(node.source) not in self._uses:
            return node
        slot, sample = Slot(self._log.next_register()), node.source
        use = Use(slot.register, node.type.dtype, is_exponent)
        is_plain = node.type.home is CONSTANT and use.takes(sample)
        is_plain = is_plain and np.array(sample, use.dtype).tobytes() == node.data.tobytes()
        self._uses[id(sample)].append(use if is_plain else None)
        return leaf(node.type, slot, None)

    def _maker(self, result: Any) -> Result:
        """Return what makes the rule's result in any call."""
        if type(result) is tuple:
            makers = [*map(self._maker, result)]
            return lambda *given: tuple([make(*given) for make in makers])
        if not isinstance(result, Ref):  # None, or a call of the library's
            return lambda *_: result and result()
        make = self._proxy_maker(result)
        is_pending = result.version.leaf is None
        return make if is_pending else lambda *given: presented(make(*given))

    def _proxy_maker(self, ref: Ref) -> Result:
        for at, operand in enumerate(self._operands):
            if operand is ref:
                return lambda _, subjects: subjects[at]
        form = Form.of(ref)
        own = functools.partial(_new_proxy, form, ref.buffer if ref.part is None else 0)
        if ref.recipe is None:
            return own
        make, parent = ref.recipe[0], self._proxy_maker(ref.recipe[1])
        return lambda *given: derive(own(*given), make, parent(*given))


def _new_proxy(form: Form, number: int, trace: Trace, _: Subjects) -> Proxy:
    proxy = trace.proxy_type(trace, form, number)
    if number:
        trace.proxies[number] = weakref.ref(proxy)
    return proxy


def _is_within_rule(error: Exception) -> bool:
    """Return whether the rule has raised it, and not Python in binding the rule's arguments."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(".rules." in frame.f_globals.get("__name__", "") for frame in frames)


def _with_operands(value: Any, operands: Iterator[Any], is_in_tuple: bool = False) -> Any:
    """Return an argument with the next operands in place of its subjects."""
    if (kind := type(value)) in (tuple, list):
        return kind([_with_operands(item, operands, kind is tuple) for item in value])
    return next(operands) if is_subject(value, is_in_tuple) else value


def _version_of(number: int, array: Any, overlaps: Ints) -> Array:
    if not is_traced(array.dtype):
        raise Declined(f"an operand has the dtype {array.dtype}")
    kind, on_host = type_of_array(array), isinstance(array, np.ndarray)
    repeats_items = overlaps_itself(kind.shape, kind.access.strides, kind.dtype.itemsize)
    return stored(
        number,
        kind,
        is_writable=takes_writes(array) and not repeats_items,
        overlaps=frozenset(overlaps),
        example=np.empty(0, array.dtype).view(type(array)) if on_host else None,
    )
