"""What the planner decides, and that the host does no more than that."""

import numpy as np
from arrays import mask
from processes import needs_posix, run

import cuwhere
from cuwhere._api.choosing import choosing


def lowered(*operands):
    return choosing(operands).lowered()


def test_the_worked_example_of_a_plan():
    call, _ = lowered(mask((480, 640, 1)), np.zeros((480, 640, 3), "u1"), 0)
    nest = call.shared.one_pass.plan
    assert (nest.shape, nest.kernel) == ((307200, 3), "rows")
    assert [access.strides for access in nest.accesses] == [(1, 0), (3, 1), (0, 0), (3, 1)]


def test_the_worked_example_of_a_tape():
    x = cuwhere.lazy(np.ones(5, "f4"))
    assert str(lowered(x > 0, x / 2, 0)[0].statement).splitlines() == [
        "0: greater(~1, ~2) -> bool",
        "1: divide(~1, ~3) -> float32",
        "2: choose(0, 1, ~0) -> float32",
        "store 2",
    ]


def test_equal_nodes_are_one_step_and_an_array_one_leaf():
    a = np.ones(5, "f4")
    x, same = cuwhere.lazy(a, a)
    call, data = lowered(abs(x) > same, abs(same), a)
    assert (len(data), len(call.statement.tape)) == (1, 3)


@needs_posix("mprotect")
def test_the_host_neither_reads_an_unselected_branch_nor_rewrites_a_kept_one():
    run("""
    import mmap
    cuwhere.options(min_size=0)
    def pages(protection):
        return np.frombuffer(mmap.mmap(-1, X.nbytes, prot=protection), "f4")
    forbidden, yes = pages(0), np.ones(X.size, bool)
    assert np.array_equal(cuwhere.where(yes, X, forbidden), X)
    assert np.array_equal(cuwhere.where(~yes, forbidden[::-1], X), X)
    x, never = cuwhere.lazy(X, forbidden)
    assert np.array_equal(np.where(x >= 0, x * 2, np.sqrt(never) + x), X * 2)
    assert np.array_equal(np.select([x >= 0, never > 0], [x, never], never), X)
    assert not cuwhere.extract(~yes, never).size

    import ctypes
    kept = pages(mmap.PROT_READ | mmap.PROT_WRITE)
    address, size = ctypes.c_void_p(kept.ctypes.data), ctypes.c_size_t(kept.nbytes)
    assert ctypes.CDLL(None).mprotect(address, size, mmap.PROT_READ) == 0
    cuwhere.where(yes, kept, X, out=kept)
    """)
