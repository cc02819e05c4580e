"""Eleven programs as people write NumPy, with no thought of `fuse`. Never edit one to suit it.

`CASES[name](side)` gives a function and its arguments, of about side * side items each.
"""

import contextlib
from dataclasses import dataclass

import numpy as np

with contextlib.suppress(ImportError):  # only `option_prices` needs SciPy
    from scipy.special import ndtr

f4 = np.float32


def reflectance(counts):
    counts = np.asarray(counts)
    values = counts.astype(f4) * 2.75e-5 - 0.2
    values[counts == 0] = np.nan
    return np.clip(values, 0, 1)


def band_indices(scene):
    bands = {name: reflectance(scene[name]) for name in ("green", "red", "nir")}
    cloudy = np.zeros(scene["quality"].shape, bool)
    for bit in (1, 3, 4):
        cloudy |= (scene["quality"] >> bit & 1).astype(bool)
    indices = {
        "ndvi": (bands["nir"] - bands["red"]) / (bands["nir"] + bands["red"]),
        "ndwi": (bands["green"] - bands["nir"]) / (bands["green"] + bands["nir"]),
    }
    for index in indices.values():
        index[cloudy] = np.nan
    return indices


COVER = np.array([0, 10, 10, 20, 30, 30], np.uint8)


def land_cover(ndvi, ndwi):
    cover = COVER[np.digitize(ndvi, [0, 0.1, 0.3, 0.5, 0.7])]
    cover[np.where(ndwi > 0.3)] = 80
    cover[np.isnan(ndvi)] = 255
    return cover


def composite(red, nir, quality):
    ndvi = np.where(quality & 24, np.nan, (nir - red) / (nir + red))
    return np.nanmax(ndvi, axis=0), np.nanmean(ndvi, axis=0), np.isfinite(ndvi).sum(axis=0)


def sigma_clip(frames):
    kept = frames.copy()
    for _ in range(3):
        mean, spread = np.nanmean(kept, axis=0), np.nanstd(kept, axis=0)
        kept[np.abs(kept - mean) > 3 * spread] = np.nan
    return np.nanmean(kept, axis=0)


@dataclass
class Frame:
    data: np.ndarray
    variance: np.ndarray
    bad: np.ndarray


def calibrate(raw, bias, flat):
    if not isinstance(raw, np.ndarray):
        raise TypeError("raw must be an array")
    raw = np.asarray(raw, dtype=f4)
    bad = (raw >= 65000) | (flat < 0.5)
    response = flat / np.mean(flat)
    data = np.where(bad, np.nan, (raw - bias) * 1.5 / response)
    return Frame(data, (np.maximum(data, 0) + 25) / response**2, bad)


def scores(model, observed):
    valid = np.isfinite(observed) & (observed > 0)
    error = model - observed
    bias = np.where(valid, error, 0).sum() / valid.sum()
    return bias, np.sqrt(np.mean(error[valid] ** 2)), np.abs(error).max(where=valid, initial=0)


def attention(logits, allowed):
    logits = np.where(allowed, logits * 0.125, -np.inf)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def false_colour(heat, land):
    level = np.round(np.clip((heat - 250) / 60, 0, 1), 2)
    red, blue = np.where(level > 0.5, 1, 2 * level), np.where(level > 0.5, 2 - 2 * level, 1)
    image = (255 * np.stack([red, np.minimum(red, blue), blue], axis=-1)).astype(np.uint8)
    image[land] = (90, 70, 40)
    return image


def option_prices(spot, strike, years, is_call):
    root = 0.2 * np.sqrt(years)
    d = (np.log(spot / strike) + 0.05 * years) / root
    present = strike * np.exp(-0.03 * years)
    call = spot * ndtr(d) - present * ndtr(d - root)
    expired = np.maximum(np.where(is_call, spot - strike, strike - spot), 0)
    return np.where(years > 0, np.where(is_call, call, call - spot + present), expired)


