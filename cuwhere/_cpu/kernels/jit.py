"""Compiles one variant of a kernel to object code that needs nothing of Numba's to run.

A kernel is a function that returns its variant, all of whose arguments are int64. So is its
result, if it is annotated to return `int`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping

import llvmlite.binding as llvm
import numba
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

OPTIONS = {"error_model": "numpy", "boundscheck": False, "no_rewrites": True, "_nrt": False}
# Numba's defaults. The switches are for a user's own functions; every process shares a kernel.
CONFIG = {
    "OPT": numba.config._OptLevel(3),
    "LOOP_VECTORIZE": 1,
    "SLP_VECTORIZE": 0,
    "LLVM_REFPRUNE_PASS": 1,
    "LLVM_REFPRUNE_FLAGS": "all",
    "BOUNDSCHECK": None,
    "DEBUGINFO_DEFAULT": 0,
    "EXTEND_VARIABLE_LIFETIMES": 0,
    "DEBUG_JIT": 0,
    "DISABLE_JIT": 0,
}

helper = register_jitable(
    forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True, **OPTIONS
)


@contextlib.contextmanager
def _overriding(owner: object, attributes: Mapping[str, object]) -> Iterator[None]:
    """Under Numba's lock, so that no other thread compiles with them."""
    with global_compiler_lock:
        # Either would otherwise happen inside: one undoing our values, the other keeping them.
        numba.config.reload_config()
        cpu_target.target_context.refresh()
        before = {name: getattr(owner, name) for name in attributes}
        try:
            vars(owner).update(attributes)
            yield
        finally:
            vars(owner).update(before)


def _returns_int(function: Callable[..., int | None]) -> bool:
    return function.__annotations__.get("return") == "int"


def c_function(function: Callable[..., int | None], **options: bool) -> CFunc:
    result = numba.int64 if _returns_int(function) else numba.void
    signature = result(*[numba.int64] * function.__code__.co_argcount)
    with _overriding(numba.config, CONFIG):
        return numba.cfunc(signature, **OPTIONS | options)(function)


@functools.cache
def _code_generator(name: str, features: str) -> JITCPUCodegen:
    """Numba's own keeps the processor and the level of optimisation that it was made with."""
    with _overriding(numba.config, CONFIG | {"CPU_NAME": name, "CPU_FEATURES": features}):
        return JITCPUCodegen("cuwhere")


def object_code(
    function: Callable[..., int | None],
    symbol: str,
    machine: llvm.TargetMachine,
    processor: tuple[str, str],
) -> bytes:
    """Numba's own C wrapper reports errors through its runtime, so it is replaced by one that
    calls what it wraps: `status function(result*, exception*, arguments...)`."""
    with _overriding(cpu_target.target_context, {"_internal_codegen": _code_generator(*processor)}):
        compiled = c_function(function)
    arguments = ", ".join(f"i64 %a{at}" for at in range(function.__code__.co_argcount))
    kind, returned = ("i64", "%value") if _returns_int(function) else ("void", "")
    wrapper = f"""
    define {kind} @{symbol}({arguments}) {{
      %result = alloca [2 x ptr]
      %also = getelementptr ptr, ptr %result, i64 1
      call i32 @"{compiled.native_name.removeprefix("cfunc.")}"(ptr %result, ptr %also, {arguments})
      %value = load i64, ptr %result
      ret {kind} {returned}
    }}"""
    module = llvm.parse_assembly(compiled.inspect_llvm() + wrapper)
    for value in (*module.functions, *module.global_variables):
        if value.name != symbol and not value.is_declaration:
            value.linkage = "internal"  # Numba's names repeat from process to process
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and not value.name.startswith(("llvm.", "mem")):
            raise RuntimeError(f"{symbol} needs {value.name}, which only Numba provides")
    return machine.emit_object(module)
