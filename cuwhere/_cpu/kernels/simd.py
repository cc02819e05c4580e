"""Vector operations as LLVM instructions, lowered to whatever the processor has.

Explicit vectors, because the loop vectoriser gives up when `out` is one of the inputs and
does not find shuffles. `width` is an item's size in bytes; it and `lanes` must be constants.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.typing import Context

from ..records import SHUFFLES
from .native import I32, I64, Intrinsic, Type, Typed, Values, literal_intrinsic, pointer


def _operation(returns: Type = types.void) -> Callable[[Callable[..., Value | None]], Intrinsic]:
    """Make `emit(builder, *constants, *addresses)` callable as `(constants), (addresses)`."""

    def decorate(emit: Callable[..., Value | None]) -> Intrinsic:
        def typer(_: Context, constants: Type, values: Type) -> Typed:
            numbers = [constant.literal_value for constant in constants]

            def generate(_: object, builder: IRBuilder, __: object, args: Values) -> Value | None:
                operands = [builder.extract_value(args[1], i) for i in range(len(values))]
                return emit(builder, *numbers, *operands)

            return returns(constants, types.UniTuple(types.int64, len(values))), generate

        typer.__name__ = emit.__name__
        return literal_intrinsic(typer)

    return decorate


def _load(builder: IRBuilder, width: int, lanes: int, address: Value) -> Value:
    kind = ir.VectorType(ir.IntType(8 * width), lanes)
    return builder.load(pointer(builder, address, kind), align=1)


def _store(builder: IRBuilder, vector: Value, address: Value) -> None:
    builder.store(vector, pointer(builder, address, vector.type), align=1)


def _shuffle(
    builder: IRBuilder, first: Value, picks: Iterable[int], second: Value | None = None
) -> Value:
    picks = list(picks)
    order = ir.Constant(ir.VectorType(I32, len(picks)), picks)
    return builder.shuffle_vector(first, first if second is None else second, order)


def _intrinsic(builder: IRBuilder, name: str, *vectors: Value) -> Value:
    kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _truth(builder: IRBuilder, lanes: int, mask: Value) -> Value:
    octets = _load(builder, 1, lanes, mask)
    return builder.icmp_unsigned("!=", octets, octets.type(None))


def _blended(builder: IRBuilder, width: int, lanes: int, mask: Value, *sides: Value) -> Value:
    branches = (_load(builder, width, lanes, address) for address in sides)
    return builder.select(_truth(builder, lanes, mask), *branches)


@_operation()
def blend(
    builder: IRBuilder, width: int, lanes: int, out: Value, mask: Value, x: Value, y: Value
) -> None:
    _store(builder, _blended(builder, width, lanes, mask, x, y), out)


@_operation()
def blend_past_cache(
    builder: IRBuilder, width: int, lanes: int, out: Value, mask: Value, x: Value, y: Value
) -> None:
    """Fill one whole cache line with a non-temporal store, which does not load it first."""
    line = _blended(builder, width, lanes, mask, x, y)
    written = builder.store(line, pointer(builder, out, line.type), align=width * lanes)
    written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@_operation()
def store_where(
    builder: IRBuilder, width: int, lanes: int, out: Value, mask: Value, source: Value
) -> None:
    """Store the selected items alone. Without an instruction for that, LLVM branches on each."""
    items, truth = _load(builder, width, lanes, source), _truth(builder, lanes, mask)
    arguments = items, pointer(builder, out, items.type), I32(1), truth
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    name = f"llvm.masked.store.v{lanes}i{8 * width}.p0"
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@_operation(types.int64)
def mask_bits(builder: IRBuilder, lanes: int, mask: Value) -> Value:
    """One bit for each byte of the mask, set where it is not zero."""
    return builder.zext(builder.bitcast(_truth(builder, lanes, mask), ir.IntType(lanes)), I64)


@_operation(types.boolean)
def differs(builder: IRBuilder, size: int, a: Value, b: Value) -> Value:
    octets = builder.icmp_unsigned("!=", _load(builder, 1, size, a), _load(builder, 1, size, b))
    bits = builder.bitcast(octets, ir.IntType(size))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _table_row(builder: IRBuilder, rows: Iterable[Iterable[int]], index: Value) -> Value:
    """From a constant table whose rows are eight bytes."""
    octets = bytearray().join(map(bytes, rows))
    name, kind = builder.module.get_unique_name("table"), ir.ArrayType(ir.IntType(8), len(octets))
    table = builder.ptrtoint(cgutils.global_constant(builder, name, kind(octets)), I64)
    return _load(builder, 1, 8, builder.add(table, builder.mul(index, I64(8))))


def _set_lanes_first(lanes: int, bits: int) -> list[int]:
    return sorted(range(lanes), key=lambda lane: not bits >> lane & 1)


@_operation()
def permute_items(
    builder: IRBuilder,
    width: int,
    lanes: int,
    spreads: bool,
    out: Value,
    source: Value,
    bits: Value,
) -> None:
    """With AVX-512 or AVX2, on one register. Write the lanes whose bits are set, first. Or, if it
    `spreads`, write the first items to those lanes, and zero the others."""
    if width * lanes == 32:
        _store(builder, _permuted(builder, lanes, spreads, _load(builder, 4, 8, source), bits), out)
        return
    items, flags = _load(builder, width, lanes, source), ir.VectorType(ir.IntType(1), lanes)
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), flags)
    name = f"llvm.x86.avx512.mask.{'expand' if spreads else 'compress'}.v{lanes}i{8 * width}"
    _store(builder, _intrinsic(builder, name, items, items.type(None), mask), out)


def _permuted(builder: IRBuilder, lanes: int, spreads: bool, words: Value, bits: Value) -> Value:
    parts = 8 // lanes

    def row(bits: int) -> list[int]:
        order = _set_lanes_first(lanes, bits)
        if spreads:  # a negative pick is zeroed below
            order = [order.index(n) if bits >> n & 1 else 128 // parts for n in range(lanes)]
        return [lane * parts + part for lane in order for part in range(parts)]

    picks = builder.sext(_table_row(builder, map(row, range(1 << lanes)), bits), words.type)
    moved, zeros = _intrinsic(builder, "llvm.x86.avx2.permd", words, picks), words.type(None)
    return (
        builder.select(builder.icmp_signed("<", picks, zeros), zeros, moved) if spreads else moved
    )


@_operation()
def positions_of_byte(builder: IRBuilder, lanes: int, out: Value, byte: Value, base: Value) -> None:
    """Eight uint16, of which the first are `base` plus the position of each set bit."""
    row = _table_row(builder, (_set_lanes_first(lanes, bits) for bits in range(256)), byte)
    shorts = ir.VectorType(ir.IntType(16), lanes)
    bases = builder.insert_element(shorts(None), builder.trunc(base, shorts.element), I32(0))
    listed = builder.zext(row, shorts)
    _store(builder, builder.add(listed, _shuffle(builder, bases, [0] * lanes)), out)


@_operation()
def shuffle_in(
    builder: IRBuilder,
    family: int,
    merges: int,
    out: Value,
    source: Value,
    shift: Value,
    *words: Value,
) -> None:
    """Write the 16 bytes that two words pick from `shift` after `source`, or OR them in if it
    `merges`. A negative pick gives zero."""
    pair = ir.VectorType(I64, 2)(None)
    for at, half in enumerate(words):
        pair = builder.insert_element(pair, half, I32(at))
    octets = _load(builder, 1, 16, source)
    kind, name = octets.type, [*SHUFFLES.values()][family]
    shifts = builder.insert_element(kind(None), builder.trunc(shift, kind.element), I32(0))
    picks = builder.add(builder.bitcast(pair, kind), _shuffle(builder, shifts, [0] * 16))
    found = _intrinsic(builder, name, octets, picks)
    _store(builder, builder.or_(found, _load(builder, 1, 16, out)) if merges else found, out)


@_operation()
def permute_bytes(builder: IRBuilder, lanes: int, out: Value, keys: Value, table: Value) -> None:
    """With AVX-512 VBMI, whose permute picks from half of a table of 256 at a time."""
    picks = _load(builder, 1, lanes, keys)
    a, b, c, d = (_load(builder, 1, lanes, builder.add(table, I64(n * lanes))) for n in range(4))
    name = "llvm.x86.avx512.vpermi2var.qi.512"
    low, high = _intrinsic(builder, name, a, picks, b), _intrinsic(builder, name, c, picks, d)
    _store(builder, builder.select(builder.icmp_signed("<", picks, a.type(None)), high, low), out)


@_operation()
def look_up_bytes(
    builder: IRBuilder, lanes: int, out: Value, keys: Value, steps: Value, count: Value
) -> None:
    """With AVX2. A step is 32 bytes: a row of 16, then its first key. It flips the result of each
    key from there to the end of that half of the table, by the row's entry for its low bits."""
    kind = ir.VectorType(ir.IntType(8), 32)
    starts = [I64(start) for start in range(0, lanes, 32)]
    parts = [_load(builder, 1, 32, builder.add(keys, start)) for start in starts]
    results = [cgutils.alloca_once_value(builder, kind(None)) for _ in starts]
    with cgutils.for_range(builder, count) as loop:
        step = _load(builder, 1, 32, builder.add(steps, builder.mul(loop.index, I64(32))))
        row, first = _shuffle(builder, step, [*range(16)] * 2), _shuffle(builder, step, [16] * 32)
        half, within = (builder.and_(first, kind([bits] * 32)) for bits in (-128, 127))
        for part, result in zip(parts, results):
            picks = _intrinsic(builder, "llvm.ssub.sat.v32i8", builder.xor(part, half), within)
            flips = _intrinsic(builder, "llvm.x86.avx2.pshuf.b", row, picks)
            builder.store(builder.xor(builder.load(result), flips), result)
    for start, result in zip(starts, results):
        _store(builder, builder.load(result), builder.add(out, start))


