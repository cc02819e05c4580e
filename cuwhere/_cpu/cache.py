"""Machine code for the host kernels: compiled by Numba once, then loaded from disk without it.

Importing Numba takes several times as long as loading object code through llvmlite. A file's name
is a digest of all that its code depends on, and it starts with a digest of its name and contents.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import threading
from collections.abc import Hashable
from importlib.util import source_hash
from pathlib import Path

from . import system
from .loading import loading

DIGEST_BYTES = 8
_HERE = Path(__file__).parent


class _Linker:
    def __init__(self) -> None:
        import llvmlite
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple = llvm.get_process_triple()
        host = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        name = os.environ.get("NUMBA_CPU_NAME", host[0])
        features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else host[1])
        self.processor = name, features
        # Every 64-bit ARM has NEON, but LLVM cannot list the features on every system.
        self.features = features.split(",") + ["+neon"] * triple.startswith(("aarch64", "arm64"))
        target = llvm.Target.from_triple(triple)
        self._new_machine = lambda: target.create_target_machine(name, features, 3, jit=True)
        self.machine = self._new_machine()
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.machine)
        # Never freed: a daemon thread may be inside a kernel while Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.engine))
        self.object_file = llvm.ObjectFileRef.from_data

        sources = [_HERE / "records.py", *sorted((_HERE / "kernels").glob("*.py"))]
        # Each release of Numba needs its own release of llvmlite.
        facts = triple, host, name, features, llvmlite.__version__, object.__basicsize__
        self.identity = b"".join([repr(facts).encode(), *map(Path.read_bytes, sources)])
        self.identity = source_hash(self.identity)

    def compile(self, text: str, symbol: str) -> tuple[object, int]:
        """An engine that holds just this function, and the function's address."""
        import llvmlite.binding as llvm

        # A context never forgets a constant, and a machine that has compiled takes a megabyte.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            code = self.machine.emit_object(module)
        nothing = llvm.parse_assembly("")
        engine = llvm.create_mcjit_compiler(nothing, self._new_machine())
        engine.remove_module(nothing)
        engine.add_object_file(self.object_file(code))
        engine.finalize_object()
        return engine, engine.get_function_address(symbol)


linker = functools.cache(_Linker)


def directories() -> list[Path]:
    """Where Numba would keep them. All are read, and the first that can be is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "cuwhere")]
    return [_HERE / "__pycache__", Path(system.user_cache(), "cuwhere")]


_addresses: dict[tuple[Hashable, ...], int] = {}
_unsaved: list[str] = []


def kernel(name: str, *variant: Hashable) -> int:
    """The address of a C function: `variant` of "module.function" in `kernels`."""
    key = name, *variant
    if key not in _addresses:
        with loading():
            if key not in _addresses:
                _addresses[key] = _load(name, variant)
    return _addresses[key]


def _load(name: str, variant: tuple[Hashable, ...]) -> int:
    own = linker()
    digest = source_hash(own.identity + repr((name, variant)).encode()).hex()
    symbol = f"cuwhere_{name.replace('.', '_')}_{digest}"
    code = _read(symbol)
    if code is None:
        from .kernels.jit import object_code

        module, function = name.split(".")
        make = getattr(importlib.import_module(f".kernels.{module}", __package__), function)
        code = object_code(make(*variant), symbol, own.machine, own.processor)
        _write(symbol, code)
    own.engine.add_object_file(own.object_file(code))
    own.engine.finalize_object()
    return own.engine.get_function_address(symbol)


@functools.cache
def has_feature(name: str) -> bool:
    """Whether kernels are compiled for this feature of the processor, as LLVM names it."""
    with loading():
        return f"+{name}" in linker().features


def register_bytes() -> int:
    return 64 if has_feature("avx512bw") else 32 if has_feature("avx2") else 16


def unsaved() -> int:
    """How many kernels this process compiled and could write nowhere."""
    return len(_unsaved)


def _read(symbol: str) -> bytes | None:
    for directory in directories():
        with contextlib.suppress(OSError):
            contents = (directory / f"{symbol}.kernel").read_bytes()
            digest, code = contents[:DIGEST_BYTES], contents[DIGEST_BYTES:]
            if digest == source_hash(symbol.encode() + code):
                return code
    return None


def _write(symbol: str, code: bytes) -> None:
    for directory in directories():
        draft = directory / f"{symbol}.{os.getpid()}.{threading.get_ident()}"
        with contextlib.suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(source_hash(symbol.encode() + code) + code)
                draft.replace(directory / f"{symbol}.kernel")
                return
            finally:
                draft.unlink(missing_ok=True)
    if _read(symbol) is None:  # Windows cannot replace a file that another process is reading
        _unsaved.append(symbol)
