"""The host's two tiers, and costly steps on few items: the same bytes as NumPy's from each."""

import collections
import ctypes
import itertools
import threading

import numpy as np
import pytest
from arrays import edge_values, examples, mask, values
from backends import assert_identical, outcome
from processes import run
from tapes import Tape

import cuwhere
from cuwhere._cpu import assemble, compiler, exact, launch, tiers
from cuwhere._cpu.team import Task
from cuwhere._run import forget

PLAIN = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()]
clip = np._core.umath.clip


@pytest.fixture
def programs(monkeypatch):
    """The program of each task that runs from now on."""
    seen, original = [], Task.run
    monkeypatch.setattr(Task, "run", lambda *a: seen.append(a[0].owner) or original(*a))
    forget()
    return seen


def check(tape, shape, stores, counts=(), targets=None, notes=None):
    results = tape.run(shape, stores, counts, targets)
    for result, value, note in zip(results, stores, notes or itertools.repeat("")):
        expected = np.broadcast_to(tape[value], shape)
        assert_identical(result, expected, any_nan=True, layout=False, note=note)
    expected = [np.count_nonzero(np.broadcast_to(tape[value], shape)) for value in counts]
    assert results[len(stores) :] == expected


def check_compiled(tape, shape, named, programs):
    """Each pass must be one stretch, with no call of NumPy's."""
    for start in range(0, len(named), 16):
        notes, stores = zip(*named[start : start + 16])
        check(tape, shape, stores, notes=notes)
        calls = [line for line in str(programs[-1]).splitlines()[1:] if " read " not in line]
        assert len(calls) == 1 and "compiled(" in calls[0], calls


def specials(dtype):
    items = edge_values(dtype)
    if dtype.kind in "iu":
        width = 8 * dtype.itemsize
        return np.append(items[:12], np.array([2, width - 1, width, width + 1], dtype))
    if dtype.kind == "f":
        return np.append(items, np.array([0.5, -0.5, 1.5, -2.5, np.finfo(dtype).max], dtype))
    return items


