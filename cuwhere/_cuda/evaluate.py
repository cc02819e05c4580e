"""A tape as the body of the CUDA function `evaluate`, over the readers of its leaves.

Each value is COUNT packs, and is defined when it is first needed. A branch of a choice that has a
load or a costly step of its own gets a flag for each pack, and is skipped where that is false. The
first use of a leaf issues the loads of all leaves whose flags are known, so that they overlap.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._plan.tape import CHOOSE, LOOK_UP, Branch, Tape, Ufunc, branches, with_leaves
from .functions import Argument, is_costly, pack_of

MOST_LOADS = 5  # leaves in flight at once; each can take eight registers


class Leaf(NamedTuple):
    dtype: np.dtype
    is_scalar: bool  # passed by value
    is_staged: bool  # read through shared memory
    is_lone: bool  # a single item

    @property
    def is_loaded(self) -> bool:
        """Any other is cheaper to read than a flag is to test."""
        return not (self.is_scalar or self.is_staged)


class Result(NamedTuple):
    value: int
    is_test: bool  # only its truth is wanted, as a mask
    in_place: Collection[int]  # the leaves that may be the very memory that it is written to


def _name(value: int) -> str:
    return f"step{value}" if value >= 0 else f"leaf{~value}"


def _pack(value: int) -> str:
    return f"{_name(value)}[p]"


def _blend(link: int | None, rest: int) -> str:
    """What a chain has chosen up to this link, and `rest` for the other items."""
    return _pack(rest) if link is None else f"blend(taken{link}[p], chosen{link}[p], {_pack(rest)})"


def _let(name: str, expression: str, flag: str | None = None) -> str:
    return f"LET({name}, {f'{flag}[p]' if flag else 'true'}, {expression})"


def conditions(tape: Tape, results: Sequence[Result], count: int) -> set[int]:
    """The leaves, of `count`, of which only the truth is used. They are read straight to masks."""
    used = {value for step in tape for value in step.arguments[step.op is CHOOSE :]}
    used.update(result.value for result in results if not result.is_test)
    return {leaf for leaf in range(count) if ~leaf not in used}


class Body:
    def __init__(
        self, tape: Tape, leaves: Sequence[Leaf], results: Sequence[Result], lanes: int
    ) -> None:
        self._tape, self._leaves, self._results = tape, leaves, results
        # Beside wider items, a bool is better left in a predicate register than packed in a word.
        self._by_words = lanes == 16
        self._dtypes = with_leaves([step.dtype for step in tape], [leaf.dtype for leaf in leaves])
        self._lone = {~at for at, leaf in enumerate(leaves) if leaf.is_lone}
        for at, step in enumerate(tape):
            if self._lone.issuperset(step.arguments):
                self._lone.add(at)
        self._tables = {step.arguments[0] for step in tape if step.op is LOOK_UP}
        self._conditions = conditions(tape, results, len(leaves))
        self._uses = Counter(value for step in tape for value in step.arguments)
        self._uses.update(result.value for result in results)
        self._owners = branches(tape, tuple(result.value for result in results))
        self._skipping = {
            choice
            for value, branch in self._owners.items()
            if (is_costly(tape[value]) if value >= 0 else leaves[~value].is_loaded)
            for choice, _ in branch
        }

        self._flags: dict[Branch, str] = {}  # of the branches opened so far
        self._to_load: list[int] = []  # the leaves of those
        self._to_stage = [at for at, leaf in enumerate(leaves) if leaf.is_staged]
        self._defined = {*self._tables}

    def lines(self) -> Iterator[str]:
        for at in range(len(self._results)):
            yield f"EACH results.changes{at}[p] = live[p];"
        self._open((), "live")
        for at, (value, is_test, in_place) in enumerate(self._results):
            yield from self._need(value)
            pack = self._mask(value) if is_test else _pack(value)
            yield f"EACH results.value{at}[p] = {pack};"
            for leaf in sorted(self._chosen_leaves(value).intersection(in_place)):
                if not self._owners[~leaf]:  # it is loaded anyway, so it can be compared
                    same = f"data.leaf{leaf} == data.out{at} && same_bits({pack}, {_pack(~leaf)})"
                    yield f"EACH if (SKIPS && {same}) results.changes{at}[p] = false;"

    def _chosen_leaves(self, value: int) -> set[int]:
        """Those that choices alone lead to from this value."""
        reached = {value}
        for at in range(value, -1, -1):
            if at in reached and self._tape[at].op is CHOOSE:
                reached.update(self._tape[at].arguments[1:])
        return {~at for at in reached if at < 0}

    def _argument(self, value: int) -> Argument:
        dtype = self._dtypes[value]
        if value in self._tables:
            return Argument(f"data.leaf{~value}", dtype, False, True)
        is_computed = value >= 0 and isinstance(self._tape[value].op, Ufunc)
        return Argument(_pack(value), dtype, is_computed and dtype.kind == "b", value in self._lone)

    def _mask(self, value: int) -> str:
        pack, _, is_one_or_zero, _ = self._argument(value)
        return f"{'mask_of_computed' if is_one_or_zero else 'mask_of'}({pack})"

    def _flag(self, value: int) -> str:
        return self._flags[self._owners[value]]

    def _open(self, branch: Branch, flag: str) -> None:
        self._flags[branch] = flag
        loaded = (at for at, leaf in enumerate(self._leaves) if leaf.is_loaded)
        own = (leaf for leaf in loaded if self._owners[~leaf] == branch)
        self._to_load += [leaf for leaf in own if ~leaf not in self._tables]

    def _need(self, *values: int) -> Iterator[str]:
        """Define these, unless they are already. The latest on the tape comes first: it tends to
        have the most behind it, and nothing need stay live while that is computed."""
        for value in sorted(values, reverse=True):
            if value in self._defined:
                continue
            self._defined.add(value)
            if value < 0:
                yield from self._leaf(~value)
            elif value in self._skipping:
                yield from self._skipping_choice(value)
            elif self._tape[value].op is CHOOSE:
                yield from self._plain_choice(value)
            else:
                yield from self._step(value)

    def _leaf(self, leaf: int) -> Iterator[str]:
        if leaf in self._to_load or leaf in self._to_stage:
            yield from self._loads(leaf)
        if leaf in self._to_stage:  # the barrier comes with the other loads in flight
            stages = (f"Reader{at}::stage(g, data.leaf{at});" for at in self._to_stage)
            yield f"if constexpr (N == LANES) {{ {' '.join(stages)} __syncthreads(); }}"
            self._to_stage = []
        loaded = f"loaded{leaf}[p]" if self._leaves[leaf].is_loaded else self._read(leaf)
        yield _let(f"leaf{leaf}", f"items_of({loaded})")

    def _loads(self, needed: int) -> Iterator[str]:
        batch = sorted(self._to_load, key=lambda leaf: leaf != needed)[:MOST_LOADS]
        for leaf in batch:
            self._to_load.remove(leaf)
            yield _let(f"loaded{leaf}", self._read(leaf), self._flag(~leaf))
        if len(batch) > 1:
            yield f"arrive_together({', '.join(f'loaded{leaf}' for leaf in batch)});"

    def _read(self, leaf: int) -> str:
        is_condition = leaf in self._conditions
        how = f"read_condition<Reader{leaf}, N>" if is_condition else f"Reader{leaf}::read<N>"
        return f"{how}(g, data.leaf{leaf}, at[p])"

    def _step(self, value: int) -> Iterator[str]:
        step = self._tape[value]
        yield from self._need(*step.arguments)
        pack = pack_of(step, [*map(self._argument, step.arguments)], self._by_words)
        yield _let(_name(value), pack, self._flag(value) if is_costly(step) else None)

    def _plain_choice(self, value: int) -> Iterator[str]:
        test, x, y = self._tape[value].arguments
        yield from self._need(x, y)
        yield from self._need(test)
        if self._argument(test).is_one_or_zero and not self._by_words:
            yield _let(_name(value), f"pick({_pack(test)}, {_pack(x)}, {_pack(y)})")
        else:
            yield _let(_name(value), f"blend({self._mask(test)}, {_pack(x)}, {_pack(y)})")

    def _skipping_choice(self, first: int) -> Iterator[str]:
        """With the chain of such choices that hangs from its last branch, as in a `select`.

        Each link is blended in as soon as it is computed, so however long the chain is, only two
        values stay live: which items are `taken`, and what was `chosen` for those.
        """
        link, before = first, None
        while True:
            test, x, y = self._tape[link].arguments
            yield from self._need(test)
            yield from self._open_sides(link, before)
            if before is None:
                yield from self._keep(first, x, f"in_x{link}", f"all_of(taken{link}[p])")
            yield from self._keep(first, y, f"in_y{link}", f"!any_of(taken{link}[p])")
            yield from self._need(x)
            yield _let(f"chosen{link}", _blend(before, x))
            if y not in self._skipping or self._uses[y] > 1:
                break
            link, before = y, link
        yield from self._need(y)
        yield _let(_name(first), _blend(link, y))

    def _open_sides(self, link: int, before: int | None) -> Iterator[str]:
        yield _let(f"mask{link}", self._mask(self._tape[link].arguments[0]))
        taken = fresh = f"mask{link}[p]"
        if before is not None:
            taken, fresh = (f"{how}({fresh}, taken{before}[p])" for how in ("either", "without"))
        yield _let(f"taken{link}", taken)
        sides = (1, f"in_x{link}", f"any_of({fresh})"), (2, f"in_y{link}", f"!all_of({taken})")
        for side, flag, has_items in sides:
            yield _let(flag, f"{self._flag(link)}[p] && (!SKIPS || {has_items})")
            self._open((*self._owners[link], (link, side)), flag)

    def _keep(self, choice: int, side: int, flag: str, takes_all: str) -> Iterator[str]:
        """In place, a pack that keeps all its items is neither loaded nor written."""
        if side >= 0 or not self._owners[side] or self._uses[choice] > 1:
            return
        for at, result in enumerate(self._results):
            if result.value == choice and ~side in result.in_place:
                keeps = f"SKIPS && data.leaf{~side} == data.out{at} && {takes_all}"
                yield f"EACH if ({keeps}) results.changes{at}[p] = {flag}[p] = false;"
