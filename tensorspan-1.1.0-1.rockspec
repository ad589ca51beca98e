rockspec_format = "3.0"
package = "tensorspan"
version = "1.1.0-1"

-- `luarocks make` builds the checkout that it is run in.
source = { url = "git+file://." }

description = {
  summary = "Hand a tensor to any framework, language or process",
  detailed = [[
    Lends Lua's memory to Paddle, torch, ONNX Runtime and others with no copy, orders CUDA streams,
    and sends tensors between processes. For Lua 5.4 and LuaJIT.
  ]],
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.1, < 5.5" }

-- The C library, from `tools/dev install PREFIX`. Name its place with TENSORSPAN_DIR=PREFIX.
external_dependencies = {
  TENSORSPAN = { header = "tensorspan_ffi.h", library = "tensorspan_ffi" },
}

build = {
  type = "builtin",
  copy_directories = {},
  modules = {
    ["tensorspan.init"] = "bindings/lua/tensorspan/init.lua",
    ["tensorspan.bridge"] = "bindings/lua/tensorspan/bridge.lua",
    ["tensorspan.cdata"] = "bindings/lua/tensorspan/cdata.lua",
    ["tensorspan.channel"] = "bindings/lua/tensorspan/channel.lua",
    ["tensorspan.errors"] = "bindings/lua/tensorspan/errors.lua",
    ["tensorspan.library"] = "bindings/lua/tensorspan/library.lua",
    ["tensorspan.python"] = "bindings/lua/tensorspan/python.lua",
    ["tensorspan.stream"] = "bindings/lua/tensorspan/stream.lua",
    ["tensorspan.support"] = "bindings/lua/tensorspan/support.lua",
    ["tensorspan.tensor"] = "bindings/lua/tensorspan/tensor.lua",
    ["tensorspan.native"] = {
      sources = {
        "bindings/lua/native/call.c",
        "bindings/lua/native/callback.c",
        "bindings/lua/native/export.c",
        "bindings/lua/native/function.c",
        "bindings/lua/native/handle.c",
        "bindings/lua/native/import.c",
        "bindings/lua/native/index.c",
        "bindings/lua/native/item.c",
        "bindings/lua/native/library.c",
        "bindings/lua/native/module.c",
        "bindings/lua/native/options.c",
        "bindings/lua/native/stream.c",
        "bindings/lua/native/tensor.c",
        "bindings/lua/native/value.c",
      },
      incdirs = { "$(TENSORSPAN_INCDIR)", "$(TENSORSPAN_INCDIR)/tensorspan" },
      libdirs = { "$(TENSORSPAN_LIBDIR)" },
      libraries = { "tensorspan_ffi", "tensorspan", "m" },
    },
  },
}
