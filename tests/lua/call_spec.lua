local support = require "support"
local ts = require "tensorspan"

local bridge, core, raises = support.bridge, ts.core, support.raises

describe("a bridge that the binding has never heard of", function()
  it("is found, and lists its functions", function()
    assert.equal(bridge, ts.bridge("ffi_test"))
    assert.equal(bridge, core.tspan_bridge_open("ffi_test"))
    assert.equal("tensorspan.Bridge(ffi_test)", tostring(bridge))
    assert.truthy((" " .. table.concat(ts.bridges(), " ") .. " "):find(" ffi_test "))
    local first = { name = "subtract", signature = "i32(i32 left, i32 right)" }
    first.summary = "left - right"
    assert.same(first, ts.functions(bridge)[1])
  end)

  it("takes and gives numbers", function()
    assert.equal(-3, bridge.subtract(4, 7))
    assert.equal(4294967294, bridge.invert_u32(1))
    assert.equal(1234567890, bridge.digits(1, 2, 3, 4, 5, 6, 7, 8, 9.0, 0))
    assert.same({ 3, 2 }, { bridge.divide(17, 5) })
    assert.equal(2, bridge.item_size("bfloat16"))
  end)

  it("loses no bit of a 64-bit integer", function()
    assert.equal("-4611686018427387905", (tostring(bridge.invert_i64(2 ^ 62)):gsub("LL", "")))
    assert.equal(5, bridge.invert_u64(bridge.invert_u64(5)))
  end)

  it("takes strings, bytes and lists", function()
    assert.same({ "odd", nil }, { bridge.parity(3), bridge.parity(0) })
    assert.same({ 3, -1 }, { bridge.text_length("abc"), bridge.text_length(nil) })
    assert.equal(5, bridge.total_length { "ab", "cde" })
    assert.equal(3, bridge.byte_sum("\1\0\2"))
    local buffer = ts.buffer(3)
    bridge.fill_bytes(buffer, 65)
    assert.equal("AAA", buffer:bytes())
    local long = {}
    for index = 1, 1000 do
      long[index] = index
    end
    assert.equal(333833500, bridge.dot(long, long))
    assert.equal(0, bridge.dot({}, {}))
  end)

  it("takes and gives tensors and objects", function()
    local x = bridge.iota(4)
    assert.same({ 0, 1, 2, 3 }, x:totable())
    assert.equal(x.data_ptr, ts.address(bridge.address_of(x)))
    assert.equal(12, bridge.total { x, x })
    local object = bridge.hold(x)
    assert.equal("tensorspan.Object(TestArray)", tostring(object))
    assert.equal(6, bridge.object_total(object))
  end)
end)

describe("the core through libffi", function()
  it("converts", function()
    local x = ts.tensor({ 1, 2 })
    local view = core.tspan_tensor_require(x, { row_major = true, dtype = "float64" })
    local back = core.tspan_tensor_from_dlpack(core.tspan_tensor_to_dlpack(view, nil), nil)
    assert.equal(x.data_ptr, back.data_ptr)
    assert.same({ 2, 1 }, { core.tspan_device_parse("cuda:1") })
    assert.equal(ts._VERSION, core.tspan_version())
  end)

  it("closes a handle that a function takes over", function()
    local x = ts.tensor({ 1 })
    core.tspan_tensor_release(x)
    assert.is_true(x.closed)
    local release_both = ts.prepare(bridge.delay_address(), "void(own tensor, own tensor)")
    x = ts.tensor({ 1 })
    raises("invalid", "must differ", release_both, x, x)
    assert.is_false(x.closed)
  end)
end)

