--- Python's objects with Lua's syntax: `py.torch.cumsum(x, 1)`.
-- This is only shorthand for the functions that the bridge `python` publishes.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local sources = require "tensorspan.sources"
local support = require "tensorspan.support"
local tree = require "tensorspan.tree"

local KINDS = tree.KINDS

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

-- From Lua ----------------------------------------------------------------------------------------

local Keywords = {}

--- Marks a table, as the last argument of a call, as its keyword arguments.
function python.keywords(values)
  return setmetatable({ values = values }, Keywords)
end

-- Each takes the value, and the object to whose framework a tensor goes.
local makers = {
  [KINDS.NONE] = function()
    return calls().make_none()
  end,
  [KINDS.BOOL] = function(value)
    return calls().make_bool(value and 1 or 0)
  end,
  [KINDS.INT] = function(value)
    return calls().make_int(value)
  end,
  [KINDS.FLOAT] = function(value)
    return calls().make_float(value)
  end,
  [KINDS.STRING] = function(value)
    return calls().make_text(value)
  end,
  [KINDS.BYTES] = function(value)
    return calls().make_bytes(value[1])
  end,
  [KINDS.TENSOR] = function(value, receiver)
    return sources.scope(function(temporaries)
      local tensor = sources.tensor(temporaries, value)
      return calls().make_argument(receiver or calls().make_none(), tensor)
    end)
  end,
}

local convert

local function convert_items(made, container, count, keys, depth)
  local items = {}
  for index = 1, count do
    local key = index
    if keys then
      key = keys[index]
    end
    items[index] = convert(made, rawget(container, key), depth + 1)
  end
  return items
end

local function convert_table(made, container, depth)
  local kind, count, keys = tree.survey(container)
  if getmetatable(container) == Keywords then
    errors.invalid("keywords must be the last argument of a call")
  elseif depth > tree.MAX_DEPTH then
    errors.invalid("a table for Python must be a list or a dict that does not hold itself")
  elseif kind == KINDS.LIST then
    return calls().make_list(convert_items(made, container, count, nil, depth))
  elseif tree.stray_name(container) then
    local advice = "a table for Python must be a list or a dict, but this list has the key `%s`"
    errors.invalid(advice, tree.stray_name(container))
  end
  local names = convert_items(made, keys, count, nil, depth)
  return calls().make_dict(names, convert_items(made, container, count, keys, depth))
end

