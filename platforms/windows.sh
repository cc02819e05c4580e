# Runs Python for Windows under Wine, with these arguments.
platform=windows
. "$(dirname "$0")/common.sh"
need wine "on Debian or Ubuntu for x86-64, apt install wine wine64"

# Wine's C runtime lacks functions that NumPy calls, so the one that comes with Python is used.
# Mono and Gecko are off, or Wine would offer to download them. Its debugger hangs on a crash.
export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
export WINEPREFIX="$home/wine" WINEDEBUG=-all

once interpreter win-64
once wheels "$home/python/Lib/site-packages" --platform win_amd64
trap 'wineserver --kill || true' EXIT
trap 'exit 1' INT TERM
once wine winecfg -v win10
# Python cannot start when Wine hands it a redirected file, so it gets pipes.
set -o pipefail
: | wine "$home/python/python.exe" "$@" 2>&1 | cat
