--- receiver.lua PATH: the Lua end of tests/hosts/feed.py.
local ts = require "tensorspan"

-- Checks that a matrix counts up from `start`, and reverses it in place.
local function check_and_reverse(tensor, start)
  local host = ts.copy(tensor, { device = "cpu" })
  local rows, columns = host.shape[1], host.shape[2]
  for i, row in ipairs(host:totable()) do
    for j, item in ipairs(row) do
      assert(item == start + (i - 1) * columns + j - 1)
      host:set(rows + 1 - i, columns + 1 - j, item)
    end
  end
  ts.copy_into(host, tensor)
  host:close()
  return ("%s %s [%d, %d]"):format(tensor.device, tensor.dtype, rows, columns)
end

local channel = ts.connect(...)
while true do
  local tensors, meta = channel:recv { timeout = 120 }
  if not tensors then
    assert(meta == "closed", meta)
    break
  end
  local seen = {}
  for index, tensor in ipairs(tensors) do
    seen[index] = check_and_reverse(tensor, tonumber(meta))
  end
  assert(channel:send(tensors, { meta = table.concat(seen, "; ") }))
  for _, tensor in ipairs(tensors) do
    tensor:close()
  end
end
