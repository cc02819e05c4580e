"""What a program costs, in time against NumPy and in memory."""

from __future__ import annotations

from ..._graph.node import Node, in_order
from ..._graph.slots import Slot
from ..._graph.ufuncs import weight
from ..._graph.views import whole
from ..ir.log import SLACK, Log, bytes_of
from ..ir.program import Launch, Program
from ..ir.versions import regions_of

PASS_NS, OPERATION_NS = 25_000, 2_500  # of Python's, for each
ADDITION_NS = 0.4  # that a pass saves on one item of a step, which NumPy would write and read


def allowance(held: int) -> int:
    """Return the bytes that formulas alone may keep, while the plain call would hold so many.

    That is a quarter more. The other quarter of the promised half is for a pass's temporaries.
    """
    return SLACK + held // 4


def bytes_aside(log: Log) -> int:
    """Return the memory for the pending writes that read other items of their own arrays."""
    versions, total = log.latest()[0], 0
    for buffer in log.writers:
        version = versions[buffer]
        for view, node in regions_of(version).items():
            own = [n.view for n in in_order([node]) if not n.rule and _is_of(n, buffer)]
            read = {other or whole(version.type.shape) for other in own} - {view}
            total += bytes_of(node.type) * any(not view.misses(other) for other in read)
    return total


def _is_of(leaf: Node, buffer: int) -> bool:
    return type(leaf.data) is Slot and leaf.data.register == buffer


def saving(program: Program) -> float:
    """Return roughly how many nanoseconds its passes on the host save against NumPy."""
    launches = [i.operation for i in program.instructions if type(i.operation) is Launch]
    saved = 0.0
    for call in [launch.call for launch in launches if launch.call.on_host]:
        tape = call.statement.tape
        additions = max(sum([weight(step.op) for step in tape]), 1)
        saved += ADDITION_NS * additions * call.size - PASS_NS - OPERATION_NS * len(tape)
    return saved
