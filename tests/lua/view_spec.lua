local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

describe("a view", function()
  local x = ts.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "int16")

  it("reshapes, permutes and selects over the same memory", function()
    assert.same({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, x:reshape({ -1, 2 }):totable())
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, x:permute({ 2, 1 }):totable())
    assert.same({ 3, 6 }, x:select(2, 3):totable())
    assert.equal(x.data_ptr + 4, x:select(2, 3).data_ptr)
    raises("refused", "copy it first", x.reshape, x:permute { 2, 1 }, { 6 })
    raises("invalid", "6 items", x.reshape, x, { 4 })
    raises("invalid", "from 1 to 2 once", x.permute, x, { 0, 1 })
    raises("invalid", "from 1 to 2 once", x.permute, x, { 1, 1 })
    raises("invalid", "the axis must be an integer from 1 to 2", x.select, x, 3, 1)
  end)

  it("slices the positions that a `for` loop visits", function()
    local line = x:reshape { 6 }
    for first = 1, 6 do
      for last = 1, 6 do
        for _, step in ipairs { 1, 2, 7, -1, -4 } do
          local visited = {}
          for position = first, last, step do
            visited[#visited + 1] = position
          end
          assert.same(visited, line:slice(1, first, last, step):totable())
        end
      end
    end
    assert.same({ { 2, 3 }, { 5, 6 } }, x:slice(2, 2):totable())
    assert.same({ 2, 1 }, line:slice(1, 2, nil, -1):totable())
    assert.same({ {}, {} }, { line:slice(1, 7):totable(), line:slice(1, 1, 0):totable() })
    raises("invalid", "from 0 to 6, not 7", line.slice, line, 1, 1, 7)
    raises("invalid", "not 0", line.slice, line, 1, 0, 2)
    raises("invalid", "`step` is 0", line.slice, line, 1, 1, 2, 0)
  end)

  it("reads the same bytes as another type or layout, within bounds", function()
    assert.same({ 1, 0, 2, 0, 3, 0 }, x[1]:reinterpret("uint8"):totable())
    assert.same({ 6, 4 }, x:as_strided({ 2 }, "int16", { strides = { -4 }, offset = 10 }):totable())
    local buffer = ts.buffer("\1\0\2\0\3\0")
    local y = ts.from_buffer(buffer, { 2 }, "int16", { offset = 2 })
    y[2] = 7
    assert.equal("\1\0\2\0\7\0", buffer:bytes())
    assert.is_true(ts.from_buffer("abcd", { 1 }, "float32").readonly)
    raises("invalid", { "`shape`", "only 6" }, ts.from_buffer, buffer, { 4 }, "int16")
    raises("invalid", "`offset`", ts.from_buffer, buffer, { 1 }, "int8", { offset = -1 })
    raises("invalid", "`strides`", ts.from_buffer, buffer, { 2 }, "int8", { strides = { 6 } })
  end)

  it("carries a LoD, which copies keep", function()
    local lod = { { 0, 2 }, { 0, 1, 2 } }
    local sequences = x:with_lod(lod)
    assert.is_nil(x.lod)
    assert.same({ lod, lod }, { sequences.lod, ts.copy(sequences).lod })
    assert.is_nil(sequences:with_lod(nil).lod)
    raises("invalid", "lod", x.with_lod, x, { { 0, 3 } })
    raises("invalid", "a list of levels", x.with_lod, x, { 0, 2 })
    raises("invalid", "a list of levels", x.with_lod, x, "0 2")
  end)

  it("costs no driver call while releases wait for a stream", function()
    local driver = require "driver"
    local count = ts.prepare(support.bridge.driver_symbol("fake_cuda_count"), "i64(str)")
    local stream = ts.stream(driver.handle())
    support.settle()
    collectgarbage("stop")
    for _ = 1, 100 do
      local lent = ts.empty({ 1 }, "uint8", { device = "cuda:0" })
      local layout = { dtype = "uint8", shape = { 1 }, device = "cuda:0" }
      layout.stream, layout.owner = stream, lent
      local parked = ts.from_pointer(lent.data_ptr, layout)
      driver.fill(stream, parked, 0)
      ts.core.tspan_tensor_release(parked)
    end
    assert.is_true(ts.collect() >= 100)
    local before = count("calls")
    local item = x[2][3]
    local calls = count("calls") - before
    collectgarbage("restart")
    stream:synchronize()
    assert.same({ 6, 0 }, { item, calls })
  end)
end)