class Lake:
    """Shallow water that wets and dries its bed. The time step differs on every call."""

    def __init__(self, side):
        y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
        self.bed = x * x + y * y + 0.02 * np.sin(40 * x) * np.cos(33 * y)
        self.depth = np.maximum(0.5 + 0.1 * x - self.bed, 0)
        self.u, self.v = np.zeros((side, side + 1)), np.zeros((side + 1, side))
        self.rate = 0.05

    def step(self):
        h, u, v = self.depth, self.u, self.v
        self.rate *= 0.9999
        level, wet = h + self.bed, h > 1e-3
        u[:, 1:-1] -= 9.81 * self.rate * (level[:, 1:] - level[:, :-1])
        v[1:-1] -= 9.81 * self.rate * (level[1:] - level[:-1])
        u[:, 1:-1][~(wet[:, 1:] | wet[:, :-1])] = 0
        v[1:-1][~(wet[1:] | wet[:-1])] = 0
        east, north = np.zeros(u.shape), np.zeros(v.shape)
        east[:, 1:-1] = u[:, 1:-1] * np.where(u[:, 1:-1] > 0, h[:, :-1], h[:, 1:])
        north[1:-1] = v[1:-1] * np.where(v[1:-1] > 0, h[:-1], h[1:])
        h -= self.rate * (east[:, 1:] - east[:, :-1] + north[1:] - north[:-1])
        h[h < 0] = 0


class Life:
    def __init__(self, cells):
        self.cells = cells

    @property
    def neighbours(self):
        rows = self.cells + np.roll(self.cells, 1, 0) + np.roll(self.cells, -1, 0)
        return rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - self.cells

    def step(self):
        count = self.neighbours
        self.cells = np.where(self.cells == 1, (count == 2) | (count == 3), count == 3).astype("u1")


def field(side, low, high, dtype="f4", seed=0, layers=()):
    rng = np.random.default_rng(seed)
    i, j = np.ogrid[:side, :side]
    smooth = 0.5 + 0.2 * np.sin(i / rng.uniform(15, 60)) + 0.2 * np.cos(j / rng.uniform(15, 60))
    return (low + (high - low) * (smooth + rng.uniform(-0.1, 0.1, (*layers, side, side)))).astype(
        dtype
    )


def _quality(side, layers=()):
    return (field(side, 0, 1, seed=9, layers=layers) > 0.7).astype("u2") * 8


def _with_gaps(values, fill=np.nan):
    return np.where(np.random.default_rng(1).random(values.shape) < 0.02, fill, values)


def _scene(side):
    bands = {
        name: field(side, 7000, 25000, "u2", seed)
        for seed, name in enumerate(("green", "red", "nir"))
    }
    return bands | {"quality": _quality(side)}


CASES = {
    "band_indices": lambda n: (band_indices, _scene(n)),
    "land_cover": lambda n: (
        land_cover,
        _with_gaps(field(n, -0.2, 0.9)),
        field(n, -0.5, 0.5, seed=2),
    ),
    "composite": lambda n: (
        composite,
        *(field(n // 4, 0, 1, seed=s, layers=[16]) for s in (1, 2)),
        _quality(n // 4, [16]),
    ),
    "sigma_clip": lambda n: (sigma_clip, _with_gaps(field(n // 4, 900, 1100, layers=[16]), 5000)),
    "calibrate": lambda n: (
        calibrate,
        field(n, 900, 3000, "u2"),
        field(n, 290, 310, seed=1),
        field(n, 0.4, 1.4, seed=2),
    ),
    "scores": lambda n: (scores, field(n, -1, 9, "f8"), _with_gaps(field(n, -1, 9, "f8", 1))),
    "attention": lambda n: (
        attention,
        field(n // 4, -40, 40, layers=[16]),
        np.tri(n // 4, dtype=bool),
    ),
    "false_colour": lambda n: (false_colour, field(n, 240, 320), field(n, 0, 1, seed=3) > 0.7),
    "option_prices": lambda n: (
        option_prices,
        field(n, 50, 150, "f8"),
        field(n, 50, 150, "f8", 1),
        field(n, -0.5, 2, "f8", 2).clip(0),
        field(n, 0, 1, seed=3) > 0.5,
    ),
    "lake": lambda n: (Lake.step, Lake(n)),
    "life": lambda n: (Life.step, Life(np.random.default_rng(0).integers(0, 2, (n, n), "u1"))),
}
