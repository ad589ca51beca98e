-- What Lua 5.4 and LuaJIT both have, and what is used only after a test for it.
std = "min"
read_globals = { "jit", math = { fields = { "type" } } }
max_line_length = 100
self = false

files["tests/lua/*_spec.lua"].std = "+busted"
files["examples/lua"].std = "lua54"
files["examples/luajit"].std = "luajit"
