--- The errors that tensorspan raises: tables with a `status`, a `message` and a `code`.
local errors = {}

local Error = { __name = "tensorspan.Error" }

function Error:__tostring()
  return self.where .. self.message
end

function Error.__concat(left, right)
  return tostring(left) .. tostring(right)
end

local own_folder = debug.getinfo(1, "S").source:match("^(.*/)") or "tensorspan"

-- The innermost line of the program's own, as `error` would write it.
local function where()
  for level = 3, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      return ""
    elseif frame.currentline > 0 and frame.source:sub(1, #own_folder) ~= own_folder then
      return frame.short_src .. ":" .. frame.currentline .. ": "
    end
  end
end

-- The ways out of a refusal, by its TSPAN_REASON_*. Allowing a copy mends those not listed.
-- None has a semicolon, which is where a message's way out starts.
local READONLY, NOT_SHARED, DTYPE, NO_SUCH_DTYPE, GRADIENTS = 5, 6, 8, 9, 10
local ALLOW_A_COPY = 'allow a copy with copy = "if_needed"'
local COPY_IT = "use a copy that fits, from tensorspan.copy"
local ADVICE = {
  [READONLY] = ALLOW_A_COPY .. ", or promise not to write with ignore_readonly = true",
  [NOT_SHARED] = "allocate it with shared = true, or " .. ALLOW_A_COPY,
  [DTYPE] = 'allow a conversion with convert = true and copy = "if_needed"',
  [NO_SUCH_DTYPE] = "name another dtype, with convert = true",
  [GRADIENTS] = "pass detach = true to share its values alone",
}

-- Some messages that have no reason name an option as C does.
local OPTIONS = {
  ["with TSPAN_ANY_USER"] = "with any_user = true",
  ["with TSPAN_COPY_ALWAYS"] = "with copy = true",
  ["with TSPAN_CONVERT"] = "with convert = true",
}

local function advise(failure, advice)
  failure.message = (failure.message:match("^(.*);") or failure.message) .. "; " .. advice
end

local function reason_of(failure)
  return errors.status(failure) == "refused" and failure.code > 0 and failure.code or math.huge
end

--- `may_copy` says whether the call that failed takes the option `copy`.
function errors.new(status, message, code, may_copy)
  local failure = setmetatable({ status = status, message = message, code = code }, Error)
  failure.where = where()
  local reason = reason_of(failure)
  if reason < GRADIENTS and not may_copy then
    advise(failure, reason == NOT_SHARED and COPY_IT .. " with shared = true" or COPY_IT)
  elseif reason <= GRADIENTS then
    advise(failure, ADVICE[reason] or ALLOW_A_COPY)
  elseif status ~= "framework" then
    for theirs, ours in pairs(OPTIONS) do
      failure.message = failure.message:gsub(theirs, ours)
    end
  end
  return failure
end

--- Corrects the advice of an error about memory that is to be written, and gives the error.
function errors.forbid_copy(failure)
  if reason_of(failure) <= DTYPE then
    advise(failure, "writes to a copy would be lost, so write to a tensor of its own")
  end
  return failure
end

--- Raises an error again, as one about the value at `path`.
function errors.raise_at(path, failure)
  if errors.status(failure) then
    failure.message = path .. ": " .. failure.message
  end
  error(failure, 0)
end

--- Raises the status "invalid", with a message as for `string.format`.
function errors.invalid(format, ...)
  error(errors.new("invalid", format:format(...), 0))
end

--- The status of an error of ours, else nil. It goes by name, as modules can be reloaded.
function errors.status(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and metatable.__name == Error.__name and value.status or nil
end

return errors
