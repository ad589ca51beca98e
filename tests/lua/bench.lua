--- The Lua figures of tests/bench/hosts.py: lines of a name, a tab and nanoseconds.
local ts = require "tensorspan"

local CALLS, ROUNDS, HOST = 5000, 25, -2

ts.python.start()
local buffer, layout = ts.buffer(64), { dtype = "float32", shape = { 4, 4 } }
local x, y = ts.view(buffer, layout), ts.empty({ 4, 4 }, "float32")
local in_numpy, in_torch = ts.to(x, "numpy"), ts.to(x, "torch")
local query, copy_into = ts.core.tspan_stream_query, ts.core.tspan_tensor_copy_into

local cases = {
  ["lend the host's memory"] = function()
    ts.view(buffer, layout):close()
  end,
  ["to DLPack and back"] = function()
    ts.from_dlpack(x:to_dlpack()):close()
  end,
  ["to NumPy"] = function()
    ts.to(x, "numpy"):close()
  end,
  ["from NumPy"] = function()
    ts.view(in_numpy):close()
  end,
  ["to torch"] = function()
    ts.to(x, "torch"):close()
  end,
  ["from torch"] = function()
    ts.view(in_torch):close()
  end,
  ["tspan_stream_query, libffi"] = function()
    query(0, HOST)
  end,
  ["tspan_tensor_copy_into, libffi"] = function()
    copy_into(x, y, 0)
  end,
}

-- Only LuaJIT has a way of its own to call C.
if jit then
  local ffi = require "ffi"
  ffi.cdef [[
    int32_t tspan_stream_query(int32_t, int64_t, int32_t *, void *);
    int32_t tspan_tensor_from_dlpack(void *, void *, void **, void *);
    int32_t tspan_tensor_copy_into(void *, void *, int64_t, void *);
  ]]
  local C, idle, raw = ffi.load("libtensorspan.so.1"), ffi.new("int32_t[1]"), ffi.new("void *[2]")
  assert(C.tspan_tensor_from_dlpack(x:to_dlpack():take(), nil, raw, nil) == 0)
  assert(C.tspan_tensor_from_dlpack(y:to_dlpack():take(), nil, raw + 1, nil) == 0)
  cases["tspan_stream_query, direct"] = function()
    assert(C.tspan_stream_query(0, HOST, idle, nil) == 0)
  end
  cases["tspan_tensor_copy_into, direct"] = function()
    assert(C.tspan_tensor_copy_into(raw[0], raw[1], 0, nil) == 0)
  end
end

-- Each case gets a loop of its own, which LuaJIT can then compile for it alone.
local loops, best = {}, {}
for name in pairs(cases) do
  loops[name] = load("local case, calls = ... for _ = 1, calls do case() end")
end
for _ = 1, ROUNDS do
  for name, loop in pairs(loops) do
    local start = os.clock()
    loop(cases[name], CALLS)
    best[name] = math.min(best[name] or math.huge, os.clock() - start)
  end
end
for name, seconds in pairs(best) do
  print(name, seconds / CALLS * 1e9)
end
