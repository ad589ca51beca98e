--- Hand-overs and copies, of one source or of a tree of them.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local native = require "tensorspan.native"
local sources = require "tensorspan.sources"
local support = require "tensorspan.support"
local tree = require "tensorspan.tree"

local core, merge, TensorMeta = bridge.core, support.merge, native.Tensor

local handover = {}

local function flatten(source)
  local flat = tree.flatten(source, "source")
  if #flat.tensors == 0 then
    errors.invalid("the table holds no tensor; tensorspan.tensor makes one of numbers")
  end
  return flat
end

-- Passes on what a batch function returned, or raises its error with the path of its tensor.
local function check(flat, name, result, failure, position)
  if position then
    errors.raise_at(flat:path(flat.tensors[position], name), failure)
  end
  return result or error(failure, 0)
end

local function hand_over_tree(temporaries, source, import, request, framework)
  local flat = flatten(source)
  local tensors = sources.tensors(temporaries, flat, flat:leaves(), import)
  return flat:rebuild(check(flat, nil, native.batch_hand_over(tensors, request, framework)))
end

local function export(temporaries, source, import, request, framework)
  return core.tspan_bridge_export(framework, sources.tensor(temporaries, source, import), request)
end

local function allows_copy(options)
  return options.copy or options.copy == nil and options.convert
end

function handover.to(source, framework, options)
  framework = bridge.open(framework)
  local is_table = type(options) == "table"
  if is_table and options.device and options.copy == nil then
    options = merge(options, { copy = "if_needed" })
  end
  if getmetatable(source) == TensorMeta then
    return core.tspan_bridge_export(framework, source, options)
  end
  local import = sources.request(options, is_table and allows_copy(options))
  if tree.is_container(source) then
    return sources.scope(hand_over_tree, source, import, merge(options), framework)
  end
  return sources.scope(export, source, import, options, framework)
end

local function copy(temporaries, source, import, request)
  return core.tspan_tensor_copy(sources.tensor(temporaries, source, import), request)
end

function handover.copy(source, options)
  if getmetatable(source) == TensorMeta then
    return core.tspan_tensor_copy(source, options)
  end
  local import = sources.request(options, true)
  if tree.is_container(source) then
    return sources.scope(hand_over_tree, source, import, merge(options, { copy = true }))
  end
  return sources.scope(copy, source, import, options)
end

local function copy_tree_into(temporaries, source, destination, options)
  local from, to = flatten(source), tree.flatten(destination, "destination")
  local places = from:counterparts(to)
  to:counterparts(from)
  local reading, writing = sources.request(options, true), sources.request(options)
  local read = sources.tensors(temporaries, from, from:leaves(), reading)
  local written = sources.tensors(temporaries, from, places, writing, to.name, true)
  check(from, to.name, native.batch_copy_into(read, written, options))
end

local function copy_one_into(temporaries, source, destination, options)
  local from = sources.tensor(temporaries, source, sources.request(options, true))
  local succeeded, to = pcall(sources.tensor, temporaries, destination, sources.request(options))
  if not succeeded then
    error(errors.forbid_copy(to), 0)
  end
  local done, failure = native.batch_copy_into({ from }, { to }, options)
  return done or error(failure, 0)
end

--- `options` may also be just a stream.
function handover.copy_into(source, destination, options)
  if type(options) ~= "table" then
    options = { stream = options }
  end
  options = support.options(options, "stream", "convert", "non_blocking", "detach")
  local action = tree.is_container(source) and copy_tree_into or copy_one_into
  sources.scope(action, source, destination, options)
end

return handover