@_operation()
def move_item(builder: IRBuilder, piece: int, out: Value, source: Value, width: Value) -> None:
    """Copy an item of `piece` bytes. If that is negative, one of `width`, at least `-piece`."""
    size = abs(piece)

    def move(offset: Value) -> None:
        _store(
            builder, _load(builder, 1, size, builder.add(source, offset)), builder.add(out, offset)
        )

    move(I64(0))
    if piece < 0:
        last = builder.sub(width, I64(size))
        with cgutils.for_range_slice(builder, I64(size), last, I64(size)) as (offset, _):
            move(offset)
        move(last)


@_operation()
def spread_bits(builder: IRBuilder, lanes: int, flip: int, out: Value, bits: Value) -> None:
    """Byte `i` of the output is bit `i ^ flip`."""
    truth = builder.bitcast(
        builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes)
    )
    octets = builder.zext(truth, ir.VectorType(ir.IntType(8), lanes))
    _store(builder, _shuffle(builder, octets, (i ^ flip for i in range(lanes))), out)


@_operation()
def repeat(
    builder: IRBuilder, width: int, lanes: int, times: int, out: Value, source: Value
) -> None:
    """Write each of `lanes` items `times` times."""
    items = _load(builder, width, lanes, source)
    _store(builder, _shuffle(builder, items, (i // times for i in range(lanes * times))), out)


@_operation()
def pick(builder: IRBuilder, width: int, lanes: int, step: int, out: Value, lowest: Value) -> None:
    """Write every `step`th of `lanes * abs(step)` items; from the last, if it is negative."""
    items = _load(builder, width, lanes * abs(step), lowest)
    _store(builder, _shuffle(builder, items, range(lanes * abs(step))[::step]), out)


@_operation()
def transpose(
    builder: IRBuilder,
    width: int,
    lanes: int,
    out: Value,
    pitch: Value,
    source: Value,
    offsets: Value,
) -> None:
    """Transpose a square in registers: interleaving its halves log2(lanes) times does it."""
    starts = (builder.load(pointer(builder, offsets, I64, I64(i))) for i in range(lanes))
    rows = [_load(builder, width, lanes, builder.add(source, start)) for start in starts]
    half = lanes // 2
    for _ in range(half.bit_length()):
        rows = [
            _shuffle(builder, upper, (start + i // 2 + i % 2 * lanes for i in range(lanes)), lower)
            for upper, lower in zip(rows[:half], rows[half:])
            for start in (0, half)
        ]
    for index, vector in enumerate(rows):
        _store(builder, vector, builder.add(out, builder.mul(pitch, I64(index))))


@_operation()
def swap_bytes(builder: IRBuilder, width: int, lanes: int, out: Value, source: Value) -> None:
    octets = _load(builder, 1, width * lanes, source)
    _store(builder, _shuffle(builder, octets, (i ^ (width - 1) for i in range(width * lanes))), out)
