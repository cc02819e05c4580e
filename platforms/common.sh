# Shared by the scripts beside it, which set `platform` first. Downloads stay in .platforms/.
set -eu
cd "$(dirname "$0")/.."
home=$PWD/.platforms/$platform
PYTHON=${PYTHON:-python3}

need() { # program, where to get it
    command -v "$1" >/dev/null || { echo "$1 is missing: $2" >&2; exit 1; }
}

# Steps that were interrupted start again, and finished ones are skipped.
once() { # a function, its arguments
    [ ! -e "$home/$1.done" ] || return 0
    mkdir -p "$home"
    "$@"
    touch "$home/$1.done"
}

interpreter() { # conda's name for the platform, packages besides Python
    need micromamba "it fetches Python for $1; see https://mamba.readthedocs.io"
    rm -rf "$home/python"
    micromamba create --quiet --yes --root-prefix "$home/mamba" --prefix "$home/python" \
        --no-pyc --override-channels --channel conda-forge --platform "$@" python=3.11
}

# The wheels that a user of that platform would get. pytest needs colorama on Windows.
wheels() { # site-packages, pip's --platform options
    "$PYTHON" -m pip install --quiet --upgrade --only-binary :all: --python-version 3.11 \
        --target "$@" numpy numba ml_dtypes pytest colorama
}
