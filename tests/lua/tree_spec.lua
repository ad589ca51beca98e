local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

local function floats(values)
  return ts.tensor(values, "float32")
end

describe("a tree", function()
  it("keeps its keys, metatables and other values", function()
    local Batch, x = {}, floats { 1, 2 }
    local batch = setmetatable({ x, name = "a", hook = print, [false] = { ts.buffer("b") } }, Batch)
    local copy = ts.copy(batch)
    assert.equal(Batch, getmetatable(copy))
    assert.same({ "a", print, 98 }, { copy.name, copy.hook, copy[false][1][1] })
    assert.same({ 1, 2 }, copy[1]:totable())
    assert.are_not.equal(x.data_ptr, copy[1].data_ptr)
    assert.equal(x.data_ptr, ts.view(ts.to(batch, "ffi_test")[1]).data_ptr)
  end)

  it("keeps tied tensors tied", function()
    local x = floats { 1, 2 }
    local tree = { a = x, b = floats { 3 }, c = x:reshape { 2 }, d = ts.to(x, "ffi_test") }
    for _, result in ipairs { ts.copy(tree), ts.to(tree, "ffi_test", { copy = true }) } do
      assert.is_true(rawequal(result.a, result.c) and rawequal(result.a, result.d))
      assert.equal(3, ts.view(result.b)[1])
    end
  end)

  it("converts the leaves of the named type's kind", function()
    local tree = { x = floats { 1.5 }, ids = ts.tensor({ 7 }, "int64") }
    local copy = ts.copy(tree, { dtype = "bfloat16", convert = true })
    assert.same({ "bfloat16", 1.5, "int64" }, { copy.x.dtype, copy.x[1], copy.ids.dtype })
  end)

  it("is copied into another, as if read first", function()
    local left, right = floats { 1 }, floats { 2 }
    ts.copy_into({ a = left, b = { right }, step = 1 }, { a = right, b = { left } })
    assert.same({ 2, 1 }, { left[1], right[1] })
  end)

  it("names the leaf of an error, and then writes nothing", function()
    local x, out, closed = floats { 1, 2 }, floats { 0, 0 }, floats { 1 }
    closed:close()
    local tree = { x, x, layers = { x, { ["a b"] = x:slice(1, 2, 1, -1) } } }
    raises("refused", { 'source.layers[2]["a b"]: ', "if_needed" }, ts.to, tree, "ffi_test")
    raises("invalid", "source.b: the Tensor is closed", ts.copy, { a = x, b = closed })
    raises("invalid", "destination[2]: ", ts.copy_into, { x, x }, { out, floats { 0 } })
    raises("invalid", "destination.b is not", ts.copy_into, { a = x, b = x }, { a = out })
    raises("invalid", "source.b is not", ts.copy_into, { a = x }, { a = out, b = out })
    assert.same({ 0, 0 }, out:totable())
  end)

  it("leaves nothing behind, also after an error", function()
    support.settle()
    local loans, objects = ts.loans(), support.bridge.live_objects()
    collectgarbage("stop")
    local tree = { ts.buffer(4), ts.buffer(4) }
    raises("refused", "source[1]: ", ts.to, tree, "ffi_test", { dtype = "int8" })
    ts.copy(tree)
    local after = { ts.loans(), support.bridge.live_objects() }
    collectgarbage("restart")
    assert.same({ loans, objects }, after)
  end)

  it("must be finite, and hold a tensor", function()
    local x = floats { 1 }
    local endless, deep = { x, inner = {} }, { x }
    endless.inner[1] = endless
    raises("invalid", "source contains itself, as source.inner[1]", ts.copy, endless)
    for _ = 2, 64 do
      deep = { deep }
    end
    ts.copy(deep)
    raises("invalid", "more than 64 deep", ts.copy, { deep })
    raises("invalid", "tensorspan.tensor", ts.to, { 1, 2 }, "ffi_test")
  end)

  it("may have 100,000 leaves", function()
    local line, many = ts.empty({ 100000 }, "int32"), {}
    for index = 1, #line do
      line[index] = index
      many["leaf" .. index] = line:select(1, index)
    end
    local a, b = ts.channel_pair()
    a:send(ts.copy(many))
    assert.equal(99999, b:recv().leaf99999:get())
  end)
end)
