"""Writes a pass out as the records that the driver walks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

from .._plan.access import Access
from .._plan.layout import CACHE_LINE
from .._plan.outputs import COUNT, EXTRACT, STORE, Output, with_roots
from .._plan.structure import Pass
from .._plan.tape import Tape, Ufunc, in_float32
from . import records
from .assemble import FOUND, TABLE, Assembler, out_name, piece_of
from .cache import has_feature, kernel
from .folding import is_reduced_in_place
from .instructions import Instruction, Value, allocate, listing
from .loops import is_widened
from .readers import reader
from .records import GROUP_BYTES, SLACK, WINDOW_BYTES
from .tiling import choose_tile, is_dense, moves

Record = dict[str, int]


def formula(one_pass: Pass) -> tuple[Tape, Sequence[Output], Sequence[Value]]:
    """What an assembler takes."""
    inputs = one_pass.plan.inputs
    # NumPy gives its loops a lone item with stride 0, and some round differently then.
    leaves = [
        Value(f"in{at}", access.dtype, is_lone and not (access.misalignment or access.bitorder))
        for at, (access, is_lone) in enumerate(zip(inputs, one_pass.lone))
    ]
    tape, roots = in_float32(one_pass.tape, one_pass.roots, [a.dtype for a in inputs], is_widened)
    outputs = []
    for out in with_roots(one_pass.outputs, roots):
        # What is reduced is first stored, in a window of scratch.
        is_stored = out.kind.fold and not is_reduced_in_place(one_pass, out)
        outputs.append(out._replace(kind=STORE) if is_stored else out)
    return tape, outputs, leaves


class Role(IntEnum):
    """In the order that the driver takes them."""

    WRITTEN, READ, COUNTED, LONE, FOUND = range(5)


class Operand(NamedTuple):
    role: Role
    slot: int  # in the tuple of arrays: the outputs, the leaves, then what `extract` adds
    number: int  # among the plan's accesses
    name: Hashable


def _operands(outputs: Sequence[Output], leaves: Sequence[Value]) -> list[Operand]:
    operands: list[Operand] = []
    for at, output in enumerate(outputs):
        role = Role.COUNTED if output.kind is COUNT else Role.WRITTEN
        operands.append(Operand(role, len(operands), len(leaves) + at, out_name(at)))
    for at, leaf in enumerate(leaves):
        role = Role.LONE if leaf.uniform else Role.READ
        operands.append(Operand(role, len(operands), at, leaf.name))
    for value in FOUND if outputs[0].kind is EXTRACT else ():
        operands.append(Operand(Role.FOUND, len(operands), -1, value.name))
    return sorted(operands)


def _bypassing(outputs: Sequence[Output], code: Sequence[Instruction]) -> set[Hashable]:
    """Return the outputs that may be written past the cache: nothing else in the pass uses them."""
    uses = Counter(value.name for instruction in code for value in instruction.values)
    able = {value.name for i in code if i.loop.can_bypass for value in i.values}
    stored = {out_name(at) for at, output in enumerate(outputs) if output.kind is STORE}
    return {name for name in able & stored if uses[name] == 1}


class Program:
    """Serves every call of one pattern: no extent or stride is written into it."""

    def __init__(self, one_pass: Pass, assembler: Assembler) -> None:
        self._plan = plan = one_pass.plan
        self._memory = memory = records.Memory()
        # Kept, as it owns the contexts of NumPy's loops and the compiled code.
        self._code = code = assembler.assemble()
        self.is_compiled = assembler.compiles
        # One more axis, so that there is always one for the rows.
        accesses = [a.take_axes([None, *range(len(plan.shape))]) for a in plan.accesses]
        # Bytes an item; each step beyond the first counts as one more.
        self.traffic = sum(a.width for a in accesses if moves(a)) + len(one_pass.tape[1:])

        operands = _operands(one_pass.outputs, assembler.leaves)
        roles, names = [o.role for o in operands], [o.name for o in operands]
        self.moving = [o.number for o in operands if o.role <= Role.READ]
        self._buffers, buffers = allocate(code, set(names))
        registers = {name: at for at, name in enumerate(names)}
        registers |= {name: len(names) + at for name, at in self._buffers.items()}

        bounds = (1, *one_pass.bounds)
        widest = max(value.stride for instruction in code for value in instruction.values)
        runs = len(self.moving) + sum(not value.uniform for value in buffers)
        computes = any(isinstance(step.op, Ufunc) for step in one_pass.tape)
        interprets = computes and not self.is_compiled
        reduces = bool(one_pass.folds)
        self._tile = tile = choose_tile(plan, accesses, bounds, widest, runs, interprets, reduces)
        # AMD's cores before Zen 4 follow a plain select's streams better unaided.
        older_amd = has_feature("sse4a") and not has_feature("avx512f")
        self.prefetches = computes or tile.across or not older_amd
        self.steps = [*[1] * tile.column_axis, tile.columns, *bounds[tile.column_axis + 1 :]]
        self.steps[tile.row_axis] = tile.rows

        self.scratch = records.INDEX + 8 * len(bounds)
        self._movers: list[str] = []
        # For each masked output, the distance from its tile in scratch to its flags; 0 if none.
        masked = (at for at, output in enumerate(one_pass.outputs) if output.mask is not None)
        self._flags: dict[Hashable, int] = dict.fromkeys(map(out_name, masked), 0)
        self._bypassing = _bypassing(one_pass.outputs, code)
        described = [self._operand(operand, accesses) for operand in operands]
        offsets = [
            self._reserve(max(tile.run, TABLE) * value.stride + SLACK + value.dtype.itemsize)
            for value in buffers
        ]
        calls = sum(i.code == records.CALL and not i.length for i in code)
        # A stretch does its own prefetching.
        share = -(-256 // calls) if calls > 1 and not self.is_compiled else 0
        instructions = [self._encoded(instruction, registers, share) for instruction in code]
        most_values = max(len(instruction.values) for instruction in code)
        program = {
            "ndim": len(bounds),
            "steps": memory.put(self.steps),
            "row_axis": tile.row_axis,
            "column_axis": tile.column_axis,
            "flat": tile.flat,
            "by_rows": tile.across and not tile.flat,
            "operands": memory.put_records(records.OPERAND, described),
            "operand_count": len(operands),
            "written_count": roles.count(Role.WRITTEN),
            "moving_count": len(self.moving),
            "tally_count": roles.count(Role.COUNTED),
            "buffers": memory.put(offsets),
            "buffer_count": len(offsets),
            "instructions": memory.put_records(records.INSTRUCTION, instructions),
            "instruction_count": len(instructions) * any(i.code != records.READ for i in code),
            "evaluate": kernel("walk.evaluate"),
            "cursors": self._reserve(len(operands) * records.OPERAND.itemsize),
            "registers": self._reserve(len(registers) * records.REGISTER.itemsize),
            "arguments": self._reserve(8 + most_values * records.ARGUMENT_BYTES),
        }
        self.scratch = self._reserve(0)
        self.address = memory.put_records(records.PROGRAM, [program])
        self.walk = kernel("fold.walk" if reduces else "walk.walk")

    def __str__(self) -> str:
        tile = self._tile
        heading = f"tiles of {tile.rows} by {tile.columns * tile.block}, in runs of {tile.run}"
        return "\n".join([heading, *self._movers, *listing(self._code, self._buffers)])

    def _encoded(
        self, instruction: Instruction, registers: dict[Hashable, int], share: int
    ) -> Record:
        code, values, loop, length, among, target = instruction
        strides = [value.stride for value in values]
        if loop.context:  # NumPy's own: it rounds a complex product otherwise into stride 0
            strides[-1] = values[-1].dtype.itemsize
        return {
            "code": code,
            "function": loop.function,
            "context": loop.context,
            "auxdata": self._flags.get(values[-1].name, loop.auxdata),
            "length": length,
            "among": registers[among.name] if among else 0,
            "fetches": 0 if length else share,
            "target": target,
            "values": len(values),
            "first": registers[values[0].name],
            "registers": self._memory.put(registers[value.name] for value in values),
            "strides": self._memory.put(strides),
        }

    def _operand(self, operand: Operand, accesses: Sequence[Access]) -> Record:
        role, slot, number, name = operand
        if role is Role.FOUND:
            return {"slot": slot, "unit": 1}
        access, row_axis, writes = accesses[number], self._tile.row_axis, role is Role.WRITTEN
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
            "slot": slot,
            "unit": 8 if access.bitorder else 1,
            "start": access.start,
            "width": access.width,
            "terms": self._memory.put_records(records.TERM, terms),
            "term_count": len(terms),
            "ndim": len(access.strides),
        }
        in_place = role > Role.READ or (writes and access.bitorder)
        return record if in_place else record | self._movement(name, access, writes)

    def _movement(self, operand: Hashable, access: Access, writes: bool) -> Record:
        tile, boxed = self._tile, self._plan.boxed
        pitch = row_bytes = tile.columns * tile.block * access.width
        unbroken = not tile.flat or tile.rows == 1 or access.strides[tile.row_axis] == pitch
        plain = not (access.misalignment or access.bitorder)
        if plain and unbroken and is_dense(access, tile.column_axis):
            if boxed:  # another box may need it
                kernel(*reader(access, tile, writes, boxed))
            return {"may_bypass": operand in self._bypassing}
        if not tile.flat:
            # Rows a power of two apart would evict each other; equal rows need only one copy.
            pitch = pitch + 2 * CACHE_LINE if access.strides[tile.row_axis] or access.terms else 0
        name, *variant = reader(access, tile, writes, boxed)
        if operand in self._flags:
            name, variant = "masked.scatter", [piece_of(access.dtype)]
        self._movers.append(
            f"{operand} is {'written' if writes else 'read'} by {name}{tuple(variant)}"
        )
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
        size = (rows - 1) * pitch + row_bytes + 2 * SLACK
        record["tile"] = self._reserve(size)
        if operand in self._flags:  # each run's are as far from it
            record["flags"] = self._flags[operand] = self._reserve(size) - record["tile"]
            record["flag_pitch"] = tile.columns if tile.flat else pitch
        return record | {"offsets": self._reserve(8 * addresses)}

    def _reserve(self, size: int) -> int:
        """Take `size` bytes of each thread's scratch; returns their offset."""
        offset = -(-self.scratch // CACHE_LINE) * CACHE_LINE
        self.scratch = offset + size
        return offset
