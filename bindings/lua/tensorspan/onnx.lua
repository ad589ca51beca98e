--- ONNX models, run by the names of their inputs and outputs in the bridge `onnxruntime`.
local bridge = require "tensorspan.bridge"
local errors = require "tensorspan.errors"
local sources = require "tensorspan.sources"
local support = require "tensorspan.support"
local tree = require "tensorspan.tree"

local function runtime()
  return bridge.open("onnxruntime")
end

local methods = {}
local Model = { __name = "tensorspan.Model", __index = methods }

local function run(temporaries, model, inputs, output_names)
  local flat, input_names = tree.flatten(inputs, "inputs"), {}
  for node = 2, flat.count do
    input_names[node - 1] = flat.keys[node]
    if type(flat.keys[node]) ~= "string" or flat.kinds[node] ~= tree.KINDS.TENSOR then
      errors.invalid("%s must be a tensor, under the name of an input", flat:path(node))
    end
  end
  local tensors = sources.tensors(temporaries, flat, flat:leaves(), sources.request())
  local results = runtime().run_model_by_name(model.object, input_names, tensors, output_names)
  local outputs = {}
  for index, name in ipairs(output_names) do
    outputs[name] = runtime().get_output(results, index - 1)
  end
  results:close()
  return outputs
end

--- Gives a table of the outputs that the list `outputs` names, or of all.
function methods:run(inputs, outputs)
  if getmetatable(self) ~= Model or type(inputs) ~= "table" then
    errors.invalid("run a model on a table of named tensors, as in model:run { x = x }")
  end
  return sources.scope(run, self, inputs, outputs or self.outputs)
end

function methods:close()
  self.object:close()
end

Model.__close = methods.close

local function names_in(tensor)
  local names = {}
  for name in support.take_string(tensor):gmatch("([^%z]*)%z") do
    names[#names + 1] = name
  end
  return names
end

local onnx = {}

function onnx.open(path, options)
  local threads = support.options(options, "threads").threads or 0
  local object = runtime().open_model_with_threads(path, threads)
  local inputs, outputs = runtime().list_inputs(object), runtime().list_outputs(object)
  local model = { object = object, inputs = names_in(inputs), outputs = names_in(outputs) }
  return setmetatable(model, Model)
end

return onnx
