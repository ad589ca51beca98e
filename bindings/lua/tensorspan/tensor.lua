--- Tensors: their members, and the ways to make and export them.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local sources = require "tensorspan.sources"
local support = require "tensorspan.support"

local core, TensorMeta = bridge.core, native.Tensor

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
  lod = native.tensor_lod,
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

Tensor.select = native.tensor_select
Tensor.slice = native.tensor_slice
Tensor.reshape = native.tensor_reshape
Tensor.permute = native.tensor_permute
Tensor.reinterpret = native.tensor_reinterpret
Tensor.as_strided = native.tensor_as_strided

--- A view with these levels of offsets, or with none for nil.
function Tensor:with_lod(lod)
  local sizes, offsets = {}, {}
  for level = 1, native.list_length(lod or {}) or 1 do
    sizes[level] = type(lod) == "table" and native.list_length(lod[level])
    if not sizes[level] then
      errors.invalid("`lod` must be a list of levels, each a list of offsets, as { { 0, 2, 5 } }")
    end
    for _, offset in ipairs(lod[level]) do
      offsets[#offsets + 1] = offset
    end
  end
  return core.tspan_tensor_with_lod(self, sizes, offsets)
end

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

-- Making ------------------------------------------------------------------------------------------

function tensor.from_buffer(source, shape, dtype, options)
  return sources.scope(function(temporaries)
    local whole = sources.tensor(temporaries, source, sources.request())
    return whole:as_strided(shape, dtype, options)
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
  local succeeded, result = pcall(native.to_dlpack, bound, legacy)
  core.tspan_tensor_release(bound)
  return succeeded and result or error(result, 0)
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
