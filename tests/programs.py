"""Random functions of arrays, written as users write them, and run both plain and fused.

`python tests/programs.py FIRST COUNT [device]` runs a long hunt.
"""

import random
import sys
import warnings

import numpy as np
from backends import Device, Host, assert_identical

import cuwhere
from cuwhere._trace import attempt, buffers, gather, quick, settle

SCALARS = "0 1 2 3 -1 0.5 -2.5 7 True 300 np.float32(1.5) np.int16(3) np.float64(0.25)".split()
BINARY = "+ - * + - * / // % < <= > == != & | ^".split()
UNARY = [
    *("-{}", "abs({})", "~{}", "{} ** 2", "np.sqrt({})", "np.floor({})", "np.isnan({})"),
    *("{}.copy()", "np.copy({})", "{}.astype('f4')", "{}.astype('f8', order='F')"),
    *("{}.astype(bool)", "{}.astype('i2')", "{}.astype('f4', copy=False)", "{}.real", "{}.imag"),
    *("np.zeros_like({})", "np.ones_like({}, 'u1')", "np.full_like({}, 3)", "np.nan_to_num({})"),
    *("np.isin({}, [1, 2])", "np.clip({}, 1, 4) + 0", "np.maximum({}, 2) + 0", "divmod({}, 3)[1]"),
    "np.isposinf({})",
    "np.isneginf({})",
]
# Of a new array, since NumPy may round these differently on a reversed one.
HOST_UNARY = ["np.exp(+{})", "np.log(+{})", "(+{}) ** 1.5", "np.modf({})[0]", "np.round({})"]
HOST_UNARY += ["np.polyval([1, 0.5, 2], {})"]
VIEWS = [
    *("{}.T", "{}[::-1]", "{}[1:]", "{}[:-1]", "{}[..., 1:]", "{}[..., :-1]", "{}[::2]", "{}[0]"),
    *(
        "{}[..., 1]",
        "{}[None]",
        "{}[..., None]",
        "{}[...]",
        "{}[1:-1, 1:-1]",
        "{}[:, :1]",
        "{}[:1]",
    ),
    *("np.swapaxes({}, 0, -1)", "np.flip({})", "np.moveaxis({}, 0, -1)", "{}[1::2]", "{}[2:2]"),
]
UNDEFERRED = ["np.roll({}, 1, 0)", "{}.ravel()", "{}[[0, 1, 0]]", "xp.asarray({})", "{}.squeeze()"]
HOST_UNDEFERRED = [
    *("{}.reshape(-1)", "np.cumsum({}, 0)", "np.array({})", "np.broadcast_arrays({}, G)[0]"),
    *("np.broadcast_arrays({}, G)[1]", "np.asarray({0}, like={0})", "np.diagonal({})", "{}.view()"),
    *("np.broadcast_to({0}, (2, *{0}.shape))", "np.split({}, [1])[1]", "np.nonzero({})[0]"),
]
TESTS = ["({} > 1).any()", "({} < 5).all()", "np.count_nonzero({} > 2) % 2", "np.any({})"]
HOST_TESTS = ["{}.max() > 3", "{0}[(0,) * {0}.ndim] > 1", "len({}) > 4"]
HOST_WRITES = ["{}.sort()", "{}.flat[1] = 5", "{0}[(0,) * {0}.ndim] = 4", "np.add.at({}, [0], 1)"]


def inputs(seed, backend):
    """The arguments and the globals, anew. Some share memory."""
    rng, pick = np.random.default_rng(seed), random.Random(seed).choice
    shape = pick([(6, 6), (6, 6), (5, 9), (70,), (4, 5, 3), (9, 40), (12, 12)])
    dtypes = ["f4", "f4", "f8", "i2", "i4", "u1", "?"]
    dtypes += ["f2", ">f4", "c16", "i8"] * (backend.name == "cpu")

    def array(shape):
        items = rng.integers(-2, 7, shape) + rng.integers(0, 2, shape) / 2
        dtype = np.dtype(pick(dtypes))
        if dtype.kind == "f" and pick([0, 1]):
            items[rng.random(shape) < 0.1] = pick([np.nan, np.inf])
        items = abs(items) if dtype.kind == "u" else items
        return backend.put(items.astype(dtype, order=pick("CCCF")))

    wide, plain = array((shape[0] + 1, *shape[1:])), array(shape)
    makers = [lambda: array(shape)] * 6 + [lambda: array(shape[-1:]), lambda: plain]
    makers += [lambda: wide[1:], lambda: wide[:-1], lambda: plain[::-1], lambda: plain[0, ...]]
    arguments = [pick(makers)() for _ in range(3)]
    if backend.name == "cpu" and pick([0] * 9 + [1]):
        arguments[2] = arguments[2].view()
        arguments[2].flags.writeable = False
    return arguments, {"G": array(shape), "H": array(shape[-1:]), "np": np, "xp": backend.xp}


