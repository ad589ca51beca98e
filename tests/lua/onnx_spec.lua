local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

describe("an ONNX model", function()
  local path = os.getenv("TENSORSPAN_BUILD_DIR") .. "/tiny.onnx"
  local x = ts.tensor({ { 1, 2, 3 }, { 0, 1, 5 } }, "float32")

  it("runs by the names of its inputs and outputs", function()
    local model = ts.onnx.open(path, { threads = 1 })
    assert.same({ { "x" }, { "y" } }, { model.inputs, model.outputs })
    local y = model:run({ x = x }).y
    assert.equal(2, model:run({ x = ts.to(x, "onnxruntime") }, { "y" }).y[2][2])
    model:close()
    assert.same({ { 14.5, 0 }, { 17.5, 2 } }, y:totable())
    raises("invalid", "closed", model.run, model, { x = x })
  end)

  it("names what is wrong", function()
    local model = ts.onnx.open(path)
    raises("invalid", "inputs[1] must be a tensor, under the name", model.run, model, { x })
    raises("invalid", "absent", model.run, model, { absent = x })
    raises("invalid", "absent", model.run, model, { x = x }, { "absent" })
    raises("refused", "(x): it is not row-major", model.run, model, { x = x:slice(1, 2, 1, -1) })
    raises("invalid", "threads", ts.onnx.open, path, { threads = -1 })
  end)
end)
