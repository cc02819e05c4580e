"""Functions with little or nothing to gain, which `fuse` must merely not slow down.

Each takes one float64 array of side by side items between 0 and 1.
"""

import bisect
import math

import numpy as np

from .applications import field


def smooth_columns(x):
    out = np.empty_like(x)
    out[:, 0] = x[:, 0]
    for j in range(1, x.shape[1]):
        out[:, j] = np.where(x[:, j] > 0.1, 0.3 * x[:, j] + 0.7 * out[:, j - 1], out[:, j - 1])
    return out


def relax(x):
    x = x[:200, :200].copy()
    for _ in range(100):
        x[1:-1, 1:-1] = (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]) / 4
        x[0], x[-1], x[:, 0], x[:, -1] = x[1], 0, x[:, 1], x[:, -2]
    return x


def solve_rare(x):
    target = x[x > 0.97]
    angle = target.copy()
    for _ in range(100):
        angle = angle - (angle - 0.5 * np.sin(angle) - target) / (1 - 0.5 * np.cos(angle))
    return angle


def exceedances(x):
    load = np.sin(x) ** 2.4
    return [np.count_nonzero(load > limit) for limit in np.linspace(0, 1, 100)]


def peel(x):
    x, groups = x.copy(), []
    for k in range(1, 41):
        chosen = (x > 0) & (x < k / 200)
        groups.append(x[chosen])
        x[chosen] = 0
    return groups


def harmonics(x):
    return np.sin(x.ravel()[:100_000]) ** 1.7 * np.arange(15.0)[:, None]


def diagonal_shift(x):
    total = 0.0
    for i in range(len(x)):
        total += math.tanh(x[i, i])
    return x + total


def waves(x):
    now, before = x[:190, :190].copy(), x[:190, :190].copy()
    for step in range(150):
        bend = np.roll(now, 1, 0) + np.roll(now, -1, 0) + np.roll(now, 1, 1) + np.roll(now, -1, 1)
        now, before = 2 * now - before + 0.2 * (bend - 4 * now), now
        now[5, 5] = math.sin(step / 7)
    return now


def tridiagonal(x):
    upper, right = np.empty_like(x), np.empty_like(x)
    upper[0], right[0] = -0.25, x[0] / 4
    for i in range(1, len(x)):
        pivot = 4 + upper[i - 1]
        upper[i], right[i] = -1 / pivot, (x[i] + right[i - 1]) / pivot
    for i in reversed(range(len(x) - 1)):
        right[i] -= upper[i] * right[i + 1]
    return right


def eliminate(x):
    matrix = x[:300, :300] + 300 * np.eye(len(x[:300]))
    for k in range(len(matrix) - 1):
        matrix[k + 1 :, k] /= matrix[k, k]
        matrix[k + 1 :, k + 1 :] -= np.outer(matrix[k + 1 :, k], matrix[k, k + 1 :])
    return matrix


def word_counts(x):
    counts = {}
    for number in range(40_000):
        word = str(number * 7919 % 1000)
        counts[word] = counts.get(word, 0) + len(word)
    return x[0] * max(counts.values())


def _clamp(value, low, high):
    return min(max(value, low), high)


def _blend(a, b, share):
    return a + (b - a) * _clamp(share, 0, 1)


def _height(x, i, j):
    return x[_clamp(i, 0, len(x) - 1), _clamp(j, 0, len(x) - 1)]


def transect(x):
    heights = []
    for step in range(2000):
        i, share = divmod(step * 0.37, 1)
        heights.append(_blend(_height(x, int(i), step), _height(x, int(i) + 1, step), share))
    return np.array(heights)


def survivors(x):
    alive, counts = x.ravel(), []
    while alive.size > 100:
        alive = alive[alive > 0.2] * 0.9
        counts.append(alive.size)
    return alive, counts


def unused(x):
    slope, curve = np.diff(x, axis=0), np.diff(x, 2, axis=1)
    report = {"steep": np.abs(slope) > 0.1, "curve": curve, "energy": np.exp(x).sum()}
    return x[0] * len(report)


def tiles(x):
    out = np.zeros_like(x)
    for i in range(0, len(x), 32):
        for j in range(0, len(x), 32):
            tile = x[i : i + 32, j : j + 32]
            out[i : i + 32, j : j + 32] = tile - tile.mean()
    return out


def scattered_writes(x):
    x = x * 2
    for k in range(2000):
        x[k * 31 % len(x), k * 17 % len(x)] += 1
    return x


def power_iteration(x):
    vector = np.ones(len(x))
    for _ in range(30):
        vector = x @ vector
        vector /= np.linalg.norm(vector)
    return vector


def ranks(x):
    order = np.argsort(x[::4], axis=1)
    return np.cumsum(np.take_along_axis(x[::4], order, 1), axis=1), np.median(x[::4], axis=0)


def history(x):
    state, states = x[:200, :200], []
    for _ in range(100):
        state = 3.7 * state * (1 - state)
        states.append(state)
    return np.array(states)


def one_addition(x):
    return x[:200, :200] + 1


def bounding_box(x):
    is_set = x > 0.9
    rows, columns = np.flatnonzero(is_set.any(axis=1)), np.flatnonzero(is_set.any(axis=0))
    return rows[[0, -1]], columns[[0, -1]]


def framed(x):
    return np.pad(np.concatenate([x, x[::-1]]), 1)


def nothing_to_repair(x):
    x[np.isnan(x)] = 0


def log_returns(x):
    returns = np.diff(np.log(x + 1), axis=0)
    return returns.mean(axis=0) / returns.std(axis=0)


def balanced(x):
    for _ in range(5):
        x = x / x.sum(axis=1, keepdims=True)
        x = x / x.sum(axis=0, keepdims=True)
    return x


def reused_selection(x):
    peaks = x[x > 0.9999 * x.max()]
    return [k * peaks.max() for k in range(200)]


def reused_indices(x):
    heat, sources = x.copy(), np.where(x > 0.9999 * x.max())
    for step in range(200):
        heat[sources] += step / 7
    return heat


_SQUARES = tuple(n * n for n in range(20_000))
_ALLOWED = [*range(0, 60_000, 3)]


def long_containers(x):
    clipped = np.where(x > 0.5, 0.5, x)
    found = [bisect.bisect(_SQUARES, n) for n in range(0, 600, 3) if n in _ALLOWED]
    return clipped * len(found)


def masked_sine(x):
    return np.sin(x, where=x > 0.5, out=np.zeros(x.shape))


FUNCTIONS = [
    *(smooth_columns, relax, solve_rare, exceedances, peel, harmonics, diagonal_shift),
    *(waves, tridiagonal, eliminate, word_counts, transect, survivors, unused, tiles),
    *(scattered_writes, power_iteration, ranks, history, one_addition),
    *(bounding_box, framed, nothing_to_repair, log_returns, balanced),
    *(reused_selection, reused_indices, long_containers, masked_sine),
]
CASES = {f.__name__: lambda side, f=f: (f, field(side, 0, 1, "f8")) for f in FUNCTIONS}
