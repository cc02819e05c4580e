#!/bin/sh
# Everything that needs a GPU, from a bare checkout: sh asv_bench/gpu.sh [step ...]
# Steps: tests, sanitizer, measure. The last rewrites the GPU sections of docs/performance.md.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

for step in ${*:-tests sanitizer measure}; do
    case $step in
    tests)
        $python -m pytest -q -n auto --maxprocesses 8 -m "gpu or hardware"
        ;;
    sanitizer)
        # CuPy's pool would hide an overrun inside one of its blocks.
        compute-sanitizer --tool memcheck --error-exitcode 1 $python -m pytest -q --no-pool \
            -m "gpu and not slow" -k "EachReader or channels or random_bits or random_pack or coarse"
        compute-sanitizer --tool racecheck --error-exitcode 1 $python -m pytest -q \
            -m gpu -k test_transposed
        ;;
    measure)
        $python -m asv_bench tuning launches device
        ;;
    *)
        echo "no step $step" >&2
        exit 2
        ;;
    esac
done