class Writer:
    """Runs each statement as it writes it, so as to know the shapes and dtypes for the next."""

    def __init__(self, seed, on_host):
        self.random, self.on_host = random.Random(seed), on_host
        arguments, self.values = inputs(seed, Host())
        if not on_host:  # the same choices, on NumPy arrays
            arguments, self.values = inputs(seed, _HostWithDeviceDtypes())
        self.values |= dict(zip("abc", arguments))
        self.names, self.lines = [*"abc"], []

    def pick(self, options, host_options=()):
        return self.random.choice([*options, *(host_options if self.on_host else ())])

    def name(self, like=None, kind=None):
        names = [*self.names, *self.names[-3:], *self.names, "G", "H"]
        arrays = [n for n in names if isinstance(self.values[n], np.ndarray)]
        shape = like and np.shape(self.values[like])
        fitting = [n for n in arrays if like is None or self.values[n].shape == shape]
        fitting = [n for n in fitting if kind is None or self.values[n].dtype.kind == kind]
        if not fitting and kind:
            return None
        return self.pick(fitting if fitting and self.random.random() < 0.97 else arrays)

    def operand(self, like):
        return self.pick(SCALARS) if self.random.random() < 0.4 else self.name(like)

    def mask(self, like):
        kept = self.name(like, "b")
        if kept and self.random.random() < 0.5:
            return self.pick([kept, kept, f"~{kept}"])
        return f"{self.name(like)} {self.pick('<>')} {self.pick([0, 1, 2, 3, 9])}"

    def formula(self, x):
        y, z, m = self.operand(x), self.operand(x), self.mask(x)
        return self.pick(
            [
                *[f"{x} {self.pick(BINARY)} {y}"] * 3,
                f"{y} {self.pick(BINARY)} {x} * {z}",
                *[self.pick(UNARY, HOST_UNARY).format(x)] * 3,
                f"np.where({m}, {y}, {z})",
                f"np.select([{m}, {self.mask(x)}], [{x}, {y}], {z})",
                f"{x}[1:] - {x}[:-1]",
            ]
        )

    def write(self, x):
        y, m, op = self.name(x), self.mask(x), self.pick("+-*")
        view, scalar = self.pick(VIEWS), self.pick(SCALARS)
        return self.pick(
            [
                *[f"{x}[{m}] = {scalar}"] * 2,
                f"{x}[{m}] {op}= {scalar}",
                f"{x}[{m}] = {y}[{m}] * 2 {op} {x}[{m}]",
                f"{x}[{m}] {op}= {self.pick(UNARY, HOST_UNARY).format(f'{y}[{m}]')}",
                f"{x}[{m}] = np.where({y}[{m}] > 1, {x}[{m}], {scalar})",
                f"{x}[{y}[..., 0] > 1] = {self.pick([scalar, f'{y}[{y}[..., 0] > 1] + 1', 'H'])}",
                f"{x}[{y}[..., 0] > 1, 1] = {scalar}",
                f"{x} {self.pick('+-*/&|')}= {self.operand(x)}",
                f"{view.format(x)}[...] = {self.pick([scalar, view.format(y)])}",
                f"{x}[1:] {op}= {y}[:-1]",
                f"{x}[0] = {y}[-1]",
                f"{x}[...] = {self.formula(x)}",
                f"{x}.fill({scalar})",
                f"np.copyto({x}, {self.operand(x)}, where=({m}).copy())",
                f"np.putmask({x}, {m}, {self.operand(x)})",
                f"np.add({y}, {self.operand(x)}, out={x})",
            ],
            [
                f"np.multiply({y}, {scalar}, out={x}, where=({m}).copy())",
                f"np.nan_to_num({x}, copy=False)",
                f"{x}[{m}] = {y}[{self.mask(x)}]",
                self.pick(HOST_WRITES).format(x),
            ],
        )

    def statement(self):
        x, new, kind = self.name(), f"v{len(self.lines)}", self.random.random()
        if kind < 0.3:
            return f"{self.pick([new, new, x if x in self.names else new])} = {self.formula(x)}"
        if kind < 0.36:
            return f"{new} = {self.mask(x)}"
        if kind < 0.48:
            return f"{new} = {self.pick(VIEWS).format(x)}"
        if kind < 0.53:
            return f"{new} = {x}[{self.mask(x)}]"
        if kind < 0.59:
            return f"{new} = {self.pick(UNDEFERRED, HOST_UNDEFERRED).format(x)}"
        if kind < 0.64:
            test = self.pick(TESTS, HOST_TESTS).format(self.name())
            return f"if {test}:\n    {self.write(x)}\nelse:\n    {self.write(x)}"
        if kind < 0.68:
            stop = f"\n    if {self.pick(TESTS).format(x)}: break" * self.pick([0, 1])
            return f"for _ in range(3):\n    {self.write(x)}\n    {self.write(self.name())}{stop}"
        if kind < 0.685:
            return "raise KeyError"
        return self.write(x)

    def source(self):
        for _ in range(self.random.randint(2, 14 if self.on_host else 7)):
            line = self.statement()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                error = _raised(exec, line, self.values)
            if any("in cast" in str(w.message) and "invalid" in str(w.message) for w in caught):
                break  # the value of such a cast may differ
            if error and (error is KeyError or (self.on_host and self.random.random() < 0.08)):
                self.lines.append(line)
                break
            if not error:
                self.lines.append(line)
                self.names += {f"v{len(self.lines) - 1}"} & self.values.keys()
        returned = self.random.sample(self.names, self.random.randint(1, min(4, len(self.names))))
        body = "\n".join([*self.lines, f"return {', '.join(returned)},"]).replace("\n", "\n    ")
        return f"def program(a, b, c):\n    {body}\n"


