local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

describe("a view of Lua's memory", function()
  it("shares a buffer at its own address", function()
    local buffer = ts.buffer(24)
    local x = ts.view(buffer, { dtype = "int16", shape = { 3, 4 } })
    assert.equal(ts.address(buffer), x.data_ptr)
    assert.equal(0, x.data_ptr % 64)
    assert.same({ { 3, 4 }, { 8, 2 } }, { x.shape, x.strides })
    assert.same({ "int16", "cpu", 2, 12, 24 }, { x.dtype, x.device, x.ndim, x.size, x.nbytes })
    assert.same({ false, false, false }, { x.readonly, x.shared, x.closed })
    assert.equal("tensorspan.Tensor(int16 {3, 4} on cpu)", tostring(x))
    x[3][4] = 0x4141
    assert.equal(("\0"):rep(22) .. "AA", buffer:bytes())
    assert.equal(24, #buffer)
  end)

  it("lends a string read-only", function()
    local text = "abc"
    local x = ts.view(text)
    assert.equal(ts.address(text), x.data_ptr)
    assert.same({ 97, 98, 99 }, x:totable())
    raises("refused", "read-only", x.set, x, 1, 0)
    raises("refused", "read-only", ts.view, x, { writable = true })
    raises("refused", "read-only", ts.copy_into, "xyz", x)
    assert.equal("abc", text)
  end)

  it("takes any strides that stay inside", function()
    local function view(shape, strides, offset)
      return ts.view("\1\2\3\4\5\6", { shape = shape, strides = strides, offset = offset })
    end
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, view({ 3, 2 }, { 1, 3 }):totable())
    assert.same({ 6, 4, 2 }, view({ 3 }, { -2 }, 5):totable())
    assert.same({ 3, 3, 3 }, view({ 3 }, { 0 }, 2):totable())
    assert.same({ {}, {} }, view({ 2, 0 }, nil, 6):totable())
    assert.equal(2, view({}, nil, 1):get())
    support.settle()
    local loans = ts.loans()
    raises("invalid", "outside", view, { 7 })
    raises("invalid", "outside", view, { 6 }, nil, 1)
    raises("invalid", "outside", view, { 4 }, { -2 }, 5)
    raises("invalid", "outside", view, {}, nil, 6)
    raises("invalid", "`offset`", view, { 1 }, nil, 7)
    raises("invalid", {}, view, { -1 })
    raises("invalid", {}, view, { 2 ^ 62, 2 ^ 62 })
    raises("invalid", {}, view, { 5 }, { 2 ^ 62 })
    assert.equal(loans, ts.loans())
  end)

  it("names what is wrong with its options", function()
    raises("invalid", { "`shapes`", "shape, strides" }, ts.view, "ab", { shapes = { 2 } })
    raises("invalid", "whole number of items", ts.view, "abc", { dtype = "int16" })
    raises("invalid", "float33", ts.view, "abc", { dtype = "float33" })
    raises("invalid", "not 1.5", ts.view, "abc", { shape = { 1.5 } })
    raises("invalid", "true or false", ts.view, "abc", { readonly = 1 })
    raises("invalid", "a table", ts.view, "abc", "float32")
    raises("invalid", "not table", ts.view, { 1, 2 })
    raises("invalid", "not userdata", ts.view, io.stdout)
    raises("invalid", "not -1", ts.buffer, -1)
  end)

  it("can start from a pointer", function()
    local buffer = ts.buffer("\1\2\3")
    local layout = { dtype = "uint8", shape = { 2 }, owner = buffer, readonly = true }
    local x = ts.from_pointer(ts.pointer(ts.address(buffer) + 1), layout)
    assert.same({ 2, 3 }, x:totable())
    assert.is_true(x.readonly)
    raises("invalid", "`shape`", ts.from_pointer, buffer, { dtype = "uint8" })
    raises("invalid", "not string", ts.from_pointer, "abc", layout)
    raises("invalid", {}, ts.from_pointer, 0, layout)
  end)
end)

