--- dying_pusher.lua PATH: is sent the puller's tensor, and dies once its push has begun to fill it.
local ts = require "tensorspan"

local channel = ts.connect(...)
local out = channel:recv()[1]
local ones = ts.view("\1", { shape = out.shape, strides = { 0 } })
local update = ts.core.tspan_push_begin({ "w" }, { ones }, 4096, -1)
repeat
  ts.core.tspan_update_step(update, channel)
until out[1] == 1
os.exit(0)
