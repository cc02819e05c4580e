"""What Numba lacks for working on raw addresses. All accesses may be unaligned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from .. import records

Type: TypeAlias = types.Type
Record: TypeAlias = types.Record
Values: TypeAlias = Sequence[ir.Value]
Typed: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]]  # with its code generator
Intrinsic: TypeAlias = Callable[..., int]  # as kernels call it

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def literal_intrinsic(typer: Callable[..., Typed]) -> Intrinsic:
    """An intrinsic whose constant arguments are known while it is compiled."""
    return intrinsic(prefer_literal=True)(typer)


def pointer(
    builder: ir.IRBuilder, address: ir.Value, kind: ir.Type, index: ir.Value | None = None
) -> ir.Value:
    start = builder.inttoptr(address, kind.as_pointer())
    return start if index is None else builder.gep(start, [index], inbounds=True)


def _number(name: Type) -> Type:
    return from_dtype(np.dtype(name.literal_value))


@literal_intrinsic
def load(_: Context, dtype: Type, address: Type, index: Type) -> Typed:
    number = _number(dtype)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values) -> ir.Value:
        kind = context.get_data_type(number)
        return builder.load(pointer(builder, args[1], kind, args[2]), align=1)

    return number(dtype, types.int64, types.int64), emit


@literal_intrinsic
def store(_: Context, dtype: Type, address: Type, index: Type, value: Type) -> Typed:
    """Store `value`, cast to `dtype` as C would."""
    number = _number(dtype)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values) -> None:
        kind = context.get_data_type(number)
        builder.store(args[3], pointer(builder, args[1], kind, args[2]), align=1)

    return types.void(dtype, types.int64, types.int64, number), emit


def record_at(dtype: np.dtype) -> Callable[[int, int], Record]:
    """An intrinsic that views item `index` of the records of `dtype` at an address."""
    record = from_dtype(dtype)

    @intrinsic
    def view(_: Context, address: Type, index: Type) -> Typed:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values
        ) -> ir.Value:
            return pointer(builder, args[0], context.get_data_type(record), args[1])

        return record(types.int64, types.int64), emit

    return view


task_at, program_at, job_at = map(record_at, (records.TASK, records.PROGRAM, records.JOB))
operand_at, term_at = record_at(records.OPERAND), record_at(records.TERM)
window_at, stretch_at = record_at(records.WINDOW), record_at(records.STRETCH)
folding_at, fold_at = record_at(records.FOLDING), record_at(records.FOLD)
register_at, instruction_at = record_at(records.REGISTER), record_at(records.INSTRUCTION)


@literal_intrinsic
def stack(_: Context, size: Type) -> Typed:
    """The address of `size` bytes on the stack."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, ___: Values) -> ir.Value:
        memory = cgutils.alloca_once(builder, ir.ArrayType(I8, size.literal_value))
        memory.align = 64
        return builder.ptrtoint(memory, I64)

    return types.int64(size), emit


@intrinsic
def popcount(_: Context, bits: Type) -> Typed:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Context, bits: Type) -> Typed:
    """Its position, or 64 if there is none."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def or_byte(_: Context, address: Type, bits: Type) -> Typed:
    """Set bits of a byte, atomically."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> None:
        byte = pointer(builder, args[0], I8)
        builder.atomic_rmw("or", byte, builder.trunc(args[1], I8), "monotonic")

    return types.void(types.int64, types.int64), emit


def _caller(result: Type, kind: ir.Type) -> Intrinsic:
    @intrinsic
    def call(_: Context, address: Type, arguments: Type) -> Typed:
        def emit(
            _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values
        ) -> ir.Value | None:
            values = cgutils.unpack_tuple(builder, args[1])
            function = pointer(builder, args[0], ir.FunctionType(kind, [I64] * len(values)))
            returned = builder.call(function, values)
            return None if result is types.void else returned

        return result(types.int64, types.UniTuple(types.int64, len(arguments))), emit

    return call


# Call the C function at an address.
call, result_of = _caller(types.void, ir.VoidType()), _caller(types.int64, I64)


@intrinsic
def word(_: Context, address: Type, index: Type) -> Typed:
    """Read atomically, which also keeps LLVM from vectorising loops over two or three axes."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
        return builder.load_atomic(pointer(builder, args[0], I64, args[1]), "seq_cst", 8)

    return types.int64(types.int64, types.int64), emit


def _extreme(comparison: str) -> Intrinsic:
    @intrinsic
    def extreme(_: Context, a: Type, b: Type) -> Typed:
        def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
            return builder.select(builder.icmp_signed(comparison, *args), *args)

        return types.int64(types.int64, types.int64), emit

    return extreme


# Numba would compile `min` and `max` as functions of their own.
least, most = _extreme("<"), _extreme(">")


def _atomic(operation: str) -> Intrinsic:
    @intrinsic
    def update(_: Context, address: Type, value: Type) -> Typed:
        def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
            return builder.atomic_rmw(operation, pointer(builder, args[0], I64), args[1], "seq_cst")

        return types.int64(types.int64, types.int64), emit

    return update


fetch_add, exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def prefetch(_: Context, address: Type) -> Typed:
    """Start loading a line into the second-level cache. Never faults."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> None:
        target = pointer(builder, args[0], I8)
        kind = ir.FunctionType(ir.VoidType(), [target.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [target, I32(0), I32(2), I32(1)])

    return types.void(types.int64), emit


def _copier(write: Callable[..., None]) -> Intrinsic:
    @intrinsic
    def copy(_: Context, out: Type, source: Type, size: Type) -> Typed:
        def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> None:
            write(builder, *(pointer(builder, address, I8) for address in args[:2]), args[2], 1)

        return types.void(types.int64, types.int64, types.int64), emit

    return copy


copy, move = _copier(cgutils.raw_memcpy), _copier(cgutils.raw_memmove)  # `move` may overlap


@intrinsic
def fill(_: Context, out: Type, size: Type) -> Typed:
    """With zeros."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> None:
        cgutils.memset(builder, pointer(builder, args[0], I8), args[1], 0)

    return types.void(types.int64, types.int64), emit
