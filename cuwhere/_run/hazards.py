"""Whether a pass could overwrite what it has yet to read, or write one item twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._plan import overlap
from .._plan.access import CONSTANT, CUDA, Access, Data
from .._plan.structure import Request
from .._plan.tape import Statement

# A target's slot, another operand's, whether the two would be in step, and on a device the
# distances at which they could meet.
Pair = tuple[int, int, bool, range | None]


class Hazards:
    """Of each target, against every input and every other target."""

    def __init__(
        self, statement: Statement, signatures: Sequence[Access], request: Request
    ) -> None:
        self._signatures, self._shape = signatures, request.shape
        self._on_host = request.device is None
        self._targets = [output.target for output in statement.outputs if output.target is not None]
        self._pairs: list[Pair] | None = None
        for at in self._targets:
            out = signatures[at]
            if overlap.overlaps_itself(out.shape, out.strides, out.width):
                raise ValueError(f"out overlaps itself: shape {out.shape}, strides {out.strides}")

    def clobber(self, data: Data) -> bool:
        if self._pairs is None:
            self._pairs = [*self._find_pairs(data)]
        for target, other, in_step, zone in self._pairs:
            out, source = data[target], data[other]
            if self._on_host:
                if overlap.clobbers_host(out, source, in_step):
                    return True
            elif zone is None or source.data.ptr - out.data.ptr in zone:  # noqa: SIM102
                if overlap.clobbers_device(out, source, in_step):
                    return True
        return False

    def _find_pairs(self, data: Data) -> Iterator[Pair]:
        for target in self._targets:
            out = self._signatures[target]._replace(shape=self._shape)
            for at, source in enumerate(self._signatures[:target]):
                if source.home is CUDA or (self._on_host and source.home is not CONSTANT):
                    in_step = at not in self._targets and overlap.in_step(source, out)
                    has_span = not (self._on_host or source.virtual)
                    zone = overlap.danger_zone(data[at], data[target]) if has_span else None
                    yield target, at, in_step, zone
