--- Tensors between processes.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local sources = require "tensorspan.sources"
local support = require "tensorspan.support"
local tree = require "tensorspan.tree"

local core, KINDS = bridge.core, tree.KINDS

local FOREVER = -1

local function deadline_after(timeout)
  if timeout ~= nil and not (type(timeout) == "number" and timeout >= 0) then
    errors.invalid("`timeout` must be a number of seconds from 0, not %s", tostring(timeout))
  end
  return native.now() + (timeout or math.huge)
end

local function nanoseconds_until(deadline)
  local left = math.max(deadline - native.now(), 0) * 1e9
  return left < 2 ^ 53 and math.ceil(left) or FOREVER
end

-- Calls attempt(nanoseconds) until a signal no longer interrupts it. As in Lua's own I/O, what a
-- program must expect is a result and not an error: nil, and "timeout" or "closed".
local function blocking(timeout, attempt)
  local deadline = deadline_after(timeout)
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

--- A descriptor to poll for writing, which is ready when `send` would not wait.
function Channel:room_fileno()
  return core.tspan_channel_room_fd(self)
end

-- Messages ----------------------------------------------------------------------------------------

local function check_node(flat, node)
  local value = flat.values[node]
  if not flat.kinds[node] then
    errors.invalid("%s is a %s, which cannot be sent", flat:path(node), type(value))
  elseif flat.kinds[node] == KINDS.DICT and tree.stray_name(value) then
    local advice = "%s is a list that also has the key `%s`; options go in a table of their own, "
      .. "as in send({ x }, { meta = ... })"
    errors.invalid(advice, flat:path(node), tree.stray_name(value))
  end
end

-- The kinds and values of the nodes that tensorspan_tree.h describes, among which are the keys.
local function encode(flat, tensors)
  local kinds, values, count, sent = {}, {}, 0, 0
  local function add(kind, value)
    count = count + 1
    kinds[count], values[count] = kind, kind == KINDS.BYTES and value[1] or value
  end
  for node = 1, flat.count do
    check_node(flat, node)
    if flat.kinds[flat.parents[node] or 0] == KINDS.DICT then
      local kind = tree.kind_of(flat.keys[node])
      if not kind or kind == KINDS.TENSOR then
        errors.invalid("the key of %s must be a string, a number or a boolean", flat:path(node))
      end
      add(kind, flat.keys[node])
    end
    if flat.kinds[node] == KINDS.TENSOR then
      sent = sent + 1
      add(KINDS.TENSOR, tensors[sent])
    else
      add(flat.kinds[node], flat.lengths[node] or flat.values[node])
    end
  end
  return kinds, values
end

local function send(temporaries, channel, root, given)
  local flat, request = tree.flatten(root, "tree"), sources.request(given, given.copy ~= false)
  local kinds, values = encode(flat, sources.tensors(temporaries, flat, flat:leaves(), request))
  local meta, copy, non_blocking = given.meta or "", given.copy, given.non_blocking
  return blocking(given.timeout, function(timeout)
    return native.message_send(channel, kinds, values, meta, copy, non_blocking, timeout)
  end)
end

function Channel:send(root, options)
  if root == nil then
    errors.invalid("there is nothing to send; an empty message is send({})")
  end
  local given = support.options(options, "meta", "copy", "timeout", "non_blocking", "detach")
  return sources.scope(send, self, root, given)
end

--- Waits until the non-blocking sends have left.
function Channel:flush(options)
  return blocking(support.options(options, "timeout").timeout, function(timeout)
    core.tspan_channel_flush(self, timeout)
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
  local root, meta = native.message_read(message)
  message:close()
  return root, meta
end

-- Updates -----------------------------------------------------------------------------------------

-- The name that tensorspan_push.h gives a node, in which a list's positions count from 0.
local function name_of(flat, node)
  local parent, key = flat.parents[node], flat.keys[node]
  if not parent then
    return ""
  elseif tree.kind_of(key) == KINDS.INT and type(key) == "number" then
    key = ("%d"):format(flat.kinds[parent] == KINDS.LIST and key - 1 or key)
  elseif type(key) ~= "string" then
    errors.invalid("the key of %s must be a string or an integer", flat:path(node))
  end
  return parent == 1 and key or name_of(flat, parent) .. "." .. key
end

local function named_tensors(temporaries, flat, request, is_written)
  local names = {}
  for node = 1, flat.count do
    if flat.kinds[node] == KINDS.TENSOR then
      names[#names + 1] = name_of(flat, node)
    elseif flat.kinds[node] == KINDS.DICT then
      check_node(flat, node)
    end
  end
  return names, sources.tensors(temporaries, flat, flat:leaves(), request, nil, is_written)
end

-- Lua runs between the steps, so that Ctrl-C can cancel. A half-written destination always raises.
local function run(channel, update)
  local succeeded, failure = pcall(function()
    repeat
    until core.tspan_update_step(update, channel) ~= 0
  end)
  local status, is_partial = errors.status(failure), core.tspan_update_is_partial(update) ~= 0
  core.tspan_update_release(update)
  if not is_partial and (status == "timeout" or status == "closed") then
    return nil, status
  end
  return succeeded or error(failure, 0)
end

--- Copies a tree's tensors into those of the same names at the peer, which pulls.
function Channel:push(root, options)
  local given = support.options(options, "buffer_bytes", "timeout", "detach")
  return sources.scope(function(temporaries)
    local flat, request = tree.flatten(root, "tree"), sources.request(given, true)
    local names, tensors = named_tensors(temporaries, flat, request)
    local timeout = nanoseconds_until(deadline_after(given.timeout))
    return run(self, core.tspan_push_begin(names, tensors, given.buffer_bytes or 0, timeout))
  end)
end

function Channel:pull(out, options)
  local given = support.options(options, "timeout", "detach")
  return sources.scope(function(temporaries)
    local flat, request = tree.flatten(out, "out"), sources.request(given)
    local names, tensors = named_tensors(temporaries, flat, request, true)
    local timeout = nanoseconds_until(deadline_after(given.timeout))
    return run(self, core.tspan_pull_begin(names, tensors, timeout))
  end)
end

-- Connecting --------------------------------------------------------------------------------------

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
