"""Kernels are cached for every process, so no switch of Numba's may shape them."""

import llvmlite.binding as llvm
import pytest
from processes import run

from cuwhere._cpu.cache import DIGEST_BYTES

COMPILE = """
import numba
from numba.core.registry import cpu_target

def switches():
    return {name: value for name, value in vars(numba.config).items() if name.isupper()}

before, generator = switches(), cpu_target.target_context.codegen()
check("i2")
assert switches() == before and cpu_target.target_context.codegen() is generator
assert numba.njit(lambda n: np.ones(max(n, 1)).sum())(3) == 3
"""

SWITCHES = {
    "OPT": 0,
    "LOOP_VECTORIZE": 0,
    "SLP_VECTORIZE": 1,
    "DEBUGINFO": 1,
    "EXTEND_VARIABLE_LIFETIMES": 1,
    "BOUNDSCHECK": 1,
    "ENABLE_AVX": 0,
    "LLVM_REFPRUNE_PASS": 0,
    "DEBUG_JIT": 1,
}
IN_CODE = """
import numba
numba.config.OPT = type(numba.config.OPT)(0)
numba.config.LOOP_VECTORIZE, numba.config.DEBUGINFO_DEFAULT = 0, 1
"""
IN_A_FILE = """
import pathlib
os.chdir(os.environ["NUMBA_CACHE_DIR"])
pathlib.Path(".numba_config.yaml").write_text("opt: '1'\\nloop_vectorize: 0\\ncpu_name: generic")
"""


def machine_code(directory, first="", **switches):
    environment = {f"NUMBA_{name}": value for name, value in switches.items()}
    run(first + COMPILE, NUMBA_CACHE_DIR=directory, **environment)
    code = {}
    for path in directory.glob("cuwhere/*.kernel"):
        file = llvm.ObjectFileRef.from_data(path.read_bytes()[DIGEST_BYTES:])
        code[path.name] = [section.data() for section in file.sections() if section.is_text()]
    assert code
    return code


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return machine_code(tmp_path_factory.mktemp("usual"))


def test_switches_in_the_environment(usual, tmp_path):
    assert machine_code(tmp_path, **SWITCHES) == usual


def test_switches_in_code(usual, tmp_path):
    assert machine_code(tmp_path, IN_CODE, OPT="max") == usual


def test_switches_in_a_file(usual, tmp_path):
    pytest.importorskip("yaml")
    assert machine_code(tmp_path, IN_A_FILE) == usual