describe("a wrong call", function()
  it("is an error for its count", function()
    raises("invalid", { "takes 2 arguments, not 1", "i32(i32 left" }, bridge.subtract, 1)
    raises("invalid", "not 3", bridge.subtract, 1, 2, nil)
  end)

  it("is an error for its types", function()
    local x = ts.tensor({ 1 })
    raises("invalid", "argument 2 (right) must be i32, not str", bridge.subtract, 1, "2")
    raises("invalid", "argument 1 (left) must be i32, not boolean", bridge.subtract, true, 1)
    raises("invalid", "not table", bridge.subtract, {}, 1)
    raises("invalid", "not function", bridge.subtract, print, 1)
    raises("invalid", "cannot hold", bridge.subtract, 2 ^ 31, 1)
    raises("invalid", "cannot hold", bridge.subtract, 0.5, 1)
    raises("invalid", "NUL", bridge.text_length, "a\0b")
    raises("invalid", "must be buffer", bridge.fill_bytes, "immutable", 0)
    raises("invalid", "item 2 of argument 1", bridge.total, { x, 1 })
    raises("invalid", "item 2 of argument 1", bridge.total, { x, io.stdout })
    raises("invalid", "not null", bridge.address_of, nil)
    raises("invalid", "must be object, not tensor", bridge.object_total, x)
    raises("invalid", "must be ptr", core.tspan_tensor_require, x, 1)
    raises("invalid", "must be ptr", core.tspan_tensor_require, x, bridge.hold(x))
    raises("invalid", "`writeable`", core.tspan_tensor_require, x, { writeable = true })
    raises("invalid", "not null", core.tspan_bridge_name, core)
    raises("invalid", "cannot be called", bridge.hold(x))
    raises("invalid", "must be a Tensor, not Buffer", x.totable, ts.buffer(1))
  end)

  it("never crashes, whatever a function is given", function()
    local closed = ts.tensor({ 1 })
    closed:close()
    local odd = { false, -1, 0.5, "", {}, { {} }, print, io.stdout, closed, ts.stream("host") }
    local x, channel = ts.tensor({ 1 }), ts.channel_pair()
    local functions = { x.get, x.set, x.fill, x.totable, x.to_dlpack, x.to_cai, channel.empty }
    for name, member in pairs(ts) do
      if type(member) == "function" and name ~= "listen" and name ~= "connect" then
        functions[#functions + 1] = member
      end
    end
    for _, action in ipairs(functions) do
      for first = 0, #odd + 1 do
        for second = 0, #odd do
          local succeeded, failure = pcall(action, first > #odd and x or odd[first], odd[second])
          assert(succeeded or failure.status, failure)
        end
      end
    end
  end)

  it("is an error for its name", function()
    raises("not_found", { "multiply", "subtract" }, function()
      return bridge.multiply
    end)
    raises("not_found", "no_such_bridge", ts.bridge, "no_such_bridge")
    raises("invalid", "not null", ts.to, "abc", nil)
    raises("invalid", "expected a type", ts.prepare, bridge.delay_address(), "int(void)")
  end)

  it("is an error after close", function()
    local x = ts.tensor({ 1 }, "float32")
    local object = bridge.hold(x)
    for _ = 1, 2 do
      x:close()
      object:close()
    end
    assert.equal("tensorspan.Tensor(closed)", tostring(x))
    assert.equal("tensorspan.Object(closed)", tostring(object))
    raises("invalid", "closed Tensor", bridge.address_of, x)
    raises("invalid", "closed Tensor", bridge.total, { x })
    raises("invalid", "closed Object", bridge.object_total, object)
    raises("invalid", "closed", ts.view, object)
    for _, key in ipairs { "shape", "data_ptr", "stream", 1 } do
      raises("invalid", "closed", function()
        return x[key]
      end)
    end
  end)

  it("raises a value that has a status and prints with the caller's line", function()
    local line = debug.getinfo(1, "l").currentline + 2
    local failure = raises("refused", "must be positive", function()
      bridge.divide(1, 0)
    end)
    assert.truthy(("" .. failure):find("call_spec.lua:" .. line .. ": the divisor", 1, true))
    raises("timeout", "gave no reason", bridge.give_status, 10)
  end)
end)

describe("a Lua function as a callback", function()
  it("gets and gives values", function()
    local function append_digit(so_far, item)
      return so_far * 10 + item
    end
    assert.equal(123, bridge.fold({ 1, 2, 3 }, append_digit))
    local kept
    local answer = bridge.visit(ts.tensor({ 2.5 }), function(label, tensor)
      kept = tensor
      return #label + bridge.fold({ 1, 0 }, append_digit) + tensor[1]
    end)
    support.settle()
    assert.same({ 19.5, 2.5 }, { answer, kept[1] })
  end)

  it("runs from compiled code and in a coroutine", function()
    local function add(left, right)
      return left + right
    end
    local total = coroutine.wrap(function()
      local so_far = 0
      for index = 1, 1000 do
        so_far = bridge.fold({ so_far, index }, add)
      end
      return so_far
    end)
    assert.equal(500500, total())
  end)

  it("has its first error raised from the call", function()
    local failure, calls = {}, 0
    local _, raised = pcall(bridge.fold, { 1, 2, 3 }, function()
      calls = calls + 1
      error(failure)
    end)
    assert.is_true(rawequal(failure, raised))
    assert.equal(1, calls)
    raises("invalid", "not string", bridge.fold, { 1 }, tostring)
    raises("invalid", "not null", bridge.fold, { 1 }, function() end)
    assert.is_false(coroutine.resume(coroutine.create(bridge.fold), { 1 }, coroutine.yield))
  end)

  it("is not run on another thread", function()
    raises("refused", "another thread", bridge.call_on_thread, error)
  end)

  it("cannot close what the call is using", function()
    local x = ts.tensor({ 1 })
    for _, close in ipairs { x.close, core.tspan_tensor_release } do
      raises("refused", "in progress", bridge.visit, x, function()
        close(x)
      end)
    end
    x:close()
    assert.is_true(x.closed)
  end)
end)
