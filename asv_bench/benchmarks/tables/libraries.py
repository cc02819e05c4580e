"""cuwhere inside Dask and PyTorch, beside their own `where`."""

from __future__ import annotations

import numpy as np

import cuwhere

from ..harness.contenders import Call, check, load_kernels, require
from ..harness.table import Figures, Table
from ..harness.timing import race
from ..harness.workloads import HOST_SIZE, build


def _inside(library: str, implementation: str) -> Call:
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


def _measure(library: str) -> Figures:
    load_kernels()
    return race({name: _inside(library, name) for name in TABLE.contenders})


TABLE = Table("library", ["dask", "torch"], ["cuwhere", "its own where"], _measure)
