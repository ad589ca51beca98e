"""
Hand a tensor to any framework, language or process: no copy, no race, no leak.

Names such as `copy`, `empty` and `Channel` are the package's own, so it exports none: write
`import Tensorspan as ts`. The C libraries are loaded from the folder `TENSORSPAN_LIB_DIR`, else
from the package's own build, else from the loader's path.
"""
module Tensorspan

using Base.ScopedValues: ScopedValue, with
using LinearAlgebra: LinearAlgebra, Adjoint, BLAS, BlasFloat, Transpose, mul!
using Serialization: Serialization, AbstractSerializer, deserialize, serialize

public TensorspanError, Tensor, HostTensor, AnyTensor
public lend, require, copy, copy!, empty, collect, loans
public address, byte_strides, device, dtype, encoding, isreadonly, isshared, stream, record_stream
public slice, permute, reshape, reinterpret, from_buffer, lod, with_lod
public unsafe_from_buffer, device_of, to_cai, unsafe_from_cai
public DLManagedTensor, DLManagedTensorVersioned, to_dlpack, to_legacy_dlpack, unsafe_from_dlpack
public Stream, HOST, UNORDERED, legacy_stream, per_thread_stream, unsafe_stream
public cuda_handle, isidle, synchronize, wait_for, current_stream
public Bridge, Object, bridges, to, from, ForeignFunction, functions
public Channel, Listener, channel_pair, connect, listen, adopt, accept, send, recv, to_fd, from_fd
public push, pull!, room_fd
public Library, load, kernel, Python, python, OnnxModel, input_names, output_names
public version, report, option, set_option!

include("abi.jl")
include("core.jl")
include("errors.jl")
include("ccalls.jl")
include("handle.jl")
include("names.jl")
include("loans.jl")
include("stream.jl")
include("request.jl")
include("tensor.jl")
include("array.jl")
include("views.jl")
include("convert.jl")
include("copy.jl")
include("blas.jl")
include("bridge.jl")
include("tree.jl")
include("batch.jl")
include("channel.jl")
include("message.jl")
include("push.jl")
include("call.jl")
include("callback.jl")
include("library.jl")
include("python.jl")
include("onnx.jl")
include("serialize.jl")
include("process.jl")

function __init__()
    load_libraries()
    LOANS.queue = @output Ptr{Cvoid} tspan_ffi_queue_new()
    return nothing
end

include("precompile.jl")

end
