--- Bridges, the functions that they publish, and their frameworks' objects.
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local support = require "tensorspan.support"

local bridge = {}

--- The core's functions, under their C names.
local core = native.core()
bridge.core = core

-- Every field of a bridge is a function that it publishes, so it has no methods.
function native.Bridge:__index(name)
  local found = native.find(self, name)
  self[name] = found
  return found
end

function native.Bridge:__tostring()
  return self == core and "tensorspan.core"
    or "tensorspan.Bridge(" .. core.tspan_bridge_name(self) .. ")"
end

local opened = {}

--- The bridge with this name or absolute path. A bridge stands for itself.
function bridge.open(name)
  local found = opened[name]
  if not found then
    found = getmetatable(name) == native.Bridge and name or core.tspan_bridge_open(name)
    opened[name] = found
  end
  return found
end

--- The names of the bridges that can be found.
function bridge.names()
  local names = {}
  for index = 1, core.tspan_bridge_count() do
    names[index] = core.tspan_bridge_name_at(index - 1)
  end
  return names
end

support.class("Object", {}, function(object)
  return core.tspan_bridge_kind(native.object_bridge(object))
end)

--- Lets the objects of one kind, such as "PyObject", answer metamethods of their own. `close` and
-- `closed` stay ours.
bridge.kinds = {}

local function metamethod(object, name)
  local own = bridge.kinds[core.tspan_bridge_kind(native.object_bridge(object))]
  return own and own[name]
end

local Object = native.Object
local index, describe = Object.__index, Object.__tostring

function Object:__index(key)
  local own = key ~= "close" and key ~= "closed" and metamethod(self, "__index")
  return (own or index)(self, key)
end

function Object:__tostring()
  local own = not native.is_closed(self) and metamethod(self, "__tostring")
  return (own or describe)(self)
end

for name, verb in pairs { __call = "called", __newindex = "assigned to", __len = "measured" } do
  Object[name] = function(self, ...)
    local own = metamethod(self, name)
    if not own then
      errors.invalid("%s cannot be %s; pass it to a function of its bridge", describe(self), verb)
    end
    return own(self, ...)
  end
end

Object.__eq = native.object_equals

return bridge
