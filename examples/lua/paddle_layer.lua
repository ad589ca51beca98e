-- Lua 5.4 lends a buffer to Paddle, in an embedded Python, and runs a small layer on it.
local ts = require "tensorspan"
local python = ts.python

python.start() -- TENSORSPAN_PYTHON, or else python3 on PATH
local paddle = python.import("paddle")

local function lend(values, shape)
  local buffer = ts.buffer(string.pack(("f"):rep(#values), table.unpack(values)))
  local view <close> = ts.view(buffer, { dtype = "float32", shape = shape })
  local tensor = ts.to(view, "paddle")
  assert(python.tointeger(tensor.data_ptr()) == ts.address(buffer))
  return tensor, buffer
end

local x <close>, buffer = lend({ 1, 2, 3, 0, 1, 5 }, { 2, 3 })
local weight <close> = lend({ 1, -1, 2, 0, 3, 1 }, { 3, 2 })
local bias <close> = lend({ 0.5, -3 }, { 2 })
print(("Lua's buffer and Paddle's tensor are both at 0x%x"):format(ts.address(buffer)))

local functional = paddle.nn.functional
local y <close> = ts.view(functional.relu(functional.linear(x, weight, bias)))
print(("relu(x @ W + b) = {{%g, %g}, {%g, %g}}"):format(y[1][1], y[1][2], y[2][1], y[2][2]))
assert(y[1][1] == 14.5 and y[1][2] == 0 and y[2][1] == 17.5 and y[2][2] == 2)

-- It is one piece of memory, so Lua sees what Paddle writes.
x.scale_(10)
assert(string.unpack("f", buffer:bytes()) == 10)
