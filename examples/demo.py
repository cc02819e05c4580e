"""The main job on real data: the Middlebury 2014 motorcycle pair, as scikit-image ships it.

Turns its disparity map into depth, classes that by range and keys the photograph, on a mosaic of
5 x 8 copies. Each step is one statement, run on plain arrays and then on lazy ones. Checks the
bytes, prints the times and saves one tile as demo.png.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import skimage

import cuwhere
from cuwhere.__main__ import device_times, find_cupy, host_times

FOCAL_LENGTH, PRINCIPAL_OFFSET = 994.978, 31.086  # pixels
BASELINE = 0.193001  # metres
UNKNOWN, NEAR, MIDDLE, FAR = np.arange(4, dtype=np.uint8)
PALETTE = np.array([(0, 0, 0), (240, 140, 40), (60, 170, 120), (50, 80, 170)], np.uint8)

Statement = Callable[..., Any]


def to_depth(disparity: Any) -> Any:
    return np.where(
        np.isfinite(disparity), BASELINE * FOCAL_LENGTH / (disparity + PRINCIPAL_OFFSET), 0
    )


def class_by_range(depth: Any) -> Any:
    return np.select([depth == 0, depth < 2.8, depth < 4], [UNKNOWN, NEAR, MIDDLE], FAR)


def key_photograph(classes: Any, photograph: Any) -> Any:
    return np.where(classes == NEAR, photograph, photograph // 5)


def lazily(statement: Statement) -> Statement:
    return lambda *arrays: statement(*map(cuwhere.lazy, arrays))


def check(statement: Statement, actual: Any, expected: np.ndarray) -> None:
    if actual.dtype != expected.dtype or actual.tobytes() != expected.tobytes():
        sys.exit(f"{statement.__name__}: the result differs from NumPy's")


def run(statement: Statement, cupy: Any, *arrays: np.ndarray) -> np.ndarray:
    result, expected = lazily(statement)(*arrays), statement(*arrays)
    check(statement, result, expected)
    print(f"{statement.__name__:15} same bytes {host_times(arrays, lazily(statement), statement)}")
    if cupy:
        on_device = tuple(map(cupy.asarray, arrays))
        check(statement, lazily(statement)(*on_device), expected)
        print(f"{'  on the GPU':15} same bytes {device_times(on_device, lazily(statement))}")
    return result


def main() -> None:
    cupy = find_cupy()
    photograph, _, disparity = skimage.data.stereo_motorcycle()
    tile = np.s_[: disparity.shape[0], : disparity.shape[1]]
    photograph, disparity = np.tile(photograph, (8, 5, 1)), np.tile(disparity, (8, 5))

    depth = run(to_depth, cupy, disparity)
    classes = run(class_by_range, cupy, depth)
    keyed = run(key_photograph, cupy, classes[..., None], photograph)

    grey = skimage.color.gray2rgb((depth[tile] * (255 / depth.max())).astype(np.uint8))
    skimage.io.imsave("demo.png", np.hstack([grey, PALETTE[classes[tile]], keyed[tile]]))
    print("saved demo.png")


if __name__ == "__main__":
    main()
