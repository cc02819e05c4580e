# Runs another version of Python and NumPy on this platform. The first three arguments are a name
# for it, conda's package of Python, and pip's requirement for NumPy. The rest are Python's.
platform=$1 python=$2 numpy=$3
shift 3
. "$(dirname "$0")/common.sh"

native_interpreter() {
    need micromamba "it fetches $python; see https://mamba.readthedocs.io"
    rm -rf "$home/python"
    micromamba create --quiet --yes --root-prefix "$home/mamba" --prefix "$home/python" \
        --no-pyc --override-channels --channel conda-forge "$python" pip
}

native_wheels() {
    "$home/python/bin/python" -m pip install --quiet --only-binary :all: \
        "$numpy" numba ml_dtypes pytest cloudpickle xarray
}

once native_interpreter
once native_wheels
PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 exec "$home/python/bin/python" "$@"
