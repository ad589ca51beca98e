--- tensorspan: hand a tensor to any framework, language or process. docs/lua.md is the manual.
local bridge = require "tensorspan.bridge"
local channel = require "tensorspan.channel"
local handover = require "tensorspan.handover"
local library = require "tensorspan.library"
local native = require "tensorspan.native"
local python = require "tensorspan.python"
local sources = require "tensorspan.sources"
local stream = require "tensorspan.stream"
local tensor = require "tensorspan.tensor"
local tree = require "tensorspan.tree"

-- Each of its fields is the Python module of that name. The first use starts Python, if need be.
local py = setmetatable({}, {
  __index = function(_, name)
    python.start()
    return python.import(name)
  end,
})

return {
  _VERSION = bridge.core.tspan_version(),

  buffer = native.buffer_new,
  tensor = tensor.from_table,
  empty = tensor.empty,
  view = sources.view,
  from_buffer = tensor.from_buffer,
  from_pointer = native.from_pointer,
  from_dlpack = native.from_dlpack,
  from_cai = native.from_cai,

  to = handover.to,
  copy = handover.copy,
  copy_into = handover.copy_into,

  null = tree.null,
  bytes = tree.bytes,

  stream = stream.new,
  current_stream = stream.current,

  channel_pair = channel.pair,
  listen = channel.listen,
  connect = channel.connect,

  load = library.load,

  core = bridge.core,
  bridge = bridge.open,
  bridges = bridge.names,
  functions = native.functions,
  prepare = native.prepare,
  pointer = native.pointer,
  address = native.address,

  python = python,
  py = py,
  onnx = require "tensorspan.onnx",

  collect = native.collect,
  loans = native.loans,
}
