"""What a type checker knows of cuwhere. `make lint` runs `mypy --strict` here, which fails on an
`ignore` that silences nothing: each marks a mistake that must be caught."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import cuwhere

Floats = NDArray[np.float32]


@cuwhere.fuse
def capped(x: Floats, limit: float = 1.0) -> tuple[Floats, int]:
    out = x.copy()
    out[x > limit] = limit
    return out, out.size


@cuwhere.fuse(trace_once=True)
def doubled(x: Floats) -> Floats:
    return x + x


class Sensor:
    gain = 2.0

    @cuwhere.fuse
    def calibrated(self, counts: Floats, *, dark: float) -> Floats:
        return (counts - dark) * self.gain


def fused(x: Floats, sensor: Sensor) -> None:
    assert_type(capped(x, limit=2), tuple[Floats, int])
    assert_type(capped.explain(x), str)
    assert_type(doubled(x), Floats)
    assert_type(cuwhere.fuse(fill)(x > 0, x), Floats)
    assert_type(sensor.calibrated(x, dark=3), Floats)
    sensor.calibrated.check(x, dark=3)


def mistakes_with_fuse(x: Floats, sensor: Sensor) -> None:
    capped(x, "high")  # type: ignore[arg-type]
    capped.check(x, limt=2)  # type: ignore[call-arg]
    doubled()  # type: ignore[call-arg]
    sensor.calibrated(x)  # type: ignore[call-arg]
    sensor.calibrated.explain(x, dark="none")  # type: ignore[arg-type]


def fill(mask: NDArray[np.bool_], x: Floats) -> Floats:
    return cuwhere.where(mask, x, 0)


def leaky_relu(x: Floats) -> Floats:
    v = cuwhere.lazy(x)
    assert_type(v > 0, cuwhere.Expression)
    return assert_type(cuwhere.where(v > 0, v, 0.125 * v, out=x), Floats)


def classes(x: Floats, y: Floats) -> NDArray[np.uint8]:
    a, b = cuwhere.lazy(x, y)
    assert_type(-(abs(a - b).astype("f8") ** 2), cuwhere.Expression)
    return cuwhere.select([a < b, a > b], [1, 2], dtype=np.uint8)


def hits(x: Floats) -> Floats:
    rows, columns = cuwhere.where(cuwhere.compare(x, ">", 0))
    assert_type(rows, np.ndarray[tuple[int], np.dtype[np.intp]])
    return cuwhere.extract(columns > 0, x[rows, columns])


def prepared(mask: NDArray[np.bool_], x: Floats) -> Floats:
    with cuwhere.options(threads=2):
        assert_type(cuwhere.explain(mask, x, 0).backend, str)
        return cuwhere.prepare(mask, x, 0.0)(mask, cuwhere.wrap(x), 1.0)


def mistakes(m: NDArray[np.bool_], x: Floats) -> None:
    print(cuwhere.where(m, x, 0).shpae)  # type: ignore[attr-defined]
    print((cuwhere.lazy(x) + 1).shpae)  # type: ignore[attr-defined]
    cuwhere.where(m, x)  # type: ignore[call-overload]
    cuwhere.where(m, x, 0, order="Z")  # type: ignore[call-overload]
    cuwhere.where(m, out=x)  # type: ignore[call-overload]
    cuwhere.compare(x, "=>", 0)  # type: ignore[arg-type]
    cuwhere.prepare(m, x, 0, kernel="fast")  # type: ignore[arg-type]
    cuwhere.options(scheduler="omp")  # type: ignore[arg-type]
