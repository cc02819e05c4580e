# Runs Python for 64-bit ARM Linux under QEMU, with these arguments.
platform=arm
. "$(dirname "$0")/common.sh"
need qemu-aarch64 "on Debian or Ubuntu, apt install qemu-user"

export CONDA_OVERRIDE_GLIBC=2.28
once interpreter linux-aarch64 sysroot_linux-aarch64=2.28 libstdcxx
once wheels "$home/python/lib/python3.11/site-packages" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64

export QEMU_LD_PREFIX="$home/python/aarch64-conda-linux-gnu/sysroot"
export QEMU_CPU="${QEMU_CPU:-neoverse-n1}"

# Tests start sys.executable, which the host can run only if it is a script that starts QEMU.
cat >"$home/python/bin/emulated" <<'END'
#!/bin/sh
exec qemu-aarch64 -0 "$0" "${0%/*}/python3.11" "$@"
END
chmod +x "$home/python/bin/emulated"
exec "$home/python/bin/emulated" "$@"
