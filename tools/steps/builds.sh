# shellcheck shell=bash
# The build trees of tools/dev, and the tests that each one runs.

export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

configure() {
    cmake -B "$1" -G Ninja --log-level=NOTICE -DTENSORSPAN_DEPS="$DEPS" \
        -DCMAKE_C_COMPILER_LAUNCHER="${CMAKE_C_COMPILER_LAUNCHER:-ccache}" "${@:2}" >/dev/null
}

# build_tree FOLDER CMAKE_OPTION...: builds $TARGET, or everything.
build_tree() {
    step "Building $1"
    configure "$@"
    ninja -C "$1" --quiet "${TARGET:-all}"
}

run_tests() {
    step "Testing $1"
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}

build_plain() {
    build_tree build -DTENSORSPAN_TESTS=ON
}

with_build() {
    PYTHONPATH=$PWD/build/python TENSORSPAN_BUILD_DIR=$PWD/build TENSORSPAN_DEPS=$DEPS "$@"
}

# Instrumented vector kernels take minutes to compile at -O2 -g.
SANITIZED=(-DTENSORSPAN_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitized '-DCMAKE_C_FLAGS=-O1 -g1')

test_sanitized() {
    build_tree build-asan "${SANITIZED[@]}" -DTENSORSPAN_SANITIZE=address,undefined
    run_tests build-asan --label-regex '^c$'
}

test_threads() {
    TARGET=thread_tests build_tree build-tsan "${SANITIZED[@]}" -DTENSORSPAN_SANITIZE=thread
    run_tests build-tsan --label-regex '^threads$'
}

# The argument is the libFuzzer option that ends each run.
test_fuzzers() {
    TARGET=fuzzers build_tree build-fuzz "${SANITIZED[@]}" -DCMAKE_C_COMPILER=clang \
        -DTENSORSPAN_SANITIZE=address,undefined,fuzzer-no-link -DTENSORSPAN_FUZZ_LIMIT="$1"
    run_tests build-fuzz --label-regex '^fuzz$' --timeout 0
}

measure_coverage() {
    CCACHE_DISABLE=1 build_tree build-coverage -DTENSORSPAN_TESTS=ON \
        -DCMAKE_BUILD_TYPE=Coverage -DCMAKE_C_FLAGS='-O1 --coverage -fprofile-update=atomic'
    find build-coverage -name '*.gcda' -delete
    run_tests build-coverage --label-regex '^(c|threads)$'
    "$DEPS/sdk/bin/gcovr" --root . --filter core/ --exclude '.*/kernels/' build-coverage/core \
        --gcov-ignore-parse-errors=all --merge-mode-functions=merge-use-line-min \
        --fail-under-line 90
}

# A machine with a card may have no compiler or network, so it gets programs that are ready to run.
gather_for_gpu() {
    mkdir -p "$1"
    cp -R --no-dereference --remove-destination build/bin build/lib build/python "$1"
    find "$1/lib" -name '*.a' -delete
    find "$1/bin" "$1/lib" "$1/python" -type f -executable -exec strip --strip-debug {} +
    printf 'On the machine with the card, in a checkout: tests/gpu/run %s\n' "$1"
}
