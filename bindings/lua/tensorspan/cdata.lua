--- LuaJIT's cdata, which the C API cannot read or make. Lua 5.4 never calls these functions.
local errors = require "tensorspan.errors"

local cdata = {}

local has_ffi, ffi = pcall(require, "ffi")

local DTYPES = {
  bool = "bool",
  char = "int8",
  short = "int16",
  int = "int32",
  int64_t = "int64",
  ["unsigned char"] = "uint8",
  ["unsigned short"] = "uint16",
  ["unsigned int"] = "uint32",
  uint64_t = "uint64",
  float = "float32",
  double = "float64",
  ["complex float"] = "complex64",
  complex = "complex128",
}

local descriptions = {}

-- The FFI tells about a type only by its name, such as "ctype<const float [2][3]>". A reference,
-- "float (&)[3]", counts as a pointer, because it does not keep its memory alive.
local function describe(value)
  local name = tostring(ffi.typeof(value)):match("<(.*)>")
  if not descriptions[name] then
    local item = name:match("^([%w_ ]+) %[[%[%]%d?]+$")
    if item then
      local plain = item:gsub("^const ", "")
      descriptions[name] = { type = plain == item and "buffer" or "bytes", dtype = DTYPES[plain] }
    else
      local integers = { int64_t = "i64", uint64_t = "u64" }
      descriptions[name] = { type = integers[name] or name:match("[*(]") and "ptr" or nil }
    end
  end
  return descriptions[name]
end

--- A cdata's type as libtensorspan_ffi names it, its 64 bits, and an array's size.
function cdata.unbox(value)
  -- A type converts to a number, its id, and passes for a value of itself in all but its text.
  if tonumber(value) and tostring(value):find("^ctype<") then
    errors.invalid("%s is a type; make a value of it with ffi.new", tostring(value))
  end
  local kind = describe(value).type
  if kind then
    local bits = ffi.new("int64_t[1]", ffi.cast("int64_t", value))
    return kind, ffi.string(bits, 8), ffi.sizeof(value)
  end
end

--- The 64-bit integer with these bits.
function cdata.box(bits, is_unsigned)
  if not has_ffi then
    error("this Lua cannot hold a 64-bit integer; use Lua 5.4 or LuaJIT")
  end
  local box = ffi.new(is_unsigned and "uint64_t[1]" or "int64_t[1]")
  ffi.copy(box, bits, 8)
  return box[0]
end

--- The type of an array's items, if tensorspan has a name for it.
function cdata.dtype(array)
  return describe(array).dtype
end

return cdata