describe("indexing", function()
  local x = ts.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "int32")

  it("counts from 1, and gives views of the axes that remain", function()
    assert.same({ 2, 3, 6, 4 }, { #x, #x[1], x[2][3], x:get(2, 1) })
    assert.equal(x.data_ptr + 12, x[2].data_ptr)
    assert.is_true(ts.view("abcd", { shape = { 2, 2 } })[1].readonly)
  end)

  it("is checked", function()
    for _, index in ipairs { 0, 3, -1, 1.5, 0 / 0, math.huge } do
      raises("invalid", "from 1 to 2", x.get, x, index, 1)
      raises("invalid", "from 1 to 2", x.set, x, index, 1, 0)
      raises("invalid", "from 1 to 2", function()
        return x[index]
      end)
    end
    raises("invalid", "2 indices, not 1", x.get, x, 1)
    raises("invalid", "2 indices, not 1", function()
      x[1] = 5
    end)
    raises("invalid", "not string", x.get, x, "1", 1)
    raises("invalid", "no length", function()
      return #ts.tensor(1)
    end)
    assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, x:totable())
  end)

  it("holds each integer type's whole range, and no more", function()
    for bits in ("8 16 32"):gmatch("%d+") do
      local half = math.floor(2 ^ (bits - 1))
      local ranges = { int = { -half, half - 1 }, uint = { 0, 2 * half - 1 } }
      for kind, range in pairs(ranges) do
        assert.same(range, ts.tensor(range, kind .. bits):totable())
        raises("invalid", "must be an integer", ts.tensor, range[1] - 1, kind .. bits)
        raises("invalid", "must be an integer", ts.tensor, range[2] + 1, kind .. bits)
      end
    end
    raises("invalid", "not 0.5", ts.tensor, 0.5, "int64")
    raises("invalid", "must be an integer", ts.tensor, 2 ^ 63, "int64")
    raises("invalid", "must be an integer", ts.tensor, -1.0, "uint64")
  end)

  it("keeps every bit of a 64-bit integer", function()
    for _, dtype in ipairs { "int64", "uint64" } do
      for _, bytes in ipairs { "\1\0\0\0\0\0\64\0", "\1\0\0\0\0\0\0\128", ("\255"):rep(8) } do
        local buffer = ts.buffer(8)
        ts.view(buffer, { dtype = dtype })[1] = ts.view(bytes, { dtype = dtype })[1]
        assert.equal(bytes, buffer:bytes())
      end
    end
  end)

  it("reads and writes every 16-bit float", function()
    local bits = ts.empty({ 65536 }, "uint16")
    for index = 1, #bits do
      bits[index] = index - 1
    end
    for dtype, nan_count in pairs { float16 = 2046, bfloat16 = 254 } do
      local layout = { dtype = dtype, shape = bits.shape, owner = bits }
      local values = ts.from_pointer(bits.data_ptr, layout):totable()
      local written = ts.tensor(values, dtype)
      layout.dtype, layout.owner = "uint16", written
      local nans = 0
      for index, back in ipairs(ts.from_pointer(written.data_ptr, layout):totable()) do
        if values[index] ~= values[index] and written[index] ~= written[index] then
          nans = nans + 1
        elseif back ~= index - 1 then
          error(("%s 0x%x came back as 0x%x"):format(dtype, index - 1, back))
        end
      end
      assert.equal(nan_count, nans)
    end
  end)

  it("rounds to the nearest 16-bit float, and ties to even", function()
    local given = { 2049, 2051, 65519, 65520, 2 ^ -25, 3 * 2 ^ -25, -1e300 }
    local rounded = { 2048, 2052, 65504, math.huge, 0, 2 ^ -23, -math.huge }
    assert.same(rounded, ts.tensor(given, "float16"):totable())
    assert.same({ 256, 260, -2 ^ -133 }, ts.tensor({ 257, 259, -2 ^ -133 }, "bfloat16"):totable())
    assert.equal(1.5, ts.view("\0\62", { dtype = "float16" })[1])
    assert.equal(1.5, ts.view("\192\63", { dtype = "bfloat16" })[1])
  end)

  it("has booleans and complex numbers, and refuses the rest", function()
    assert.same({ true, false }, ts.tensor({ true, false }, "bool"):totable())
    for _, dtype in ipairs { "complex64", "complex128" } do
      assert.same({ { re = 1, im = -2 } }, ts.tensor({ { re = 1, im = -2 } }, dtype):totable())
    end
    raises("invalid", "true or false", ts.tensor, { 1 }, "bool")
    raises("invalid", "not string", ts.tensor, { "1" })
    raises("refused", "float8_e5m2", ts.tensor, { 1 }, "float8_e5m2")
    raises("refused", "float64_x4", x.get, ts.empty({}, "float64_x4"))
  end)

  it("refuses ragged and endless tables", function()
    raises("invalid", "list of 2", ts.tensor, { { 1, 2 }, { 3 } })
    raises("invalid", "not table", ts.tensor, { 1, { 2 } })
    local endless = {}
    endless[1] = endless
    raises("invalid", "64", ts.tensor, endless)
  end)
end)

