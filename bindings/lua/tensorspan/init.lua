--- tensorspan: hand a tensor to any framework, language or process. docs/lua.md is the manual.
local bridge = require "tensorspan.bridge"
local channel = require "tensorspan.channel"
local library = require "tensorspan.library"
local native = require "tensorspan.native"
local stream = require "tensorspan.stream"
local tensor = require "tensorspan.tensor"

return {
  _VERSION = bridge.core.tspan_version(),

  buffer = native.buffer_new,
  tensor = tensor.from_table,
  empty = tensor.empty,
  view = tensor.view,
  from_pointer = native.from_pointer,
  from_dlpack = native.from_dlpack,
  from_cai = native.from_cai,

  to = tensor.to,
  copy = tensor.copy,
  copy_into = tensor.copy_into,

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

  python = require "tensorspan.python",

  collect = native.collect,
  loans = native.loans,
}
