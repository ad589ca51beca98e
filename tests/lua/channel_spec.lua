local support = require "support"
local ts = require "tensorspan"

local raises = support.raises

describe("a channel", function()
  local a, b

  before_each(function()
    a, b = ts.channel_pair()
  end)

  after_each(function()
    a:close()
    b:close()
  end)

  it("carries snapshots and metadata", function()
    local x = ts.tensor({ { 1, 2 }, { 3, 4 } }, "int16")
    assert.is_true(a:send({ x, ts.view("abc") }, { meta = "one\0two" }))
    x[1][1] = 9
    local tensors, meta = b:recv()
    assert.equal("one\0two", meta)
    assert.same({ { 1, 2 }, { 3, 4 } }, tensors[1]:totable())
    assert.same({ 97, 98, 99 }, tensors[2]:totable())
    a:send {}
    assert.same({ {}, "" }, { b:recv() })
  end)

  it("shares its own memory, unless told to copy", function()
    local x = a:empty({ 10000 }, "float32")
    x[1] = 1
    a:send({ x }, { copy = false })
    a:send({ x }, { copy = true })
    local shared, snapshot = b:recv()[1], b:recv()[1]
    x[1] = 2
    assert.same({ 2, 1 }, { shared[1], snapshot[1] })
    raises("refused", {}, a.send, a, { ts.tensor({ 1 }) }, { copy = false })
  end)

  it("answers nil and a reason for a timeout and for the peer's end", function()
    assert.same({ nil, "timeout" }, { b:recv { timeout = 0 } })
    assert.same({ nil, "timeout" }, { b:recv { timeout = 0.01 } })
    a:send {}
    a:close()
    assert.truthy(b:recv())
    assert.same({ nil, "closed" }, { b:recv() })
    assert.same({ nil, "closed" }, { b:send {} })
  end)

  it("goes on waiting after a signal, for the time that is left", function()
    -- The driver's library depends on libc, so its symbols are found there too.
    local libc, now = support.bridge.driver_symbol, require("tensorspan.native").now
    local SIGALRM, ualarm = 14, ts.prepare(libc("ualarm"), "u32(u32, u32)")
    ts.prepare(libc("signal"), "ptr(i32, ptr)")(SIGALRM, libc("getpid"))
    local start = now()
    ualarm(10000, 10000)
    local results = { pcall(b.recv, b, { timeout = 0.1 }) }
    ualarm(0, 0)
    assert.same({ true, nil, "timeout" }, results)
    assert.is_true(now() - start >= 0.1)
  end)

  it("bounds what is on its way", function()
    local sender, receiver = ts.channel_pair { max_bytes = 1000 }
    local x = ts.view(ts.buffer(100000))
    assert.is_true(sender:send { x })
    assert.same({ nil, "timeout" }, { sender:send({ x }, { timeout = 0 }) })
    receiver:recv()
    assert.is_true(sender:send({ x }, { timeout = 10 }))
  end)

  it("connects through a path", function()
    local path = os.tmpname()
    os.remove(path)
    raises("system", path, ts.connect, path)
    local listener = ts.listen(path)
    assert.same({ nil, "timeout" }, { listener:accept { timeout = 0 } })
    local client = ts.connect(path)
    local server = listener:accept()
    assert.are_not.equal(listener:fileno(), server:fileno())
    listener:close()
    client:send({}, { meta = "hello" })
    assert.same({ {}, "hello" }, { server:recv() })
  end)

  it("refuses wrong arguments, and use after close", function()
    raises("invalid", "`timeout`", b.recv, b, { timeout = -1 })
    raises("invalid", "`time`", b.recv, b, { time = 1 })
    raises("invalid", "`copy`", a.send, a, {}, { copy = 1 })
    raises("invalid", "must be list", a.send, a, ts.tensor({ 1 }))
    raises("invalid", "`maxbytes`", ts.channel_pair, { maxbytes = 1 })
    a:close()
    raises("invalid", "closed Channel", a.send, a, {})
  end)
end)
