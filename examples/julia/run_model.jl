# Lends Julia's own arrays to ONNX Runtime, as a model's input and output. No Python is involved.
#
# Usage: julia run_model.jl MODEL, where examples/onnxruntime/write_model.py has written MODEL.

import Tensorspan as ts

runtime = ts.Bridge("onnxruntime")
model = runtime.open_model(only(ARGS))

# One sample a column, as is usual in Julia. Transposed, that is the model's row-major (batch, 3).
samples = Float32[1 0; 2 1; 3 5]
scores = zeros(Float32, 2, 2)

seen = ts.to(value -> ts.from(pointer, value), transpose(samples), runtime)
println("the array is at ", pointer(samples), ", and its OrtValue at ", seen)
@assert seen == pointer(samples)

runtime.run_model_into(model, [transpose(samples)], [transpose(scores)])
close(model)
println("the model wrote ", scores)
@assert scores == [14.5 17.5; 0 2]
