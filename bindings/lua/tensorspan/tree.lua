--- Trees: nested tables whose leaves are tensors and other values.
local cdata = require "tensorspan.cdata"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"

local tree = {}

-- The limits and the kinds of node of tensorspan_tree.h.
local MAX_DEPTH, MAX_NODES = 64, 1000000
local KINDS = {
  NONE = 1, BOOL = 2, INT = 3, BIG_INT = 4, FLOAT = 5, COMPLEX = 6, STRING = 7, BYTES = 8,
  TENSOR = 9, LIST = 10, TUPLE = 11, DICT = 12,
}
tree.KINDS, tree.MAX_DEPTH = KINDS, MAX_DEPTH

-- Values ------------------------------------------------------------------------------------------

--- None, where a table could not hold nil.
tree.null = native.pointer(0)

local Bytes = { __name = "tensorspan.Bytes" }

--- Marks a string as bytes for another language, to which it would otherwise be text.
function tree.bytes(text)
  if type(text) ~= "string" then
    errors.invalid("the bytes must be a string, not %s", type(text))
  end
  return setmetatable({ text }, Bytes)
end

-- LuaJIT has one type of number, so there every whole one counts as an integer.
local function is_integer(number)
  if math.type then
    return math.type(number) == "integer"
  end
  return number == math.floor(number) and math.abs(number) <= 2 ^ 53
end

function tree.is_container(value)
  return type(value) == "table" and getmetatable(value) ~= Bytes
end

local TENSOR_TYPES = { [native.Tensor] = true, [native.Object] = true, [native.Buffer] = true }
local CDATA = { i64 = KINDS.INT, u64 = KINDS.INT, buffer = KINDS.TENSOR, bytes = KINDS.TENSOR }

--- The kind of a value that is no container; nil if other languages have no such value.
function tree.kind_of(value)
  local lua_type = type(value)
  if lua_type == "number" then
    return is_integer(value) and KINDS.INT or KINDS.FLOAT
  elseif lua_type == "string" then
    return KINDS.STRING
  elseif lua_type == "boolean" then
    return KINDS.BOOL
  elseif lua_type == "cdata" then
    return CDATA[cdata.unbox(value) or ""]
  elseif value == nil or value == tree.null then
    return KINDS.NONE
  end
  local metatable = getmetatable(value)
  return TENSOR_TYPES[metatable] and KINDS.TENSOR or metatable == Bytes and KINDS.BYTES or nil
end

local function comes_before(left, right)
  local left_type, right_type = type(left), type(right)
  if left_type ~= right_type then
    return left_type < right_type
  end
  return (left_type == "string" or left_type == "number") and left < right
end

--- A table's kind, its number of items and, for a dict, its keys in sorted order.
function tree.survey(container)
  local count = native.list_length(container)
  if count then
    return KINDS.LIST, count
  end
  local keys = {}
  for key in next, container do
    keys[#keys + 1] = key
  end
  table.sort(keys, comes_before)
  return KINDS.DICT, #keys, keys
end

--- A name in a table that also has a list's items. It is most often an option that has gone astray.
function tree.stray_name(container)
  if rawget(container, 1) ~= nil then
    for key in next, container do
      if type(key) == "string" then
        return key
      end
    end
  end
end

-- Flat trees --------------------------------------------------------------------------------------

-- A tree's nodes are numbered in pre-order. `values`, `kinds`, `keys`, `parents` and, for the
-- containers, `lengths` go by that number, and `tensors` lists the numbers of the tensors.
local Flat = {}
Flat.__index = Flat

--- The node as Lua would write it, such as `source.layers[2]`.
function Flat:path(node, name)
  local parent, key = self.parents[node], self.keys[node]
  if not parent then
    return name or self.name
  elseif type(key) ~= "string" then
    return ("%s[%s]"):format(self:path(parent, name), tostring(key))
  end
  return (key:find("^[%a_][%w_]*$") and "%s.%s" or "%s[%q]"):format(self:path(parent, name), key)
end

-- `open` holds the containers that are being walked.
local function add(flat, value, key, parent, open, depth)
  local node = flat.count + 1
  flat.count, flat.values[node], flat.keys[node], flat.parents[node] = node, value, key, parent
  if node > MAX_NODES then
    errors.invalid("%s has more than %d tables and values", flat.name, MAX_NODES)
  elseif not tree.is_container(value) then
    flat.kinds[node] = tree.kind_of(value) or false
    if flat.kinds[node] == KINDS.TENSOR then
      flat.tensors[#flat.tensors + 1] = node
    end
    return
  elseif open[value] then
    errors.invalid("%s contains itself, as %s", flat:path(open[value]), flat:path(node))
  elseif depth > MAX_DEPTH then
    errors.invalid("%s nests tables more than %d deep", flat.name, MAX_DEPTH)
  end
  local kind, count, keys = tree.survey(value)
  flat.kinds[node], flat.lengths[node], open[value] = kind, count, node
  for index = 1, count do
    local item_key = index
    if keys then
      item_key = keys[index]
    end
    add(flat, rawget(value, item_key), item_key, node, open, depth + 1)
  end
  open[value] = nil
end

--- Walks a tree. `name` stands for its root in errors.
function tree.flatten(root, name)
  local flat = { name = name, count = 0, values = {}, kinds = {}, keys = {}, parents = {} }
  flat.lengths, flat.tensors = {}, {}
  add(setmetatable(flat, Flat), root, nil, nil, {}, 1)
  return flat
end

--- The values of the nodes in `tensors`.
function Flat:leaves()
  local leaves = {}
  for index, node in ipairs(self.tensors) do
    leaves[index] = self.values[node]
  end
  return leaves
end

--- The tensors of the flat tree `other` that are in the places of this one's.
function Flat:counterparts(other)
  local found, leaves = { other.values[1] }, {}
  for node = 2, self.count do
    local container = found[self.parents[node]]
    if tree.is_container(container) then
      found[node] = rawget(container, self.keys[node])
    end
  end
  for index, node in ipairs(self.tensors) do
    leaves[index] = found[node]
    if tree.kind_of(found[node]) ~= KINDS.TENSOR then
      errors.invalid("%s is a tensor, but %s is not", self:path(node), self:path(node, other.name))
    end
  end
  return leaves
end

--- New tables with the same keys, metatables and other values, and `leaves` for the tensors.
function Flat:rebuild(leaves)
  local made = {}
  for index, node in ipairs(self.tensors) do
    made[node] = leaves[index]
  end
  for node = 1, self.count do
    if self.lengths[node] then
      made[node] = setmetatable({}, debug.getmetatable(self.values[node]))
    elseif self.kinds[node] ~= KINDS.TENSOR then
      made[node] = self.values[node]
    end
    if node > 1 then
      rawset(made[self.parents[node]], self.keys[node], made[node])
    end
  end
  return made[1]
end

return tree
