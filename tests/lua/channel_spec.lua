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

  it("sends a framework's object", function()
    assert.is_true(a:send { ts.to(ts.tensor({ 1, 2 }, "float32"), "ffi_test") })
    assert.same({ 1, 2 }, b:recv()[1]:totable())
  end)

  it("refuses options among the tensors", function()
    local x = ts.tensor { 1 }
    raises("invalid", { "`meta`", "a table of their own" }, a.send, a, { x, meta = "lost" })
    assert.same({ nil, "timeout" }, { b:recv { timeout = 0 } })
  end)

  it("carries a tree, with its ties and LoD", function()
    local x = ts.tensor({ 1, 2, 3 }):with_lod { { 0, 1, 3 } }
    local plain = { 1, 2.5, "é\0", false, ts.null, {}, { [0] = "zero", [true] = -1 } }
    a:send { x = x, nested = { again = x, plain = plain }, raw = ts.bytes("\255") }
    local tree = b:recv()
    assert.same({ { 1, 2, 3 }, { { 0, 1, 3 } } }, { tree.x:totable(), tree.x.lod })
    assert.is_true(rawequal(tree.x, tree.nested.again))
    assert.same({ plain, "\255" }, { tree.nested.plain, tree.raw })
    a:send(x)
    assert.equal(3, #b:recv())
  end)

  it("names the path of what it cannot send", function()
    local x, endless = ts.tensor { 1 }, {}
    endless.again = endless
    raises("invalid", "tree.hooks[1] is a function", a.send, a, { hooks = { print } })
    raises("invalid", "as tree.again", a.send, a, endless)
    raises("invalid", "the key of", a.send, a, { [x] = 1 })
    raises("invalid", { "['text'][2]", "UTF-8" }, a.send, a, { text = { "a", "\255" } })
    raises("refused", { "['x'][1]", "shared = true" }, a.send, a, { x = { x } }, { copy = false })
    assert.same({ nil, "timeout" }, { b:recv { timeout = 0 } })
  end)

  it("has a descriptor that is ready when there is room", function()
    local poll = ts.load("libc.so.6"):func("poll", "i32(mut array<i32, 2> fd, u64 count, i32 wait)")
    local sender, receiver = ts.channel_pair { max_bytes = 1000 }
    local x, POLLOUT = ts.view(ts.buffer(100000)), 4
    local watched = ts.tensor({ sender:room_fileno(), POLLOUT }, "int32")
    assert.equal(1, poll(watched, 1, 10000))
    sender:send { x }
    assert.is_nil((sender:send({ x }, { timeout = 0 })))
    assert.equal(0, poll(watched, 1, 0))
    receiver:recv()
    assert.equal(1, poll(watched, 1, 10000))
  end)

  it("refuses wrong arguments, and use after close", function()
    raises("invalid", "`timeout`", b.recv, b, { timeout = -1 })
    raises("invalid", "`time`", b.recv, b, { time = 1 })
    raises("invalid", "`copy`", a.send, a, {}, { copy = 1 })
    raises("invalid", "nothing to send", a.send, a)
    raises("invalid", "`meta`", a.send, a, {}, { meta = 1 })
    raises("invalid", "`maxbytes`", ts.channel_pair, { maxbytes = 1 })
    a:close()
    raises("invalid", "closed Channel", a.send, a, {})
  end)
end)