@pytest.mark.parametrize("dtype", PLAIN, ids=str)
@pytest.mark.parametrize("tier", ["compiled"], indirect=True)
def test_special_values_through_every_compiled_ufunc(dtype, tier, programs):
    pairs = [grid.flatten() for grid in np.meshgrid(specials(dtype), specials(dtype))]
    tape, named = Tape(), []
    leaves = [tape.leaf(a) for a in (*pairs, np.roll(pairs[0], 3))]
    for name in exact.RULES[dtype.kind]:
        ufunc = clip if name == "clip" else getattr(np, name)
        if ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))[0] == dtype:
            named.append((name, tape.apply(ufunc, *leaves[: ufunc.nin])))
    assert len(named) > 15
    check_compiled(tape, pairs[0].shape, named, programs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_clip_between_lone_bounds_keeps_numpys_zeros(dtype, tier, programs):
    items = specials(np.dtype(dtype))
    for bounds in itertools.product([0.0, -0.0, np.nan, 1.0, -1.0], repeat=2):
        tape = Tape()
        leaves = [tape.leaf(np.array(a, dtype)) for a in (items, *bounds)]
        check(tape, items.shape, [tape.apply(clip, *leaves)])
        assert programs[-1].is_compiled == (tier == "compiled")


@pytest.mark.parametrize("source", PLAIN, ids=str)
@pytest.mark.parametrize("tier", ["compiled"], indirect=True)
def test_special_values_through_every_compiled_cast(source, tier, programs):
    tape, named = Tape(), []
    items = edge_values(source)
    if source.kind == "f":
        items = np.append(items, np.array([2.9, -2.9, 255.5, 300, 3e9, -3e9, 1e19], source))
    for target in PLAIN:
        with np.errstate(invalid="raise", over="ignore"):
            invalid = [outcome(item.astype, target)[0] is FloatingPointError for item in items]
        valid = items.copy()
        valid[invalid] = 0
        named.append((target.name, tape.cast(tape.leaf(valid), target)))
    named.append(("not", tape.apply(np.logical_not, named[0][1])))
    check_compiled(tape, items.shape, named, programs)


def test_selected_bits_are_untouched(tier, programs):
    tape, stores = Tape(), []
    tests = [tape.leaf(values(999, dtype, 1)) for dtype in ("?", "f4", "i8")]
    for test, dtype in zip(itertools.cycle(tests), "? f2 f4 f8 c8 m8[s] S4".split()):
        x, y = (values(999 * np.dtype(dtype).itemsize, "u1", seed).view(dtype) for seed in (2, 3))
        stores.append(tape.choose(test, tape.leaf(x), tape.leaf(y)))
    for result, value in zip(tape.run((999,), stores), stores):
        assert_identical(result, tape[value])
    assert programs[-1].is_compiled == (tier == "compiled")


def random_pass(rng):
    """Nested and shared choices among cheap and costly steps, to outputs that may be inputs."""
    noise = np.random.default_rng(rng.getrandbits(32))
    shape = rng.choice([(5,), (64,), (1001,), (70_000,), (37, 133), (300, 3), (90, 700)])
    tape, arrays, tests = Tape(), [], []
    for _ in range(3):
        array = (5 * noise.normal(size=shape)).astype(rng.choice(["f4", "f8", "f8", "i2"]))
        ordered, spaced = np.sort(array, None).reshape(shape), array.repeat(2, -1)[..., ::2]
        arrays.append(rng.choice([array, ordered, spaced, np.asfortranarray(array)]))
    known = [tape.leaf(array) for array in arrays]

    def pick(dtype):
        if rng.random() < 0.25:
            return tape.leaf(np.array(rng.choice([0, 1, 2, 3.5]), dtype))
        value = rng.choice(rng.choice([known, known[-3:]]))
        return value if tape[value].dtype == dtype else tape.cast(value, dtype)

    ufuncs = [np.add, np.multiply, np.divide, np.power, np.log, np.sin, np.sqrt, np.exp]
    for _ in range(rng.randint(1, 14)):
        dtype, ufunc = rng.choice(["f4", "f8"]), rng.choice(ufuncs)
        arguments = pick(dtype), pick(dtype)
        if rng.random() < 0.6:
            known.append(tape.apply(ufunc, *arguments[: ufunc.nin]))
            continue
        if not tests or rng.random() < 0.6:
            tests.append(rng.choice([tape.apply(np.greater, pick(dtype), pick(dtype)), known[-1]]))
        branches = [*arguments]
        for _ in range(rng.choice([0, 1, 3])):  # steps that only this choice needs
            side, ufunc = rng.randrange(2), rng.choice(ufuncs)
            branches[side] = tape.apply(ufunc, *(branches[side], pick(dtype))[: ufunc.nin])
        known.append(tape.choose(rng.choice(tests), *branches))
    counts = rng.choices(tests + known, k=rng.choice([0, 0, 1, 2]))
    stores = [known[-1], *rng.choices(known, k=rng.choice([0, 1, 3]))]
    stores = [] if counts and rng.random() < 0.3 else stores
    targets = []
    for value in stores:
        free = [
            a for a in arrays if a.dtype == tape[value].dtype and not any(a is t for t in targets)
        ]
        targets.append(rng.choice([None, None, np.empty(shape, tape[value].dtype, "F"), *free]))
    return tape, shape, stores, counts, targets


def test_random_passes(host, tier, programs):
    @examples(host, host=100, device=0)
    def each(rng):
        check(*random_pass(rng))

    each()
    assert sum("gather" in str(program) for program in programs) > 20
    compiled = sum(program.is_compiled for program in programs)
    assert compiled > 50 if tier == "compiled" else not compiled


def test_a_stretch_that_outgrows_the_registers_and_a_page_of_stack(tier, programs):
    tape = Tape()
    value = tape.leaf(np.arange(999, dtype="f8"))
    for number in range(150):
        value = tape.apply((np.add, np.divide)[number % 2], value, tape.leaf(np.array(number / 9)))
    check(tape, (999,), [value])
    assert programs[-1].is_compiled == (tier == "compiled")


def test_every_length_in_place_and_not(tier, programs):
    """A last vector that overlapped the one before would, in place, be computed twice."""
    for length, in_place in itertools.product(range(2, 200), (False, True)):
        memory = np.arange(length + 200, dtype="f4")
        tape, x = Tape(), memory[:length]
        value = tape.apply(np.add, tape.apply(np.square, leaf := tape.leaf(x)), leaf)
        check(tape, x.shape, [value], [value], [x if in_place else None])
        assert np.array_equal(memory[length:], np.arange(length, length + 200))
    assert {program.is_compiled for program in programs} == {tier == "compiled"}


@pytest.fixture
def loop_calls(monkeypatch):
    """By ufunc, the length and the thread of each call of NumPy's loop."""
    seen, find = collections.defaultdict(list), assemble.loop
    kind = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)

    def counting(ufunc, dtypes):
        loop = find(ufunc, dtypes)

        @kind
        def spy(*arguments):
            length = ctypes.c_int64.from_address(arguments[2]).value
            seen[ufunc].append((length, threading.get_ident()))
            return kind(loop.function)(*arguments)

        return loop._replace(function=ctypes.cast(spy, ctypes.c_void_p).value, owner=(loop, spy))

    monkeypatch.setattr(assemble, "loop", counting)
    forget()
    yield seen
    forget()


def test_a_helper_computes_some_of_the_items(loop_calls):
    """A helper that only spins takes processor time too. On a busy machine it may come late."""
    formula = np.sin(cuwhere.lazy(np.ones(2_000_000)))
    with cuwhere.options(threads=2):
        for _ in range(100):
            formula.materialize()
            if len({thread for _, thread in loop_calls[np.sin]}) > 1:
                return
    pytest.fail("one thread did all the work")