-- Gives an Object for a Lua value, and adds each one that it makes to the list `made`.
function convert(made, value, depth)
  local object
  if getmetatable(value) == native.Object then
    return value
  elseif tree.is_container(value) then
    object = convert_table(made, value, depth or 1)
  else
    local make = makers[tree.kind_of(value) or ""]
    if not make then
      errors.invalid("Python cannot take %s", tostring(value))
    end
    object = make(value, made.receiver)
  end
  made[#made + 1] = object
  return object
end

local function close_all(objects, succeeded, result)
  for _, object in ipairs(objects) do
    object:close()
  end
  if not succeeded then
    error(result, 0)
  end
  return result
end

-- Gives action(made, ...), and closes what it has converted. Tensors go to `receiver`'s framework.
local function scope(receiver, action, ...)
  local made = { receiver = getmetatable(receiver) == native.Object and receiver or nil }
  return close_all(made, pcall(action, made, ...))
end

function python.none()
  return calls().make_none()
end

function python.float(number)
  return calls().make_float(number)
end

-- To Lua ------------------------------------------------------------------------------------------

local True, False

-- Any Object is true in an `if`, so Python's two booleans never stay Objects.
local function result_of(object)
  if not True then
    True, False = calls().make_bool(1), calls().make_bool(0)
  end
  if object ~= True and object ~= False then
    return object
  end
  local truth = object == True
  object:close()
  return truth
end

local function text_of(object)
  return support.take_string(calls().read_string(object))
end

local read

-- Each of an iterable's items stays open if it is not converted.
local function read_items(iterable, depth)
  local list, items = calls().list_items(iterable), {}
  for index = 1, calls().get_length(list) do
    local position = calls().make_int(index - 1)
    local item = calls().get_item(list, position)
    position:close()
    items[index] = read(item, depth + 1)
    if not rawequal(items[index], item) then
      item:close()
    end
  end
  list:close()
  return items
end

local function read_dict(object, depth)
  local method = calls().get_attribute(object, "values")
  local view = calls().call_object(method, {})
  local values, dict = read_items(view, depth), {}
  close_all({ view, method }, true)
  for index, key in ipairs(read_items(object, depth)) do
    dict[key] = values[index]
  end
  return dict
end

local readers = {
  [KINDS.NONE] = function()
    return tree.null
  end,
  [KINDS.BOOL] = function(object)
    return calls().read_bool(object) ~= 0
  end,
  [KINDS.INT] = function(object)
    return calls().read_int(object)
  end,
  [KINDS.FLOAT] = function(object)
    return calls().read_float(object)
  end,
  [KINDS.COMPLEX] = function(object)
    return { re = python.tonumber(object.real), im = python.tonumber(object.imag) }
  end,
  [KINDS.STRING] = text_of,
  [KINDS.BYTES] = function(object)
    return support.take_string(calls().read_bytes(object))
  end,
  [KINDS.LIST] = read_items,
  [KINDS.TUPLE] = read_items,
  [KINDS.DICT] = read_dict,
}

function read(object, depth)
  if depth > tree.MAX_DEPTH + 1 then
    errors.invalid("the object holds itself, or is nested more than %d deep", tree.MAX_DEPTH)
  end
  local reader = readers[calls().read_kind(object)]
  if reader then
    return reader(object, depth)
  end
  return object
end

--- Plain values, lists, tuples and dicts as Lua's. Tensors and other objects stay Objects.
function python.tolua(object)
  if getmetatable(object) ~= native.Object then
    return object
  end
  local value = read(object, 1)
  if value == tree.null then
    return nil
  end
  return value
end

-- Operations --------------------------------------------------------------------------------------

local function call(made, callable, ...)
  local given, count = { ... }, select("#", ...)
  local names, values = {}, {}
  if getmetatable(given[count]) == Keywords then
    for name, value in pairs(given[count].values) do
      names[#names + 1] = name
      values[#names] = convert(made, value)
    end
    count = count - 1
  end
  local arguments = convert_items(made, given, count, nil, 0)
  return result_of(calls().call_with_keywords(callable, arguments, names, values))
end

-- A function of the bridge whose first argument may be any value that Python can take.
local function on_any_value(name)
  local function apply(made, value)
    return calls()[name](convert(made, value))
  end
  return function(value)
    return scope(nil, apply, value)
  end
end

python.length = on_any_value("get_length")
python.tointeger = on_any_value("read_int")
python.tonumber = on_any_value("read_float")

local read_bool = on_any_value("read_bool")

--- `bool(object)`, for NumPy's booleans, None and the like.
function python.toboolean(object)
  return read_bool(object) ~= 0
end

function python.tuple(items)
  if not native.list_length(items) then
    errors.invalid("the items of a tuple must be a list")
  end
  return scope(nil, function(made)
    return calls().make_tuple(convert_items(made, items, #items, nil, 0))
  end)
end

--- `owner.name`, for the two names that an Object has itself: `close` and `closed`.
function python.attribute(owner, name)
  return result_of(calls().get_attribute(owner, name))
end

--- `container[key]`, as Python counts.
function python.item(container, key)
  return scope(container, function(made)
    return result_of(calls().get_item(container, convert(made, key)))
  end)
end

function python.set_item(container, key, value)
  scope(container, function(made)
    calls().set_item(container, convert(made, key), convert(made, value))
  end)
end

-- A string is an attribute's name, and any other key an item's.
local metamethods = { __tostring = text_of, __len = python.length }
bridge.kinds.PyObject = metamethods

function metamethods:__index(key)
  return (type(key) == "string" and python.attribute or python.item)(self, key)
end

function metamethods:__newindex(key, value)
  if type(key) ~= "string" then
    return python.set_item(self, key, value)
  end
  scope(self, function(made)
    calls().set_attribute(self, key, convert(made, value))
  end)
end

function metamethods:__call(...)
  return scope(self, call, self, ...)
end

return python
