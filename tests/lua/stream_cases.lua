--- The stream tests, by name. busted runs them on the fake driver, and tests/gpu on a card.
local driver = require "driver"
local support = require "support"
local ts = require "tensorspan"

local bridge = support.bridge
local a, b = ts.stream(driver.handle()), ts.stream(driver.handle())

-- Zeroed memory that is bound to the stream `a`, with nothing pending anywhere.
local function zeros(device)
  local x = ts.empty({ 256 }, "uint8", { device = device or "cuda:0", stream = a })
  driver.fill(a, x, 0)
  a:synchronize()
  b:synchronize()
  -- Freeing an earlier case's memory in the middle of this one could wait for the whole GPU.
  support.settle()
  ts.collect(true)
  return x
end

-- The same, but `a` is slowly filling it with 7.
local function pending(device)
  local x = zeros(device)
  driver.stall(a)
  driver.fill(a, x, 7)
  return x
end

local cases = {}

function cases.query_sees_pending_work()
  local x = pending()
  assert(x.stream.cuda_stream == a.cuda_stream)
  assert(not a:query() and b:query())
  assert(ts.core.tspan_stream_query(0, a) == 0)
  ts.core.tspan_stream_synchronize(0, a)
  assert(a:query() and ts.core.tspan_stream_query(0, a) == 1)
end

-- The control: without it the other cases could pass by luck.
function cases.unordered_view_reads_stale_data()
  local view = ts.view(pending(), { stream = "unordered" })
  assert(driver.read(b, view) == 0)
end

function cases.view_orders_the_consumer_without_a_host_wait()
  local x = pending()
  local view = ts.view(x, { stream = b })
  assert(view.data_ptr == x.data_ptr and view.stream.cuda_stream == b.cuda_stream)
  assert(not a:query())
  assert(driver.read(b, view) == 7)
end

function cases.a_bare_handle_names_a_stream()
  local view = ts.view(pending(), { stream = b.cuda_stream })
  assert(driver.read(b, view) == 7)
end

function cases.wait_orders_two_streams()
  local x = pending()
  b:wait(a)
  assert(not a:query())
  assert(driver.read(b, x) == 7)
end

function cases.close_orders_the_producer_after_the_view()
  local x = zeros()
  local view = ts.view(x, { stream = b })
  driver.stall(b)
  driver.fill(b, view, 9)
  view:close()
  assert(not b:query())
  assert(driver.read(a, x) == 9)
end

function cases.export_orders_the_frameworks_current_stream()
  local x = pending()
  bridge.set_stream(b)
  local current = ts.current_stream("ffi_test")
  assert(current.cuda_stream == b.cuda_stream and current.device_id == 0)
  local object = ts.to(x, "ffi_test")
  assert(not a:query())
  assert(driver.read(b, x) == 7)
  object:close()
  current:close()
  bridge.set_stream(ts.stream("legacy"))
  ts.collect(true)
  assert(bridge.stream_holds() == 0)
end

function cases.cai_version_3_carries_the_stream()
  local x = pending()
  local cai = x:to_cai(3)
  assert(cai.version == 3 and cai.stream == a.cuda_stream and cai.data[1] == x.data_ptr)
  local back = ts.from_cai(cai, { owner = x })
  assert(back.device == "cuda:0" and not a:query())
  assert(driver.read(b, ts.view(back, { stream = b })) == 7)
end

function cases.cai_version_2_waits_on_the_host()
  local x = pending()
  local cai = x:to_cai()
  assert(cai.version == 2 and cai.stream == nil and a:query())
  assert(driver.read(b, x) == 7)
end

function cases.a_capsule_remembers_its_stream()
  local back = ts.from_dlpack(pending():to_dlpack())
  assert(back.stream.cuda_stream == a.cuda_stream and not a:query())
  assert(driver.read(b, ts.view(back, { stream = b })) == 7)
end

function cases.a_copy_to_the_host_is_complete()
  assert(ts.copy(pending(), { device = "cpu" })[256] == 7)
end

function cases.indexing_pinned_memory_waits_for_its_stream()
  assert(pending("pinned")[256] == 7)
end

function cases.strided_memory_goes_to_the_gpu_and_back()
  local host = ts.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32")
  local gpu = ts.copy(host, { device = "cuda:0", stream = a })
  local transposed = ts.from_pointer(gpu.data_ptr, {
    dtype = "float32",
    shape = { 3, 2 },
    strides = { 4, 12 },
    device = "cuda:0",
    stream = a,
    owner = gpu,
  })
  support.raises("refused", "copy it", transposed.get, transposed, 1, 1)
  local result = ts.empty({ 3, 2 }, "float32")
  ts.copy_into(ts.copy(transposed, { stream = b }), result)
  assert(result[1][2] == 4 and result[2][1] == 2 and result[3][2] == 6)
