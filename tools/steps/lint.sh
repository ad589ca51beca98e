# shellcheck shell=bash
# The formatters, linters and type checker. All of them run, and any finding fails the command.

# Tracked and new files that match, each ended by a NUL.
sources() {
    git ls-files -z --cached --others --exclude-standard --deduplicate -- "$@"
}

# Versions of clang-format disagree, and the code is laid out by 14.
lint_c_format() {
    sources '*.c' '*.h' '*.cu' '*.cuh' '*.cpp' '*.hpp' |
        xargs -0 "$(command -v clang-format-14 || echo clang-format)" --dry-run --Werror
}

lint_c() {
    configure build -DTENSORSPAN_TESTS=ON &&
        python3 tools/steps/clang_tidy.py build
}

lint_python() {
    "$DEPS/sdk/bin/ruff" check --quiet && "$DEPS/sdk/bin/ruff" format --quiet --diff
}

lint_python_types() {
    local mypy=("$DEPS/sdk/bin/mypy" --strict --python-version 3.11)
    "${mypy[@]}" bindings/python/tensorspan &&
        sources 'tools/*.py' 'examples/*.py' |
        MYPYPATH=bindings/python xargs -0 "${mypy[@]}" --ignore-missing-imports
}

lint_lua() {
    sources '*.lua' '*.rockspec' | xargs -0 luacheck --quiet
}

lint_rust() {
    cargo fmt --all --check &&
        cargo clippy --quiet --workspace --all-targets --all-features -- --deny warnings
}

lint_shell() {
    shellcheck --external-sources .ci/run tools/dev tools/steps/*.sh tests/gpu/run tests/support/cached-compile
}

lint_layers() {
    python3 tools/steps/check_layers.py
}

lint() {
    local check failed=()
    for check in c_format python python_types lua shell layers rust c; do
        step "Linting: $check"
        "lint_$check" || failed+=("$check")
    done
    ((${#failed[@]} == 0)) || fail "findings in: ${failed[*]}"
}
