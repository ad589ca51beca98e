--- Runs the stream tests without busted, and prints each one's name and outcome.
local cases, names = require "stream_cases", {}
for name in pairs(cases) do
  names[#names + 1] = name
end
table.sort(names)
for _, name in ipairs(names) do
  local passed, failure = pcall(cases[name])
  print(name .. (passed and " passed" or " failed: " .. tostring(failure)))
end
