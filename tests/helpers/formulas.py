"""Random formulas, as Python that runs alike on plain arrays and on expressions."""

import operator

import arrays
import numpy as np

BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift),
    *(np.logical_and, np.logical_or, np.logical_xor, np.fmod, np.heaviside),
]
UNARY = [
    *(operator.neg, operator.pos, operator.invert, abs, np.sqrt, np.square, np.sign, np.fabs),
    *(np.floor, np.ceil, np.rint, np.trunc, np.isnan, np.isinf, np.isfinite, np.logical_not),
    lambda a: a**2,
    lambda a: np.isin(a, [0, 1, 256]),
    lambda a: np.modf(a)[0],
    lambda a: divmod(a, 3)[1],
    lambda a: a.astype("f4"),
    lambda a: a.astype("f2"),
    lambda a: a.astype(bool),
    # Adding zero makes the sign of a zero, which may differ here, the same.
    lambda a: np.clip(a, 1, 100) + 0,
    lambda a: np.maximum(a, a * a) + 0,
    lambda a: np.fmin(a, 1) + 0,
]
TRANSCENDENTAL = [np.exp, np.log, np.sin, np.tanh, np.cbrt, lambda a: a**0.5, lambda a: a**3]
SCALARS = [0, 1, 3, -1, 255, 300, 2**40, 0.5, -0.0, 1e10, 1e-42, True, np.int16(7), np.float64(0.1)]
REAL = ["?", "u1", "i1", "i2", "u2", "i4", "i8", "u8", "f2", "f4", "f4", "f4", "f8"]


def formula(rng, leaves, exact_only):
    """A function from `leaves` arrays to all its values, which share earlier ones freely."""
    unary = UNARY + ([] if exact_only else TRANSCENDENTAL)

    def earlier(count):
        return rng.choice([rng.randrange(count), count - 1])

    steps = []
    for count in range(leaves, leaves + rng.randint(1, 8)):
        if rng.random() < 2 / 3:
            other = earlier(count) if rng.random() < 2 / 3 else [rng.choice(SCALARS)]
            steps.append((rng.choice(BINARY), *arrays.shuffled(rng, [earlier(count), other])))
        else:
            steps.append((rng.choice(unary), earlier(count)))

    def run(*values):
        values, errors = [*values], []
        for function, *names in steps:
            try:
                values.append(
                    function(*(n[0] if isinstance(n, list) else values[n] for n in names))
                )
            except (TypeError, OverflowError, ValueError) as error:
                values.append(values[-1])
                errors.append((len(values), type(error)))
        return values, errors

    return run


def leaf(rng, shape, dtypes):
    """Plain values, and the same in any layout."""
    dtype = np.dtype(rng.choice(dtypes))
    own = arrays.broadcastable(rng, shape) or (1,)
    plain = arrays.values(own, dtype.newbyteorder("="), rng.randint(0, 99))
    plain = plain.view("u1") != 0 if dtype.kind == "b" else plain
    return plain, arrays.relaid(rng, plain.astype(dtype))
