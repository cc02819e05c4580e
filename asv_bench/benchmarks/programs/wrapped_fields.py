"""Whole jobs on wrapped arrays from other fields, written before `fuse` was tuned for wrappers.

CASES maps a name to a function of the share of the full size, which returns the job and its
arguments.
"""

import numpy as np
import pandas as pd
import xarray as xr


def order_margins(orders):
    """Retail."""
    gross = orders["price"] * orders["quantity"]
    discount = np.select([gross > 500, gross > 100], [0.1, 0.05], 0.0)
    net = gross * (1 - discount) - orders["coupon"].fillna(0)
    orders["margin"] = ((net - orders["cost"] * orders["quantity"]) / net).clip(-1, 1).round(3)
    orders["band"] = np.where(net > 300, "large", np.where(net > 50, "medium", "small"))
    return orders, net.sum(), (orders["margin"] < 0).mean()


def _orders(share):
    rng, n = np.random.default_rng(11), int(1_500_000 * share)
    price = rng.lognormal(3, 1, n)
    columns = {
        "price": price,
        "cost": price * rng.uniform(0.4, 1.05, n),
        "quantity": rng.integers(1, 9, n),
        "coupon": np.where(rng.random(n) < 0.1, 5.0, np.nan),
    }
    return order_margins, pd.DataFrame(columns)


def patient_scores(visits):
    """Medicine: body mass, mean arterial pressure and an early warning score."""
    bmi = visits.weight / (visits.height * visits.height)
    pressure = visits.diastolic + (visits.systolic - visits.diastolic) / 3
    score = (
        (~visits.pulse.between(51, 90)).astype(int)
        + np.where(visits.systolic <= 90, 3, np.where(visits.systolic <= 100, 2, 0))
        + (visits.oxygen < 94) * 2
    )
    standard = (bmi - bmi.mean()) / bmi.std()
    return visits.assign(pressure=pressure, score=score, bmi=standard.mask(standard.abs() > 4))


def _visits(share):
    rng, n = np.random.default_rng(12), int(800_000 * share)
    normal = {"weight": (78, 15), "height": (1.7, 0.1), "systolic": (122, 16)}
    normal |= {"diastolic": (78, 10), "pulse": (74, 13), "oxygen": (97, 2)}
    columns = {name: rng.normal(*form, n) for name, form in normal.items()}
    return patient_scores, pd.DataFrame(columns, pd.date_range("2020", periods=n, freq="min"))


def turbine_yield(weather, hub=100.0):
    """Wind energy."""
    speed = np.hypot(weather.u, weather.v) * (hub / 10) ** 0.14
    density = weather.pressure / (287.05 * weather.temperature)
    power = (0.5 * density * 7854 * 0.42 * speed * speed * speed).clip(max=3e6)
    power = power.where((speed > 3) & (speed < 25), 0)
    return xr.Dataset({"capacity": power.mean("time") / 3e6, "calm": (speed <= 3).sum("time")})


def _weather(share):
    rng, shape = np.random.default_rng(13), (max(int(744 * share), 8), 70, 90)
    normal = {"u": (3, 5), "v": (0, 5), "pressure": (1e5, 900), "temperature": (283, 7)}
    fields = {
        name: (("time", "y", "x"), rng.normal(*form, shape).astype("f4"))
        for name, form in normal.items()
    }
    return turbine_yield, xr.Dataset(fields, {"time": np.arange(shape[0])})


def calcium_response(movie, dark):
    """Neuroscience: the change of fluorescence over its baseline."""
    signal = movie.astype("float32") - dark
    baseline = signal.isel(frame=slice(0, 20)).mean("frame")
    change = ((signal - baseline) / baseline).where(baseline > 50)
    return change.max("frame"), (change > 2 * change.std("frame")).sum("frame")


def _movie(share):
    rng, side = np.random.default_rng(14), max(int(256 * share**0.5), 32)
    movie = xr.DataArray(rng.poisson(300, (120, side, side)).astype("u2"), dims=("frame", "y", "x"))
    return calcium_response, movie, xr.DataArray(rng.normal(90, 3, (side, side)), dims=("y", "x"))


def radar_rain(reflectivity, correlation):
    """Weather radar: the rate of rain by Marshall and Palmer's law."""
    echo = np.ma.masked_where(correlation < 0.85, np.ma.masked_less(reflectivity, 5))
    rate = (10 ** (echo / 10) / 200) ** 0.625
    return np.ma.where(rate > 150, 150, rate).filled(0), rate.count(), rate.max()


def _sweeps(share):
    rng, shape = np.random.default_rng(15), (max(int(2880 * share), 40), 1000)
    reflectivity = rng.normal(20, 14, shape).astype("f4")
    blocked = (rng.random((shape[0], 50)) < 0.2).repeat(20, 1)
    echoes = np.ma.array(reflectivity, mask=blocked, fill_value=-9999)
    return radar_rain, echoes, rng.uniform(0.8, 1, shape).astype("f4")


def stacked_sky(frames, bias, flat):
    """Astronomy: calibration, and a mean without outliers."""
    frames = (np.ma.masked_greater(frames, 60_000) - bias) / flat
    deviation = abs(frames - frames.mean(axis=0))
    kept = np.ma.masked_where(deviation > 2.5 * frames.std(axis=0), frames)
    return kept.mean(axis=0), kept.count(axis=0)


def _exposures(share):
    rng, side = np.random.default_rng(16), max(int(512 * share**0.5), 64)
    frames = rng.normal(1200, 35, (14, side, side)).astype("f4")
    frames[rng.random(frames.shape) < 0.001] = 65_535
    bias, flat = (rng.normal(*form, (side, side)).astype("f4") for form in ((200, 4), (1, 0.03)))
    return stacked_sky, frames, bias, flat


CASES = {
    "order_margins": _orders,
    "patient_scores": _visits,
    "turbine_yield": _weather,
    "calcium_response": _movie,
    "radar_rain": _sweeps,
    "stacked_sky": _exposures,
}
