import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import mask, values
from backends import assert_identical
from processes import run

import cuwhere
from cuwhere import Bits, compare, pack, prepare, project

SHAPE = (70, 144)
C, X = mask(SHAPE), values(SHAPE, "f4")


def test_knows_its_result_and_keeps_no_operand(backend):
    c, x = backend.put(C.copy()), backend.put(X.copy())
    op, watched = prepare(c, x, 0.5), weakref.ref(x)
    assert (op.shape, op.dtype, op.kernel) == (SHAPE, np.float32, "rows")
    for scalar in (0.5, -3, np.float32(2)):
        assert_identical(backend.get(op(c, x, scalar)), np.where(C, X, scalar))
    del x
    gc.collect()
    assert watched() is None


def test_every_kernel_gives_the_same_bytes(backend):
    operands = C, np.asfortranarray(X), X[::-1].copy()
    placed = [*map(backend.put, operands)]
    kernels = prepare(*placed).kernels
    assert kernels == ("tiles", "rows", "general")[: 2 + (backend.name == "cuda")]
    for kernel in kernels:
        op = prepare(*placed, kernel=kernel)
        assert op.kernel == kernel
        assert_identical(backend.get(op(*placed)), np.where(*operands))
    with pytest.raises(ValueError, match="'fastest' cannot serve"):
        prepare(*placed, kernel="fastest")
    with pytest.raises(ValueError, match="'tiles' cannot serve"):
        prepare(*placed, kernel="tiles")(placed[0], placed[2], placed[2])


@pytest.mark.kernels
def test_other_strides_are_planned_again(backend):
    op = prepare(backend.put(C), backend.put(X), 0)
    c, x = np.asfortranarray(C), values((145, 70), "f4")[1:].T
    assert_identical(backend.get(op(backend.put(c), backend.put(x), 0)), np.where(c, x, 0))


def test_an_operand_that_differs_is_named(backend):
    c, x = backend.put(C), backend.put(X)
    op = prepare(c, x, 0.5)
    for name, operands in [
        ("condition", (c[1:], x, 0.5)),
        ("x", (c, x.view("i4"), 0.5)),
        ("y", (c, x, x)),
        ("y", (c, x, np.float64(1))),
    ]:
        with pytest.raises(ValueError, match=f"^{name} is"):
            op(*operands)
    for valid in [(71, 1), (1,), (-1, 1)]:
        with pytest.raises(ValueError, match="valid"):
            op(c, x, 0.5, valid=valid)
    with pytest.raises(ValueError, match="out has shape"):
        op(c, x, 0.5, out=x[:3], valid=(3, 144))


@pytest.mark.parametrize("kind", ["plain", "transposed", "lazy"])
@pytest.mark.kernels
def test_valid_writes_only_its_box_and_compiles_nothing(backend, kind, compiles):
    c, x, y = backend.put(C), backend.put(X), X[0]
    if kind == "transposed":
        x = backend.put(np.asfortranarray(X))
    if kind == "lazy":
        c, x = Bits(pack(c)), project(backend.put(X.repeat(2, 1)), SHAPE, lambda i, j: (i, 2 * j))
    operands = c, x, backend.put(y)
    op, expected = prepare(*operands), np.where(C, X, y)
    op(*operands, valid=(64, 128))
    op(*operands, valid=(64, 128), out=backend.put(np.zeros(SHAPE, "f4")))
    compiles.clear()
    for n, m in [SHAPE, (69, 143), (1, 144), (70, 1), (33, 7), (1, 1), (0, 9), (9, 0)]:
        assert_identical(backend.get(op(*operands, valid=(n, m))), expected[:n, :m].copy())
        padded = np.full(SHAPE, 9, "f4")
        out = backend.put(padded.copy())
        assert op(*operands, valid=(n, m), out=out).shape == (n, m)
        padded[:n, :m] = expected[:n, :m]
        assert_identical(backend.get(out), padded)
        op(*operands, valid=(n, m), out=out, resize=True)
    assert not compiles


@pytest.mark.parametrize(
    ("shape", "valid"), [((70, 144, 1), (26, 99, 0)), ((1, 144), (0, 9)), ((1,), (0,))]
)
def test_a_box_that_is_empty_along_an_axis_of_one_writes_nothing(backend, shape, valid):
    operands = backend.put(mask(shape)), backend.put(values(shape, "f4")), 1
    op, out = prepare(*operands), backend.put(np.full(shape, 9, "f4"))
    assert op(*operands, valid=valid, out=out).shape == valid
    assert (backend.get(out) == 9).all()
    assert op(*operands, valid=valid).shape == valid


def test_new_shapes_and_scalars_compile_nothing(backend, compiles):
    backend.check(mask(5000), values(5000, "f8"), 1.5)
    compiles.clear()
    for shape in [(7,), (31, 33), (9001,), (5, 6, 7)]:
        backend.check(mask(shape), values(shape, "f8"), shape[0] / 3)
    assert not compiles