end

function cases.an_owner_is_kept_until_the_stream_has_passed()
  local x = zeros()
  local is_alive
  local function lend()
    local owner = {}
    is_alive = support.watch(owner)
    local options = { dtype = "uint8", shape = { 256 }, device = "cuda:0", stream = a }
    options.owner = owner
    local lent = ts.from_pointer(x.data_ptr, options)
    driver.stall(a)
    driver.fill(a, lent, 1)
    lent:close()
  end
  lend()
  assert(is_alive() and ts.collect() > 0)
  a:synchronize()
  assert(not is_alive())
end

function cases.a_recorded_stream_delays_the_release()
  local x = zeros()
  x:record_stream(b)
  driver.stall(b)
  driver.fill(b, x, 1)
  x:close()
  assert(ts.collect() > 0)
  b:synchronize()
  assert(ts.collect() == 0)
end

function cases.a_streams_owner_lives_as_long_as_a_view_on_it()
  local x = zeros()
  local is_alive
  local function view_on_a_new_stream()
    local owner = {}
    is_alive = support.watch(owner)
    local stream = ts.stream(driver.handle(), { owner = owner })
    support.raises("refused", "int8", ts.view, x, { stream = stream, dtype = "int8" })
    return ts.view(x, { stream = stream })
  end
  local view = view_on_a_new_stream()
  assert(is_alive())
  view:close()
  ts.collect(true)
  assert(not is_alive())
end

local SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"

function cases.saxpy_kernel_orders_two_streams_without_a_host_wait()
  local saxpy = support.sample("saxpy.ptx"):kernel("saxpy", SAXPY)
  local x = ts.copy(ts.tensor({ 1, 2, 3 }, "float32"), { device = "cuda:0", stream = a })
  local y = ts.copy(ts.tensor({ 1, 1, 1 }, "float32"), { device = "cuda:0", stream = b })
  saxpy(2, x, y, { grid = 1, block = 256 })
  assert(table.concat(ts.copy(y, { device = "cpu" }):totable(), " "):gsub("%.0", "") == "3 5 7")

  -- Read out of order, y would still hold the values above.
  driver.stall(b)
  driver.fill(b, y, 0)
  saxpy(10, x, y, { grid = { 2, 1 }, block = { 32 }, shared_bytes = 0 })
  assert(not b:query())
  local host = ts.copy(y, { device = "cpu" })
  assert(host[1] == 10 and host[2] == 20 and host[3] == 30)

  support.raises("invalid", "{ grid = ..., block = ... }", saxpy, 2, x, y)
  support.raises("invalid", { "(y)", "cpu" }, saxpy, 2, x, host, { grid = 1, block = 1 })
  support.raises("invalid", "takes 3 arguments, not 2", saxpy, x, y, { grid = 1, block = 1 })
end

function cases.non_blocking_copy_is_read_in_order()
  local pinned = ts.empty({ 256 }, "uint8", { device = "pinned", stream = "host" })
  local x = zeros()
  ts.copy_into(x, pinned, { non_blocking = true })
  assert(pinned[256] == 0)
  driver.stall(a)
  driver.fill(a, x, 7)
  ts.copy_into(x, pinned, { non_blocking = true })
  assert(not a:query())
  assert(pinned[256] == 7)
end

function cases.tree_goes_up_without_a_host_wait()
  local request = { device = "cuda:0", stream = a, non_blocking = true }
  local batch = { ids = ts.tensor({ 1, 2 }, "int64"), { mask = ts.tensor({ true }, "bool") } }
  local busy = zeros()
  ts.copy(ts.copy(batch, request), { device = "cpu" }) -- the first use loads kernels, which waits
  driver.stall(a)
  driver.fill(a, busy, 7)
  local uploaded = ts.copy(batch, request)
  assert(not a:query() and uploaded.ids.stream.cuda_stream == busy.stream.cuda_stream)
  local back = ts.copy(uploaded, { device = "cpu" })
  assert(back.ids[2] == 2 and back[1].mask[1] == true)
end

function cases.non_blocking_send_leaves_after_the_pending_work()
  local sender, receiver = ts.channel_pair()
  local source = zeros()
  for round = 1, 2 do -- the first allocates a segment, which may wait
    driver.stall(a)
    driver.fill(a, source, round)
    assert(sender:send({ x = source }, { non_blocking = true }))
    -- The fake driver does its work as soon as the channel's own thread waits for it.
    assert(round == 1 or driver.is_fake or not a:query())
    assert(sender:flush { timeout = 60 })
    local x = receiver:recv({ timeout = 60 }).x
    assert(ts.copy(x, { device = "cpu" })[256] == round)
    x:close()
  end
  sender:close()
  receiver:close()
end

return cases
