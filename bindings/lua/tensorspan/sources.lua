--- Tensors, frameworks' objects and Lua's memory, as the Tensors that one call of the core needs.
local bridge = require "tensorspan.bridge"
local cdata = require "tensorspan.cdata"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"

local core, TensorMeta, ObjectMeta = bridge.core, native.Tensor, native.Object

local sources = {}

function sources.view(source, options)
  local metatable = getmetatable(source)
  if metatable == TensorMeta then
    return core.tspan_tensor_require(source, options)
  elseif metatable == ObjectMeta then
    return core.tspan_bridge_import(native.object_framework(source), source, options)
  end
  return native.from_memory(source, options, type(source) == "cdata" and cdata.dtype(source) or nil)
end

--- The request that takes an object as it is, for a call with these options. `copy` says whether
--- the object may be put together in new memory, if it is not one strided block.
function sources.request(options, copy)
  options = type(options) == "table" and options or {}
  return {
    detach = options.detach,
    producer_stream = options.producer_stream,
    keep_encoding = true,
    copy = copy and "if_needed" or false,
  }
end

local function release(temporaries, succeeded, ...)
  for _, temporary in pairs(temporaries) do
    core.tspan_tensor_release(temporary)
  end
  if not succeeded then
    error(..., 0)
  end
  return ...
end

--- Gives action(temporaries, ...). The Tensors that it stores in that table are released however it
--- ends, so that no handle is left for the collector.
function sources.scope(action, ...)
  local temporaries = {}
  return release(temporaries, pcall(action, temporaries, ...))
end

--- The source as a Tensor, which lasts as long as the scope of `temporaries`.
function sources.tensor(temporaries, source, request)
  local metatable = getmetatable(source)
  if metatable == TensorMeta then
    return source
  end
  local temporary = temporaries[source]
  if not temporary then
    temporary = sources.view(source, metatable == ObjectMeta and request or nil)
    temporaries[source] = temporary
  end
  return temporary
end

--- Replaces each of `leaves` likewise. They are in the places of the tensors of the tree `flat`,
--- whose root an error calls `name`. With `is_written`, no error advises a copy.
function sources.tensors(temporaries, flat, leaves, request, name, is_written)
  local position
  local succeeded, failure = pcall(function()
    for index, leaf in ipairs(leaves) do
      position = index
      if getmetatable(leaf) == TensorMeta and native.is_closed(leaf) then
        errors.invalid("the Tensor is closed")
      end
      leaves[index] = sources.tensor(temporaries, leaf, request)
    end
  end)
  if not succeeded then
    if is_written then
      errors.forbid_copy(failure)
    end
    errors.raise_at(flat:path(flat.tensors[position], name), failure)
  end
  return leaves
end

return sources
