"""Results that are written past the cache, in whole lines, have the same bytes as any others."""

import mmap
import sys

import numpy as np
import pytest
from backends import assert_identical
from tapes import Tape

import cuwhere
from cuwhere._cpu import launch, team
from cuwhere._cpu.records import BYPASS, JOB_BYTES, PROGRAM, REGISTER
from cuwhere._run import forget

IS_RESIDENT = launch._is_resident
RNG = np.random.default_rng(0)
LENGTHS = [*range(250, 270), 64 * 5, 1000, 8192 + 255, 20_001]


@pytest.fixture(autouse=True)
def _every_pass_is_too_large_for_the_cache(monkeypatch):
    monkeypatch.setattr(launch, "CACHED_BYTES", 0)
    monkeypatch.setattr(launch, "_bypasses", lambda footprint: True)
    monkeypatch.setattr(launch, "_is_resident", lambda array: True)
    forget()
    yield
    forget()


@pytest.fixture
def bypassed(monkeypatch):
    """A function that says whether the last pass was told to write its first output that way."""
    seen, run, insisting = {}, team.Task.run, team.spare.insisting

    def noting(function, *arguments):
        seen["memory"] = insisting(function, *arguments)
        return seen["memory"]

    def answer():
        record = np.ctypeslib.as_array((np.ctypeslib.ctypes.c_int64 * 32).from_address(seen["at"]))
        start = -seen["memory"].ctypes.data % 64 + JOB_BYTES
        start += record[PROGRAM.names.index("registers")]
        return seen["memory"][start : start + REGISTER.itemsize].view(REGISTER)["ahead"] == BYPASS

    monkeypatch.setattr(team.spare, "insisting", noting)
    monkeypatch.setattr(
        team.Task, "run", lambda *a: seen.update(at=a[0].owner.address, task=a[0]) or run(*a)
    )
    return answer


def items(length, dtype):
    return RNG.integers(1, 99, length).astype(dtype)


def guarded(length, dtype, offset):
    """An array that starts so many bytes into a cache line, and all the bytes round it."""
    size = length * np.dtype(dtype).itemsize
    memory = np.full(size + 256, 0xEE, "u1")
    start = 64 + -memory.ctypes.data % 64 + offset
    return memory[start : start + size].view(dtype), memory[:start], memory[start + size :]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
def test_a_select_of_any_length_at_any_place_in_a_line(dtype, tier, bypassed):
    step = np.dtype(dtype).alignment
    for turn, length in enumerate(LENGTHS * 2):
        c, x, y = RNG.random(length) < 0.5, items(length, dtype), items(length, dtype)
        out, *around = guarded(length, dtype, turn * 5 * step % 64)
        for operands in [(c, x, y), (c, 7, y), (c | True, x, 0), (c, x.real.astype("u1"), y)]:
            assert_identical(cuwhere.where(*operands, out=out), np.where(*operands))
            assert bypassed()
            assert all((part == 0xEE).all() for part in around)


@pytest.mark.parametrize("tier", ["compiled"], indirect=True)
def test_several_outputs_of_different_widths_and_alignments(tier, bypassed):
    for turn, length in enumerate(LENGTHS * 2):
        tape = Tape()
        x = tape.leaf(items(length, "f4"))
        twice = tape.apply(np.add, x, x)
        stores = twice, tape.apply(np.less, twice, tape.leaf(items(length, "f4")))
        start = turn * 7 % 64
        offsets = 4 * start % 64, (start + turn % 2) % 64  # in step, or not
        made = [guarded(length, dtype, at) for dtype, at in zip(("f4", "?"), offsets)]
        results = tape.run((length,), stores, (), [out for out, *_ in made])
        for result, value, (_, *around) in zip(results, stores, made):
            assert_identical(result, tape[value])
            assert all((part == 0xEE).all() for part in around)
        assert bypassed()


def test_rows_that_start_anywhere(tier, bypassed):
    c, x, y = RNG.random((70, 333)) < 0.5, items((333, 70), "i2").T, items((70, 333), "f4")
    assert_identical(cuwhere.where(c, x, y), np.where(c, x, y))
    assert bypassed()


def test_views_of_one_array_and_broadcast_operands_count_for_little(monkeypatch):
    seen, x = [], items(1000, "f4")
    monkeypatch.setattr(launch, "_bypasses", lambda footprint: seen.append(footprint) or False)
    sum(cuwhere.lazy(x[start : start + 900]) for start in range(9)).materialize()
    cuwhere.where(np.broadcast_to(x > 9, (50, 1000)), x, 0)
    assert [footprint // 100 for footprint in seen] == [3 * 36, 10 + 40 + 50 * 40]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_new_pages_are_written_through_the_cache(bypassed, monkeypatch):
    monkeypatch.setattr(launch, "_is_resident", IS_RESIDENT)
    x = items(100_000, "f4")
    out = np.frombuffer(mmap.mmap(-1, x.nbytes), "f4")
    for is_touched in (False, True):
        assert_identical(cuwhere.where(x > 9, x, 0, out=out), np.where(x > 9, x, 0))
        assert bypassed() == is_touched


def test_what_the_pass_also_reads_stays_in_the_cache(tier, bypassed):
    x = items(1001, "f4")
    expected, lazy = np.where(x > 9, x + 1, x), cuwhere.lazy(x)
    assert_identical(cuwhere.where(lazy > 9, lazy + 1, x, out=x), expected)
    assert not bypassed()
