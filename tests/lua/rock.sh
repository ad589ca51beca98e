#!/usr/bin/env bash
# rock.sh SOURCE BUILD: installs the library and the rock in an empty folder, as docs/lua.md says to,
# and hands a buffer to ONNX Runtime from each interpreter.
set -euo pipefail

source=$1
build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LUA_PATH LUA_CPATH LD_LIBRARY_PATH TENSORSPAN_BRIDGE_PATH

for component in runtime development; do
    cmake --install "$build" --prefix "$work/prefix" --component $component >/dev/null
done
# luarocks builds beside the sources, so it gets a copy.
mkdir -p checkout/bindings
cp "$source"/*.rockspec checkout
cp -R "$source/bindings/lua" checkout/bindings

cat >hand_over.lua <<'END'
local ts = require "tensorspan"
local onnx = ts.bridge("onnxruntime")
local x = ts.view(ts.buffer(12), { dtype = "float32", shape = { 1, 3 } })
x:fill { { 1, 2, 3 } }
assert(ts.view(ts.to(x, onnx)).data_ptr == x.data_ptr)
assert(onnx.run_model(onnx.open_model(...), { x })[1][1] == 14.5)
END

for pair in lua5.4:5.4 luajit:5.1; do
    luarocks=(luarocks --lua-version "${pair#*:}" --tree "$work/rocks")
    (cd checkout && "${luarocks[@]}" make TENSORSPAN_DIR="$work/prefix" >"$work/make.log") ||
        { cat make.log && exit 1; }
    (eval "$("${luarocks[@]}" path)" && "${pair%:*}" hand_over.lua "$build/tiny.onnx")
done
