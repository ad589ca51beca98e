local support = require "support"
local ts = require "tensorspan"

local python, raises = ts.python, support.raises

describe("embedded Python", function()
  python.start()
  local builtins, numpy = python.import("builtins"), python.import("numpy")

  it("takes Lua's values as arguments", function()
    local list = builtins.list { 1, 2.5, "é", true, { python.none(), python.float(2) } }
    assert.equal("[1, 2.5, 'é', True, [None, 2.0]]", tostring(list))
    assert.equal(5, python.length(list))
    assert.equal(2.5, python.tonumber(python.item(list, 1)))
    assert.equal(255, python.tointeger(builtins.int("ff", python.keywords { base = 16 })))
    assert.same({ "None", "" }, { tostring(builtins.repr(nil)), tostring(builtins.str()) })
  end)

  it("refuses the values that it has no twin for", function()
    local endless = {}
    endless[1] = endless
    raises("invalid", "must be a list", builtins.len, endless)
    raises("invalid", "must be a list", builtins.len, { key = 1 })
    raises("invalid", "tensorspan.to", builtins.len, ts.tensor({ 1 }))
  end)

  it("turns an exception into an error", function()
    raises("framework", "ValueError", builtins.int, "one")
    raises("framework", "no_such_name", python.attribute, builtins, "no_such_name")
  end)

  it("shares memory with NumPy in both directions", function()
    local x = ts.view(ts.buffer(12), { dtype = "float32" })
    local array = ts.to(x, "numpy")
    assert.equal(x.data_ptr, python.tointeger(array.ctypes.data))
    array.fill(3)
    assert.same({ 3, 3, 3 }, x:totable())
    local result = ts.view(numpy.arange(6).reshape(2, 3).T)
    support.settle()
    assert.same({ { 0, 3 }, { 1, 4 }, { 2, 5 } }, result:totable())
  end)

  it("copies the other byte order, and does not share it", function()
    local swapped = numpy.array({ 1.5 }, ">f8")
    raises("refused", "byte order", ts.view, swapped)
    assert.equal(1.5, ts.copy(swapped)[1])
    local kept = ts.view(swapped, { keep_encoding = true })
    raises("refused", "byte order", kept.get, kept, 1)
  end)

  it("keeps a buffer for as long as Python does", function()
    local list = builtins.list()
    local function lend()
      local buffer = ts.buffer("abc")
      list.append(ts.to(buffer, "numpy"))
      return support.watch(buffer)
    end
    local is_alive = lend()
    assert.is_true(is_alive())
    assert.equal("[97 98 99]", tostring(python.item(list, 0)))
    list.clear()
    assert.is_false(is_alive())
  end)

  it("keeps one framework's objects from another's bridge", function()
    raises("invalid", "cannot take", support.bridge.object_total, numpy.zeros(1))
    raises("not_a_tensor", {}, ts.view, builtins.object())
  end)
end)