@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.5, 1])
def test_costly_steps_see_only_the_items_that_need_them(share, tier, loop_calls):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(30_011) < share, 1, -1) * rng.uniform(1.1, 9, 30_011)
    tape = Tape()
    leaf, zero, five, power = map(tape.leaf, (x, np.array(0.0), np.array(5.0), np.array(1.5)))
    positive, large = tape.apply(np.greater, leaf, zero), tape.apply(np.greater, leaf, five)
    log = tape.apply(np.log, leaf)
    chain = tape.apply(np.exp, tape.apply(np.power, tape.apply(np.add, log, log), power))
    nested = tape.choose(large, tape.apply(np.log, tape.apply(np.subtract, leaf, five)), chain)
    stores = [tape.choose(positive, nested, zero), tape.choose(positive, log, leaf)]
    check(tape, x.shape, stores)
    items = {u: sum(length for length, _ in loop_calls[u]) for u in (np.log, np.power, np.exp)}
    assert items[np.log] == (x > 0).sum() + (x > 5).sum()
    assert items[np.power] == items[np.exp] == ((x > 0) & (x <= 5)).sum()


def test_a_gathered_exponent_is_not_taken_for_a_lone_one(tier):
    """NumPy takes a square root for a lone exponent of 0.5, which differs in the last bit."""
    x, tape = np.random.default_rng(0).random(200_000), Tape()
    test, base = tape.leaf(np.arange(x.size) % 1100 == 0), tape.leaf(x)
    powers = [tape.apply(np.power, base, tape.leaf(e)) for e in (np.array(0.5), 0 * x + 0.5)]
    check(tape, x.shape, [tape.choose(test, power, base) for power in powers])


def halved(x):
    tape = Tape()
    leaf, test, two = map(tape.leaf, (x, mask(x.shape), np.array(2, x.dtype)))
    return tape, [tape.choose(test, tape.apply(np.divide, leaf, two), leaf)]


def test_a_formula_is_compiled_once_it_has_cost_as_much(programs, monkeypatch):
    monkeypatch.setattr(tiers, "forced", None)
    monkeypatch.setattr(launch, "perf_counter", itertools.count(0, tiers.PRICE / 3).__next__)
    tape, stores = halved(values(5000, "f4"))
    for _ in range(6):
        check(tape, (5000,), stores)
    assert [program.is_compiled for program in programs] == [False] * 4 + [True] * 2


def test_prepare_compiles_a_formula_at_once(programs, monkeypatch):
    monkeypatch.setattr(tiers, "forced", None)
    a = values(5000, "i4")
    x = cuwhere.lazy(a)
    op = cuwhere.prepare(x > 0, x * 3, 0)
    monkeypatch.setattr(compiler, "source", None)
    for out in (None, a.copy()):
        assert_identical(op(x > 0, x * 3, 0, out=out), np.where(a > 0, a * 3, 0))
    assert [program.is_compiled for program in programs] == [True, True]


@pytest.mark.parametrize("tier", ["compiled"], indirect=True)
def test_the_interpreter_serves_if_a_compile_fails(tier, programs, monkeypatch):
    attempts = []
    monkeypatch.setattr(compiler, "_compiled", {})
    monkeypatch.setattr(compiler, "source", lambda stretch: attempts.append(1) or "not LLVM's")
    tape, stores = halved(values(5000, "f8"))
    for _ in range(3):
        check(tape, (5000,), stores)
    assert len(attempts) == 1 and [program.is_compiled for program in programs] == [False] * 3


LISTINGS = {
    "interpreted": [
        "0 read in1",
        "1 read in0",
        "2 survey in1, r0",
        "3 skip_if_none r0 to 5",
        "4 divide in0, in2, r1",
        "5 select in1, r1, in0, r0, out0",
    ],
    "compiled": ["0 read in0", "1 read in1", "2 compiled(divide choose) in0, in1, in2, out0"],
}


def test_a_program_prints(tier, programs):
    tape, stores = halved(values(5000, "f4")[::-1])
    check(tape, (5000,), stores)
    lines = [" ".join(line.split()) for line in str(programs[-1]).splitlines()]
    assert lines[1:] == ["in0 is read by move.stepped(4, -1)", *LISTINGS[tier]]


def test_in_place_what_no_choice_changes_is_not_written(tier):
    """Its pages stay clean, so a mapped file is not written back. Here they cannot be written."""
    run(f"""
    import mmap
    sys.path.append("tests/helpers")
    from pages import protect
    from tapes import Tape
    from cuwhere._cpu import tiers
    tiers.forced = "{tier}"
    x, y = both = np.frombuffer(mmap.mmap(-1, 2 << 20), "f4").reshape(2, -1)
    both[:, :999] = 9
    for a in both:
        protect(a[a.size // 2 :], readable=True)
    for size, targets in [(x.size, [x]), (x.size - 5, [x]), (x.size, [x, y]), (x.size - 5, [x, y])]:
        tape, stores, targets = Tape(), [], [a[:size] for a in targets]
        for value in map(tape.leaf, targets):
            for limit in tape.leaf(np.array(5 - len(targets), "f4")), tape.leaf(np.array(6, "f4")):
                value = tape.choose(tape.apply(np.greater, value, limit), limit, value)
            stores.append(value)
        tape.run((size,), stores, [], targets)
        assert all(np.array_equal(a, tape[value]) for a, value in zip(targets, stores))
    assert x[0] == y[0] == 3
    """)
