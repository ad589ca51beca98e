--- What the tests share. It needs no test framework, since a machine with a GPU may have none.
local ts = require "tensorspan"

local support = { bridge = ts.bridge("ffi_test") }

--- Loads a file of the build's lib/samples.
function support.sample(name)
  return ts.load(os.getenv("TENSORSPAN_BUILD_DIR") .. "/lib/samples/" .. name)
end

--- Checks that calling `action` raises this status, with each of the texts in its message.
function support.raises(status, texts, action, ...)
  local succeeded, failure = pcall(action, ...)
  assert(not succeeded, "nothing was raised")
  assert(type(failure) == "table" and failure.status == status, tostring(failure))
  for _, text in ipairs(type(texts) == "table" and texts or { texts }) do
    assert(failure.message:find(text, 1, true), ("%q is not in %q"):format(text, failure.message))
  end
  return failure
end

--- Collects until everything that is unreachable, and all that it had borrowed, is gone.
function support.settle()
  for _ = 1, 3 do
    collectgarbage()
    ts.collect()
  end
end

--- Gives a function that says whether `value` has not been collected.
function support.watch(value)
  local weak = setmetatable({ value }, { __mode = "v" })
  return function()
    support.settle()
    return weak[1] ~= nil
  end
end

--- Starts a script in a new interpreter of this kind, and gives the pipe of its output.
function support.start(script)
  local interpreter = os.getenv("TENSORSPAN_BUILD_DIR") .. (jit and "/luajit" or "/lua")
  return assert(io.popen(("'%s' %s 2>&1; echo $?"):format(interpreter, script)))
end

--- Runs it to its end. Gives what it printed, and then its status.
function support.spawn(script)
  local child = support.start(script)
  local output = child:read("*a")
  child:close()
  return output
end

return support
