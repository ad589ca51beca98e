--- What the modules of the package share.
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"

local support = {}

--- A new table with the keys of `options`, which may be nil, and then those of `changes`.
function support.merge(options, changes)
  if options ~= nil and type(options) ~= "table" then
    errors.invalid("the options must be a table, not %s", type(options))
  end
  local merged = {}
  for key, value in pairs(options or {}) do
    merged[key] = value
  end
  for key, value in pairs(changes or {}) do
    merged[key] = value
  end
  return merged
end

--- Splits one key off a copy of `options`: gives its value, and the rest.
function support.take(options, key)
  local rest = support.merge(options)
  local value = rest[key]
  rest[key] = nil
  return value, rest
end

--- A copy of `options`, which may have only the keys that follow.
function support.options(options, ...)
  local given, known = support.merge(options), {}
  for _, name in ipairs { ... } do
    known[name] = true
  end
  for key in pairs(given) do
    if not known[key] then
      local names = table.concat({ ... }, ", ")
      errors.invalid("unknown option `%s`; the options are %s", tostring(key), names)
    end
  end
  return given
end

--- Completes the metatable of a handle that can be closed, and gives its table of methods.
-- `fields` maps names to getters, and `describe` gives an open handle's text.
function support.class(name, fields, describe)
  local metatable = native[name]
  local methods = { close = native.close }
  fields.closed = native.is_closed
  metatable.__name = "tensorspan." .. name
  metatable.__close = native.close
  function metatable:__index(key)
    local getter = fields[key]
    if getter then
      return getter(self)
    end
    return methods[key]
  end
  function metatable:__tostring()
    local text = native.is_closed(self) and "closed" or describe and describe(self) or "open"
    return "tensorspan." .. name .. "(" .. text .. ")"
  end
  return methods
end

--- The bytes of a dense tensor on the CPU, which it closes.
function support.take_string(tensor)
  local text = native.tensor_bytes(tensor)
  tensor:close()
  return text
end

return support
