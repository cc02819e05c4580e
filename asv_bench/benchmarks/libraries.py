"""cuwhere inside Dask and PyTorch, beside their own `where`."""

from __future__ import annotations

import numpy as np

import cuwhere

from .contenders import Call, check, require
from .workloads import HOST_SIZE, build

LIBRARIES = ["dask", "torch"]
IMPLEMENTATIONS = ["cuwhere", "its own"]


def inside(library: str, implementation: str) -> Call:
    ours = implementation == "cuwhere"
    if library == "dask":
        da, operands = require("dask.array"), build("dense_f32", 4 * HOST_SIZE)
        chunked = [da.from_array(a, HOST_SIZE // 2, name=False).persist() for a in operands]
        lazy = (cuwhere.where if ours else da.where)(*chunked)
        check(lazy.compute(), np.where(*operands))
        return lazy.persist  # `compute` would add a serial concatenation to both
    torch, operands = require("torch"), build("dense_f32")
    tensors = [torch.tensor(a) for a in operands]
    where = require("cuwhere.torch").where if ours else torch.where
    check(where(*tensors), np.where(*operands))
    return lambda: where(*tensors)


class Libraries:
    params, param_names = [LIBRARIES, IMPLEMENTATIONS], ["library", "implementation"]
    repeat, rounds, timeout = 7, 1, 300

    def setup(self, library: str, implementation: str) -> None:
        self.call = inside(library, implementation)

    def time_where(self, *_: object) -> None:
        self.call()
