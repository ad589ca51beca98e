local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

describe("streams", function()
  local count = ts.prepare(support.bridge.driver_symbol("fake_cuda_count"), "i64(str)")

  after_each(function()
    assert.equal(0, count("misuses"))
  end)

  for name, case in pairs(require "stream_cases") do
    it(name, case)
  end

  it("has names for those with no handle", function()
    assert.equal(0, ts.stream("legacy").cuda_stream)
    assert.equal(0, ts.stream(0).cuda_stream)
    assert.equal(2, ts.stream("per_thread").cuda_stream)
    assert.is_nil(ts.stream("host").cuda_stream)
    assert.is_true(ts.tensor({ 1 }).stream:query())
    raises("invalid", "per_thread", ts.stream, "default")
    raises("invalid", "boolean", ts.stream, true)
    raises("invalid", "not -3", ts.stream, -3)
  end)

  it("keeps a default stream's device", function()
    local x = ts.empty({ 4 }, "uint8", { device = "cuda:1" })
    assert.equal("cuda:1", x.device)
    assert.equal(1, x.stream.device_id)
    assert.equal(1, ts.stream("legacy", { device = "cuda:1" }).device_id)
    assert.equal(1, ts.current_stream("ffi_test", "cuda:1").device_id)
  end)

  it("indexes at the same cost however many releases are parked", function()
    local driver = require "driver"
    local slow, x = ts.stream(driver.handle()), ts.tensor({ { 1, 2 }, { 3, 4 } })
    local gpu = ts.empty({ 4 }, "uint8", { device = "cuda:0" })
    local function calls_with(parked)
      driver.fill(slow, gpu, 1)
      for _ = 1, parked do
        ts.view(gpu, { stream = slow }):close()
      end
      assert.is_true(ts.collect() >= parked)
      local before = count("calls")
      assert.equal(3, x[2][1])
      return count("calls") - before
    end
    collectgarbage("stop")
    local few, many = calls_with(1), calls_with(1000)
    collectgarbage("restart")
    assert.is_true(many <= few + 8)
    gpu:close()
    assert.equal(0, ts.collect(true))
  end)

  it("refuses a closed one", function()
    local stream = ts.stream("legacy")
    stream:close()
    raises("invalid", "closed", stream.query, stream)
    raises("invalid", "closed", ts.view, ts.tensor({ 1 }), { stream = stream })
    raises("invalid", "closed Stream", ts.core.tspan_stream_query, 0, stream)
  end)

  it("gives the driver's error code", function()
    local fail = ts.prepare(support.bridge.driver_symbol("fake_cuda_fail_call"), "i64(i64, i32)")
    local stream = ts.stream("legacy")
    stream:synchronize()
    fail(1, 700)
    assert.equal(700, raises("driver", {}, stream.synchronize, stream).code)
  end)
end)

describe("CAI", function()
  local x = ts.copy(ts.tensor({ { 1, 2 }, { 3, 4 } }, "bfloat16"), { device = "cuda:0" })

  local function changed(key, value)
    local cai = x:to_cai(3)
    cai[key] = value
    return cai
  end

  it("keeps a type that has no typestr, and strides", function()
    local back = ts.from_cai(changed("strides", { 2, 4 }), { owner = x })
    assert.same({ 2, 4 }, back:to_cai().strides)
    assert.same({ { 1, 3 }, { 2, 4 } }, ts.copy(back, { device = "cpu" }):totable())
    raises("refused", "V2", ts.from_cai, changed("dtype", nil))
  end)

  it("spells None as false", function()
    local idle = ts.from_cai(changed("stream", false), { owner = x })
    assert.is_false(idle:to_cai(3).stream)
  end)

  it("refuses what is malformed, and keeps no loan", function()
    support.settle()
    local loans = ts.loans()
    local function refused(status, text, key, value)
      raises(status, text, ts.from_cai, changed(key, value), { owner = {} })
    end
    refused("invalid", "`stream`", "stream", 0)
    refused("invalid", "`version`", "version", 4)
    refused("invalid", "`data`", "data", 5)
    refused("invalid", "`strides` has 1", "strides", { 2 })
    refused("invalid", "too long", "typestr", ("f"):rep(40))
    refused("refused", "`mask`", "mask", {})
    refused("invalid", "knows no memory", "data", { ts.address("host memory"), true })
    raises("refused", "cpu", x.to_cai, ts.tensor({ 1 }))
    assert.equal(loans, ts.loans())
  end)
end)
