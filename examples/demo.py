"""The main job on real data: the Middlebury 2014 motorcycle pair, as scikit-image ships it.

Fills the holes of its disparity map and keys the photograph by depth, on a mosaic of 5 x 8
copies. Checks the bytes against NumPy, prints the times and saves one tile as demo.png.
"""

from __future__ import annotations

import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import skimage

import cuwhere
from cuwhere.__main__ import device_times, find_cupy


def milliseconds(function: Callable[..., Any], *operands: Any) -> float:
    return 1e3 * min(timeit.repeat(lambda: function(*operands), number=1, repeat=5))


def check(name: str, actual: Any, expected: np.ndarray) -> None:
    if actual.dtype != expected.dtype or actual.tobytes() != expected.tobytes():
        sys.exit(f"{name}: the result differs from NumPy's")


def run(name: str, cupy: Any, *operands: Any) -> np.ndarray:
    result, expected = cuwhere.where(*operands), np.where(*operands)
    check(name, result, expected)
    ours, theirs = milliseconds(cuwhere.where, *operands), milliseconds(np.where, *operands)
    print(f"{name}: {cuwhere.explain(*operands)}")
    print(f"  same bytes; cuwhere {ours:.1f} ms, np.where {theirs:.1f} ms, {theirs / ours:.1f}x")
    if cupy:
        on_device = tuple(cupy.asarray(o) if np.ndim(o) else o for o in operands)
        with cuwhere.install():
            check(name, np.where(*on_device), expected)
        print(f"  same bytes on the GPU; {device_times(cupy, on_device)}")
    return result


def main() -> None:
    cupy = find_cupy()
    photograph, _, disparity = skimage.data.stereo_motorcycle()
    height, width = disparity.shape
    photograph, disparity = np.tile(photograph, (8, 5, 1)), np.tile(disparity, (8, 5))

    known = np.isfinite(disparity)
    filled = run("fill the holes", cupy, known, disparity, 0.0)
    near = (filled > np.median(filled))[..., None]
    keyed = run("key the photograph", cupy, near, photograph, photograph // 5)

    grey = skimage.color.gray2rgb((filled[:height, :width] * (255 / filled.max())).astype(np.uint8))
    skimage.io.imsave("demo.png", np.hstack([grey, keyed[:height, :width]]))
    print("saved demo.png")


if __name__ == "__main__":
    main()
