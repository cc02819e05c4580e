"""Random loops over large arrays that log, keep and reuse values, and the memory that they take.

`python tests/helpers/long_loops.py FIRST COUNT [device]` runs a long hunt.
"""

import random
import re
import sys
import tracemalloc

import numpy as np
from backends import Device, Host
from fusing import assert_same
from sources import executed

import cuwhere
from cuwhere._run import forget

MIB = 1 << 20
SHAPE = 1024, 640  # 5 MiB of float64, so that the bound has no room for one more array
FORMULAS = [
    *("{0} * 0.9 + 0.1", "{0} - 0.1 * np.{costly}({1})", "np.where({0} > 0, {1}, -{0})"),
    *("np.maximum({0}, {1}) - 1", "({0} + {1}) / 2", "(np.roll({0}, 1, 0) + {1}) / 2"),
    *(
        "xp.cumsum({0}, 1) / 999",
        "{0} + xp.cumsum({1}, 0) / 999",
        "{0} + xp.asarray(frames[k % 2])",
    ),
    *(
        "{0} + rows @ columns",
        "{0} + xp.arange({0}.size).reshape({0}.shape) / 1e6",
        "{0}[::-1] + 1",
    ),
]
UPDATES = ["{0} = {2}", "{0} = {2}", "{0} -= 0.1 * ({2})", "{0}[...] = {2}"]
UPDATES += ["np.{costly}({0}, out={0})", "{0}[{1} > 0.5] *= 0.5", "{0}[1:] = ({2})[:-1]"]
LOGGED = ["{0}.max()", "{0}.max(axis=0)", "{0}.min(axis=1)", "({0} > {1}).sum()", "{0}[k].copy()"]
LOGGED += ["abs({2}).max()", "({2})[k] * 2", "{0}[::8, ::8] + 1", "{0}[{0} > 4]"]
KEPT = ["if k % 8 == 7: log.append({2})", "if k % 4 == 3: log.append({0} > 0)"]
KEPT += ["{0}, {1} = {1}, {0}", "if abs({0}).max() > 1e99: break"]


def runs_on_any_device(source):
    """A product needs cuBLAS, and a scan or a reduction by axis takes minutes to simulate."""
    return not re.search(r"@|cumsum|\.m(ax|in)\(\w", source)


def source_of(seed, on_host):
    pick = random.Random(seed).choice
    costly = "tanh" if on_host else "floor"  # which has no last bits to differ in

    def fitting(forms):
        return [form for form in forms if on_host or runs_on_any_device(form)]

    def line(forms):
        names = pick("xyz"), pick("xyz")
        formula = pick(fitting(FORMULAS)).format(*names, costly=costly)
        return pick(fitting(forms)).format(*names, formula, costly=costly)

    body = [line(UPDATES) for _ in range(pick([1, 1, 2, 3]))]
    body += [f"log.append({line(LOGGED)})" for _ in range(pick([0, 1, 1, 2]))]
    body += [line(KEPT) for _ in range(pick([0, 0, 1]))]
    start = pick(["y", "x * 0", "xp.zeros(x.shape)", "y.copy()"])
    lines = [f"log, z = [], {start}", f"for k in range({24 if on_host else 12}):"]
    lines += [*(f"    {line}" for line in body), "return log, z"]
    return "\n    ".join(["def loop(x, y, rows, columns, frames):", *lines])


def peak_of(backend, function, *arguments):
    """The result, and the most bytes that the call had allocated at once."""
    if backend.name != "cpu":
        return _device_peak(backend.xp.cuda, function, arguments)
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _device_peak(cuda, function, arguments):
    pool, used = cuda.MemoryPool(), [0]

    def allocate(size):
        pointer = pool.malloc(size)
        used.append(pool.used_bytes())
        return pointer

    with cuda.using_allocator(allocate):
        return function(*arguments), max(used)


def check_memory(backend, function, arguments, note=""):
    """The call that learns and the one that repeats must both give the plain call's answer, within
    the bound. `arguments` makes new ones each time."""
    expected, plain = peak_of(backend, function, *arguments())
    fused = cuwhere.fuse(function)
    with cuwhere.options(spare_memory=0):
        fused(*arguments())  # loading kernels takes memory of its own
        forget()
        for _ in range(2):
            actual, peak = peak_of(backend, fused, *arguments())
            assert peak <= 1.5 * plain + 4 * MIB, f"{peak / MIB:.1f}, {plain / MIB:.1f} MiB\n{note}"
    assert_same(actual, _on_host(expected, backend), backend, note)


def _on_host(value, backend):
    if isinstance(value, list | tuple):
        return type(value)(_on_host(item, backend) for item in value)
    return backend.get(value) if isinstance(value, backend.xp.ndarray) else value


def check_loop(seed, backend):
    source = source_of(seed, backend.name == "cpu")
    x, y, *frames = np.random.default_rng(seed).normal(size=(4, *SHAPE))
    small = x[:, :2], y[:2]

    def arguments():
        return *(backend.put(array.copy()) for array in (x, y, *small)), frames

    function = executed(source, {"np": np, "xp": backend.xp})["loop"]
    check_memory(backend, function, arguments, f"seed {seed}\n{source}")


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    place = Device(__import__("cupy")) if sys.argv[3:] else Host()
    for number in range(first, first + count):
        try:
            with cuwhere.options(min_size=0):
                check_loop(number, place)
        except AssertionError as failure:
            print(failure, flush=True)
