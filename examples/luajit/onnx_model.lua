-- onnx_model.lua MODEL: LuaJIT runs a model in ONNX Runtime, from one of its arrays into another.
-- There is no Python in the process. examples/onnxruntime/write_model.py writes the model.
local ffi = require "ffi"
local ts = require "tensorspan"

local onnx = ts.bridge("onnxruntime")
local model = onnx.open_model((assert(..., "name the model's file")))

local input = ffi.new("float[2][3]", { { 1, 2, 3 }, { 0, 1, 5 } })
local output = ffi.new("float[2][2]")
local x = ts.view(input, { shape = { 2, 3 } })
local y = ts.view(output, { shape = { 2, 2 } })

local value = ts.to(x, onnx)
assert(ts.view(value).data_ptr == ts.address(input))
print(("LuaJIT's array and ONNX Runtime's value are both at 0x%x"):format(ts.address(input)))

onnx.run_model_into(model, { x }, { y })
local a, b, c, d = output[0][0], output[0][1], output[1][0], output[1][1]
print(("relu(x @ W + b) = {{%g, %g}, {%g, %g}}"):format(a, b, c, d))
assert(a == 14.5 and b == 0 and c == 17.5 and d == 2)

-- Or by name, into new memory.
local named = ts.onnx.open(..., { threads = 1 })
assert(named:run({ x = x }).y[2][1] == 17.5)

for line in io.lines("/proc/self/maps") do
  assert(not line:find("/libpython3", 1, true), line)
end

for _, handle in ipairs { value, x, y, model, named } do
  handle:close()
end