describe("hand-overs and copies", function()
  local reversed = ts.view(ts.buffer("\1\2\3"), { strides = { -1 }, shape = { 3 }, offset = 2 })

  it("never copy unless allowed", function()
    local x = ts.tensor({ 1, 2 }, "float32")
    assert.equal(x.data_ptr, ts.view(ts.to(x, "ffi_test", { copy = "if_needed" })).data_ptr)
    assert.are_not.equal(x.data_ptr, ts.view(ts.to(x, "ffi_test", { copy = true })).data_ptr)
    raises("refused", "negative", ts.to, reversed, "ffi_test")
    raises("refused", {}, ts.view, x, { device = "cuda:0" })
    assert.same({ 3, 2, 1 }, ts.view(ts.to(reversed, "ffi_test", { copy = "if_needed" })):totable())
    raises("invalid", "if_needed", ts.to, x, "ffi_test", { copy = "maybe" })
  end)

  it("take the naming of another device as that leave", function()
    assert.equal("cuda:0", ts.view(ts.to("abc", "ffi_test", { device = "cuda:0" })).device)
    raises("refused", {}, ts.to, "abc", "ffi_test", { device = "cuda:0", copy = false })
  end)

  it("copy to row-major memory, or into a tensor", function()
    local copy = ts.copy(reversed)
    assert.same({ { 1 }, { 3, 2, 1 } }, { copy.strides, copy:totable() })
    assert.is_true(ts.copy(ts.to(copy, "ffi_test"), { shared = true }).shared)
    local buffer = ts.buffer(3)
    ts.copy_into(reversed, buffer)
    assert.equal("\3\2\1", buffer:bytes())
    raises("invalid", {}, ts.copy_into, "ab", buffer)
  end)

  it("allocate through a framework", function()
    assert.same({ 2, 5 }, ts.empty({ 2, 5 }, "int8", { framework = "ffi_test" }).shape)
  end)
end)

describe("a refusal's advice", function()
  local reversed = ts.view(ts.buffer("\1\2\3"), { strides = { -1 }, shape = { 3 }, offset = 2 })

  -- Adds to the request the options that the message names, as Lua code, and asks again.
  local function follow(source, request)
    local advice = raises("refused", {}, ts.view, source, request).message:match(".*;(.*)")
    assert.is_nil(advice:find("TSPAN") or advice:find("None") or advice:find("True"))
    for option, value in advice:gmatch('([%l_]+) = ([%l_"]+)') do
      request[option] = load("return " .. value)()
    end
    return ts.view(source, request)
  end

  it("is in Lua's words, and works", function()
    assert.same({ 1 }, follow(reversed, { row_major = true }).strides)
    assert.is_false(follow(ts.view("abc"), { writable = true }).readonly)
    assert.is_true(follow(reversed, { shared = true }).shared)
    assert.equal(0, follow(reversed, { alignment = 64 }).data_ptr % 64)
    assert.equal("cuda:0", follow(reversed, { device = "cuda:0" }).device)
    assert.same({ 3, 2, 1 }, follow(reversed, { dtype = "float32", copy = false }):totable())
  end)
end)

describe("conversion and order", function()
  local x = ts.tensor({ { 1, 2, 3 }, { 4, 5, 300 } }, "int64")

  it("change the type only with `convert`", function()
    raises("refused", "convert = true", ts.copy, x, { dtype = "float16" })
    local half = ts.copy(x, { dtype = "float16", convert = true })
    assert.same({ "float16", x:totable() }, { half.dtype, half:totable() })
    local object = ts.to(x, "ffi_test", { dtype = "float32", convert = true })
    assert.equal(315, support.bridge.object_total(object))
    assert.equal(x.data_ptr, ts.view(x, { dtype = "int64", convert = true }).data_ptr)
    raises("invalid", "uint8", ts.copy, x, { dtype = "uint8", convert = true })
  end)

  it("convert into an existing tensor", function()
    local out = ts.empty({ 2, 3 }, "float64")
    raises("invalid", "convert = true", ts.copy_into, x, out)
    ts.copy_into(x, out, { convert = true })
    assert.same(x:totable(), out:totable())
  end)

  it("give column-major memory on request", function()
    raises("refused", "if_needed", ts.view, x, { order = "F" })
    local columns = ts.copy(x, { order = "F" })
    assert.same({ { 8, 16 }, x:totable() }, { columns.strides, columns:totable() })
    assert.same({ 1, 2 }, ts.empty({ 2, 3 }, "int8", { order = "F" }).strides)
    assert.same({ 24, 8 }, ts.view(columns, { order = "C", copy = "if_needed" }).strides)
    raises("invalid", "`order`", ts.view, x, { order = "K" })
  end)
end)