class _HostWithDeviceDtypes(Host):
    name = "cuda"


def _raised(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return type(error)
    return None


def outcome(source, seed, backend, decorate):
    """The exception's type, whether an invalid cast was made, and every array that can be seen."""
    arguments, namespace = inputs(seed, backend)
    exec(source, namespace)
    results = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        error = _raised(lambda: results.extend(decorate(namespace["program"])(*arguments)))
    is_invalid = any("invalid value encountered in cast" in str(w.message) for w in caught)
    return error, is_invalid, [*arguments, namespace["G"], namespace["H"], *results]


def compare(seed, backend, min_size=0):
    """False if the program is one whose answer NumPy leaves open."""
    on_host = backend.name == "cpu"
    with np.errstate(all="warn"):
        source = Writer(seed, on_host).source()
        reference = backend if on_host else _HostWithDeviceDtypes()
        error, is_invalid, expected = outcome(source, seed, reference, lambda plain: plain)
    if is_invalid:
        return False
    # Plain arrays on either side of being copied, and formulas on either side of the budget.
    limits = gather.COPIED, settle.BUDGET
    _set_limits([20, 1000][seed % 2], [512, 512, 6][seed % 3])
    try:
        with cuwhere.options(min_size=min_size):
            our_error, _, actual = outcome(source, seed, backend, cuwhere.fuse)
        assert our_error is error, (our_error, error)
        for at, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            if isinstance(theirs, np.ndarray):
                assert_identical(backend.get(ours), theirs, any_nan=True, layout=on_host, note=at)
            else:
                assert not on_host or type(ours) is type(theirs)
                assert_identical(np.asarray(backend.get(ours)), np.asarray(theirs), any_nan=True)
        if on_host:
            assert _relations(actual) == _relations(expected)
    except AssertionError as failure:
        failure.add_note(f"seed {seed}, min_size {min_size}\n{source}")
        raise
    finally:
        _set_limits(*limits)
    return True


def _set_limits(copied, budget):
    gather.COPIED = copied
    quick.BUDGET = settle.BUDGET = attempt.BUDGET = budget


def _relations(arrays):
    arrays = [array for array in arrays if isinstance(array, np.ndarray)]
    return [
        (a is b, np.shares_memory(a, b), buffers.takes_writes(a)) for a in arrays for b in arrays
    ]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    place = Device(__import__("cupy")) if sys.argv[3:] else Host()
    compared = failed = 0
    for number in range(first, first + count):
        try:
            compared += compare(number, place, [0, 0, 0, 30][number % 4])
        except AssertionError as difference:
            failed += 1
            line = difference.__traceback__.tb_next.tb_lineno
            print(f"line {line}: {str(difference)[:200]}", *difference.__notes__, flush=True)
    print(f"{compared} programs agree, {failed} differ")
