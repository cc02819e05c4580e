"""Two maps of one file are the same memory."""

import mmap
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cuwhere
from cuwhere._plan import maps
from cuwhere._plan.overlap import bounds_meet

X = np.arange(20_000.0)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no file is known")


@pytest.fixture
def path(tmp_path):
    X.tofile(tmp_path / "x")
    return tmp_path / "x"


def mapped(path, mode="r+"):
    return np.memmap(path, X.dtype, mode)


def raw_map(path):
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def linked(path):
    path.with_name("link").hardlink_to(path)
    return mapped(path.with_name("link"))


def renamed_and_replaced(path):
    if sys.platform == "win32":
        pytest.skip("Windows cannot rename a mapped file")
    moved = path.rename(path.with_name("moved"))
    X.tofile(path)
    return mapped(moved)


TWINS = {
    "writable": mapped,
    "read-only": lambda path: mapped(path, "r"),
    "copy-on-write": lambda path: mapped(path, "c"),
    "plain view": lambda path: np.asarray(mapped(path))[::1].view("i8").view("f8"),
    "strided": lambda path: as_strided(mapped(path)),
    "buffer": lambda path: np.frombuffer(raw_map(path)),
    "memoryview": lambda path: np.asarray(memoryview(raw_map(path)).cast("d")),
    "hard link": linked,
    "renamed": renamed_and_replaced,
}


@pytest.mark.parametrize("twin", TWINS)
def test_maps_of_one_file_meet(path, twin):
    first, second = mapped(path), TWINS[twin](path)
    assert bounds_meet(first, second) and bounds_meet(second, first)
    assert not bounds_meet(first[:0], second) and not bounds_meet(first, X[1:])


def test_loaded_maps_meet(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    assert bounds_meet(np.load(path, mmap_mode="r"), np.load(path, mmap_mode="r+"))


def test_one_map_is_judged_by_address(path):
    array = mapped(path)
    assert bounds_meet(array[:9], array[8:]) and not bounds_meet(array[:9], array[9:])


@linux_only
@pytest.mark.parametrize("modes", ["rr", "rc", "cc"])
def test_maps_that_never_write_to_the_file_are_apart(path, modes):
    assert not bounds_meet(*(mapped(path, mode) for mode in modes))


@linux_only
def test_maps_of_two_files_are_apart_even_under_one_name(path):
    first = mapped(path)
    path.unlink()
    X.tofile(path)
    assert not bounds_meet(first, mapped(path))
    assert not bounds_meet(*(np.frombuffer(mmap.mmap(-1, 64)) for _ in range(2)))


def test_maps_of_unknown_files_meet_if_one_is_writable(path, monkeypatch):
    monkeypatch.setattr(maps, "LISTING", path.with_name("missing"))
    X.tofile(other := path.with_name("other"))
    assert bounds_meet(mapped(path), mapped(other, "r"))
    assert not bounds_meet(mapped(path, "r"), mapped(other, "r"))


CALLS = {
    "where": lambda c, x, out: cuwhere.where(c, x, 0.0, out=out),
    "expression": lambda c, x, out: cuwhere.where(c, cuwhere.lazy(x) * 1, 0.0, out=out),
    "select": lambda c, x, out: cuwhere.select([c], [x], out=out),
    "prepare": lambda c, x, out: cuwhere.prepare(c, x, 0.0)(c, x, 0.0, out=out),
}


@pytest.mark.parametrize("size", [50, X.size])
@pytest.mark.parametrize("view", [np.asarray, np.asanyarray])
@pytest.mark.parametrize("name", CALLS)
def test_out_may_be_another_map_of_an_operand(path, name, view, size, any_min_size):
    source, out = view(mapped(path, "r"))[:size], view(mapped(path))[:size]
    CALLS[name](np.ones(size, bool), source[::-1], out)
    assert np.array_equal(out, X[:size][::-1])
