"""Writes the source of a random program."""

import random
import warnings

import numpy as np
from worlds import World, special

SCALARS = "0 1 2 3 -1 0.5 -2.5 7 True 300 np.float32(1.5) np.int16(3) np.float64(0.25)".split()
SCALARS += ["s", "s", "n", "n"]
BINARY = "+ - * + - * / // % < <= > == != & | ^".split()
UNARY = [
    *("-{}", "abs({})", "~{}", "{} ** 2", "np.sqrt({})", "np.floor({})", "np.isnan({})"),
    *("{}.copy()", "np.copy({})", "{}.astype('f4')", "{}.astype('f8', order='F')"),
    *("{}.astype(bool)", "{}.astype('i2')", "{}.astype('f4', copy=False)", "{}.real", "{}.imag"),
    *("np.zeros_like({})", "np.ones_like({}, 'u1')", "np.full_like({}, 3)", "np.nan_to_num({})"),
    *("np.clip({}, 1, 4) + 0", "np.maximum({}, 2) + 0", "divmod({}, 3)[1]"),
    *("np.clip({}, 1, n) + 0", "np.full_like({}, s, 'f4')"),
]
# Of a new array, since NumPy may round these differently on a reversed one.
HOST_UNARY = ["np.exp(+{})", "np.log(+{})", "(+{}) ** 1.5", "np.modf({})[0]", "np.round({})"]
HOST_UNARY += ["np.polyval([1, 0.5, 2], {})", "np.isposinf({})", "(+{}) ** s", "(+{}) ** n"]
HOST_UNARY += ["np.isin({}, [1, 2])"]
HOST_UNARY += ["special.ndtr({})", "special.xlogy(s, {})"] if special else []
VIEWS = [
    *("{}.T", "{}[::-1]", "{}[1:]", "{}[:-1]", "{}[..., 1:]", "{}[..., :-1]", "{}[::2]"),
    *("{}[0, ...]", "{}[..., 1]", "{}[None]", "{}[..., None]", "{}[...]", "{}[1:-1, 1:-1]"),
    *("{}[:, :1]", "{}[:1]", "np.swapaxes({}, 0, -1)", "np.flip({})", "np.moveaxis({}, 0, -1)"),
    *("{}[1::2]", "{}[2:2]", "{}[:2]", "{}[n - 2 :]"),
]
SHAPING = [
    *("np.roll({}, 1, 0)", "np.roll({}, n * 9, -1)", "{}[[0, 1, 0]]", "{}.squeeze()"),
    *("np.expand_dims({}, 0)", "np.stack([{0}, {0} + 1], -1)", "np.concatenate([{0}, {0}])"),
    *("np.pad({}, 1)", "np.flip({}, 0) + 1", "np.concatenate([{0}, {0} > 2], -1)", "np.diff({})"),
    *("({} + 1).reshape(-1)", "np.round({}.astype('f4') / 4, 1)", "np.roll({0}, n, 0) - {0}"),
]
HOST_SHAPING = [
    *("{}.reshape(-1)", "{}.ravel()", "{}.ravel()", "np.cumsum({}, 0)", "np.diagonal({})"),
    *("np.broadcast_to({0}, (2, *{0}.shape))", "np.split({}, [1])[1]", "np.nonzero({})[0]"),
    *("{}.view()", "{}[0]", "np.atleast_2d({})", "np.pad({}, n, 'wrap')", "{}.flatten()"),
    *("np.pad({}.T, (n, 1), constant_values=s)", "np.pad({} * 2, 1, constant_values=n)"),
    *("{}.reshape(2, -1)", "np.pad({}, (0, 2), 'edge')", "np.roll({}, 3)", "np.round({}, 1)"),
    *("np.stack([{0}, {0} > 2])", "np.hstack([{0}, {0}.astype('f8')])", "np.isclose({}, 2)"),
    *("np.digitize({}, [0, 1, 1, 3.5])", "np.searchsorted([1, 2.5], {}, 'right')"),
    *("np.digitize({}, [4, s, s, 0], True)", "np.digitize({}, [0, np.nan])", "{}.T.reshape(-1)"),
    *("np.searchsorted([n, 4, np.nan], {})", "np.choose({0} > 2, [{0}, s])"),
]
# These are not reached by dispatch, so a function with no source that names them runs plainly.
CONVERTING = ["xp.asarray({})", "xp.asarray({}, 'f8')", "xp.array({})", "xp.ascontiguousarray({})"]
CONVERTING += ["xp.zeros({}.shape)", "xp.full({}.shape, s, 'f4')", "xp.ones({}.shape, bool, 'F')"]
HOST_CONVERTING = ["np.broadcast_arrays({}, G)[0]", "np.broadcast_arrays({}, H)[1]"]
HOST_CONVERTING += ["np.asarray({0}, like={0})", "np.asfortranarray({})", "np.asanyarray({})"]
REDUCING = ["({} > 2).sum()", "({} > 1).sum(axis=0)", "np.isfinite({}).all(axis=-1)"]
# The order of these sums cannot show, as their items are small whole numbers.
REDUCING += ["np.where({} > n, 2.0, -1).sum(axis=-1, keepdims=True)", "({} > s).mean()"]
REDUCING += ["({} + 0).max(axis=0)", "np.min({} + 0)", "np.count_nonzero({}, axis=-1)"]
HOST_REDUCING = [
    *("({} * 2).sum()", "{}.sum(axis=0)", "({} + 1).mean(axis=-1, keepdims=True)", "np.std({})"),
    *("abs({}).max()", "abs({}).min(axis=0)", "np.nanmean({}, axis=0)", "np.nanmax(abs({}))"),
    *("{0}[{0} > 2].sum()", "{0}[{0} > 5].max()", "{0}[{0} > 2].mean()", "np.nanstd({}, axis=0)"),
    *("abs({0}).max(where={0} > 2, initial=0)", "np.count_nonzero({}, axis=0)", "np.ptp(abs({}))"),
    *("np.sum({}, dtype='f8', initial=s)", "np.sum({0}, axis=0, where={0} > n)", "{}.var(-1)"),
    *("{0}[{0} > n].min()", "np.average({0}, 0, {0} * 0 + 2)", "np.nansum({} / 3, axis=(0, -1))"),
]
TESTS = ["({} > 1).any()", "({} < 5).all()", "np.count_nonzero({} > 2) % 2", "np.any({})"]
TESTS += ["s > 1", "n == 3"]
HOST_TESTS = ["{}.max() > 3", "{0}[(0,) * {0}.ndim] > 1", "len({}) > 4"]
HOST_WRITES = ["{}.sort()", "{}.flat[1] = 5", "{0}[(0,) * {0}.ndim] = 4", "np.add.at({}, [0], 1)"]
HOST_WRITES += ["{}.ravel()[0] = 99", "{}.reshape(-1)[1:3] = 9", "{}[:][0] = 99"]
HOST_WRITES += ["{}.T.reshape(-1)[0] = 9"]
PEEKS = ["peek({0})", "peek({1})", "first([{0}, {1}])"]
PLACES = ["o.p", "o.q", "d['k']", "G"]


