"""The CuPy that the device back end needs."""

from types import ModuleType

LEAST_CUPY = 14


def checked_cupy() -> ModuleType:
    import cupy

    if int(cupy.__version__.partition(".")[0]) < LEAST_CUPY:
        raise ImportError(
            f"cuwhere needs CuPy {LEAST_CUPY} or later for device arrays, but found "
            f"{cupy.__version__}: install cuwhere with its extra [cuda12] or [cuda13]"
        )
    return cupy
