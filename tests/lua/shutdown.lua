--- Ends with a loan that a framework returns only once Lua has closed and unloaded the module.
local late = {}
local function finalizer(action)
  if not jit then
    return setmetatable({}, { __gc = action })
  end
  local proxy = newproxy(true) -- luacheck: ignore 113
  getmetatable(proxy).__gc = action
  return proxy
end

local ts = require "tensorspan"
local bridge = ts.bridge("ffi_test")

-- This is older than the handles below, so it runs after their finalizers.
late.user = finalizer(function()
  assert(late.tensor.closed and not pcall(late.prepared))
  print("used while closing")
  io.stdout:flush()
end)
late.tensor = ts.view(ts.buffer(8))
late.prepared = ts.prepare(bridge.delay_address(), "void()")
late.object = ts.to(late.tensor, "ffi_test")
late.channel = ts.channel_pair()
bridge.release_at_exit(ts.to(late.tensor, "ffi_test"))
package.loaded.late = late
