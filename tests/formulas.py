"""Random formulas, as Python that runs alike on plain arrays and on expressions."""

import operator

import arrays
import numpy as np
from hypothesis import strategies as st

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


@st.composite
def formula(draw, leaves, exact_only):
    """A function from `leaves` arrays to all its values, which share earlier ones freely."""
    unary = UNARY + ([] if exact_only else TRANSCENDENTAL)
    steps = []
    for count in range(leaves, leaves + draw(st.integers(1, 8))):
        earlier = st.integers(0, count - 1) | st.just(count - 1)
        if draw(st.integers(0, 2)):
            other = draw(earlier | st.sampled_from(SCALARS).map(lambda scalar: [scalar]))
            steps.append(
                (draw(st.sampled_from(BINARY)), *draw(st.permutations([draw(earlier), other])))
            )
        else:
            steps.append((draw(st.sampled_from(unary)), draw(earlier)))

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


@st.composite
def leaf(draw, shape, dtypes):
    """Plain values, and the same in any layout."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    own = draw(arrays.broadcastable(shape)) or (1,)
    plain = arrays.values(own, dtype.newbyteorder("="), draw(st.integers(0, 99)))
    plain = plain.view("u1") != 0 if dtype.kind == "b" else plain
    return plain, draw(arrays.relaid(plain.astype(dtype)))