describe("DLPack", function()
  it("goes there and back in both forms", function()
    local x = ts.tensor({ { 1, 2 }, { 3, 4 } })
    for _, legacy in ipairs { false, true } do
      local back = ts.from_dlpack(x:to_dlpack { legacy = legacy })
      local pointer = x:to_dlpack({ legacy = legacy }):take()
      local by_pointer = ts.from_dlpack(pointer, { legacy = legacy })
      assert.same({ x.data_ptr, x.data_ptr }, { back.data_ptr, by_pointer.data_ptr })
      assert.same(x:totable(), back:totable())
    end
  end)

  it("keeps read-only data read-only", function()
    local x = ts.view("abc")
    assert.is_true(ts.from_dlpack(x:to_dlpack()).readonly)
    raises("refused", "read-only", x.to_dlpack, x, { legacy = true })
  end)

  it("gives a capsule up once", function()
    local capsule = ts.tensor({ 1 }):to_dlpack()
    raises("invalid", "DLManagedTensor,", ts.core.tspan_tensor_from_dlpack_legacy, capsule, nil)
    assert.equal(1, ts.core.tspan_tensor_from_dlpack(capsule, nil)[1])
    raises("invalid", "closed", ts.from_dlpack, capsule)
    raises("invalid", "closed", ts.core.tspan_tensor_from_dlpack, capsule, nil)
    raises("invalid", "closed", capsule.take, capsule)
  end)
end)

if jit then
  describe("LuaJIT's arrays", function()
    local ffi = require "ffi"

    it("are lent with their own type and size", function()
      local array = ffi.new("float[?]", 6, 1, 2, 3, 4, 5, 6)
      local x = ts.view(array, { shape = { 2, 3 } })
      assert.equal(tonumber(ffi.cast("intptr_t", array)), x.data_ptr)
      x[2][3] = 9
      assert.same({ "float32", 9 }, { x.dtype, array[5] })
      raises("invalid", "24 bytes", ts.view, array, { shape = { 7 } })
      for item, dtype in pairs { int8_t = "int8", uint16_t = "uint16", long = "int64" } do
        assert.equal(dtype, ts.view(ffi.new(item .. "[2][2]")).dtype)
      end
      assert.is_true(ts.view(ffi.new("const double[2]")).readonly)
    end)

    it("are kept alive", function()
      local x = ts.view(ffi.new("int[?]", 100000, 7))
      support.settle()
      assert.equal(7, x[100000])
    end)

    it("must own their memory", function()
      local holder = ffi.new("struct { float items[2]; }")
      raises("invalid", "not cdata", ts.view, holder.items)
      raises("invalid", "not cdata", ts.view, ffi.cast("float *", holder.items))
      holder.items[1] = 5
      local layout = { dtype = "float32", shape = { 2 }, owner = holder }
      assert.same({ 0, 5 }, ts.from_pointer(holder.items, layout):totable())
    end)

    it("are values, and not types", function()
      local layout = { dtype = "uint8", shape = { 1 } }
      raises("invalid", { "ctype<float [4]>", "ffi.new" }, ts.view, ffi.typeof("float[4]"))
      raises("invalid", "is a type", ts.from_pointer, ffi.typeof("float *"), layout)
      raises("invalid", "is a type", ts.buffer, ffi.typeof("int64_t"))
      raises("invalid", "is a type", ts.copy, { ffi.typeof("float[4]") })
    end)

    it("need a `dtype` if their items have no name", function()
      local pairs_of_floats = ffi.new("struct { float x, y; }[3]")
      assert.equal(24, #ts.view(pairs_of_floats))
      assert.equal(6, #ts.view(pairs_of_floats, { dtype = "float32" }))
    end)
  end)
end
