--- Shared libraries and modules of GPU code, whose functions take any framework's tensors.
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"

local methods = {}
local Library = { __name = "tensorspan.Library", __index = methods }

function Library:__tostring()
  return "tensorspan.Library(" .. self.path .. ")"
end

local function find(self, name, signature, is_kernel)
  if getmetatable(self) ~= Library then
    errors.invalid("call a library's methods with a colon, as in library:func(name, signature)")
  end
  return native.library_find(self.address, name, signature, is_kernel)
end

--- A function of a shared library. One that is built for tvm-ffi needs no signature.
function methods:func(name, signature)
  return find(self, name, signature, false)
end

--- A kernel of PTX, a cubin or a fatbin. Its calls end with { grid = ..., block = ... }.
function methods:kernel(name, signature)
  return find(self, name, signature, true)
end

local library = {}

function library.load(path)
  return setmetatable({ address = native.library_open(path), path = path }, Library)
end

return library
