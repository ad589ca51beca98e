--- Tensors: their members, and the ways to make, copy and hand them over.
local bridge = require "tensorspan.bridge"
local cdata = require "tensorspan.cdata"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local support = require "tensorspan.support"

local core, merge = bridge.core, support.merge
local TensorMeta, ObjectMeta = native.Tensor, native.Object

local tensor = {}

-- Members -----------------------------------------------------------------------------------------

local fields = {
  shape = native.tensor_shape,
  strides = native.tensor_strides,
  dtype = native.tensor_dtype,
  device = native.tensor_device,
  data_ptr = native.tensor_data_ptr,
  ndim = native.tensor_ndim,
  size = native.tensor_size,
  nbytes = native.tensor_nbytes,
  readonly = native.tensor_readonly,
  stream = native.tensor_stream,
}

function fields:shared()
  return core.tspan_tensor_is_shared(self) ~= 0
end

local Tensor = support.class("Tensor", fields, function(self)
  local lengths = self.shape
  for axis, length in ipairs(lengths) do
    lengths[axis] = tostring(length)
  end
  local access = self.readonly and ", read-only" or ""
  return ("%s {%s} on %s%s"):format(self.dtype, table.concat(lengths, ", "), self.device, access)
end)

Tensor.get = native.tensor_get
Tensor.set = native.tensor_set
Tensor.fill = native.tensor_fill
Tensor.totable = native.tensor_totable

local member, at = TensorMeta.__index, native.tensor_at

function TensorMeta:__index(key)
  if type(key) == "string" then
    return member(self, key)
  end
  return at(self, key)
end

TensorMeta.__newindex = native.tensor_set
TensorMeta.__len = native.tensor_length

native.Buffer.__name = "tensorspan.Buffer"
native.Buffer.__len = native.buffer_size
native.Buffer.__index = { bytes = native.buffer_bytes }

-- Making and handing over -------------------------------------------------------------------------

function tensor.view(source, options)
  local metatable = getmetatable(source)
  if metatable == TensorMeta then
    return core.tspan_tensor_require(source, options)
  elseif metatable == ObjectMeta then
    return core.tspan_bridge_import(native.object_framework(source), source, options)
  end
  return native.from_memory(source, options, type(source) == "cdata" and cdata.dtype(source) or nil)
end

local function finish(temporary, succeeded, result)
  core.tspan_tensor_release(temporary)
  if not succeeded then
    error(result, 0)
  end
  return result
end

-- Gives action(source as a Tensor, ...), and leaves no handle behind for the collector.
local function through_tensor(source, options, action, ...)
  if getmetatable(source) == TensorMeta then
    return action(source, ...)
  end
  local request
  if getmetatable(source) == ObjectMeta then
    options = merge(options)
    request = {
      detach = options.detach,
      producer_stream = options.producer_stream,
      keep_encoding = true,
    }
  end
  local temporary = tensor.view(source, request)
  return finish(temporary, pcall(action, temporary, ...))
end

local function export(source, framework, request)
  return core.tspan_bridge_export(framework, source, request)
end

function tensor.to(source, framework, options)
  if type(options) == "table" and options.device and options.copy == nil then
    options = merge(options, { copy = "if_needed" })
  end
  return through_tensor(source, options, export, bridge.open(framework), options)
end

function tensor.copy(source, options)
  return through_tensor(source, options, core.tspan_tensor_copy, options)
end

function tensor.copy_into(source, destination, stream)
  local named = native.stream_unpack(stream)
  through_tensor(source, nil, function(from)
    through_tensor(destination, nil, function(to)
      core.tspan_tensor_copy_into(from, to, named)
    end)
  end)
end

function tensor.empty(shape, dtype, options)
  local framework, request = support.take(options, "framework")
  if framework then
    return core.tspan_bridge_empty(bridge.open(framework), shape, dtype, request)
  end
  return core.tspan_tensor_empty(shape, dtype, request)
end

local MAX_NDIM = 64

function tensor.from_table(values, dtype)
  local shape, level = {}, values
  while type(level) == "table" and level.re == nil and #shape <= MAX_NDIM do
    shape[#shape + 1] = #level
    level = level[1]
  end
  local result = core.tspan_tensor_empty(shape, dtype or "float64", nil)
  result:fill(values)
  return result
end

-- DLPack and CAI ----------------------------------------------------------------------------------

support.class("Capsule", {}).take = native.capsule_take

--- Says that the memory is also used on `stream`, so that it is kept until that stream has passed
--- the last release. Orders nothing.
function Tensor:record_stream(stream)
  core.tspan_tensor_record_stream(self, { stream = stream })
end

function Tensor:to_dlpack(options)
  local legacy, request = support.take(options, "legacy")
  if legacy ~= nil and type(legacy) ~= "boolean" then
    errors.invalid("`legacy` must be true or false, not %s", type(legacy))
  end
  -- The hand-over comes first, so that the capsule can remember its stream.
  request.item_strides = true
  request.writable = request.writable or legacy
  local bound = core.tspan_tensor_require(self, request)
  return finish(bound, pcall(native.to_dlpack, bound, legacy))
end

function Tensor:to_cai(version)
  local written, typestr, stream, has_strides = native.to_cai(self, version)
  return {
    version = written,
    data = { self.data_ptr, self.readonly },
    shape = self.shape,
    strides = has_strides and self.strides or nil,
    typestr = typestr,
    dtype = typestr:find("V") and self.dtype or nil,
    stream = stream,
  }
end

return tensor
