# New memory, and copies between any layouts and places.

"""
    empty([f,] [allocator,] dtype, dims; device="cpu", stream, shared=false) -> AnyTensor

New, uninitialised, row-major memory. `dtype` is a type or a name. The `allocator` may be a
[`Bridge`](@ref), for its framework's, or a [`Channel`](@ref), for memory that it sends with no
copy. With `f`, calls that with the tensor and then closes it.
"""
function empty(dtype::Union{Type,AbstractString}, dims::Dims; needs...)
    code, shape = dtype_code(dtype), Int64[dims...]
    return wrap(submit(; needs...) do request, output
        @attempt tspan_tensor_empty(shape::Ptr{Int64}, length(shape)::Int32, code::UInt32,
                                    request::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
    end)
end

empty(f::Function, arguments...; needs...) = closing(f, empty(arguments...; needs...))

"""
    copy([f,] x; device, stream, shared=false) -> AnyTensor

A row-major copy with plain values. A copy to the host is complete on return. With `f`, calls that
with the copy and then closes it.
"""
function copy(x::TensorLike; needs...)
    tensor = with_reference(x) do source
        submit(; needs...) do request, output
            @attempt tspan_tensor_copy(source::Ptr{Cvoid}, request::Ref{tspan_request},
                                       output::Ptr{Ptr{Cvoid}})
        end
    end
    return wrap(tensor)
end

copy(f, x::TensorLike; needs...) = closing(f, copy(x; needs...))

"""
    copy!(destination, source; stream) -> destination

Copies between tensors or strided arrays of one shape and type, in any layouts and places. They may
overlap. GPU work goes on `stream`, or else on the destination's or the source's.
"""
function copy!(destination::TensorLike, source::TensorLike; stream::Stream=UNSPECIFIED)
    with_reference(source) do from
        with_reference(destination) do into
            with_stream(stream) do
                @check tspan_tensor_copy_into(from::Ptr{Cvoid}, into::Ptr{Cvoid}, stream.raw::Int64)
            end
        end
    end
    end_loans()
    return destination
end

function to_array(t::Tensor)
    T = get(TYPE_OF_CODE, t.dtype, nothing)
    T === nothing && throw(ArgumentError("Julia has no type for $(dtype(t))"))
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
Base.Array(t::Tensor) = to_array(t)
Base.Array(t::HostTensor{T,N}) where {T,N} = to_array(t.tensor)::Array{T,N}
