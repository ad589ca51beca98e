--- Tensors between processes.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local support = require "tensorspan.support"

local core = bridge.core

local FOREVER = -1
local COPY = { [false] = 0, if_needed = 1, [true] = 2 }

local function nanoseconds_until(deadline)
  local left = math.max(deadline - native.now(), 0) * 1e9
  return left < 2 ^ 53 and math.ceil(left) or FOREVER
end

-- Calls attempt(nanoseconds) until a signal no longer interrupts it. As in Lua's own I/O, what a
-- program must expect is a result and not an error: nil, and "timeout" or "closed".
local function blocking(timeout, attempt)
  if timeout ~= nil and not (type(timeout) == "number" and timeout >= 0) then
    errors.invalid("`timeout` must be a number of seconds from 0, not %s", tostring(timeout))
  end
  local deadline = native.now() + (timeout or math.huge)
  while true do
    local succeeded, result = pcall(attempt, nanoseconds_until(deadline))
    local status = errors.status(result)
    if succeeded then
      return result
    elseif status == "timeout" or status == "closed" then
      return nil, status
    elseif status ~= "interrupted" then
      error(result, 0)
    end
  end
end

support.class("Message", {})

local Channel = support.class("Channel", {})

function Channel:fileno()
  return core.tspan_channel_fd(self)
end

function Channel:empty(shape, dtype, options)
  return core.tspan_channel_empty(self, shape, dtype, options)
end

function Channel:send(tensors, options)
  local given = support.options(options, "meta", "copy", "timeout")
  local copy = COPY[given.copy == nil and "if_needed" or given.copy]
  if not copy then
    errors.invalid('`copy` must be false, "if_needed" or true')
  end
  return blocking(given.timeout, function(timeout)
    core.tspan_channel_send(self, tensors, given.meta or "", copy, timeout)
    return true
  end)
end

function Channel:recv(options)
  local given = support.options(options, "timeout", "stream")
  local message, why = blocking(given.timeout, function(timeout)
    return core.tspan_channel_recv(self, { stream = given.stream }, timeout)
  end)
  if not message then
    return nil, why
  end
  local tensors, meta = {}, native.message_meta(message)
  for index = 1, core.tspan_message_count(message) do
    tensors[index] = core.tspan_message_tensor(message, index - 1)
  end
  message:close()
  return tensors, meta
end

local Listener = support.class("Listener", {})

function Listener:fileno()
  return core.tspan_listener_fd(self)
end

function Listener:accept(options)
  return blocking(support.options(options, "timeout").timeout, function(timeout)
    return core.tspan_listener_accept(self, timeout)
  end)
end

local channel = {}

function channel.pair(options)
  return core.tspan_channel_pair(options)
end

function channel.listen(path, options)
  return core.tspan_listener_open(path, options)
end

function channel.connect(path, options)
  return core.tspan_channel_connect(path, options)
end

return channel
