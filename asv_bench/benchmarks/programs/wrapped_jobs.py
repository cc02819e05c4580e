"""Whole jobs as people write them, on xarray objects, pandas frames and masked arrays.

CASES maps a name to a function of the share of the full size, which returns the job and its
arguments.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

CASES = {}


def job(builder):
    def register(function):
        CASES[function.__name__] = lambda share: (function, *builder(share))
        return function

    return register


# xarray


def climate(share, ny=90, nx=180):
    days = int(365 * share)
    rng = np.random.default_rng(0)
    lat, lon = np.linspace(-89, 89, ny), np.linspace(0, 358, nx)
    shape, dims = (days, ny, nx), ("time", "lat", "lon")
    t = (300 - 40 * np.abs(lat)[:, None] / 90 + 5 * rng.standard_normal(shape, "f4")).astype("f4")
    rain = rng.exponential(3e-5, shape).astype("f4")
    rain[rng.random(shape, "f4") < 0.02] = np.nan
    variables = {
        "t2m": (dims, t, {"units": "K"}),
        "d2m": (dims, t - 8 * rng.random(shape, "f4")),
        "pr": (dims, rain),
        "u10": (dims, 5 * rng.standard_normal(shape, "f4")),
        "v10": (dims, 5 * rng.standard_normal(shape, "f4")),
        "land": (dims[1:], ndimage.gaussian_filter(rng.standard_normal((ny, nx)), 4) > 0),
    }
    time = pd.date_range("2001-01-01", periods=days)
    return (xr.Dataset(variables, {"time": time, "lat": lat, "lon": lon}),)


@job(climate)
def climate_indices(ds):
    t = ds.t2m - 273.15
    pr = (ds.pr * 86400).fillna(0)
    out = xr.Dataset()
    out["frost_days"] = (t < 0).sum("time")
    out["gdd"] = (t - 10).clip(min=0).sum("time")
    out["sdii"] = pr.where(pr >= 1).mean("time")
    out["snow"] = xr.where(t < 1, pr, 0).sum("time")
    out["max_wind"] = np.sqrt(ds.u10**2 + ds.v10**2).max("time")
    return out.where(ds.land)


@job(climate)
def apparent_temperature(ds):
    t, td = ds.t2m - 273.15, ds.d2m - 273.15
    e = 6.112 * np.exp(17.67 * td / (td + 243.5))
    es = 6.112 * np.exp(17.67 * t / (t + 243.5))
    rh = (100 * e / es).clip(0, 100)
    wind = np.sqrt(ds.u10**2 + ds.v10**2)
    at = t + 0.33 * e - 0.7 * wind - 4.0
    at = xr.where(rh > 90, at + 1, at)
    return ds.assign(rh=rh, at=at.where(ds.land))


@job(climate)
def quality_control(ds):
    v = ds[["t2m", "u10", "v10"]]
    z = (v - v.mean("time")) / v.std("time")
    return v.where(abs(z) < 3).fillna(v.mean("time"))


def scene(share):
    n = 16 * int(128 * share**0.5)
    rng, dims = np.random.default_rng(1), ("y", "x")
    bands = {b: (dims, rng.integers(0, 6000, (n, n), np.uint16)) for b in ("red", "nir", "blue")}
    bands["scl"] = dims, rng.integers(0, 12, (n // 16, n // 16), "u1").repeat(16, 0).repeat(16, 1)
    return (xr.Dataset(bands, {"y": np.arange(n) * -10.0, "x": np.arange(n) * 10.0}),)


@job(scene)
def enhanced_vegetation(ds):
    clear = ds.scl.isin([4, 5, 6, 7])
    refl = ds[["red", "nir", "blue"]].where(clear) / 10000
    evi = 2.5 * (refl.nir - refl.red) / (refl.nir + 6 * refl.red - 7.5 * refl.blue + 1)
    evi = evi.where((evi > -1) & (evi < 1))
    return evi, float(evi.mean())


# pandas


def loans(share):
    n = int(2_000_000 * share)
    rng = np.random.default_rng(2)
    income = rng.lognormal(11, 0.6, n)
    income[rng.random(n) < 0.05] = np.nan
    regions = np.array(["north", "south", "east", "west"])
    columns = {
        "income": income,
        "debt": rng.lognormal(9.5, 1, n),
        "age": rng.integers(18, 90, n),
        "score": rng.integers(300, 851, n),
        "rate": rng.uniform(0.02, 0.25, n),
        "late": rng.poisson(0.4, n),
        "region": pd.Series(regions[rng.integers(0, 4, n)], dtype="str"),
        "owner": rng.random(n) < 0.6,
    }
    return (pd.DataFrame(columns),)


@job(loans)
def loan_features(df):
    df["dti"] = np.where(df["income"] > 0, df["debt"] / df["income"], np.nan)
    df["senior"] = np.where(df["age"] >= 65, 1, 0)
    df["risky"] = np.where((df["score"] < 580) | ((df["dti"] > 0.4) & (df["late"] > 0)), 1, 0)
    df["apr"] = np.where(
        df["owner"], df["rate"] * 0.9, np.where(df["score"] > 700, df["rate"], df["rate"] * 1.2)
    )
    return df


@job(loans)
def loan_labels(df):
    conditions = [df.score >= 800, df.score >= 740, df.score >= 670, df.score >= 580]
    df["grade"] = np.select(conditions, ["excellent", "very good", "good", "fair"], default="poor")
    df["group"] = np.where(df.age >= 65, "senior", "adult")
    df["coastal"] = np.where(df.region == "east", df.rate, 0)
    return df


@job(loans)
def loan_cleaning(df):
    df = df.copy()
    df["income"] = df["income"].fillna(df["income"].mean()).clip(10_000, 300_000)
    df["debt"] = df["debt"].where(df["debt"] < 200_000, 200_000)
    df["rate"] = df["rate"].mask(df["late"] > 2, 0.3)
    df.loc[(df.age < 25) & (df.score < 600), "rate"] = 0.28
    df.loc[df.owner, "debt"] *= 0.8
    return df.assign(
        log_income=lambda d: np.log1p(d.income),
        z=lambda d: (d.debt - d.debt.mean()) / d.debt.std(),
        payment=lambda d: d.debt * d.rate / 12 / (1 - (1 + d.rate / 12) ** -60),
    )


def trips(share):
    n = int(2_000_000 * share)
    rng = np.random.default_rng(3)
    centres = {"lat1": 40.7, "lon1": -74, "lat2": 40.7, "lon2": -74}
    columns = {name: rng.normal(centre, 0.1, n) for name, centre in centres.items()}
    return (pd.DataFrame(columns | {"seconds": rng.integers(0, 4000, n)}),)


@job(trips)
def trip_speeds(df):
    lon1, lat1, lon2, lat2 = map(np.radians, [df.lon1, df.lat1, df.lon2, df.lat2])
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    df["km"] = 6371 * 2 * np.arcsin(np.sqrt(a))
    df["kmh"] = np.where(df.seconds > 0, df.km / df.seconds * 3600, 0)
    return df


# Masked arrays


def raster(share):
    """As rasterio's `read(masked=True)` gives it."""
    n = 8 * int(256 * share**0.5)
    rng = np.random.default_rng(5)
    red, nir = rng.integers(1, 6000, (2, n, n), np.uint16)
    smooth = ndimage.gaussian_filter(rng.standard_normal((n // 8, n // 8)), 3)
    nodata = smooth.repeat(8, 0).repeat(8, 1) > 0.08
    red[nodata] = nir[nodata] = 0
    return np.ma.masked_equal(red, 0), np.ma.masked_equal(nir, 0), rng.random((n, n)) < 0.1


@job(raster)
def masked_ndvi(red, nir, cloud):
    red, nir = red.astype("float32"), nir.astype("float32")
    ndvi = np.ma.masked_invalid((nir - red) / (nir + red))
    ndvi = np.ma.masked_where(cloud, ndvi)
    classes = np.ma.where(ndvi > 0.5, 2, np.ma.where(ndvi > 0.2, 1, 0))
    return ndvi.filled(-9999), classes.filled(255).astype("uint8"), ndvi.mean(), ndvi.std()


def ocean(share, ny=180, nx=360):
    """As netCDF4's `variable[:]` gives it."""
    months = max(int(60 * share), 2)
    rng = np.random.default_rng(6)
    sst = 288 + 8 * rng.standard_normal((months, ny, nx), "f4")
    land = ndimage.gaussian_filter(rng.standard_normal((ny, nx)), 6) > 0.02
    mask = np.broadcast_to(land, sst.shape).copy()
    return np.ma.array(sst, mask=mask, fill_value=1e20), np.linspace(-89.5, 89.5, ny)


@job(ocean)
def sea_anomaly(sst, lat):
    sst = np.ma.masked_outside(sst - 273.15, -2, 35)
    anom = sst - np.ma.mean(sst, axis=0)
    w = np.broadcast_to(np.cos(np.deg2rad(lat))[:, None], sst.shape)
    spread = np.ma.sqrt((anom**2).mean(axis=0))
    return np.ma.average(anom, axis=(1, 2), weights=w), spread.filled(np.nan)


def air(share):
    """netCDF4 gives a masked array even if nothing is masked."""
    t = 288 + 8 * np.random.default_rng(6).standard_normal(
        (max(int(60 * share), 2), 180, 360), "f4"
    )
    return np.ma.array(t), np.ma.array(t - 3)


@job(air)
def humidity(t, td):
    t, td = t - 273.15, td - 273.15
    rh = 100 * np.exp(17.625 * td / (243.04 + td)) / np.exp(17.625 * t / (243.04 + t))
    return np.where(rh > 100, 100, rh)


# Jobs that cannot gain


@job(loans)
def regional_trends(df):
    share = df.debt / df.groupby("region").debt.transform("mean")
    return share.rolling(50).mean()


@job(climate)
def monthly_anomalies(ds):
    by_month = ds.t2m.groupby("time.month")
    return (by_month - by_month.mean()).rolling(time=3).max()
