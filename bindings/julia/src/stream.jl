"""
    Stream

A CUDA stream, its GPU, and whatever keeps it alive. A tensor that is bound to a stream keeps it
alive too. Get one from [`current_stream`](@ref), [`stream`](@ref), [`legacy_stream`](@ref),
[`per_thread_stream`](@ref) or [`unsafe_stream`](@ref).
"""
struct Stream
    raw::Int64
    gpu::Int32
    # A tensor that owns the stream. That gives the stream a count, and a release that only queues.
    keeper::Union{Handle,Nothing}
end

"No stream: on a tensor, nothing is pending; as `stream=`, wait until nothing is."
const HOST = Stream(TSPAN_STREAM_HOST, 0, nothing)

"As `stream=`, order nothing: the caller does."
const UNORDERED = Stream(TSPAN_STREAM_UNORDERED, 0, nothing)

const UNSPECIFIED = Stream(TSPAN_STREAM_UNSPECIFIED, 0, nothing)

"A GPU's legacy default stream."
legacy_stream(gpu::Integer=0) = Stream(TSPAN_STREAM_LEGACY, gpu, nothing)

"The per-thread default stream of whichever thread uses it. A task that moves gets another."
per_thread_stream(gpu::Integer=0) = Stream(TSPAN_STREAM_PER_THREAD, gpu, nothing)

"A handle on a tensor with no items, whose release calls `release(context)`."
function stream_keeper(context::Ptr{Cvoid}, release::Ptr{Cvoid})
    release == C_NULL && return nothing
    shape, tensor = [0], Ref{Ptr{Cvoid}}()
    owner = tspan_owner(; context, release)
    buffer = tspan_buffer(; ndim=1, data=C_NULL, shape=pointer(shape), strides=C_NULL,
                          dtype=TSPAN_UINT8, device_type=TSPAN_CPU, device_id=0)
    failure = GC.@preserve shape @attempt tspan_tensor_from_buffer(
        buffer::Ref{tspan_buffer}, owner::Ref{tspan_owner}, tensor::Ptr{Ptr{Cvoid}})
    failure === nothing && return Handle(TSPAN_FFI_TENSOR, tensor[])
    @ccall gc_safe = true $release(context::Ptr{Cvoid})::Cvoid
    throw(failure)
end

"""
    unsafe_stream(handle::Ptr, gpu=0; owner=nothing) -> Stream

Wraps a `CUstream`, which must stay valid for as long as `owner` is kept alive.
"""
function unsafe_stream(handle::Ptr, gpu::Integer=0; owner=nothing)
    raw, id = (@quick tspan_stream_from_cuda(handle::Ptr{Cvoid})::Int64), Int32(gpu)
    loan = start_loan(owner)
    return Stream(raw, id, stream_keeper(loan.context, loan.release))
end

function with_stream(f::F, stream::Stream) where {F}
    return stream.keeper === nothing ? f() : with_pointer(_ -> f(), stream.keeper)
end

"A stream's number, and the context and release function of a hold on it for C to take."
@inline function hold(stream::Stream)
    (; raw, keeper) = stream
    keeper === nothing && return (stream=raw, stream_context=C_NULL, stream_release=C_NULL)
    return (stream=raw, stream_context=reference(keeper), stream_release=release_function())
end

"""
    cuda_handle(stream) -> Ptr{Cvoid}

The `CUstream` to launch on; `C_NULL` for the legacy stream.
"""
function cuda_handle(stream::Stream)
    return with_stream(() -> (@output Ptr{Cvoid} tspan_stream_to_cuda(stream.raw::Int64)), stream)
end

"Whether all work queued on the stream is done."
function isidle(stream::Stream)
    return with_stream(stream) do
        0 != @output Int32 tspan_stream_query(stream.gpu::Int32, stream.raw::Int64)
    end
end

"Blocks the thread until all work queued on the stream is done."
function synchronize(stream::Stream)
    return with_stream(stream) do
        @check tspan_stream_synchronize(stream.gpu::Int32, stream.raw::Int64)
    end
end

"Makes later work on `stream` wait for what is queued on `other` now."
function wait_for(stream::Stream, other::Stream)
    return with_stream(stream) do
        with_stream(other) do
            @check tspan_stream_wait(stream.gpu::Int32, stream.raw::Int64, other.gpu::Int32,
                                     other.raw::Int64)
        end
    end
end

# A plain release: closing the keeper as a tensor would order that tensor's producer.
function Base.close(stream::Stream)
    keeper = stream.keeper
    keeper === nothing && return
    release_later(keeper)
    collect()
    return nothing
end

stream_key(stream::Stream) = (stream.raw, stream.raw < 0 ? Int32(0) : stream.gpu)
Base.:(==)(a::Stream, b::Stream) = stream_key(a) == stream_key(b)
Base.hash(stream::Stream, seed::UInt) = hash(stream_key(stream), seed)

function Base.show(io::IO, stream::Stream)
    stream == HOST && return print(io, "Stream(host)")
    stream == UNORDERED && return print(io, "Stream(unordered)")
    name = get(("legacy", "per-thread"), stream.raw, "0x" * string(stream.raw; base=16))
    return print(io, "Stream(", name, ", cuda:", stream.gpu, ")")
end
