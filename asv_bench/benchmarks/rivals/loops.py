"""Each of the twelve functions as the parallel Numba loop that a determined user would write.

Their results are close to NumPy's, but not always equal.
"""

import math

import numba
import numpy as np

from ..harness.contenders import parallel_loop as loop

f4 = np.float32


@loop
def _srgb_to_linear(image):
    source, out = image.ravel(), np.empty(image.size, f4)
    for k in numba.prange(out.size):
        c = source[k]
        out[k] = ((c + f4(0.055)) / f4(1.055)) ** f4(2.4) if c > f4(0.04045) else c / f4(12.92)
    return out.reshape(image.shape)


@loop
def _heat_index(temperature, humidity):
    ts, rhs, out = temperature.ravel(), humidity.ravel(), np.empty(temperature.size)
    for k in numba.prange(out.size):
        t, rh = ts[k], rhs[k]
        index = -42.379 + 2.049 * t + 10.143 * rh - 0.2248 * t * rh - 6.838e-3 * t * t
        index += -5.482e-2 * rh * rh + 1.229e-3 * t * t * rh + 8.528e-4 * t * rh * rh
        index -= 1.99e-6 * t * t * rh * rh
        if rh < 13 and 80 < t < 112:
            index -= (13 - rh) / 4 * math.sqrt((17 - abs(t - 95)) / 17)
        if rh > 85 and 80 < t < 87:
            index += (rh - 85) * (87 - t) / 50
        out[k] = t if t < 80 else index
    return out.reshape(temperature.shape)


@loop
def _rare_branch(x):
    source, out = x.ravel(), np.empty(x.size)
    for k in numba.prange(out.size):
        out[k] = math.exp(math.log(source[k]) ** 1.5) if source[k] > 1.645 else 0.0
    return out.reshape(x.shape)


@loop
def _repair_in_place(x):
    items = x.reshape(-1)
    for k in numba.prange(items.size):
        items[k] = min(max(items[k], -2.0), 2.0) if items[k] == items[k] else 0.0


@loop
def _tax(income, children):
    due, net = np.empty_like(income), np.empty_like(income)
    for k in numba.prange(income.size):
        base = max(income[k] - 2000.0 * children[k], 0.0)
        owed = max(0.0, 0.2 * (base - 1e4), 6e3 + 0.3 * (base - 4e4), 21e3 + 0.45 * (base - 9e4))
        due[k], net[k] = owed, income[k] - owed
    return due, net


@loop
def _split_sunlight(total, zenith):
    direct, diffuse, clears = np.empty_like(total), np.empty_like(total), np.empty_like(total)
    for i in numba.prange(total.shape[0]):
        for j in range(total.shape[1]):
            light, height = total[i, j], np.cos(zenith[i, j] * f4(math.pi / 180))
            c = min(max(light / (f4(1361) * max(height, f4(0.065))), f4(0)), f4(1))
            share = f4(0.9511) + c * (
                f4(-0.1604) + c * (f4(4.388) + c * (f4(-16.638) + c * f4(12.336)))
            )
            share = f4(1) - f4(0.09) * c if c <= f4(0.22) else f4(0.165) if c > f4(0.8) else share
            night = zenith[i, j] > 87
            direct[i, j] = f4(0) if night else (light - share * light) / height
            diffuse[i, j], clears[i, j] = light if night else share * light, c
    return direct, diffuse, clears


@loop
def _vegetation(nir, red, quality):
    index, cover, gaps = np.empty(nir.shape, f4), np.empty(nir.shape, np.uint8), 0
    for i in numba.prange(nir.shape[0]):
        for j in range(nir.shape[1]):
            n, r = f4(nir[i, j]), f4(red[i, j])
            ratio = (n - r) / (n + r)
            value = ratio if quality[i, j] & 24 == 0 else f4(np.nan)
            index[i, j] = value
            cover[i, j] = 3 if value > f4(0.5) else 2 if value > f4(0.2) else 1 if value > 0 else 0
            gaps += value != value
    return index, cover, gaps


@loop
def _hue(rgb):
    items, out = rgb.ravel(), np.empty(rgb.size // 3, f4)
    for k in numba.prange(out.size):
        r, g, b = items[3 * k], items[3 * k + 1], items[3 * k + 2]
        high = max(r, g, b)
        span = high - min(r, g, b)
        sector = g - b if high == r else f4(2) * span + b - r if high == g else f4(4) * span + r - g
        angle = f4(60) * sector / span if span > 0 else f4(0)
        out[k] = angle + f4(360) if angle < 0 else angle
    return out.reshape(rgb.shape[:2])


@loop
def _minmod(q):
    out = np.empty((q.shape[0] - 2, q.shape[1]), f4)
    for i in numba.prange(out.shape[0]):
        for j in range(out.shape[1]):
            a, b = q[i + 1, j] - q[i, j], q[i + 2, j] - q[i + 1, j]
            out[i, j] = f4(0) if a * b <= 0 else a if abs(a) < abs(b) else b
    return out


@loop
def _upwind(q, u, v):
    new = np.empty_like(q)
    for j in range(q.shape[1]):
        new[0, j], new[-1, j] = q[0, j], q[-1, j]
    for i in numba.prange(1, q.shape[0] - 1):
        above, row, below, us, vs, out = q[i - 1], q[i], q[i + 1], u[i], v[i], new[i]
        out[0], out[-1] = row[0], row[-1]
        for j in range(row.size - 2):
            c, west, east, north, south = row[j + 1], row[j], row[j + 2], above[j + 1], below[j + 1]
            across = c - west if us[j + 1] > 0 else east - c
            down = c - north if vs[j + 1] > 0 else south - c
            out[j + 1] = c - f4(0.2) * (us[j + 1] * across + vs[j + 1] * down)
    return new


@loop
def _escape_time(re, im):
    count = np.empty(re.shape, np.int32)
    for i in numba.prange(re.shape[0]):
        for j in range(re.shape[1]):
            a, b, steps = f4(0), f4(0), 0
            while steps < 20 and a * a + b * b <= 4:
                a, b, steps = a * a - b * b + re[i, j], f4(2) * a * b + im[i, j], steps + 1
            count[i, j] = steps
    return count


@loop
def _cube_root(income):
    out = np.empty_like(income)
    for k in numba.prange(income.size):
        root = math.sqrt(income[k]) if income[k] > 1 else 1.0
        for _ in range(50):
            step = (root - income[k] / (root * root)) / 3
            root -= step
            if abs(step) < 1e-6:
                break
        out[k] = root
    return out


LOOPS = {
    "srgb_to_linear": _srgb_to_linear,
    "heat_index": _heat_index,
    "rare_branch": _rare_branch,
    "repair_in_place": _repair_in_place,
    "tax": _tax,
    "split_sunlight": _split_sunlight,
    "vegetation": _vegetation,
    "hue": _hue,
    "minmod": _minmod,
    "upwind": _upwind,
    "escape_time": _escape_time,
    "cube_root": _cube_root,
}
