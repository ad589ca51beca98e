# New memory, and copies between any layouts and places.

"""
    empty([f,] [allocator,] dtype, dims; device="cpu", column_major=false, stream, shared=false)

New, uninitialised memory, row-major unless asked otherwise. `dtype` is a type or a name. The
`allocator` may be a [`Bridge`](@ref), for its framework's, or a [`Channel`](@ref), for memory that
it sends with no copy. With `f`, calls that with the tensor and then closes it.
"""
function empty(dtype::ItemType, dims::Dims; needs...)
    return c_empty(Int64[dims...], dtype_code(dtype), Request(; needs...))
end

empty(f::Function, arguments...; needs...) = closing(f, empty(arguments...; needs...))

@noinline function c_empty(shape::Vector{Int64}, dtype::UInt32, request::Request)
    return wrap(submit(request) do raw, output
        @attempt tspan_tensor_empty(shape::Ptr{Int64}, length(shape)::Int32, dtype::UInt32,
                                    raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
    end)
end

"""
    copy([f,] x; device, dtype, column_major=false, non_blocking=false, stream, shared=false)

A copy with plain values, row-major unless asked otherwise, converted to `dtype` if that is given. A
copy to the CPU is complete on return. `x` may be all that [`require`](@ref) takes. With `f`, calls
that with the copy and then closes it.
"""
function copy(x; needs...)
    is_tensor(x) && return c_copy(Request(; convert=true, needs...), reference(x))
    request = Request(; convert=true, same_kind=is_container(x), needs..., copy=:always)
    return hand_over_tree(x, nothing, request)
end

copy(f, x; needs...) = closing(f, copy(x; needs...))

@noinline function c_copy(request::Request, source::Ptr{Cvoid})
    return wrap(hand_over(request, source) do raw, output
        @attempt tspan_tensor_copy(source::Ptr{Cvoid}, raw::Ref{tspan_request},
                                   output::Ptr{Ptr{Cvoid}})
    end)
end

"""
    copy!(destination, source; convert=false, non_blocking=false, stream, detach=false)

Copies between tensors of one shape, in any layouts and places, and gives `destination`. They may
overlap, and with `convert` their types may differ. GPU work goes on `stream`, or else on the
destination's or the source's. Trees are matched by key and position, and a mismatch writes nothing.

With `non_blocking`, a copy to a GPU or from one to pinned memory is only queued. Call
`require(t; stream=HOST)` before Julia touches a pinned side again.
"""
function copy!(destination, source; stream::Stream=UNSPECIFIED, convert::Bool=false,
               non_blocking::Bool=false, detach::Bool=false)
    flags = flag(convert, TSPAN_CONVERT) | flag(non_blocking, TSPAN_NON_BLOCKING)
    if flags == 0 && is_tensor(destination) && is_tensor(source)
        with_reference(from -> c_copy_into(from, reference(destination), stream), source)
    else
        copy_tree!(destination, source, flags, stream, detach)
    end
    end_loans()
    return destination
end

Base.copyto!(destination::Tensor, source::TensorLike) = copy!(destination, source; convert=true)
Base.copyto!(destination::AbstractArray, source::Tensor) = copy!(destination, source; convert=true)

"Drops the C reference `into`."
@noinline function c_copy_into(from::Ptr{Cvoid}, into::Ptr{Cvoid}, stream::Stream)
    try
        with_stream(stream) do
            @check tspan_tensor_copy_into(from::Ptr{Cvoid}, into::Ptr{Cvoid}, stream.raw::Int64)
        end
    finally
        release(into)
    end
end

function to_array(::Type{T}, t::Tensor) where {T}
    array = copy!(Array{T}(undef, size(t)), t)
    T === Bool && normalise!(array)
    return array
end

# A foreign bool may be any byte, and Julia reads only the lowest bit of its own.
function normalise!(flags::Array{Bool})
    GC.@preserve flags for at in eachindex(flags)
        flags[at] = load_item(pointer(flags, at))
    end
end

# The library's tiled copy is much faster than indexing a row-major tensor in Julia's order.
Base.Array(t::HostTensor{T}) where {T} = to_array(T, t.tensor)

function Base.Array(t::Tensor)
    T = get(TYPE_OF_CODE, t.dtype, nothing)
    T === nothing && throw(ArgumentError("Julia has no type for $(dtype(t))"))
    return invokelatest(to_array, T, t)::Array
end
