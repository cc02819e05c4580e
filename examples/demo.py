"""The main job on real data: the Middlebury 2014 motorcycle pair, as scikit-image ships it.

Two plain NumPy functions with masked assignment turn its disparity map into depth and dim the
photograph's background, on a mosaic of 5 x 8 copies. Each is run as it is and under `fuse`. The
demo prints the passes and the times, checks the bytes, and saves one tile as demo.png.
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


def measure_depth(disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(disparity)
    depth = np.zeros_like(disparity)
    depth[known] = BASELINE * FOCAL_LENGTH / (disparity[known] + PRINCIPAL_OFFSET)
    classes = np.full_like(depth, FAR, np.uint8)
    classes[depth < 4] = MIDDLE
    classes[depth < 2.8] = NEAR
    classes[~known] = UNKNOWN
    return depth, classes


def dim_background(photograph: np.ndarray, classes: np.ndarray) -> np.ndarray:
    dimmed = photograph.copy()
    dimmed[classes != NEAR] //= 5
    return dimmed


def bytes_of(result: Any) -> list[bytes]:
    return [array.tobytes() for array in (result if type(result) is tuple else [result])]


def run(function: Callable[..., Any], cupy: Any, *arrays: np.ndarray) -> Any:
    fused = cuwhere.fuse(function)
    print(f"\n{fused.explain(*arrays)}")
    fused.check(*arrays)
    print(f"  same bytes on the CPU {host_times(arrays, fused, function)}")
    result = fused(*arrays)
    if cupy:
        on_device = tuple(map(cupy.asarray, arrays))
        if bytes_of(fused(*on_device)) != bytes_of(result):
            sys.exit(f"{function.__name__}: the GPU's result differs from NumPy's")
        print(f"  same bytes on the GPU {device_times(on_device, fused, function)}")
    return result


def main() -> None:
    cupy = find_cupy()
    photograph, _, disparity = skimage.data.stereo_motorcycle()
    tile = np.s_[: disparity.shape[0], : disparity.shape[1]]
    photograph, disparity = np.tile(photograph, (8, 5, 1)), np.tile(disparity, (8, 5))

    depth, classes = run(measure_depth, cupy, disparity)
    dimmed = run(dim_background, cupy, photograph, classes)

    grey = skimage.color.gray2rgb((depth[tile] * (255 / depth.max())).astype(np.uint8))
    skimage.io.imsave("demo.png", np.hstack([grey, PALETTE[classes[tile]], dimmed[tile]]))
    print("\nsaved demo.png")


if __name__ == "__main__":
    main()
