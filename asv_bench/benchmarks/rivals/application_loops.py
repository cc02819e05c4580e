"""The applications as the parallel Numba loops that a determined user would write instead.

Their results are close to NumPy's, and not always equal.
"""

import math

import numba
import numpy as np

from ..harness.contenders import parallel_loop as loop
from ..programs.applications import COVER, Frame, f4

inlined = numba.njit(inline="always", error_model="numpy")


@inlined
def _reflect(count):
    return f4(np.nan) if count == 0 else min(max(f4(count) * f4(2.75e-5) - f4(0.2), f4(0)), f4(1))


@loop
def _band_indices(green, red, nir, quality):
    ndvi, ndwi = np.empty(red.shape, f4), np.empty(red.shape, f4)
    for i in numba.prange(len(red)):
        for j in range(red.shape[1]):
            g, r, n = _reflect(green[i, j]), _reflect(red[i, j]), _reflect(nir[i, j])
            ndvi[i, j] = f4(np.nan) if quality[i, j] & 26 else (n - r) / (n + r)
            ndwi[i, j] = f4(np.nan) if quality[i, j] & 26 else (g - n) / (g + n)
    return ndvi, ndwi


@loop
def _land_cover(ndvi, ndwi):
    cover = np.empty(ndvi.shape, np.uint8)
    for i in numba.prange(len(ndvi)):
        for j in range(ndvi.shape[1]):
            v = ndvi[i, j]
            code = COVER[(v >= 0) + (v >= 0.1) + (v >= 0.3) + (v >= 0.5) + (v >= 0.7)]
            cover[i, j] = 255 if v != v else 80 if ndwi[i, j] > 0.3 else code
    return cover


@loop
def _composite(red, nir, quality):
    shape = red.shape[1:]
    best, mean, count = np.empty(shape, f4), np.empty(shape, f4), np.empty(shape, np.int64)
    for i in numba.prange(shape[0]):
        best[i], mean[i], count[i] = -np.inf, 0, 0
        for k in range(len(red)):
            for j in range(shape[1]):
                v, clear = (
                    (nir[k, i, j] - red[k, i, j]) / (nir[k, i, j] + red[k, i, j]),
                    quality[k, i, j] & 24 == 0,
                )
                best[i, j] = v if clear & (v > best[i, j]) else best[i, j]
                mean[i, j] += v if clear else f4(0)
                count[i, j] += clear
        for j in range(shape[1]):
            mean[i, j] /= count[i, j]
            best[i, j] = best[i, j] if count[i, j] else np.nan
    return best, mean, count


@loop
def _sigma_clip(frames):
    layers, height, width = frames.shape
    out = np.empty((height, width), f4)
    for i in numba.prange(height):
        kept = frames[:, i].copy()
        for done in range(4):
            mean, count, limit = np.zeros(width, f4), np.zeros(width, f4), np.zeros(width, f4)
            for k in range(layers):
                for j in range(width):
                    v = kept[k, j]
                    mean[j] += v if v == v else f4(0)
                    count[j] += f4(v == v)
            mean /= count
            if done == 3:
                out[i] = mean
                break
            for k in range(layers):
                for j in range(width):
                    v = kept[k, j] - mean[j]
                    limit[j] += v * v if v == v else f4(0)
            limit = f4(3) * np.sqrt(limit / count)
            for k in range(layers):
                for j in range(width):
                    kept[k, j] = f4(np.nan) if abs(kept[k, j] - mean[j]) > limit[j] else kept[k, j]
    return out


@loop
def _calibrate(raw, bias, flat, level):
    data, variance, bad = (
        np.empty(raw.shape, f4),
        np.empty(raw.shape, f4),
        np.empty(raw.shape, np.bool_),
    )
    for i in numba.prange(len(raw)):
        for j in range(raw.shape[1]):
            response, is_bad = flat[i, j] / level, (raw[i, j] >= 65000) | (flat[i, j] < 0.5)
            value = f4(np.nan) if is_bad else (f4(raw[i, j]) - bias[i, j]) * f4(1.5) / response
            data[i, j], bad[i, j] = value, is_bad
            variance[i, j] = ((f4(0) if value < 0 else value) + f4(25)) / (response * response)
    return data, variance, bad


@loop
def _scores(model, observed):
    total, squares, count, worst = 0.0, 0.0, 0, 0.0
    for i in numba.prange(model.size):
        valid = 0 < observed[i] < np.inf
        error = model[i] - observed[i] if valid else 0.0
        total, squares, count = total + error, squares + error * error, count + valid
        worst = max(worst, abs(error))
    return total / count, math.sqrt(squares / count), worst


