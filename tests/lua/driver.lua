--- The CUDA driver, real or fake, as a framework would use it behind tensorspan's back.
local ts = require "tensorspan"
local bridge = require("support").bridge

local function bind(name, signature)
  local address = bridge.driver_symbol(name)
  return address and ts.prepare(address, signature, { name = name })
end

assert(bind("cuInit", "status(u32)"), "there is no libcuda.so.1")(0)
local context = bind("cuDevicePrimaryCtxRetain", "status(out ptr, i32)")(0)
bind("cuCtxPushCurrent_v2", "status(ptr)")(context)

local create = bind("cuStreamCreate", "status(out ptr, u32)")
local memset = bind("cuMemsetD8Async", "status(u64, u32, u64, stream)")
local memcpy = bind("cuMemcpyAsync", "status(u64, u64, u64, stream)")
local synchronize = bind("cuStreamSynchronize", "status(stream)")
local launch = bind("cuLaunchHostFunc", "status(stream, ptr, ptr)")

local NON_BLOCKING = 1

local driver = { is_fake = bridge.driver_symbol("fake_cuda_count") ~= nil }

function driver.handle()
  return create(NON_BLOCKING)
end

--- Keeps the stream busy for a while. The fake driver's are until something waits for them.
function driver.stall(stream)
  if not driver.is_fake then
    launch(stream, bridge.delay_address(), nil)
  end
end

function driver.fill(stream, tensor, byte)
  memset(tensor.data_ptr, byte, tensor.nbytes, stream)
end

local landing = ts.empty({ 1 }, "uint8", { device = "pinned", stream = "host" })

--- The tensor's first byte as this stream sees it, with no order but what it has been given.
function driver.read(stream, tensor)
  memcpy(landing.data_ptr, tensor.data_ptr, 1, stream)
  synchronize(stream)
  return landing[1]
end

return driver
