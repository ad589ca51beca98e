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
    raises("invalid", "has the key `axis`", builtins.len, { 1, axis = 1 })
    raises("invalid", "cannot take function", builtins.len, print)
    raises("invalid", "last argument", builtins.len, python.keywords {}, 1)
  end)

  it("takes dicts, tuples and bytes, and gives plain values back", function()
    local value = { b = ts.bytes("\0\255"), a = { "x\0y", ts.null, python.tuple { false, 0.5 } } }
    local dict = builtins.dict(value)
    assert.equal([[{'a': ['x\x00y', None, (False, 0.5)], 'b': b'\x00\xff'}]], tostring(dict))
    assert.same({ a = { "x\0y", ts.null, { false, 0.5 } }, b = "\0\255" }, python.tolua(dict))
    assert.same({ re = 1, im = 2 }, python.tolua(builtins.complex(1, 2)))
    assert.is_nil(python.tolua(dict.get("absent")))
    assert.equal(3, #ts.view(python.tolua(builtins.list { numpy.ones(3) })[1]))
    dict.update { a = dict }
    raises("invalid", "holds itself", python.tolua, dict)
  end)

  it("gives False as false, from a call, an attribute and an item", function()
    assert.is_false(builtins.bool(0))
    assert.is_true(builtins.bool(1))
    assert.is_false(numpy.ones({ 2, 2 }).flags.f_contiguous)
    assert.is_false(python.item(builtins.list { false }, 0))
    assert.is_false(python.toboolean(numpy.zeros(1).any()))
    assert.equal(1, python.tointeger(builtins.bool(1)))
  end)

  it("gets and sets items and attributes", function()
    local list, space = builtins.list { 1, 2 }, ts.py.types.SimpleNamespace()
    list[0], space.items = "one", list
    assert.same({ "one", 2, 2 }, { tostring(space.items[0]), python.tolua(list[-1]), #list })
    assert.is_true(space.items == list and list ~= space)
  end)

  it("gives a tensor to the framework that is called, with no copy", function()
    local py, x = ts.py, ts.tensor({ { 1, 2 }, { 3, 4 } }, "float32")
    assert.same({ { 1, 3 }, { 3, 7 } }, ts.view(py.torch.cumsum(x, 1)):totable())
    assert.same({ 4, 6 }, ts.view(py.numpy.sum(x, python.keywords { axis = 0 })):totable())
    assert.same({ 4, 2 }, ts.view(py.torch.cat { x, x }).shape)
    py.torch.neg_(x)
    assert.equal(-4, x[2][2])
    local text = ts.view("abc")
    raises("refused", "tensorspan.copy", py.torch.sum, text)
    assert.equal(294, python.tointeger(py.torch.sum(ts.copy(text))))
  end)

  it("needs `detach` for a tensor with gradients, and tells torch of a write", function()
    local torch = ts.py.torch
    local weight = torch.ones(2, python.keywords { requires_grad = true })
    local advice = "detach = true"
    raises("refused", advice, ts.view, weight)
    raises("refused", { "source.w: ", advice }, ts.to, { w = weight }, "numpy")
    raises("refused", advice, ts.copy_into, ts.tensor({ 2, 3 }, "float32"), weight)
    ts.copy_into(ts.tensor({ 2, 3 }, "float32"), weight, { detach = true })
    assert.equal("[2. 3.]", tostring(ts.to({ w = weight }, "numpy", { detach = true }).w))
    local loss = weight.mul(weight).sum()
    ts.view(weight, { detach = true })[1] = 5
    raises("framework", "modified by an inplace operation", loss.backward)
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
    raises("refused", "copy it first", ts.from_buffer, swapped, { 8 }, "uint8")
    local kept = ts.view(swapped, { keep_encoding = true })
    raises("refused", { "byte order", "tensorspan.copy" }, kept.get, kept, 1)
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
