"""A stretch of exact steps as one loop over vectors, in LLVM's text.

The loop is `void stretch(pointers, start, end, bypasses)`, over the inputs and then the results. It
takes at least one vector, and the last overlaps the one before it. If it `bypasses` the cache, each
output starts on a cache line. `kernels.stretch` sees to runs for which that will not do.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._plan.costs import DIVIDING
from .._plan.layout import CACHE_LINE
from .._plan.tape import CHOOSE, Branch, Step, Tape, branches, with_leaves
from .cache import has_feature, register_bytes
from .exact import rule_for
from .records import AHEAD
from .vectors import Vector, Writer, element_of

SYMBOL = "stretch"
# In the time of one addition. A branch that costs a misprediction is jumped over, when no lane of
# a vector selects it.
SLOW_STEP, STREAM, MISPREDICTION = 12, 12, 12


class Input(NamedTuple):
    dtype: np.dtype
    lone: bool
    streams: bool  # whether it may lie outside scratch


class Result(NamedTuple):
    value: int
    streams: bool
    exists: bool  # whether it may be an input's memory


class Stretch(NamedTuple):
    """Its tape's leaves are the inputs."""

    tape: Tape
    inputs: tuple[Input, ...]
    results: tuple[Result, ...]

    @property
    def lanes(self) -> int:
        """Two registers of the widest value, so that one's latency hides the other's."""
        dtypes = [step.dtype for step in self.tape] + [i.dtype for i in self.inputs if not i.lone]
        lanes = 2 * register_bytes() // max(dtype.itemsize for dtype in dtypes)
        # Without mask registers, LLVM takes a longer mask past a jump as so many scalars.
        return lanes if has_feature("avx512bw") else min(lanes, 32)


def source(stretch: Stretch) -> str:
    return _Loop(stretch).text()


