"""Logs and programs print, and the verifier refuses each kind of fault."""

import operator
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from logs import Script

from cuwhere._fuse.ir.log import Entry, Log
from cuwhere._fuse.ir.program import EVERYTHING, Request
from cuwhere._fuse.ir.verify import Invalid, verify_log, verify_program, verify_remainder
from cuwhere._fuse.ir.versions import Array, stored
from cuwhere._fuse.schedule import remainder


@pytest.fixture
def do():
    return Script()


def lines(text):
    return textwrap.dedent(text).strip()


def test_a_log_and_its_program_print(do):
    x = do.array((4, 5))
    mask = do(np.less, x, 0)
    do(operator.setitem, x, mask, 7)
    picked, total = do(operator.getitem, x, mask), do(np.max, do(np.negative, x), 0)
    assert str(do.log) == lines("""
        r1: float32[4, 5] = in memory
        r2: bool[4, 5] = r1 < 0
        r1': float32[4, 5] = masked(r2, choose(r2, 7, r1))
        r3: float32[4, 5] = r1' where r2
        r4: float32[4, 5] = -r1'
        r5: float32[5] = maximum.reduce(r4, (0,))
    """)
    assert str(do.program(picked, total)) == lines("""
        r3 = extract choose(r1 < 0, 7, r1) where r1 < 0
        free r3
        r5 = launch less choose negative maximum.reduce over (4, 5) (7.0, r1, 0.0, 7.0) -> r1
        free r1, r5
    """)


def extended(do, buffer, version):
    return Log(do.log.mode, do.log, [Entry(buffer, version)], do.log.count)


def test_a_log_with_a_fault_is_refused(do):
    x = do.array((4, 5))
    other, row = do.array((4, 5), overlaps=[x]), do.array((5,))
    do(operator.iadd, x, 1)
    written, short = x.version, row.version
    unborn = stored(9, written.type).node
    for log, fault in [
        (extended(do, 9, written), "r9 has no register"),
        (extended(do, x.buffer, replace(written, node=short.node)), "another type"),
        (extended(do, other.buffer, replace(other.version, node=written.node)), "overlap and"),
        (Log.of(do.log.mode, {1: Array(unborn, unborn.type)}, 9), "r9 is read but has no memory"),
    ]:
        with pytest.raises(Invalid, match=fault):
            verify_log(log)


def test_a_program_with_a_fault_is_refused(do):
    x = do.array((4, 5))
    result = do(np.exp, x)
    program = do.program(result)
    (launch,) = program.instructions
    idle = do.program(result, request=Request())
    for faulty, request, fault in [
        (program._replace(frees=(x.buffer,)), EVERYTHING, "r1 is read but is not there"),
        (program._replace(instructions=[launch._replace(frees=())] * 2), EVERYTHING, "made twice"),
        (idle, Request((result.buffer,)), "left pending"),
        (idle._replace(frees=(x.buffer,)), Request(), "reads a lost register"),
    ]:
        with pytest.raises(Invalid, match=fault):
            verify_program(faulty, do.log, request)
    left = remainder(do.log, [result.buffer], EVERYTHING, 0)
    with pytest.raises(Invalid, match="freed while a formula reads it"):
        verify_remainder(program, 1, left)
