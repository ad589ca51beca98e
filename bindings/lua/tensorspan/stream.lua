--- CUDA streams.
local bridge = require "tensorspan.bridge"
local native = require "tensorspan.native"
local support = require "tensorspan.support"

local core, unpack_stream = bridge.core, native.stream_unpack

local fields = {}

--- The CUstream as an integer, 0 for the default one; nil if it is not a CUDA stream.
function fields:cuda_stream()
  if unpack_stream(self) > 0 then
    local handle = core.tspan_stream_to_cuda(self)
    return handle and native.address(handle) or 0
  end
end

function fields:device_id()
  return (select(2, unpack_stream(self)))
end

local Stream = support.class("Stream", fields, function(self)
  return self.cuda_stream and ("0x%x"):format(self.cuda_stream) or "none"
end)

function Stream:query()
  return core.tspan_stream_query(self.device_id, self) ~= 0
end

function Stream:synchronize()
  core.tspan_stream_synchronize(self.device_id, self)
end

--- Makes later work on this stream wait for what is queued on `other` now.
function Stream:wait(other)
  local stream, device_id = unpack_stream(other)
  core.tspan_stream_wait(self.device_id, self, device_id or self.device_id, stream)
end

local stream = { new = native.stream_new }

function stream.current(framework, device)
  return native.stream_current(bridge.open(framework), device)
end

return stream