class _Loop:
    def __init__(self, stretch: Stretch) -> None:
        self._tape, self._inputs, self._results = stretch
        self._lanes, self._writer = stretch.lanes, Writer()
        steps = [Input(step.dtype, False, False) for step in self._tape]
        self._facts = with_leaves(steps, self._inputs)
        self._vectors: dict[int, Vector] = {}
        self._members: dict[Branch, list[int]] = defaultdict(list)
        self._costs: dict[Branch, int] = defaultdict(int)
        owners = branches(self._tape, tuple(result.value for result in self._results))
        for value, branch in sorted(owners.items()):
            self._members[branch].append(value)
            self._costs[branch] += self._cost(value)
        for branch in sorted(filter(None, self._members), key=len, reverse=True):
            jumped = self._costs[branch] >= MISPREDICTION
            self._costs[branch[:-1]] += 1 if jumped else self._costs[branch]

    def _cost(self, value: int) -> int:
        if value < 0:
            return STREAM * self._facts[value].streams
        return SLOW_STEP if str(self._tape[value].op) in DIVIDING else 1

    def text(self) -> str:
        w, count = self._writer, len(self._inputs)
        w.begin("entry")
        w.do(f"%spare = alloca [{8 * self._lanes} x i8], align {CACHE_LINE}")
        w.do(f"%last = sub i64 %end, {self._lanes}")
        w.do("%bypasses = icmp ne i64 %flag, 0")
        slots = [
            w.let(f"getelementptr ptr, ptr %pointers, i64 {at}")
            for at in range(count + len(self._results))
        ]
        self._pointers = [w.let(f"load ptr, ptr {slot}") for slot in slots]
        for at, given in enumerate(self._inputs):
            if given.lone:
                self._vectors[~at] = self._repeated(self._pointers[at], given.dtype)
        results = [*zip(self._results, self._pointers[count:])]
        in_place = {to: self._is_an_input(to) for result, to in results if self._may_stay(result)}
        w.do("br label %loop")

        w.begin("loop")
        w.do("%i = phi i64 [%start, %entry], [%next, %again]")
        self._branch(())
        w.do("br i1 %bypasses, label %past, label %through")  # after every load
        w.begin("through")
        for result, to in results:
            self._store(result, to, in_place.get(to))
        w.do("br label %again")
        w.begin("past")
        for result, to in results:
            self._store_past_cache(result, to)
        w.do("br label %again")

        w.begin("again")
        after = w.let(f"add i64 %i, {self._lanes}")
        w.do(f"%next = {w.intrinsic('i64', 'smin.i64', f'i64 {after}', 'i64 %last')}")
        w.do(f"br i1 {w.let('icmp slt i64 %i, %last')}, label %loop, label %done")
        w.begin("done")
        w.do("ret void")
        head = f"define void @{SYMBOL}(ptr %pointers, i64 %start, i64 %end, i64 %flag) nounwind {{"
        return "\n".join([head, *w.lines, "}", *w.declarations, "!0 = !{i32 1}"])

    def _branch(self, branch: Branch) -> None:
        for value in self._members[branch]:
            if value >= 0:
                self._vectors[value] = self._step(value, self._tape[value], branch)
            elif not self._facts[value].lone:
                dtype, _, streams = self._facts[value]
                self._vectors[value] = self._load(
                    self._address(self._pointers[~value], dtype, streams), element_of(dtype)
                )

    def _step(self, at: int, step: Step, branch: Branch) -> Vector:
        if step.op is CHOOSE:
            for side in (2, 1):
                self._side(step, side, (*branch, (at, side)))
        reads, lone, _ = zip(*(self._facts[value] for value in step.arguments))
        rule = rule_for(step, reads, lone)
        assert rule
        return rule(self._writer, *(self._vectors[value] for value in step.arguments))

    def _side(self, choice: Step, side: int, branch: Branch) -> None:
        if self._costs[branch] < MISPREDICTION:
            self._branch(branch)
            return
        w, value = self._writer, choice.arguments[side]
        mask = w.truth(self._vectors[choice.arguments[0]])
        wanted = w.any(mask if side == 1 else w.negated(mask))
        before, inside, after = w.block, w.label(), w.label()
        w.do(f"br i1 {wanted}, label %{inside}, label %{after}")
        w.begin(inside)
        self._branch(branch)
        w.do(f"br label %{after}")
        computed, last = self._vectors[value], w.block
        w.begin(after)
        either = f"phi {computed.type} [zeroinitializer, %{before}], [{computed.name}, %{last}]"
        self._vectors[value] = computed._replace(name=w.let(either))

    def _store(self, result: Result, pointer: str, in_place: str | None) -> None:
        """In place, a vector that is unchanged is not written, so that its page stays clean. A jump
        is faster than choosing the address, for which later loads would wait."""
        w, dtype = self._writer, self._tape[result.value].dtype
        vector = w.stored(self._vectors[result.value])
        address = self._address(pointer, dtype, result.streams)
        if not in_place:
            w.do(f"store {vector}, ptr {address}, align 1")
            return
        new = w.as_integers(vector)
        source = w.let(f"select i1 {in_place}, ptr {address}, ptr %spare")
        changed = w.any(w.compare("ne", new, self._load(source, new.element)))
        kept = w.let(f"select i1 {changed}, i1 false, i1 {in_place}")
        write, after = w.label(), w.label()
        w.do(f"br i1 {kept}, label %{after}, label %{write}")
        w.begin(write)
        w.do(f"store {vector}, ptr {address}, align 1")
        w.do(f"br label %{after}")
        w.begin(after)

    def _store_past_cache(self, result: Result, pointer: str) -> None:
        dtype = self._tape[result.value].dtype
        vector = self._writer.stored(self._vectors[result.value])
        alignment = min(self._lanes * dtype.itemsize, CACHE_LINE)
        how = f"{alignment}, !nontemporal !0" if result.streams else "1"
        self._writer.do(f"store {vector}, ptr {self._address(pointer, dtype, False)}, align {how}")

    def _may_stay(self, result: Result) -> bool:
        return result.exists and self._tape[result.value].op is CHOOSE

    def _is_an_input(self, pointer: str) -> str:
        w, found = self._writer, "false"
        for given, other in zip(self._inputs, self._pointers):
            if given.streams:
                found = w.let(f"or i1 {found}, {w.let(f'icmp eq ptr {pointer}, {other}')}")
        return found

    def _address(self, pointer: str, dtype: np.dtype, streams: bool) -> str:
        w = self._writer
        address = w.let(f"getelementptr {element_of(dtype)}, ptr {pointer}, i64 %i")
        for line in range(0, self._lanes * dtype.itemsize * streams, CACHE_LINE):
            ahead = w.let(f"getelementptr i8, ptr {address}, i64 {AHEAD + line}")
            w.do(w.intrinsic("void", "prefetch.p0", f"ptr {ahead}", "i32 0", "i32 3", "i32 1"))
        return address

    def _load(self, address: str, element: str) -> Vector:
        vector = Vector(self._lanes, element, "")
        return vector._replace(name=self._writer.let(f"load {vector.type}, ptr {address}, align 1"))

    def _repeated(self, pointer: str, dtype: np.dtype) -> Vector:
        w, element = self._writer, element_of(dtype)
        item = w.let(f"load <1 x {element}>, ptr {pointer}, align 1")
        picks = f"<{self._lanes} x i32> zeroinitializer"
        spread = w.let(f"shufflevector <1 x {element}> {item}, <1 x {element}> poison, {picks}")
        return Vector(self._lanes, element, spread)
