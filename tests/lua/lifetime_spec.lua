local support = require "support"
local ts = require "tensorspan"

local bridge, settle = support.bridge, support.settle

-- Lends a new buffer of 1.0s, and leaves the framework's object as the only way to it.
local function lend()
  local buffer = ts.buffer(("\0\0\128\63"):rep(100000))
  return ts.to(ts.view(buffer, { dtype = "float32" }), "ffi_test"), support.watch(buffer)
end

local function resident_kib()
  local status = assert(io.open("/proc/self/status"))
  local kib = status:read("*a"):match("VmRSS:%s*(%d+)")
  status:close()
  return tonumber(kib)
end

describe("lent memory", function()
  local loans, objects

  before_each(function()
    settle()
    loans, objects = ts.loans(), bridge.live_objects()
  end)

  after_each(function()
    settle()
    assert.same({ loans, objects }, { ts.loans(), bridge.live_objects() })
  end)

  it("survives collections while a framework holds it, and no longer", function()
    local object, is_alive = lend()
    assert.is_true(is_alive())
    assert.equal(100000, bridge.object_total(object))
    object:close()
    assert.equal(loans, ts.loans())
    assert.is_false(is_alive())
  end)

  it("comes back when the collector drops the object", function()
    local is_alive = select(2, lend())
    assert.is_false(is_alive())
  end)

  it("comes back when a foreign thread lets go last", function()
    local object, is_alive = lend()
    assert.is_true(is_alive())
    bridge.release_on_thread(object)
    assert.is_true(object.closed)
    assert.is_false(is_alive())
  end)

  it("is held by a row, a capsule and a derived tensor", function()
    local holders = {
      function(x)
        return x[1]
      end,
      function(x)
        return x:to_dlpack()
      end,
      function(x)
        return x:to_dlpack { legacy = true }
      end,
      function(x)
        return ts.from_pointer(x.data_ptr, { dtype = "uint8", shape = { 1 }, owner = x })
      end,
    }
    for _, make in ipairs(holders) do
      local x = ts.view(ts.buffer(4), { shape = { 2, 2 } })
      local holder = make(x)
      x:close()
      assert.equal(loans + 1, ts.loans())
      holder:close()
      assert.equal(loans, ts.loans())
    end
  end)

  it("is not released inside a finalizer", function()
    local live_objects = bridge.live_objects
    collectgarbage("stop")
    local buffer = ts.buffer(1)
    local is_alive = setmetatable({ buffer }, { __mode = "v" })
    ts.to(buffer, "ffi_test")
    buffer = nil -- luacheck: ignore 311
    collectgarbage("restart")
    for _ = 1, 3 do
      collectgarbage()
    end
    assert.truthy(is_alive[1])
    assert.equal(objects, live_objects())
  end)

  it("may be released after the Lua state has closed", function()
    assert.equal("used while closing\nreleased at exit\n0\n", support.spawn("shutdown.lua"))
  end)

  if not jit then
    it("is returned by a to-be-closed variable, also on an error", function()
      local scope = load [[
        local ts = ...
        local x <close> = ts.view(ts.buffer(8))
        local object <close> = ts.to(x, "ffi_test")
        local capsule <close> = x:to_dlpack()
        error(ts.loans(), 0)
      ]]
      assert.same({ false, loans + 1 }, { pcall(scope, ts) })
      assert.equal(loans, ts.loans())
    end)
  end

  it("stays flat over 400 large frames that are indexed and closed", function()
    local makers = {
      function()
        return ts.empty({ 1024, 2048, 3 }, "uint8")
      end,
      function()
        return ts.view(ts.buffer(6 * 2 ^ 20), { shape = { 1024, 2048, 3 } })
      end,
    }
    local zeros = ts.view("\0", { shape = { 1024, 2048, 3 }, strides = { 0, 0, 0 } })
    for _, make in ipairs(makers) do
      local before, most = resident_kib(), 0
      for _ = 1, 200 do
        local frame = make()
        ts.copy_into(zeros, frame)
        assert.equal(0, frame[2][3][1])
        frame:close()
        most = math.max(most, resident_kib() - before)
      end
      assert(most < 100 * 1024, most) -- 200 frames are 1,200 MiB
    end
  end)

  -- By how many KiB the process grows over 100,000 calls, once it has warmed up.
  local function growth(hand_over)
    local function run(count)
      for _ = 1, count do
        hand_over()
      end
      return resident_kib()
    end
    local before = run(50000)
    return run(100000) - before
  end

  it("stays flat over 100,000 hand-overs that are closed", function()
    local kib = growth(function()
      local x = ts.view(ts.buffer(256))
      local object = ts.to(x, "ffi_test")
      local back = ts.view(object)
      x:close()
      object:close()
      back:close()
    end)
    -- The smallest block that could leak, 32 bytes, would come to 3,125 KiB.
    assert(kib < 2000, kib)
  end)

  it("stays flat over 100,000 hand-overs that are left to the collector", function()
    local kib = growth(function()
      ts.view(ts.to(ts.view(ts.buffer(1024)), "ffi_test"))
    end)
    -- The heap swings between collections; the buffers alone come to 100,000 KiB.
    assert(kib < 10000, kib)
  end)
end)
