# New memory, and copies between any layouts and places.

"""
    empty([f,] [allocator,] dtype, dims; device="cpu", stream, shared=false) -> AnyTensor

New, uninitialised, row-major memory. `dtype` is a type or a name. The `allocator` may be a
[`Bridge`](@ref), for its framework's, or a [`Channel`](@ref), for memory that it sends with no
copy. With `f`, calls that with the tensor and then closes it.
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
    copy([f,] x; device, stream, shared=false) -> AnyTensor

A row-major copy with plain values. A copy to the host is complete on return. With `f`, calls that
with the copy and then closes it.
"""
copy(x::TensorLike; needs...) = c_copy(Request(; needs...), reference(x))
copy(f, x::TensorLike; needs...) = closing(f, copy(x; needs...))

@noinline function c_copy(request::Request, source::Ptr{Cvoid})
    return wrap(hand_over(request, source) do raw, output
        @attempt tspan_tensor_copy(source::Ptr{Cvoid}, raw::Ref{tspan_request},
                                   output::Ptr{Ptr{Cvoid}})
    end)
end

"""
    copy!(destination, source; stream) -> destination

Copies between tensors or strided arrays of one shape and type, in any layouts and places. They may
overlap. GPU work goes on `stream`, or else on the destination's or the source's.
"""
function copy!(destination::TensorLike, source::TensorLike; stream::Stream=UNSPECIFIED)
    with_reference(from -> c_copy_into(from, reference(destination), stream), source)
    end_loans()
    return destination
end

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
