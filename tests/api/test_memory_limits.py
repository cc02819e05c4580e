"""Limits of memory: too much of it, the edge of it, and none of it leaked."""

from processes import needs_posix, run


@needs_posix("setrlimit")
def test_impossible_results_are_refused_at_once():
    run("""
    import resource
    check()
    resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
    for side, error in [(2**20, MemoryError), (2**31, ValueError), (2**40, ValueError)]:
        line = np.broadcast_to(1.0, side)
        for where in (np.where, cuwhere.where):
            try:
                where(line, line[:, None], 0)
            except error:
                continue
            raise AssertionError(side)
    check()
    """)


def test_no_reader_touches_a_byte_outside_its_array():
    run("""
    import itertools, mmap
    sys.path.append("tests/helpers")
    from pages import protect
    from cuwhere._cpu import tiers
    tiers.forced = "compiled"
    check()
    PAGE, SIZE = mmap.PAGESIZE, 1 << 18
    memory = np.frombuffer(mmap.mmap(-1, SIZE + 2 * PAGE), "u1")
    memory[:] = np.random.default_rng(0).integers(0, 4, memory.size)
    for guard in (memory[:PAGE], memory[-PAGE:]):
        protect(guard, readable=False)

    def same(c, x):
        plain = [a.materialize() if hasattr(a, "materialize") else a for a in (c, x)]
        assert cuwhere.where(c, x, 1).tobytes() == np.where(*plain, 1).tobytes()

    for dtype in ("u1", "f2", "f4", ">i4", "c16"):
        items = memory[PAGE:-PAGE].view(dtype)
        for rows, columns in [(1, 1), (5, 3), (64, 3), (33, 4), (17, 20), (64, 64), (67, 97)]:
            n = rows * columns
            for flat in (items[:n], items[-n:]):
                a, full = flat.reshape(rows, columns), np.ones((rows, columns), dtype)
                for view in (a, a[::-1, ::-1], flat.reshape(columns, rows).T):
                    same(view, view)
                    same(full, view)
                    same(cuwhere.compare(view, "<=", a), view)
                    assert np.array_equal(cuwhere.pack(view), np.packbits(view != 0, -1, "little"))
                for step in (2, 3, 4, 5):
                    same(True, flat[::step])
                    same(True, flat[(n - 1) % step :: step])
                    same(flat[:, None], np.ones((n, step), dtype))
                    same(True, cuwhere.project(flat, n * step, lambda i: i // step))
                    same(True, cuwhere.project(flat, n * step, lambda i: (n * step - i - 1)//step))
                    same(True, cuwhere.project(a, a.shape, lambda i, j: (i, j * 2 // step)))
                if dtype in ("u1", ">i4"):
                    for offset in (0, 3):
                        same(cuwhere.Bits(a, offset=offset), 0)
                        same(cuwhere.Bits(a.view("u1"), offset=offset, bitorder="big"), 0)
                cuwhere.where(full, 1, 0, out=a[:, ::-1])
                cuwhere.where(full, a, 0, out=a)
                cuwhere.where(cuwhere.lazy(a) == a, a, 0, out=a)
        for shape in [(2, 3), (301, 5), (7, 40, 3), (20, 3, 5, 11)]:
            full = np.ones(shape, dtype)
            for axes in itertools.permutations(range(len(shape))):
                for flat in (items[: full.size], items[-full.size :]):
                    view = flat.reshape(np.take(shape, axes)).transpose(np.argsort(axes))
                    for cut in (np.s_[:], np.s_[::-1], np.s_[..., ::-1], np.s_[..., -1:]):
                        same(full, view[cut])
    """)


@needs_posix("getrusage")
def test_distinct_shapes_leave_memory_flat_and_operands_free():
    run("""
    import resource, weakref
    check()

    def peak_after(rows):
        for n in rows:
            for m in range(1, 401):
                cuwhere.where(C[:n, None], X[:m], X[1 : m + 1])
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    early, late = peak_after(range(1, 26)), peak_after(range(26, 251))
    assert late - early < 8 << 10, (early, late)  # KiB

    operands = [C.copy(), X.copy(), X.copy()]
    watched = [weakref.ref(a) for a in (*operands, cuwhere.where(*operands))]
    del operands
    assert not any(reference() is not None for reference in watched)
    """)


def test_compiled_code_lasts_as_long_as_a_call_can_run_it():
    run("""
    import gc
    from cuwhere._cpu import compiler, tiers
    from cuwhere._run import call
    tiers.forced = "compiled"

    def formula(x, number):
        for bit in f"{number:b}":
            x = x + 3 if bit == "1" else x * 3
        return x

    x, most = cuwhere.lazy(X[:999]), 0
    kept = cuwhere.prepare(x > 9, formula(x, 99), 0)
    kept(x > 9, formula(x, 99), 0)
    for number in range(1, 60):
        assert np.array_equal(formula(x, number).materialize(), formula(X[:999], number))
        most = max(most, len(compiler._engines))
        if number % 10 == 0:
            call.forget()
            gc.collect()
    assert 10 <= most <= 12, most
    expected = np.where(X[:999] > 9, formula(X[:999], 99), 0)
    assert np.array_equal(kept(x > 9, formula(x, 99), 0), expected)
    """)
