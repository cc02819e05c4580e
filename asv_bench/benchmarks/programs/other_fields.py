"""Five more programs, from other fields. They show what `fuse` gains with next to no tuning.

`CASES[name](side)` gives a function and its arguments, of about side * side items each.
"""

import numpy as np


def ct_window(stored, header):
    """Radiology: a CT slice as a picture, and the share and density of its fat."""
    units = stored.astype(np.float32) * header["slope"] + header["intercept"]
    units[stored == header["padding"]] = -1000
    low = header["centre"] - header["width"] / 2
    picture = np.uint8(np.clip((units - low) / header["width"], 0, 1) * 255)
    body = units > -500
    fat = body & (units >= -190) & (units <= -30)
    return picture, fat.sum() / body.sum(), units[fat].mean()


def decibels(amplitude):
    return 20 * np.log10(np.maximum(np.abs(amplitude), 1e-6))


def master_audio(samples, threshold=-18.0, ratio=4.0):
    """Audio: compress a stereo track, normalize it and fade it in."""
    signal = samples / 32768
    signal -= signal.mean(axis=0)
    excess = decibels(signal).max(axis=1) - threshold
    gain = np.where(excess > 0, -excess * (1 - 1 / ratio), 0)
    signal *= (10 ** (gain / 20))[:, np.newaxis]
    signal *= 0.98 / np.abs(signal).max()
    fade = len(signal) // 100
    signal[:fade] *= np.linspace(0, 1, fade)[:, np.newaxis]
    return np.round(signal * 32767).astype(np.int16)


def dimuon_spectrum(events):
    """Particle physics: the masses of good pairs of muons, as a histogram."""
    first, second = events["first"], events["second"]
    good = first["charge"] != second["charge"]
    for muon in (first, second):
        good &= (muon["pt"] > 20) & (np.abs(muon["eta"]) < 2.4)
    opening = np.cosh(first["eta"] - second["eta"]) - np.cos(first["phi"] - second["phi"])
    mass = np.sqrt(2 * first["pt"] * second["pt"] * opening)
    return np.histogram(mass[good], bins=60, range=(60, 120))[0]


class Adam:
    """Machine learning: an optimizer with weight decay, which clips its gradients."""

    def __init__(self, weights):
        self.weights, self.steps = weights, 0
        self.mean = {name: np.zeros_like(w) for name, w in weights.items()}
        self.square = {name: np.zeros_like(w) for name, w in weights.items()}

    def update(self, gradients, rate=1e-3):
        self.steps += 1
        norm = np.sqrt(sum(np.sum(g**2) for g in gradients.values()))
        scale = min(1.0, 5.0 / (norm + 1e-6))
        for name, weight in self.weights.items():
            gradient = gradients[name] * scale
            self.mean[name] = 0.9 * self.mean[name] + 0.1 * gradient
            self.square[name] = 0.999 * self.square[name] + 0.001 * gradient**2
            mean = self.mean[name] / (1 - 0.9**self.steps)
            square = self.square[name] / (1 - 0.999**self.steps)
            weight -= rate * (mean / (np.sqrt(square) + 1e-8) + 0.01 * weight)


SUSCEPTIBLE, INFECTED, RECOVERED = range(3)


class Epidemic:
    """Epidemiology: a day in a population whose immunity wanes."""

    def __init__(self, people):
        self.rng = np.random.default_rng(0)
        self.age = self.rng.integers(0, 90, people)
        self.state = self.rng.choice(3, people, p=[0.6, 0.1, 0.3])
        self.days = self.rng.integers(0, 8, people)

    def day(self):
        infected = self.state == INFECTED
        risk = 1 - np.exp(-0.3 * infected.mean() * np.where(self.age < 20, 1.5, 1.0))
        caught = (self.state == SUSCEPTIBLE) & (self.rng.random(len(risk)) < risk)
        healed = infected & (self.days > 5 + self.age // 20)
        waned = (self.state == RECOVERED) & (self.days > 30)
        self.state[caught] = INFECTED
        self.state[healed] = RECOVERED
        self.state[waned] = SUSCEPTIBLE
        self.days += 1
        self.days[caught | healed | waned] = 0
        return np.bincount(self.state, minlength=3)


def _slice(side):
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    radius, noise = np.hypot(x, y), np.random.default_rng(0).normal(0, 30, (side, side))
    tissue = np.select([radius < 0.15, radius < 0.6, radius < 0.8], [1700, 1060, 920], 100)
    header = {"slope": 1.0, "intercept": -1024.0, "padding": -2000, "centre": 40, "width": 400}
    return np.where(radius < 1, tissue + noise, -2000).astype(np.int16), header


def _track(side):
    swell = 1.1 + np.sin(np.arange(side * side // 2) / 5000)[:, None]
    return (swell * np.random.default_rng(0).normal(0, 2500, (len(swell), 2))).astype(np.int16)


def _muons(count, seed):
    rng = np.random.default_rng(seed)
    return {
        "pt": 5 + 30 * rng.standard_exponential(count, np.float32),
        "eta": 1.5 * rng.standard_normal(count, np.float32),
        "phi": 6.28 * rng.random(count, np.float32) - 3.14,
        "charge": 2 * rng.integers(0, 2, count, np.int8) - 1,
    }


def _layers(side, seed):
    rng, half = np.random.default_rng(seed), side // 2
    shapes = {"hidden": (side, half), "bias": half, "output": (half, side)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


CASES = {
    "ct_window": lambda n: (ct_window, *_slice(n)),
    "master_audio": lambda n: (master_audio, _track(n)),
    "dimuon_spectrum": lambda n: (
        dimuon_spectrum,
        {"first": _muons(n * n, 0), "second": _muons(n * n, 1)},
    ),
    "adam": lambda n: (Adam.update, Adam(_layers(n, 0)), _layers(n, 1)),
    "epidemic": lambda n: (Epidemic.day, Epidemic(n * n)),
}