class Writer:
    """Runs each statement as it writes it, so as to know the shapes and dtypes for the next."""

    def __init__(self, seed, backend, has_source):
        self.random, self.on_host = random.Random(seed), backend.name == "cpu"
        self.world, self.has_source = World(seed, backend), has_source
        self.parameters = [*"abcsnod"]
        self.values = self.world.globals | dict(zip(self.parameters, self.world.arguments))
        self.names, self.lines = [*"abc"], []
        self.places = [*PLACES, "H"] * has_source

    def pick(self, options, host_options=()):
        if not self.has_source:
            host_options = [option for option in host_options if "special" not in option]
        return self.random.choice([*options, *(host_options if self.on_host else ())])

    def value(self, name):
        if name not in self._found:
            self._found[name] = eval(name, self.values)
        return self._found[name]

    def name(self, like=None, kinds=None):
        names = [*self.names, *self.names[-3:], *self.names, *self.places]
        arrays = [n for n in names if isinstance(self.value(n), np.ndarray)]
        shape = like and self.value(like).shape
        fitting = [n for n in arrays if like is None or self.value(n).shape == shape]
        fitting = [n for n in fitting if kinds is None or self.value(n).dtype.kind in kinds]
        if not fitting and kinds:
            return None
        return self.pick(fitting if fitting and self.random.random() < 0.97 else arrays or "a")

    def operand(self, like):
        numbers = (
            [n for n in self.names if not getattr(self.value(n), "ndim", 0)] * 3 * self.on_host
        )
        return self.pick(SCALARS + numbers) if self.random.random() < 0.4 else self.name(like)

    def mask(self, like):
        kept = self.name(like, "b")
        if kept and self.random.random() < 0.5:
            return self.pick([kept, kept, f"~{kept}"])
        return f"{self.name(like)} {self.pick('<>')} {self.pick([0, 1, 2, 3, 9, 's', 'n'])}"

    def formula(self, x):
        y, z, m = self.operand(x), self.operand(x), self.mask(x)
        choice, default = (y, z) if self.on_host else (self.name(x), 0)  # CuPy takes no others
        return self.pick(
            [
                *[f"{x} {self.pick(BINARY)} {y}"] * 3,
                f"{y} {self.pick(BINARY)} {x} * {z}",
                *[self.pick(UNARY, HOST_UNARY).format(x)] * 3,
                f"np.where({m}, {y}, {z})",
                f"np.select([{m}, {self.mask(x)}], [{x}, {choice}], {default})",
                f"{x}[1:] - {x}[:-1]",
            ]
        )

    def write(self, x):
        y, m, op = self.name(x), self.mask(x), self.pick("+-*")
        view, scalar, rows = self.pick(VIEWS), self.pick(SCALARS), f"{y}[..., 0] > 1"
        return self.pick(
            [
                *[f"{x}[{m}] = {scalar}"] * 2,
                f"{x}[{m}] {op}= {scalar}",
                f"{x}[{m}] = {y}[{m}] * 2 {op} {x}[{m}]",
                f"{x}[{m}] {op}= {self.pick(UNARY, HOST_UNARY).format(f'{y}[{m}]')}",
                f"{x}[{m}] = np.where({y}[{m}] > 1, {x}[{m}], {scalar})",
                f"{x}[{rows}] = {self.pick([scalar, f'{y}[{rows}] + 1', f'{y}[0, ...].copy()'])}",
                f"{x}[{rows}, 1] = {scalar}",
                f"{x} {self.pick('+-*/&|')}= {self.operand(x)}",
                f"{view.format(x)}[...] = {self.pick([scalar, view.format(y)])}",
                f"{x}[1:] {op}= {y}[:-1]",
                f"{x}[0] = {y}[-1]",
                f"{x}[...] = np.roll({x}, {self.pick(['1, 0', '-1, -1', '50, 0'])})",
                f"{x}[{rows}] = (1, 2, 3)",
                f"{x}[...] = {self.formula(x)}",
                f"{x}.fill({scalar})",
                f"np.copyto({x}, {self.operand(x)}, where=({m}).copy())",
                f"np.putmask({x}, {m}, {self.operand(x)})",
                f"np.putmask({x}, {m} * 3, s)",
                f"m = ({y} + 1).ravel()\n{y} += 1\nLOG.append({y}.any() + 0)\nLOG.append(m * 2)",
                f"np.place({x}, {m} * 2, np.extract({m} * 2, {x}) + 1)",
                f"np.place({x}, {m}, n)",
                f"np.place({x}, {m} | (n > 2), ({x} + 1).ravel())",
                f"np.add({y}, {self.operand(x)}, out={x})",
                f"at = np.where({m})\n{y}[{self.mask(x)}] = 1\n{x}[at] {op}= {y}[at]",
                f"m = {m}\nat = np.nonzero(m)\nm[...] = {self.mask(x)}\n{x}[at] = {scalar}",
            ],
            [
                f"np.multiply({y}, {scalar}, out={x}, where=({m}).copy())",
                f"np.nan_to_num({x}, copy=False)",
                f"{x}[{m}] = {y}[{self.mask(x)}]",
                *[self.pick(HOST_WRITES).format(x)] * 2,
            ],
        )

    def lookup(self, x, new):
        codes = self.name(None, "iu") or f"({x} > 1).astype('i1')"
        proved = [f"{codes} & 7", f"{codes} % 8 - 8", f"{codes} & n", f"np.clip({codes}, 0, n)"]
        proved += [f"np.digitize({x}, EDGES)", f"np.where({self.mask(x)}, n, -1)"]
        index = self.pick(proved, [codes, codes, f"{codes} * 2", f"{codes} - n"])
        value = self.pick(
            [
                *[f"TABLE[{index}]", f"TABLE[::-1][{index}] * s", f"(TABLE + 1)[{index}]"],
                *[f"np.take(TABLE, {index})", f"PALETTE[{index}]", f"PALETTE[{index}] * 2"],
                *[f"TABLE[({codes} & 7)[{codes} < 3]]", f"np.searchsorted(EDGES, {x}, 'right')"],
            ],
            [
                *[f"TABLE[({index})[{codes} < 3]]", f"TABLE.reshape(4, 2)[{codes} & 3]"],
                *[f"np.where({codes} < 3, TABLE[{index}], 0)", f"PALETTE[{codes}[{codes} < n]]"],
                *[f"TABLE.take({codes} * 5, mode='wrap')", f"np.choose({index}, [{x}, s, 1, 2])"],
                f"{x}[{index}]",
            ],
        )
        writes = ["TABLE[1:] = 3", "TABLE[...] += 1", "PALETTE[:, 1] = n", "EDGES[...] += 1"]
        return f"{new} = {value}\n" + self.pick([*writes, f"{codes}[...] = 1", "pass", "pass"])

    def unusual(self, x, new):
        """What only a function with source can do."""
        y, formula, getting = self.name(x), self.formula(x), self.pick(["get()", "calling(get)"])
        failing = _indented(f"{self.write(x)}\n{x}[99]")
        return self.pick(
            [
                *[f"{self.pick(PLACES)} = {self.pick([formula, x])}"] * 3,
                *[f"{new} = {self.pick(CONVERTING, HOST_CONVERTING).format(x)}"] * 3,
                *[self.lookup(x, new)] * 5,
                f"if {self.pick(['s > 1', 'n != 3'])}: LOG.append({x})",
                f"{new} = {self.pick([f'shifted({x}, s)', 'o.twice', 'o.clamp(n)'])}",
                f"{new} = cleared({x}, {y}, last={formula})",
                f"{new} = {self.pick(PEEKS).format(formula, x)}",
                f"{new} = peek_behind(o, d)[{self.pick('012')}]",
                self.pick([f"poke({x})", "poke_behind(o)"]),
                f"get = lambda: {x}\n{self.write(x)}\n{new} = {getting}",
                f"box = {{'k': {formula}}}\n{self.write(x)}\n{new} = peek_behind(o, box)[1]",
                f"box = [{x}]\nbox.append({formula})\n{self.write(y)}\n{new} = first(box[::-1])",
                f"{new} = sum(v * k for k, v in enumerate(({x}, {y})))",
                f"{new}, o.p = {formula}, {y}",
                f"LOG.append({self.pick([formula, f'{x} is {y}', f'type({x}) is xp.ndarray'])})",
            ],
            [
                f"try:\n    {failing}\nexcept Exception:\n    LOG.append(0)",
                f"for row in {x}[:2]:\n    LOG.append(row + 1)\n    {_indented(self.write(x))}",
            ],
        )

    def statement(self):
        self._found = {}
        x, new, kind = self.name(), f"v{len(self.lines)}", self.random.random()
        if self.has_source and self.random.random() < 0.25:
            return self.unusual(x, new)
        if kind < 0.27:
            return f"{self.pick([new, new, x if x in self.names else new])} = {self.formula(x)}"
        if kind < 0.32:
            return f"{new} = {self.mask(x)}"
        if kind < 0.43:
            return f"{new} = {self.pick(VIEWS).format(x)}"
        if kind < 0.47:
            return f"{new} = {x}[{self.mask(x)}]"
        if kind < 0.56:
            return f"{new} = {self.pick(SHAPING, HOST_SHAPING).format(x)}"
        if kind < 0.62:
            return f"{new} = {self.pick(REDUCING, HOST_REDUCING).format(x)}"
        if kind < 0.66:
            test = self.pick(TESTS, HOST_TESTS).format(self.name())
            first, second = (_indented(self.write(x)) for _ in range(2))
            return f"if {test}:\n    {first}\nelse:\n    {second}"
        if kind < 0.7:
            stop = f"\nif {self.pick(TESTS).format(x)}: break" * self.pick([0, 1])
            body = f"{self.write(x)}\n{self.write(self.name())}{stop}"
            return f"for _ in range(3):\n    {_indented(body)}"
        if kind < 0.705:
            return "raise KeyError"
        return self.write(x)

    def source(self, longest):
        for _ in range(self.random.randint(2, longest)):
            line = self.statement()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                error = _raised(exec, line, self.values)
            if any("invalid value encountered in cast" in str(w.message) for w in caught):
                break  # the value of such a cast may differ
            if error and (error is KeyError or (self.on_host and self.random.random() < 0.08)):
                self.lines.append(line)
                break
            if not error:
                self.lines.append(line)
                self.names += {f"v{len(self.lines) - 1}"} & self.values.keys()
        returned = self.random.sample(self.names, self.random.randint(1, min(4, len(self.names))))
        start = ["global G"] * self.has_source
        # Which values are kept may differ between calls that did the same.
        early = [f"if {self.pick(['s < 1', 'n != 3'])}: return {self.pick(self.names)},"]
        end = [*early * self.pick([0, 1]), f"return {', '.join(returned)},"]
        body = "\n".join([*start, *self.lines, *end])
        parameters = self.parameters[: 7 if self.has_source else 5]
        return f"def program({', '.join(parameters)}):\n    {_indented(body)}\n"


def _indented(lines):
    return lines.replace("\n", "\n    ")


def _raised(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return type(error)
    return None
