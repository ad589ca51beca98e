--- Trees and updates between Lua and Python's own package, which runs in a thread of this process.
local support = require "support"
local ts = require "tensorspan"

local py, python, raises = ts.py, ts.python, support.raises

local function listen()
  local path = os.tmpname()
  os.remove(path)
  return ts.listen(path), path
end

describe("a channel to Python", function()
  local ours, theirs, pool

  local function evaluate(code)
    return py.builtins.eval(code, { np = py.numpy })
  end

  before_each(function()
    local listener, path = listen()
    theirs, ours = py.tensorspan.connect(path), listener:accept()
    listener:close()
    pool = py["concurrent.futures"].ThreadPoolExecutor(1)
  end)

  after_each(function()
    ours:close()
    pool.shutdown()
    python.attribute(theirs, "close")()
  end)

  it("brings a dict as a table", function()
    theirs.send(evaluate "{'x': np.arange(2.0), 'more': (None, False, b'b', 1j, 10**20), 7: 'é'}")
    local tree = ours:recv()
    assert.same({ 0, 1 }, tree.x:totable())
    assert.same({ ts.null, false, "b", { re = 0, im = 1 }, "100000000000000000000" }, tree.more)
    assert.equal("é", tree[7])
  end)

  it("takes a table as a dict", function()
    ours:send { x = py.numpy.ones(2), plain = { 1, 0.5, "a", ts.bytes("b"), ts.null, true } }
    local tree = theirs.recv()[0]
    assert.equal("[1, 0.5, 'a', b'b', None, True]", tostring(python.item(tree, "plain")))
    assert.same({ 1, 1 }, ts.view(python.item(tree, "x")):totable())
  end)

  it("pulls and pushes by Python's names", function()
    local state = evaluate "{'layers.0.w': np.arange(2.0), 'layers.1.w': np.ones(1)}"
    local out = { layers = { { w = ts.tensor { 9, 9 } }, { w = ts.tensor { 9 } } }, step = 1 }
    local pushed = pool.submit(theirs.push, state)
    assert.is_true(ours:pull(out, { timeout = 60 }))
    pushed.result()
    assert.same({ { 0, 1 }, { 1 } }, { out.layers[1].w:totable(), out.layers[2].w:totable() })

    out.layers[2].w[1] = 5
    local pulled = pool.submit(theirs.pull, state)
    assert.is_true(ours:push(out, { timeout = 60, buffer_bytes = 4096 }))
    pulled.result()
    assert.equal("[5.]", tostring(python.item(state, "layers.1.w")))
  end)

  it("compares before it writes", function()
    local out = { a = ts.tensor { 9 }, b = ts.tensor { 9 } }
    local pushed = pool.submit(theirs.push, evaluate "{'a': np.ones(1), 'b': np.ones(2)}")
    raises("invalid", "shape", ours.pull, ours, out)
    raises("framework", "ValueError", pushed.result)
    assert.equal(9, out.a[1])
    raises("refused", "read-only", ours.pull, ours, { a = ts.view("abc") })
    raises("invalid", "`timeout`", ours.push, ours, { out.a, timeout = 1 })
    assert.same({ nil, "timeout" }, { ours:pull(out, { timeout = 0 }) })
  end)
end)

describe("a pull", function()
  it("raises if the sender dies midway", function()
    local listener, path = listen()
    local child = support.start("dying_pusher.lua " .. path)
    local channel = assert(listener:accept { timeout = 60 })
    local out = ts.empty({ 2 ^ 30 }, "uint8", { shared = true })
    channel:send { out }
    raises("closed", "partly written", channel.pull, channel, { w = out })
    child:close()
    listener:close()
    out:close()
  end)
end)
