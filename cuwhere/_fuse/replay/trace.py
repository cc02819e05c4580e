"""The state of one call: where it is in the cache, and the arrays in its log's registers."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from time import perf_counter
from types import FunctionType
from typing import Any

from ..._adapters.operations import Args, Keywords
from ..._plan.access import Array
from ..ir.draft import Maker
from ..ir.log import Mode
from ..ir.program import Program
from .actions import Action
from .cache import cache
from .dropped import UNREACHABLE, Dropped, references
from .footprint import Footprint
from .observer import Cause, Observer

HOLDERS_KEPT = 64  # before those that the function has let go of are looked for


class Trace:
    """One call of a fused function."""

    __slots__ = (
        *("mode", "numbers", "owners", "pending", "place", "proxies", "proxy_type", "registers"),
        *("_most_holders", "dropped", "footprint", "holders", "temporaries", "real_tuples"),
        *("barriers", "is_filling", "is_paused", "lock", "min_size", "observer", "usual_state"),
        *("epoch", "has_device_arrays", "has_fused_calls", "misses", "operations", "saved"),
        *("seconds_in_passes", "regions", "work_before_round"),
    )
    is_recording = False  # whether its programs must hold for any items, so that none is looked at
    notes: Any = None  # for a guarded entry

    def __init__(self, proxy_type: Any, mode: Mode, observer: Observer | None = None) -> None:
        self.proxy_type, self.observer = proxy_type, observer
        self.start(mode)
        self.registers: dict[int, Any] = {}  # the log's arrays and parameters
        self.numbers: dict[int, int] = {}  # the register of each of those arrays, by its id
        self.owners: set[int | None] = set()  # at least their `owner_id`s
        # Of the buffers that have no memory. They are weak, as a dead value is never computed.
        self.proxies: dict[int, weakref.ref[Any]] = {}
        self.work_before_round = 0  # of the log, when a loop last started a round
        self.regions: set[str] = set()  # the first few indices that were taken with an empty log
        self.usual_state: object = None  # NumPy's, as it was when it was last found usual

        # Where a proxy may lie outside an inlined frame, by id: lists, dicts, cells, variables.
        self.holders: dict[int, Any] = {}
        self._most_holders = HOLDERS_KEPT
        self.real_tuples: dict[int, list[tuple[Any, ...]]] = {}  # see `real_tuple`
        self.temporaries: dict[int, dict[int, Any]] = {}  # of each inlined frame, by its id
        self.dropped, self.footprint = Dropped(), Footprint()

        self.lock = threading.RLock()  # a closure may show a proxy to another thread
        self.is_paused = False  # whether opaque code may be running, so that nothing can wait
        self.is_filling = False  # whether a wrapper is being filled, which no cut may disturb
        self.has_device_arrays = self.has_fused_calls = False

        # What it has done, by which a call is judged.
        self.barriers = self.operations = 0
        self.epoch = 0  # actions, each of which may have changed memory
        self.misses = 0  # steps and programs that were not in the cache
        self.seconds_in_passes = 0.0
        self.saved = 0.0  # nanoseconds against NumPy, by the scheduler's estimate

    def start(self, mode: Mode) -> None:
        """Go to the empty log of this mode. Nothing may be pending."""
        self.mode, self.min_size, self.place = mode, mode.min_size, cache.empty(mode)
        self.pending = False  # whether the log has any entry

    @property
    def writers(self) -> Sequence[int]:
        """The registers of the arrays that have a pending write."""
        return self.place.log.writers

    @property
    def work(self) -> int:
        return self.place.log.work

    def live(self) -> dict[int, Any]:
        """Return the proxy of each buffer that has no memory and can still be reached."""
        if self.holders or self.dropped:
            self._drop_holders()
        found = {number: known() for number, known in self.proxies.items()}
        return {number: proxy for number, proxy in found.items() if proxy is not None}

    def note(self, holder: Any) -> Any:
        """Note an object that may be given proxies, which the next barrier replaces."""
        if len(self.holders) > self._most_holders:
            self._drop_holders()
            self._most_holders = HOLDERS_KEPT + 2 * len(self.holders)
        self.holders[id(holder)] = holder
        return holder

    def _drop_holders(self) -> None:
        """Let go of those that only we hold. Lists and cells take no weak reference."""
        holders = self.holders
        for key in [key for key in holders if references(holders, key) <= UNREACHABLE]:
            self.dropped[key] = holders.pop(key)
        self.dropped.sift(holders)

    def real_tuple(self, old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the one tuple of arrays that replaces a tuple of proxies while that lasts."""
        pairs = self.real_tuples.items()
        self.real_tuples = {at: pair for at, pair in pairs if references(pair, 0) > UNREACHABLE}
        return self.real_tuples.setdefault(id(old), [old, new])[1]

    # All that touches real arrays goes through these, so that a subclass can watch or record it.

    prepare_call: Any = staticmethod(functools.partial)  # of the library's, on real arrays

    def view(self, make: Maker, array: Array) -> Any:
        return make(array)

    def perform(self, cause: Cause, action: Action, made: list[Array]) -> None:
        """Run an action of a program."""
        start = perf_counter()
        action.run(self.registers, made)
        self.seconds_in_passes += perf_counter() - start

    def lent(self, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
        """Return an operation's arguments as its rule is to have them."""
        return args, kwargs

    def returned(self, result: Any) -> Any:
        """Return a rule's result as the function is to have it."""
        return result

    def copy_to_inline(self, reading: Any, function: FunctionType) -> FunctionType | None:
        """Return another copy of the function than its usual rewritten one, if any."""
        return None

    def started(self, proxies: Sequence[Any]) -> None:
        """Hear of the proxies of the array arguments, each once, if the function is given any."""

    def taking(self, step: Any, *operands: Any) -> None:
        """Hear of a step that holds, if it takes notes."""

    def running(self, program: Program) -> None:
        """Hear of a program that is about to run, if it takes notes."""

    def looked(self, check: Action, array: Array) -> None:
        """Hear of a verdict on an array's items, if it takes notes."""

    def give_up(self, why: str) -> None:
        """Hear why its notes would not hold for another call."""

    def returning(self, result: object) -> None:
        """Hear of the result, once all is computed but while it still holds proxies."""


current: ContextVar[Trace] = ContextVar("the trace of the fused call that is running")
