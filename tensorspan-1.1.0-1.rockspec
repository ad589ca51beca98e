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

-- The rock builds the C library for itself. TENSORSPAN_DIR=PREFIX names an installed one instead.
external_dependencies = { TENSORSPAN = {} }

build = {
  type = "command",
  copy_directories = {},
  install_command = "cmake '-DCOMPILE=$(CC) $(CFLAGS) $(LIBFLAG)' '-DLUA_INCDIR=$(LUA_INCDIR)'"
    .. " '-DCORE_DIR=$(TENSORSPAN_DIR)' '-DCORE_INCDIR=$(TENSORSPAN_INCDIR)'"
    .. " '-DCORE_LIBDIR=$(TENSORSPAN_LIBDIR)' '-DROCK=$(PREFIX)' '-DLUADIR=$(LUADIR)'"
    .. " '-DLIBDIR=$(LIBDIR)' -P bindings/lua/Rock.cmake",
}
