local support = require "support"
local ts = require "tensorspan"

local raises, sample = support.raises, support.sample

local SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"

local function floats(values)
  return ts.tensor(values, "float32")
end

describe("a library's function", function()
  local functions = sample("functions.so")
  local scale = functions:func("scale", "void(dim<i32> n, f32, array<f32, n> x, out array<f32, n>)")

  it("is called in two lines", function()
    local x, y = floats { 1, 2, 3 }, floats { 1, 1, 1 }
    local saxpy = sample("saxpy.so"):func("saxpy", SAXPY)
    saxpy(2, x, y)
    assert.same({ 3, 5, 7 }, y:totable())
  end)

  it("gives its result, and then each new array or the one in `out`", function()
    local row_sums = functions:func(
      "row_sums",
      "f64(dim m, dim n, array<f32, m, n> x, out array<f32, m> sums, out array<i32, m> lengths)"
    )
    local total, sums, lengths = row_sums(floats { { 1, 2 }, { 3, 4 } })
    assert.same({ 10, { 3, 7 }, { 2, 2 } }, { total, sums:totable(), lengths:totable() })
    local _, first, second = row_sums(floats { { 1 }, { 2 } }, { out = { sums, lengths } })
    assert.is_true(rawequal(first, sums) and rawequal(second, lengths))
    assert.same({ 1, 2 }, sums:totable())
    assert.same({ 3, 6 }, scale(3, floats { 1, 2 }, { out = sums }):totable())
  end)

  it("takes a framework's objects, and gives that framework's", function()
    ts.python.start()
    local result = scale(2, ts.to(floats { 1, 2 }, "numpy"))
    assert.equal("[2. 4.]", tostring(result))
  end)

  it("takes and gives booleans and narrow numbers", function()
    assert.is_true(functions:func("is_odd", "bool(u16)")(3))
    assert.is_false(functions:func("is_odd", "bool(bool)")(false))
    assert.equal(-5, functions:func("negate_i8", "i8(i8)")(5))
    assert.equal(0.25, functions:func("halve_f32", "f32(f32)")(0.5))
  end)

  it("is not called after a mistake", function()
    local count, calls = functions:func("count", SAXPY), functions:func("calls", "i64()")
    local x, before = floats { 1, 2 }, calls()
    raises("invalid", { "(y)", "extent 3", "n is 2" }, count, 1, x, floats { 1, 2, 3 })
    raises("invalid", { "(x)", "float32, not float64" }, count, 1, ts.tensor { 1, 2 }, x)
    raises("invalid", { "(x)", "tensorspan.view" }, count, 1, ts.buffer(8), x)
    raises("invalid", "takes 3 arguments, not 2", count, x, x)
    raises("invalid", "unknown option `grid`", count, 1, x, x, { grid = 1 })
    raises("refused", "read-only", count, 1, x, ts.view("12345678", { dtype = "float32" }))
    assert.equal(before, calls())
  end)

  it("must exist, and have a signature", function()
    raises("system", "absent.so", sample, "absent.so")
    raises("not_found", "absent", functions.func, functions, "absent", "void()")
    raises("invalid", "arary", functions.func, functions, "count", "void(arary<f32>)")
    raises("invalid", "colon", functions.func, "count", "void()")
  end)
end)

describe("a tvm-ffi function", function()
  local module = sample("tvm_module.so")

  it("needs no signature", function()
    local x, y = floats { 1, 2 }, floats { 1, 1 }
    module:func("saxpy")(0.5, x, y)
    assert.same({ 1.5, 2 }, module:func("clone")(y):totable())
    raises("invalid", "takes a float", module:func("saxpy"), x)
  end)

  it("takes and gives plain values and lists", function()
    local echo = module:func("echo")
    assert.same({ 1, 2.5, true, { "text" } }, echo { 1, 2.5, true, { "text" } })
    assert.is_nil(echo(nil))
    assert.equal(7, echo({ floats { 7 } })[1][1])
    local endless = {}
    endless[1] = endless
    raises("invalid", "a list of those", echo, endless)
  end)
end)
