#!/usr/bin/env bash
# wheel.sh DEPS FOLDER: builds the sdist and, from it, the manylinux wheel.
#
# The compiler is this machine's. The C library, Python's headers and libffi are conda-forge's, for
# glibc 2.17. auditwheel checks that, and puts libffi in the wheel.
set -euo pipefail

sdk=$1/sdk/bin
old=$1/manylinux
sysroot=$old/$(uname -m)-conda-linux-gnu/sysroot
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# With --sysroot alone, Debian's gcc would still link this machine's C library.
export CFLAGS="--sysroot=$sysroot -B$sysroot/usr/lib64 -Werror=implicit-function-declaration"
export LDFLAGS="-L$sysroot/lib64 -L$sysroot/usr/lib64"
"$sdk/python" -m build --no-isolation --outdir "$work" "$(dirname "$0")/../.." \
    -Ccmake.define.Python_INCLUDE_DIR="$old/include/python3.11" \
    -Ccmake.define.TENSORSPAN_LIBFFI_INCLUDE_DIR="$old/include" \
    -Ccmake.define.TENSORSPAN_LIBFFI_LIBRARY="$old/lib/libffi.so"

PATH=$sdk:$PATH auditwheel repair --plat "manylinux_2_17_$(uname -m)" --only-plat \
    --ldpaths "$old/lib" --wheel-dir "$2" "$work"/*.whl
mv "$work"/*.tar.gz "$2"