@pytest.mark.kernels
def test_valid_in_place_and_overlapping(backend):
    x, expected = backend.put(X.copy()), X.copy()
    op = prepare(compare(x, ">", 0), x, 0)
    op(compare(x, ">", 0), x[::-1], 0, out=x, valid=(60, 99))
    expected[:60, :99] = np.where(X > 0, X[::-1], 0)[:60, :99]
    assert_identical(backend.get(x), expected)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.kernels
def test_resize_takes_out_as_capacity(backend, order):
    c, x = backend.put(C), backend.put(X)
    op = prepare(c, x, 0, order=order)
    for valid in (None, (5, 7)):
        buffer = backend.put(np.full(C.size + 50, 9, "f4"))
        expected = np.asarray(np.where(C, X, 0)[tuple(map(slice, valid or SHAPE))], order=order)
        assert_identical(backend.get(op(c, x, 0, out=buffer, resize=True, valid=valid)), expected)
        flat = backend.get(buffer)
        assert_identical(flat[: expected.size], expected.ravel(order))
        assert (flat[expected.size :] == 9).all()
    for out, message in [(buffer[:99], "99 elements"), (buffer[::-1], "contiguous"), (None, "out")]:
        with pytest.raises(ValueError, match=message):
            op(c, x, 0, out=out, resize=True)


@pytest.mark.kernels
def test_shared_between_threads(backend):
    c, x = backend.put(C), backend.put(X)
    op = prepare(c, x, 0.0)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: op(c, x, float(i)), range(64)))
    for i, result in enumerate(results):
        assert_identical(backend.get(result), np.where(C, X, float(i)))


def test_dtypes_that_numpy_serves():
    words = np.array(["a", "bb", "ccc"], object)
    op = prepare(mask((2, 3)), words, words[::-1])
    assert (op.shape, op.dtype, op.kernel, op.kernels) == ((2, 3), words.dtype, None, ())
    expected = np.where(mask((2, 3)), words, words[::-1])[:1, :2]
    assert_identical(op(mask((2, 3)), words, words[::-1], valid=(1, 2)), expected)
    with pytest.raises(TypeError, match="x has its own"):
        cuwhere.prepare(True, pytest.importorskip("pint").Quantity(np.ones(3)), 2)


@pytest.mark.kernels
def test_comparisons_are_checked_but_not_computed(backend, monkeypatch):
    x = backend.put(X)
    positive = compare(x, ">", 0)
    with monkeypatch.context() as patch:
        patch.delattr(type(positive), "materialize")
        op = prepare(positive, positive, False)
        assert cuwhere.explain(positive, positive, False).shape == SHAPE
    assert_identical(backend.get(op(compare(x, "<", 9), positive, False)), (X < 9) & (X > 0))
    with pytest.raises(ValueError, match="condition is a comparison of a int32"):
        op(compare(x.view("i4"), ">", 0), positive, False)


def test_a_forced_kernel_serves_boxes_too(backend):
    c, x = mask((4, 4, 32)), values((32, 4, 4), "f4").transpose(1, 2, 0)
    operands = backend.put(c), backend.put(x), 0
    actual = prepare(*operands, kernel="tiles")(*operands, valid=(4, 3, 31))
    assert_identical(backend.get(actual), np.where(c, x, 0)[:, :3, :31].copy())


def test_nothing_compiles_after_prepare():
    code = """
    from cuwhere._cpu import cache
    c, x = C.reshape(1000, 1000), X.reshape(1000, 1000)
    op = cuwhere.prepare(c, x, 0)
    assert op.kernel == "rows"
    op(c, x, 0, valid=(2, 2))
    cache._load = None
    op(c, x, 0, valid=(999, 999), out=x)
    op(c, x, 0, out=x)
    """
    run(code)


@pytest.mark.kernels
def test_the_first_out_compiles_nothing(backend, compiles):
    c, x = backend.put(mask((7, 3, 131))), backend.put(values((7, 3, 131), "c8"))
    op = prepare(c[0], x, x[0, 0])
    compiles.clear()
    for out in (x.copy(), x):
        op(c[0], x, x[0, 0].copy(), out=out)
    assert not compiles


@pytest.mark.kernels
def test_two_arrays_of_a_formula_may_be_one_in_another_call(backend):
    v, w = cuwhere.lazy(backend.put(np.ones(SHAPE, "i4")), backend.put(C.astype("i4")))
    for prepared, given, expected in [(v, w, 1 + C), (w, v, np.full(SHAPE, 2))]:
        op = prepare(v > 0, v + prepared, 0)
        assert_identical(backend.get(op(v > 0, v + given, 0)), expected.astype("i4"))


def test_planning_converts_no_scalar():
    with np.errstate(all="raise"):
        assert prepare(C, X, 1e300).dtype == cuwhere.explain(C, X, 1e300).dtype == "f4"
        assert prepare(C, 300, 0, dtype="u1").dtype == "u1"
