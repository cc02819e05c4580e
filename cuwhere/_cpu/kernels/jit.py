"""Compiles one variant of a kernel to object code that needs nothing of Numba's to run.

A kernel is a function that returns its variant, all of whose arguments are int64.
"""

from __future__ import annotations

from collections.abc import Callable

import llvmlite.binding as llvm
import numba
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

OPTIONS = {"error_model": "numpy", "boundscheck": False, "no_rewrites": True, "_nrt": False}

helper = register_jitable(
    forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True, **OPTIONS
)


def c_function(function: Callable[..., None], **options: bool) -> CFunc:
    signature = numba.void(*[numba.int64] * function.__code__.co_argcount)
    # That switch is for debugging one's own functions, and kernels cannot run as Python.
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        return numba.cfunc(signature, **OPTIONS | options)(function)
    finally:
        numba.config.DISABLE_JIT = disabled


def object_code(function: Callable[..., None], symbol: str, machine: llvm.TargetMachine) -> bytes:
    """Numba's own C wrapper reports errors through its runtime, so it is replaced by one that
    calls what it wraps: `status function(result*, exception*, arguments...)`."""
    compiled = c_function(function)
    arguments = ", ".join(f"i64 %a{at}" for at in range(function.__code__.co_argcount))
    wrapper = f"""
    define void @{symbol}({arguments}) {{
      %unused = alloca [2 x ptr]
      %also = getelementptr ptr, ptr %unused, i64 1
      call i32 @"{compiled.native_name.removeprefix("cfunc.")}"(ptr %unused, ptr %also, {arguments})
      ret void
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
