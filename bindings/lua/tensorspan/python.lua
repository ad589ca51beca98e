--- Python's objects with Lua's syntax: `paddle.nn.functional.relu(x)`.
-- This is only shorthand for the functions that the bridge `python` publishes.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"

local python = {}

-- It can be opened only once an interpreter runs.
local function calls()
  return bridge.open("python")
end

--- Starts the interpreter at `path`, or attaches to the one that is running.
function python.start(path)
  bridge.open("libpython").start(path or "")
end

function python.import(name)
  return calls().import_module(name)
end

function python.none()
  return calls().make_none()
end

function python.float(number)
  return calls().make_float(number)
end

local Keywords = {}

--- Marks a table, as the last argument of a call, as its keyword arguments.
function python.keywords(values)
  return setmetatable({ values = values }, Keywords)
end

-- LuaJIT has one type of number, so there every whole one counts as an integer.
local function is_integer(number)
  if math.type then
    return math.type(number) == "integer"
  end
  return number == math.floor(number) and math.abs(number) <= 2 ^ 53
end

local MAX_DEPTH = 100

-- Gives an Object for a Lua value, and adds each one that it makes to `made`.
local function convert(value, made, depth)
  local kind = type(value)
  local object
  if getmetatable(value) == native.Object then
    return value
  elseif kind == "nil" then
    object = calls().make_none()
  elseif kind == "boolean" then
    object = calls().make_bool(value and 1 or 0)
  elseif kind == "cdata" or kind == "number" and is_integer(value) then
    object = calls().make_int(value)
  elseif kind == "number" then
    object = calls().make_float(value)
  elseif kind == "string" then
    object = calls().make_string(value)
  elseif kind == "table" then
    local items, count = {}, 0
    for _ in pairs(value) do
      count = count + 1
    end
    if count ~= #value or depth > MAX_DEPTH then
      errors.invalid("a table for Python must be a list that does not hold itself")
    end
    for index = 1, count do
      items[index] = convert(value[index], made, depth + 1)
    end
    object = calls().make_list(items)
  else
    errors.invalid("Python cannot take %s; give it a tensor with tensorspan.to", tostring(value))
  end
  made[#made + 1] = object
  return object
end

local function close_all(objects, result)
  for _, object in ipairs(objects) do
    object:close()
  end
  return result
end

local function call(callable, ...)
  local given, count = { ... }, select("#", ...)
  local made, arguments, names, values = {}, {}, {}, {}
  if getmetatable(given[count]) == Keywords then
    for name, value in pairs(given[count].values) do
      names[#names + 1] = name
      values[#names] = convert(value, made, 1)
    end
    count = count - 1
  end
  for index = 1, count do
    arguments[index] = convert(given[index], made, 1)
  end
  return close_all(made, calls().call_with_keywords(callable, arguments, names, values))
end

--- `owner.name`, for the two names that an Object has itself: `close` and `closed`.
function python.attribute(owner, name)
  return calls().get_attribute(owner, name)
end

--- `container[key]`, as Python counts.
function python.item(container, key)
  local made = {}
  return close_all(made, calls().get_item(container, convert(key, made, 1)))
end

function python.length(container)
  return calls().get_length(container)
end

function python.tointeger(object)
  return calls().read_int(object)
end

function python.tonumber(object)
  return calls().read_float(object)
end

local function text_of(object)
  local text = calls().read_string(object)
  local bytes = native.buffer_new(text.nbytes)
  local copy = native.from_memory(bytes)
  bridge.core.tspan_tensor_copy_into(text, copy, 0)
  return close_all({ text, copy }, native.buffer_bytes(bytes))
end

bridge.kinds.PyObject = { __index = python.attribute, __call = call, __tostring = text_of }

return python
