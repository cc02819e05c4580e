"""What one call has read and done, as Python's source over numbered variables."""

from __future__ import annotations

import itertools
import re
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from ..._plan.interrupts import is_interruption
from ..replay.actions import Action
from ..replay.proxy import Proxy
from ..replay.values import is_array, is_inert
from .places import Places
from .reasons import DEPENDS_ON_ITEMS, NoEntry

T = TypeVar("T")

MOST_CHECKS, MOST_ACTIONS = 2048, 1024


class Work(NamedTuple):
    action: Action
    writes: bool  # whether the caller could tell that it has run
    ends_writes: bool = False  # whether no write of an earlier line is then left to make


class Notes:
    """The variable `r1` is also register 1, and `k1` is a constant.

    The checks run first, and change nothing. They assign the variables of all that comes from
    outside the call, and of the numbers that are computed from that. The work assigns the others.
    """

    def __init__(self) -> None:
        self.why_not: str | None = None
        self.constants: dict[str, Any] = {"__name__": __name__}  # the source's globals
        self.checks: dict[str, None] = {}  # lines, each once
        self.work: list[Work] = []
        self.arrays: dict[str, Any] = {}  # from outside, by variable
        self.from_work: set[str] = set()  # the variables that depend on arrays' items
        self.places = Places()
        self.counters: dict[tuple[int, Hashable], str] = {}  # the variable last stored in each
        self.originals: dict[int, tuple[object, object]] = {}  # by id: a number's copy, and itself
        self.own_functions = weakref.WeakSet[FunctionType]()  # which the call has made
        self._numbers = itertools.count(1)
        self._names: dict[int, str] = {}  # of the constants, by id
        self._assigned: dict[str, str] = {}  # the variable of each expression in the checks
        # By id. Arrays that the call makes are held weakly, so that they die when they would.
        self._variables: dict[int, tuple[Callable[[], object], str]] = {}

    def trying(self, note: Callable[..., T], *given: Any) -> T | None:
        """Call `note(self, *given)`, unless there can be no entry. That may be what it finds."""
        if self.why_not is None:
            try:
                return note(self, *given)
            except NoEntry as reason:
                self.why_not = str(reason)
            except Exception as error:  # such as source that has gone. The call itself is unharmed
                if is_interruption(error):
                    raise
                self.why_not = f"its notes have failed with {error!r}"
        if self._variables:
            self._let_go()
        return None

    def _let_go(self) -> None:
        """Hold no more of the program's objects, so that they die when they would."""
        self._variables, self.arrays, self.places = {}, {}, Places()

    def constant(self, value: object) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = name = f"k{next(self._numbers)}"
            self.constants[name] = value
        return self._names[id(value)]

    def guard(self, condition: str) -> None:
        if not self.from_work.isdisjoint(variables_in(condition)):
            raise NoEntry(DEPENDS_ON_ITEMS)
        self._add_check(f"if not ({condition}): return None")

    def assigned(self, expression: str) -> str:
        """Return a variable that the checks give this value."""
        if expression not in self._assigned:
            self._assigned[expression] = variable = f"r{next(self._numbers)}"
            self._add_check(f"{variable} = {expression}")
        return self._assigned[expression]

    def _add_check(self, line: str) -> None:
        self.checks[line] = None
        if len(self.checks) > MOST_CHECKS:
            raise NoEntry("it reads too many values")

    def track(self, value: object, variable: str) -> None:
        is_made_array = variable in self.from_work and is_array(value)
        held = weakref.ref(value) if is_made_array else lambda: value
        self._variables[id(value)] = held, variable

    def variable_of(self, value: object) -> str | None:
        known = self._variables.get(id(value))
        return known[1] if known and known[0]() is value else None

    def original_of(self, value: object) -> object:
        """Return the object that the plain function would have in place of this one."""
        return self.originals.get(id(value), (value, value))[1]

    def register_of(self, array: object) -> int:
        return int(self.expression(array)[1:])

    def new_register(self, value: object) -> int:
        """Return a register for what an action has made."""
        self.from_work.add(variable := f"r{next(self._numbers)}")
        self.track(value, variable)
        return int(variable[1:])

    def expression(self, value: Any) -> str:
        """Return the source that gives this value in another call."""
        kind = type(value)
        if issubclass(kind, Proxy):
            array = self.expression(value._array)
            return f"{array}[()]" if value._form.is_scalar else array
        if variable := self.variable_of(value):
            return variable
        if kind is tuple or kind is list:
            items = "".join(f"{self.expression(item)}, " for item in value)
            return f"({items})" if kind is tuple else f"[{items}]"
        if kind is dict:
            pairs = (": ".join(map(self.expression, pair)) for pair in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is slice:
            bounds = self.expression((value.start, value.stop, value.step))
            return f"slice{bounds}" if variables_in(bounds) else self.constant(value)
        if is_inert(value):
            return self.constant(value)
        raise NoEntry(f"it makes a {kind.__name__} by a call that is not noted")

    def function_of(self, expression: str) -> tuple[Callable[..., Any], Sequence[int]]:
        """Return a function that evaluates the expression, and the registers that it takes."""
        variables = variables_in(expression)
        function = eval(f"lambda {', '.join(variables)}: {expression}", self.constants)
        return function, [int(variable[1:]) for variable in variables]

    def add(self, action: Action, writes: bool) -> None:
        self.work.append(Work(action, writes))
        if len(self.work) > MOST_ACTIONS:
            raise NoEntry("it takes too many steps")

    def refuse_after_writes(self) -> None:
        """Refuse an action that may send the call to its body, unless nothing is written yet."""
        if any(work.writes for work in self.work):
            raise NoEntry("it can raise on its data after a write")

    def end_writes(self) -> None:
        if self.work:
            self.work[-1] = self.work[-1]._replace(ends_writes=True)


def variables_in(source: str) -> list[str]:
    """Return each once. Source has no other text than names, which it has as constants."""
    return [*dict.fromkeys(re.findall(r"\br\d+\b", source))]
