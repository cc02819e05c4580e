#!/bin/sh
# Everything that needs a GPU, from a bare checkout: sh asv_bench/gpu.sh [step ...]
# It installs nothing. A step that fails, or lacks a tool, does not stop the others.
# The measuring steps rewrite their part of docs/performance.md after each row.
set -u
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
steps="device_applications device_reductions device_functions device device_statements"
steps="$steps device_views device_indices launches tests memcheck racecheck memcheck_tests tuning"

has() { $python -c "import $1" 2>/dev/null; }

limited() {
    if command -v timeout >/dev/null; then
        timeout --kill-after 10 "${STEP_SECONDS:-570}" "$@"
    else
        "$@"
    fi
}

# Sets `skipped` to the reason, if the step cannot run.
run() {
    case $1 in
    tests)
        has pytest || { skipped="pytest is absent"; return; }
        workers=$(has xdist && echo "-n auto --maxprocesses 8")
        limited $python -m pytest -q $workers -m "gpu or hardware"
        ;;
    memcheck | racecheck)
        command -v compute-sanitizer >/dev/null || { skipped="compute-sanitizer is absent"; return; }
        limited compute-sanitizer --tool "$1" --error-exitcode 1 $python -m asv_bench.exercise
        ;;
    memcheck_tests)
        command -v compute-sanitizer >/dev/null || { skipped="compute-sanitizer is absent"; return; }
        has pytest || { skipped="pytest is absent"; return; }
        chosen="EachReader or channels or random_bits or random_pack or coarse"
        limited compute-sanitizer --tool memcheck --error-exitcode 1 $python -m pytest -q --no-pool \
            -m "gpu and not slow" -k "$chosen or test_kernels.py or test_outputs.py"
        ;;
    *)
        limited $python -m asv_bench "$1"
        ;;
    esac
}

if ! $python -c "import cupy; cupy.cuda.runtime.getDeviceCount()" 2>/dev/null; then
    echo "$python has no CuPy, or sees no GPU. Name another, as in: make gpu PYTHON=.venv/bin/python" >&2
    exit 1
fi

summary= status=0
for step in ${*:-$steps}; do
    printf '\n== %s\n' "$step"
    skipped= start=$(date +%s)
    run "$step"
    case $? in
    0) outcome=${skipped:+skipped: $skipped} ;;
    124 | 137) outcome="OUT OF TIME" status=1 ;;
    *) outcome=FAILED status=1 ;;
    esac
    line="$step: ${outcome:-done} ($(($(date +%s) - start)) s)"
    echo "$line"
    summary="$summary$line\n"
done
printf '\n== summary\n%b' "$summary"
exit $status
