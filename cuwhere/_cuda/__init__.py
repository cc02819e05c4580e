"""The device back end. `geometry` and `source` need no CuPy; `launch` and `interop` do."""
