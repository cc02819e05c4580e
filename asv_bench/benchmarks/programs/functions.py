"""Twelve functions in plain NumPy, written as users write them, which `fuse` must run unedited."""

import numpy as np


def srgb_to_linear(image):
    out = image.copy()
    bright = out > 0.04045
    out[bright] = ((out[bright] + 0.055) / 1.055) ** 2.4
    out[~bright] /= 12.92
    return out


def heat_index(t, rh):
    index = -42.379 + 2.049 * t + 10.143 * rh - 0.2248 * t * rh - 6.838e-3 * t * t
    index += -5.482e-2 * rh * rh + 1.229e-3 * t * t * rh + 8.528e-4 * t * rh * rh
    index -= 1.99e-6 * t * t * rh * rh
    dry = (rh < 13) & (t > 80) & (t < 112)
    index[dry] -= (13 - rh[dry]) / 4 * np.sqrt((17 - abs(t[dry] - 95)) / 17)
    humid = (rh > 85) & (t > 80) & (t < 87)
    index[humid] += (rh[humid] - 85) * (87 - t[humid]) / 50
    index[t < 80] = t[t < 80]
    return index


def rare_branch(x):
    out = np.zeros_like(x)
    tail = x > 1.645
    out[tail] = np.exp(np.log(x[tail]) ** 1.5)
    return out


def repair_in_place(x):
    x[np.isnan(x)] = 0
    x[x > 2] = 2
    x[x < -2] = -2


def tax(income, children):
    base = np.maximum(income - 2000.0 * children, 0)
    top = np.where(base < 9e4, 6e3 + 0.3 * (base - 4e4), 21e3 + 0.45 * (base - 9e4))
    due = np.where(base < 1e4, 0, np.where(base < 4e4, 0.2 * (base - 1e4), top))
    return due, income - due


def split_sunlight(total, zenith):
    height = np.cos(np.radians(zenith))
    clear = np.clip(total / (1361 * np.maximum(height, 0.065)), 0, 1)
    share = 0.9511 + clear * (-0.1604 + clear * (4.388 + clear * (-16.638 + clear * 12.336)))
    share = np.where(clear <= 0.22, 1 - 0.09 * clear, np.where(clear > 0.8, 0.165, share))
    diffuse = share * total
    night = zenith > 87
    direct = np.where(night, 0, (total - diffuse) / height)
    return {"direct": direct, "diffuse": np.where(night, total, diffuse), "clear": clear}


def vegetation(nir, red, quality):
    n, r = nir.astype("f4"), red.astype("f4")
    index = np.where((quality & 24) == 0, (n - r) / (n + r), np.nan)
    cover = np.zeros_like(quality, "u1")
    for code, least in enumerate((0, 0.2, 0.5), 1):
        cover[index > least] = code
    return index, cover, np.count_nonzero(np.isnan(index))


def hue(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    high = np.maximum(np.maximum(r, g), b)
    span = high - np.minimum(np.minimum(r, g), b)
    sector = np.where(high == r, g - b, np.where(high == g, 2 * span + b - r, 4 * span + r - g))
    angle = np.where(span > 0, 60 * sector / span, 0)
    return np.where(angle < 0, angle + 360, angle)


def minmod(q):
    step = q[1:] - q[:-1]
    a, b = step[:-1], step[1:]
    return np.where(a * b <= 0, 0, np.where(abs(a) < abs(b), a, b))


def upwind(q, u, v):
    c, u, v = q[1:-1, 1:-1], u[1:-1, 1:-1], v[1:-1, 1:-1]
    across = np.where(u > 0, c - q[1:-1, :-2], q[1:-1, 2:] - c)
    down = np.where(v > 0, c - q[:-2, 1:-1], q[2:, 1:-1] - c)
    new = q.copy()
    new[1:-1, 1:-1] -= 0.2 * (u * across + v * down)
    return new


def escape_time(re, im):
    a, b, count = np.zeros_like(re), np.zeros_like(re), np.zeros_like(re, "i4")
    for _ in range(20):
        inside = a * a + b * b <= 4
        a, b = np.where(inside, a * a - b * b + re, a), np.where(inside, 2 * a * b + im, b)
        count += inside
    return count


def cube_root(income):
    root, done = np.where(income > 1, np.sqrt(income), 1), np.zeros_like(income, bool)
    for _ in range(50):
        step = (root - income / (root * root)) / 3
        root -= np.where(done, 0, step)
        done |= abs(step) < 1e-6
        if done.all():
            break
    return root


FUNCTIONS = (
    srgb_to_linear,
    heat_index,
    rare_branch,
    repair_in_place,
    tax,
    split_sunlight,
    vegetation,
    hue,
    minmod,
    upwind,
    escape_time,
    cube_root,
)


def inputs(function, side):
    """The arguments of `function`, each of `side` by `side` items and the same at every call."""
    rng = np.random.default_rng(3)
    i, j = np.ogrid[:side, :side]

    def field(low, high, dtype="f4"):
        a, b = rng.uniform(15, 60, 2)
        smooth = 0.5 + 0.2 * np.sin(i / a) + 0.2 * np.cos(j / b)
        return (low + (high - low) * (smooth + rng.uniform(-0.1, 0.1, (side, side)))).astype(dtype)

    makers = {
        "image": lambda: field(0, 1) ** 3,
        "rgb": lambda: np.stack([field(0, 1) for _ in "rgb"], -1),
        "t": lambda: field(60, 115, "f8"),
        "rh": lambda: field(0, 100, "f8"),
        "x": lambda: np.where(
            rng.random((side, side)) < 0.02, np.nan, rng.normal(size=(side, side))
        ),
        "income": lambda: rng.lognormal(10.5, 0.8, side * side),
        "children": lambda: rng.integers(0, 4, side * side),
        "total": lambda: field(0, 900),
        "zenith": lambda: field(20, 110),
        "nir": lambda: field(1000, 5000, "u2"),
        "red": lambda: field(300, 3500, "u2"),
        "quality": lambda: (field(0, 1) > 0.7).astype("u2") * 8,
        "q": lambda: field(0, 1),
        "u": lambda: field(-1, 1),
        "v": lambda: field(-1, 1),
        "re": lambda: (j * 2.6 / side - 2 + 0 * i).astype("f4"),
        "im": lambda: (i * 2.6 / side - 1.3 + 0 * j).astype("f4"),
    }
    code = function.__code__
    return [makers[name]() for name in code.co_varnames[: code.co_argcount]]


CASES = {f.__name__: lambda side, f=f: (f, *inputs(f, side)) for f in FUNCTIONS}
