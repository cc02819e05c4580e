"""Random shapes and layouts around the lengths at which a sum changes its order."""

import math

import numpy as np

LONG = [127, 128, 129, 1000, 2049, 4095, 4096, 4097, 8191, 8192, 8193, 8300, 16385, 33001, 70003]
SHORT = [1, 2, 3, 7, 8, 9, 17, 65]


def values(rng, shape, dtype):
    """Floats differ so much in size that their sum shows its order."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    if np.dtype(dtype).kind != "f":
        array = numbers.integers(-(2**62), 2**62, shape).astype(dtype)
        return (
            array & (numbers.random(shape) < rng.choice([0.001, 0.999])) if dtype == "?" else array
        )
    array = numbers.normal(size=shape) * 10 ** numbers.uniform(-2, 2, shape)
    specials = rng.choice([[], [], [], [np.nan], [np.inf, -np.inf], [0.0, -0.0], [-0.0]])
    if 0 in specials:  # so that an extreme is zero
        array = abs(array) * rng.choice([1, -1])
    for special in specials:
        array[numbers.random(shape) < rng.choice([0.0002, 0.05, 1 if special == 0 else 0])] = (
            special
        )
    return array.astype(dtype)


def laid_out(rng, shape, dtype):
    order = rng.choice([range(len(shape))] * 2 + [rng.sample(range(len(shape)), len(shape))])
    steps = [rng.choice([1, 1, 1, 1, 1, 1, -1, 2]) for _ in shape]
    margin = rng.choice([0, 0, 0, 1])
    base = values(rng, [shape[a] * abs(steps[a]) + margin for a in order], dtype)
    picks = tuple(slice(None, None, step) for step in steps)
    array = base.transpose(np.argsort(order))[picks][tuple(map(slice, shape))]
    return np.broadcast_to(array[:1], shape) if rng.random() < 0.05 else array


def random_shape(rng, most):
    while True:
        shape = [rng.choice(SHORT) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
        shape.insert(rng.randint(0, len(shape)), rng.choice(LONG))
        if math.prod(shape) <= most:
            return tuple(shape)
