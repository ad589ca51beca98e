# ONNX models by name, over the bridge `onnxruntime`.

"""
    OnnxModel(path; threads=0)

An ONNX file, loaded to run on the CPU with `threads` for each operator. 0 leaves that to ONNX
Runtime. `close` releases it.

`model(inputs; outputs=output_names(model))` takes a dict or named tuple of tensors, and gives a
`Dict` of the named outputs. An input that is not row-major is copied first.
"""
struct OnnxModel
    session::Object
    inputs::Vector{String}
    outputs::Vector{String}
end

split_names(names::HostTensor) = String.(split(take_text(names), '\0')[1:end-1])

function OnnxModel(path::AbstractString; threads::Integer=0)
    runtime = Bridge("onnxruntime")
    session = runtime.open_model_with_threads(path, threads)
    return OnnxModel(session, split_names(runtime.list_inputs(session)),
                     split_names(runtime.list_outputs(session)))
end

"The names of a model's inputs, in its own order."
input_names(model::OnnxModel) = Base.copy(model.inputs)

"The names of a model's outputs, in its own order."
output_names(model::OnnxModel) = Base.copy(model.outputs)

Base.close(model::OnnxModel) = close(model.session)
Base.isopen(model::OnnxModel) = isopen(model.session)
Base.show(io::IO, model::OnnxModel) = print(io, "OnnxModel(", model.inputs => model.outputs, ")")

function (model::OnnxModel)(inputs::Union{AbstractDict,NamedTuple}; outputs=model.outputs)
    runtime = Bridge(model.session)
    is_one = outputs isa Union{AbstractString,Symbol}
    wanted = String[String(name) for name in (is_one ? (outputs,) : outputs)]
    isempty(wanted) && return Dict{String,AnyTensor}()
    return require(inputs; row_major=true, item_aligned=true, copy=:if_needed) do rows
        names, tensors = Any[keys(rows)...], Any[values(rows)...]
        closing(runtime.run_model_by_name(model.session, names, tensors, wanted)) do results
            Dict{String,AnyTensor}(name => runtime.get_output(results, at - 1)
                                   for (at, name) in enumerate(wanted))
        end
    end
end
