"""What Numba lacks for working on raw addresses. All accesses may be unaligned."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from .. import records

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def literal_intrinsic(typer: Any) -> Any:
    """An intrinsic whose constant arguments are known while it is compiled."""
    return intrinsic(prefer_literal=True)(typer)


def pointer(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    start = builder.inttoptr(address, kind.as_pointer())
    return start if index is None else builder.gep(start, [index], inbounds=True)


def _number(name: Any) -> Any:
    return from_dtype(np.dtype(name.literal_value))


@literal_intrinsic
def load(_: Any, dtype: Any, address: Any, index: Any) -> Any:
    number = _number(dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_data_type(number)
        return builder.load(pointer(builder, args[1], kind, args[2]), align=1)

    return number(dtype, types.int64, types.int64), emit


@literal_intrinsic
def store(_: Any, dtype: Any, address: Any, index: Any, value: Any) -> Any:
    """Store `value`, cast to `dtype` as C would."""
    number = _number(dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = context.get_data_type(number)
        builder.store(args[3], pointer(builder, args[1], kind, args[2]), align=1)

    return types.void(dtype, types.int64, types.int64, number), emit


def record_at(dtype: np.dtype) -> Any:
    """An intrinsic that views item `index` of the records of `dtype` at an address."""
    record = from_dtype(dtype)

    @intrinsic
    def view(_: Any, address: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return pointer(builder, args[0], context.get_data_type(record), args[1])

        return record(types.int64, types.int64), emit

    return view


task_at, program_at, job_at = map(record_at, (records.TASK, records.PROGRAM, records.JOB))
operand_at, term_at = record_at(records.OPERAND), record_at(records.TERM)
window_at = record_at(records.WINDOW)
register_at, instruction_at = record_at(records.REGISTER), record_at(records.INSTRUCTION)


@literal_intrinsic
def stack(_: Any, size: Any) -> Any:
    """The address of `size` bytes on the stack."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.ArrayType(I8, size.literal_value))
        memory.align = 64
        return builder.ptrtoint(memory, I64)

    return types.int64(size), emit


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its position, or 64 if there is none."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def or_byte(_: Any, address: Any, bits: Any) -> Any:
    """Set bits of a byte, atomically."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        byte = pointer(builder, args[0], I8)
        builder.atomic_rmw("or", byte, builder.trunc(args[1], I8), "monotonic")

    return types.void(types.int64, types.int64), emit


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at an address."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [I64] * len(values))
        builder.call(pointer(builder, args[0], kind), values)

    return types.void(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic
def word(_: Any, address: Any, index: Any) -> Any:
    """Read atomically, which also keeps LLVM from vectorising loops over two or three axes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.load_atomic(pointer(builder, args[0], I64, args[1]), "seq_cst", 8)

    return types.int64(types.int64, types.int64), emit


def _extreme(comparison: str) -> Any:
    @intrinsic
    def extreme(_: Any, a: Any, b: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return builder.select(builder.icmp_signed(comparison, *args), *args)

        return types.int64(types.int64, types.int64), emit

    return extreme


# Numba would compile `min` and `max` as functions of their own.
least, most = _extreme("<"), _extreme(">")


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(_: Any, address: Any, value: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, pointer(builder, args[0], I64), args[1], "seq_cst")

        return types.int64(types.int64, types.int64), emit

    return update


fetch_add, exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading a line into the second-level cache. Never faults."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        target = pointer(builder, args[0], I8)
        kind = ir.FunctionType(ir.VoidType(), [target.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [target, I32(0), I32(2), I32(1)])

    return types.void(types.int64), emit


AHEAD = 2048  # bytes that a stream is prefetched by; the hardware stops at every page
