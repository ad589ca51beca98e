# shellcheck shell=bash
# Installs what tools/dev needs. Each function does nothing once its packages are there.

DEPS=${TENSORSPAN_DEPS:-${XDG_CACHE_HOME:-$HOME/.cache}/tensorspan}
PADDLE=paddlepaddle==3.3.1

step() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS" >&2
}

fail() {
    printf 'tools/dev: %s\n' "$1" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

need_debian() {
    if ! has dpkg-query; then
        printf 'tools/dev: this is not Debian, so see to these yourself: %s\n' "$*" >&2
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

need_python() {
    python3 -c 'import ensurepip, os, sysconfig
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
        need_debian python3 python3-venv python3-dev ca-certificates
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "python3 is older than 3.11; put a newer one first on PATH"
}

# once STAMP COMMAND...: runs the command unless it has succeeded with the same arguments.
once() {
    local stamp=$DEPS/$1
    shift
    [[ -f $stamp && $(<"$stamp") == "$*" ]] && return
    "$@"
    printf '%s' "$*" >"$stamp"
}

pip_install() {
    step "Installing ${*:2}"
    [[ -x $DEPS/$1/bin/pip ]] || python3 -m venv "$DEPS/$1"
    "$DEPS/$1/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}"
}

conda_install() {
    step "Installing ${*:2}"
    if has micromamba; then
        local verb=create
        [[ -d $DEPS/$1/conda-meta ]] && verb=install
        micromamba "$verb" --quiet --yes --prefix "$DEPS/$1" --override-channels \
            --channel conda-forge "${@:2}"
    else
        python_environment rattler py-rattler
        "$DEPS/rattler/bin/python" tools/steps/conda_install.py "$DEPS/$1" "${@:2}"
    fi
}

# Each takes the name of a folder in $DEPS, then packages.
python_environment() {
    once "$1/.pip-packages" pip_install "$@"
}

conda_environment() {
    once "$1/.conda-packages" conda_install "$@"
}

# The DLPack and CUDA headers and NVRTC come from their makers' Python packages.
need_sdk() {
    python_environment sdk apache-tvm-ffi==0.1.16 nvidia-cuda-runtime-cu12==12.9.79 \
        nvidia-cuda-nvrtc-cu12==12.9.86 scikit-build-core build ruff==0.17.8 mypy==2.5.0 gcovr \
        auditwheel==6.8.2 patchelf
}

need_toolchain() {
    need_python
    need_debian gcc libc6-dev cmake ninja-build pkg-config libffi-dev ccache
    need_sdk
}

# The oldest C library that the wheel supports, with a Python and a libffi that run on it.
need_manylinux() {
    local arch=64
    [[ $(uname -m) == x86_64 ]] || arch=$(uname -m)
    conda_environment manylinux "sysroot_linux-$arch=2.17" python=3.11 libffi
}

need_test_tools() {
    need_toolchain
    need_debian g++ make git libcriterion-dev luajit libluajit-5.1-dev lua5.4 liblua5.4-dev \
        lua-busted lua-check luarocks abigail-tools clang clang-tidy clang-format \
        libclang-rt-dev valgrind shellcheck
}

# The versions are those that docs/support.md names. PyPI's torch for Linux is several GB.
need_frameworks() {
    conda_environment frameworks python=3.13 libpython pip pytorch-cpu=2.14.1 numpy=2.5.4
    python_environment frameworks "$PADDLE" jax==0.12.1 ml_dtypes==0.7.0 warp-lang==1.20.1 \
        tensorflow-cpu==2.22.0 pyarrow==27.0.0 onnx==1.24.0 onnxruntime==1.32.0 \
        apache-tvm-ffi==0.1.16 mpi4py==4.1.2 mpich==5.0.2 pytest pytest-timeout pandas==3.1.2 \
        pillow==13.0.0 tinygrad==0.14.0 ray==2.61.0 'dask[distributed]==2026.11.0' \
        transformers==5.27.1
    conda_environment oldest python=3.11 pip pytorch-cpu=2.6 numpy
    python_environment oldest paddlepaddle==3.0.0 ml_dtypes==0.7.0 setuptools pytest pytest-timeout
    conda_environment onnxruntime 'onnxruntime-cpp ==1.24.2 *cpu*'
    conda_environment julia julia=1.12
    need_manylinux
}

need_rust() {
    if ! { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1; then
        conda_environment rust rust
        export PATH=$PATH:$DEPS/rust/bin
    fi
}

need_everything() {
    need_python
    mkdir -p "$DEPS"
    need_frameworks &
    local frameworks=$!
    need_test_tools
    wait "$frameworks"
    need_rust
}
