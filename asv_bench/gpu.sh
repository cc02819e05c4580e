#!/bin/sh
# Everything that needs a GPU, from a bare checkout: sh asv_bench/gpu.sh [step ...]
# It installs nothing. A step that fails, or lacks a tool, does not stop the others.
# The measuring steps rewrite their summary in performance.md after each row.
set -uf
results=
if [ -n "${RESULTS:-}" ]; then
    mkdir -p "$RESULTS" && results=$(cd "$RESULTS" && pwd) || exit 1
fi
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
# The first two say whether it is right and whether it is faster, within ten minutes.
steps="tests device device_applications device_reductions device_functions device_statements"
steps="$steps device_views device_indices launches caller_times memcheck racecheck memcheck_tests tuning"
export PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1

has() { $python -c "import $1" 2>/dev/null; }

# Interrupts a command after so many seconds, so that pytest still lists its failures.
within() {
    seconds=${STEP_SECONDS:-$1}
    shift
    timeout --foreground --signal INT --kill-after 10 "$seconds" "$@"
}

# A process for each core, since the tests spend their time compiling kernels.
tests() {
    jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)} worst=0 processes=
    for shard in $(seq "$jobs"); do
        eval "within 420 $python -m pytest -q -p no:cacheprovider -m 'gpu or hardware' \
            --shard $shard/$jobs ${PYTEST:-}" >"$scratch/shard$shard" 2>&1 &
        processes="$processes $!"
    done
    shard=0
    for process in $processes; do
        wait "$process"
        code=$? shard=$((shard + 1))
        cat "$scratch/shard$shard"
        # pytest's 5 means no tests, which a later shard may well have.
        [ $code = 0 ] || { [ $code = 5 ] && [ $shard != 1 ]; } || worst=$code
    done
    return $worst
}

measure() { within "$1" $python -m asv_bench ${results:+--docs "$results"} "$2"; }

# Sets `skipped` to the reason, if the step cannot run.
run() {
    case $1 in
    tests)
        has pytest || { skipped="pytest is absent"; return; }
        tests
        ;;
    memcheck | racecheck)
        command -v compute-sanitizer >/dev/null || { skipped="compute-sanitizer is absent"; return; }
        within 570 compute-sanitizer --tool "$1" --error-exitcode 1 $python -m asv_bench.exercise
        ;;
    memcheck_tests)
        command -v compute-sanitizer >/dev/null || { skipped="compute-sanitizer is absent"; return; }
        has pytest || { skipped="pytest is absent"; return; }
        chosen="EachReader or channels or random_bits or random_pack or coarse"
        within 570 compute-sanitizer --tool memcheck --error-exitcode 1 $python -m pytest -q \
            --no-pool -m "gpu and not slow" -k "$chosen or test_kernels.py or test_outputs.py"
        ;;
    device) measure 150 "$1" ;;
    *) measure 570 "$1" ;;
    esac
}

run_steps() {
    for step in ${*:-$steps}; do
        printf '\n== %s\n' "$step"
        skipped= start=$(date +%s)
        run "$step"
        case $? in
        0) outcome=${skipped:+skipped: $skipped} ;;
        124 | 137) outcome="OUT OF TIME" ;;
        *) outcome=FAILED ;;
        esac
        echo "$step: ${outcome:-done} ($(($(date +%s) - start)) s)" |
            tee -a "$scratch/summary" ${results:+"$results/summary.txt"}
    done
    printf '\n== summary\n'
    cat "$scratch/summary"
}

if ! $python -c "import cupy; cupy.cuda.runtime.getDeviceCount()" 2>/dev/null; then
    echo "$python has no CuPy, or sees no GPU. Name another, as in: make gpu PYTHON=.venv/bin/python" >&2
    exit 1
fi

scratch=$(mktemp -d) || exit 1
trap 'rm -r "$scratch"' EXIT
[ -z "$results" ] || [ -e "$results/performance.md" ] || cp docs/performance.md "$results"
run_steps "$@" 2>&1 | tee -a ${results:+"$results/log.txt"}
[ -s "$scratch/summary" ] && ! grep -qE ': (FAILED|OUT OF TIME)' "$scratch/summary"
