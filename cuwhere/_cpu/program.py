"""Writes a pass out as the records that the driver walks."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from .._plan.access import Access
from .._plan.layout import CACHE_LINE
from .._plan.outputs import EXTRACT
from .._plan.structure import Pass
from .._plan.tape import Ufunc, in_float32
from . import records
from .assemble import OUT, TABLE, Assembler, Instruction, Value, allocate
from .cache import has_feature, kernel
from .loops import is_widened
from .readers import reader
from .records import GROUP_BYTES, SLACK, WINDOW_BYTES
from .tiling import choose_tile, is_dense, moves

Record = dict[str, int]


class Program:
    """Serves every call of one pattern: no extent or stride is written into it."""

    def __init__(self, one_pass: Pass) -> None:
        self._plan = plan = one_pass.plan
        self._memory = memory = records.Memory()
        # One more axis, so that there is always one for the rows.
        accesses = [a.take_axes([None, *range(len(plan.shape))]) for a in plan.accesses]
        *inputs, out = accesses
        # NumPy gives its loops a lone item with stride 0, and some round differently then.
        leaves = [
            Value(~at, access.dtype, is_lone and not (access.misalignment or access.bitorder))
            for at, (access, is_lone) in enumerate(zip(inputs, one_pass.lone))
        ]
        self.moving = [at for at, leaf in enumerate(leaves) if not leaf.uniform]
        found = [Value(name, np.dtype("i8"), True) for name in ("marks", "ranks", "items")]
        dtypes, kind = [access.dtype for access in inputs], one_pass.outputs[0].kind
        tape, (root,) = in_float32(one_pass.tape, one_pass.roots, dtypes, is_widened)
        # Kept, as it owns the contexts of NumPy's loops.
        self._code = code = Assembler(tape, root, kind, leaves, found).code
        # Bytes an item; each step beyond the first counts as one more.
        self.traffic = sum(a.width for a in accesses if moves(a)) + len(tape[1:])

        # The tuple of arrays holds the output, the call's data, then what `extract` adds.
        slots: dict[Hashable, int] = {OUT: 0}
        for at in sorted(range(len(leaves)), key=lambda at: leaves[at].uniform):
            slots[~at] = 1 + at
        if kind is EXTRACT:
            slots |= {value.name: 1 + len(inputs) + at for at, value in enumerate(found)}
        numbers, buffers = allocate(code, slots)
        registers = {name: at for at, name in enumerate(slots)}
        registers |= {name: len(slots) + at for name, at in numbers.items()}

        bounds = (1, *one_pass.bounds)
        widest = max(value.dtype.itemsize for i in code for value in i.values if not value.uniform)
        runs = len(self.moving) + sum(not value.uniform for value in buffers) + 1
        computes = any(isinstance(step.op, Ufunc) for step in tape)
        self._tile = tile = choose_tile(plan, accesses, bounds, widest, runs, computes)
        # AMD's cores before Zen 4 follow a plain select's streams better unaided.
        older_amd = has_feature("sse4a") and not has_feature("avx512f")
        self.prefetches = computes or tile.across or not older_amd
        self.steps = [*[1] * tile.column_axis, tile.columns, *bounds[tile.column_axis + 1 :]]
        self.steps[tile.row_axis] = tile.rows

        self.scratch = records.INDEX + 8 * len(bounds)
        described: dict[Hashable, Record] = {OUT: self._operand(out, writes=True)}
        described |= {~at: self._operand(a, leaves[at].uniform) for at, a in enumerate(inputs)}
        operands = [
            {"unit": 1} | described.get(name, {}) | {"slot": at} for name, at in slots.items()
        ]
        offsets = [
            self._reserve(max(tile.run, TABLE) * value.stride + SLACK + value.dtype.itemsize)
            for value in buffers
        ]
        calls = sum(i.code == records.CALL and not i.length for i in code)
        share = -(-256 // calls) if calls > 1 else 0
        instructions = [_encoded(instruction, registers, share) for instruction in code]
        program = {
            "ndim": len(bounds),
            "steps": memory.put(self.steps),
            "row_axis": tile.row_axis,
            "column_axis": tile.column_axis,
            "flat": tile.flat,
            "by_rows": tile.across and not tile.flat,
            "operands": memory.put_records(records.OPERAND, operands),
            "operand_count": len(operands),
            "moving_count": 1 + len(self.moving),
            "buffers": memory.put(offsets),
            "buffer_count": len(offsets),
            "instructions": memory.put_records(records.INSTRUCTION, instructions),
            "instruction_count": len(instructions),
            "evaluate": kernel("walk.evaluate"),
            "cursors": self._reserve(len(operands) * records.OPERAND.itemsize),
            "registers": self._reserve(len(registers) * records.REGISTER.itemsize),
            "arguments": self._reserve(8 * (2 * records.MAX_ARGUMENTS + 1)),
        }
        self.scratch = self._reserve(0)
        self.address = memory.put_records(records.PROGRAM, [program])
        self.walk = kernel("walk.walk")

    def _operand(self, access: Access, uniform: bool = False, writes: bool = False) -> Record:
        row_axis = self._tile.row_axis
        terms = [
            term._asdict()
            | {
                "scales": self._memory.put(term.scales),
                "row_scale": term.scales[row_axis],
                "column_scale": term.scales[-1],
            }
            for term in access.terms
        ]
        record = {
            "unit": 8 if access.bitorder else 1,
            "start": access.start,
            "width": access.width,
            "terms": self._memory.put_records(records.TERM, terms),
            "term_count": len(terms),
            "ndim": len(access.strides),
        }
        in_place = uniform or (writes and access.bitorder)
        return record if in_place else record | self._movement(access, writes)

    def _movement(self, access: Access, writes: bool) -> Record:
        tile, boxed = self._tile, self._plan.boxed
        pitch = row_bytes = tile.columns * tile.block * access.width
        unbroken = not tile.flat or tile.rows == 1 or access.strides[tile.row_axis] == pitch
        plain = not (access.misalignment or access.bitorder)
        if plain and unbroken and is_dense(access, tile.column_axis):
            if boxed:  # another box may need it
                kernel(*reader(access, tile, writes, boxed))
            return {}
        if not tile.flat:
            # Rows a power of two apart would evict each other; equal rows need only one copy.
            pitch = pitch + 2 * CACHE_LINE if access.strides[tile.row_axis] or access.terms else 0
        name, *variant = reader(access, tile, writes, boxed)
        record = {"move": kernel(name, *variant), "pitch": pitch}
        rows, addresses = tile.rows, 0
        if name.startswith("projected."):
            addresses = max(rows, tile.columns)
        elif name.startswith("blocks."):
            record["tabulate"], addresses = kernel("blocks.tabulate"), tile.block + GROUP_BYTES
        if name == "blocks.shuffled":  # at worst, each item and each vector starts a window
            items = max(tile.block, GROUP_BYTES)
            count = items + items * access.width // WINDOW_BYTES + 1
            size = WINDOW_BYTES + count * records.WINDOW.itemsize
            record["windows"] = self._reserve(size) + WINDOW_BYTES
        elif name == "blocks.turned":
            _, lanes, planar = variant
            rows = max(rows, 1 if planar else lanes)
        record["tile"] = self._reserve((rows - 1) * pitch + row_bytes + 2 * SLACK)
        return record | {"offsets": self._reserve(8 * addresses)}

    def _reserve(self, size: int) -> int:
        """Take `size` bytes of each thread's scratch; returns their offset."""
        offset = -(-self.scratch // CACHE_LINE) * CACHE_LINE
        self.scratch = offset + size
        return offset


def _encoded(instruction: Instruction, registers: dict[Hashable, int], share: int) -> Record:
    code, values, (function, context, auxdata, _), length, target = instruction
    record = {"code": code, "length": length, "target": target, "fetches": 0 if length else share}
    record |= {"function": function, "context": context, "auxdata": auxdata}
    for at, value in enumerate(values):
        record |= {f"register{at}": registers[value.name], f"stride{at}": value.stride}
    return record
