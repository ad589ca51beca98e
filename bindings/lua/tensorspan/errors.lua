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

function errors.new(status, message, code)
  return setmetatable({ status = status, message = message, code = code, where = where() }, Error)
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