@loop
def _attention(logits, allowed):
    out = np.empty_like(logits)
    for k in numba.prange(len(logits)):
        for i in range(logits.shape[1]):
            row, weights, most, total = logits[k, i], out[k, i], f4(-np.inf), f4(0)
            for j in range(len(row)):
                most = max(most, row[j] if allowed[i, j] else f4(-np.inf))
            for j in range(len(row)):
                weights[j] = np.exp((row[j] - most) * f4(0.125)) if allowed[i, j] else f4(0)
                total += weights[j]
            for j in range(len(row)):
                weights[j] /= total
    return out


@loop
def _false_colour(heat, land):
    image = np.empty((*heat.shape, 3), np.uint8)
    for i in numba.prange(len(heat)):
        for j in range(heat.shape[1]):
            level = np.rint(min(max((heat[i, j] - f4(250)) / f4(60), f4(0)), f4(1)) * f4(100)) / f4(
                100
            )
            red, blue = (f4(1), f4(2) - f4(2) * level) if level > 0.5 else (f4(2) * level, f4(1))
            image[i, j, 0] = 90 if land[i, j] else np.uint8(f4(255) * red)
            image[i, j, 1] = 70 if land[i, j] else np.uint8(f4(255) * min(red, blue))
            image[i, j, 2] = 40 if land[i, j] else np.uint8(f4(255) * blue)
    return image


@loop
def _option_prices(spot, strike, years, is_call):
    out = np.empty_like(spot)
    for i in numba.prange(len(spot)):
        for j in range(spot.shape[1]):
            s, k, t = spot[i, j], strike[i, j], years[i, j]
            if t > 0:
                root, present = 0.2 * math.sqrt(t), k * math.exp(-0.03 * t)
                d = (math.log(s / k) + 0.05 * t) / root
                call = (
                    s * math.erfc(-d / math.sqrt(2))
                    - present * math.erfc((root - d) / math.sqrt(2))
                ) / 2
                out[i, j] = call if is_call[i, j] else call - s + present
            else:
                out[i, j] = max(s - k if is_call[i, j] else k - s, 0)
    return out


@loop
def _lake(h, u, v, bed, rate):
    n, east, north = len(h), np.empty_like(u), np.empty_like(v)
    north[0], north[n] = 0, 0
    for i in numba.prange(n):
        east[i, 0], east[i, n] = 0, 0
        for j in range(1, n):
            slope = (h[i, j] + bed[i, j]) - (h[i, j - 1] + bed[i, j - 1])
            w = u[i, j] - 9.81 * rate * slope if (h[i, j] > 1e-3) | (h[i, j - 1] > 1e-3) else 0.0
            u[i, j], east[i, j] = w, w * (h[i, j - 1] if w > 0 else h[i, j])
        for j in range(n if i else 0):
            slope = (h[i, j] + bed[i, j]) - (h[i - 1, j] + bed[i - 1, j])
            w = v[i, j] - 9.81 * rate * slope if (h[i, j] > 1e-3) | (h[i - 1, j] > 1e-3) else 0.0
            v[i, j], north[i, j] = w, w * (h[i - 1, j] if w > 0 else h[i, j])
    for i in numba.prange(n):
        for j in range(n):
            h[i, j] = max(
                h[i, j] - rate * (east[i, j + 1] - east[i, j] + north[i + 1, j] - north[i, j]), 0.0
            )


def _lake_step(lake):
    lake.rate *= 0.9999
    _lake(lake.depth, lake.u, lake.v, lake.bed, lake.rate)


@loop
def _life(cells):
    n, out = len(cells), np.empty_like(cells)
    for i in numba.prange(n):
        above, row, below, sums = (
            cells[i - 1 + n * (i == 0)],
            cells[i],
            cells[(i + 1) % n],
            np.empty(n + 2, np.uint8),
        )
        middle = sums[1:-1]
        for j in range(n):
            middle[j] = above[j] + row[j] + below[j]
        sums[0], sums[-1] = sums[-2], sums[1]
        left, right = sums[:-2], sums[2:]
        for j in range(n):
            total = np.uint8(left[j] + middle[j] + right[j])
            out[i, j] = (total == 3) | ((total == 4) & (row[j] == 1))
    return out


LOOPS = {
    "band_indices": lambda scene: _band_indices(*scene.values()),
    "land_cover": _land_cover,
    "composite": _composite,
    "sigma_clip": _sigma_clip,
    "calibrate": lambda raw, bias, flat: Frame(*_calibrate(raw, bias, flat, flat.mean())),
    "scores": lambda model, observed: _scores(model.ravel(), observed.ravel()),
    "attention": _attention,
    "false_colour": _false_colour,
    "option_prices": _option_prices,
    "lake": _lake_step,
    "life": lambda life: setattr(life, "cells", _life(life.cells)),
}
