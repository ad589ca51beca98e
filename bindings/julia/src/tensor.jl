"""
    Tensor{N}

A tensor whose items Julia cannot index: they are on a GPU, have work pending, are stored in another
encoding, or have a type that Julia lacks. `Array(t)` copies them. `close(t)` drops the handle.
"""
struct Tensor{N}
    handle::Handle
    data::Ptr{Cvoid}
    dims::Dims{N}
    strides::Dims{N}
    dtype::UInt32
    flags::UInt32
    device::DeviceCode
    stream::Int64
    stream_device::Int32
end

"""
    HostTensor{T,N} <: AbstractArray{T,N}

A tensor that Julia indexes in place. It has the producer's shape and strides: `t[i, j]` is
`x[i - 1, j - 1]` in Python. `close(t)` drops the handle, and any later use throws.
"""
struct HostTensor{T,N} <: AbstractArray{T,N}
    tensor::Tensor{N}
end

"Either sort of tensor."
const AnyTensor = Union{Tensor,HostTensor}

"A tensor, or a strided array, which is then lent."
const TensorLike = Union{Tensor,AbstractArray}

plain(t::Tensor) = t
plain(t::HostTensor) = t.tensor

function describe(tensor::Ptr{Cvoid})
    return unsafe_load(@quick tspan_tensor_info(tensor::Ptr{Cvoid})::Ptr{tspan_info})
end

# The constructors from a pointer take over that C reference.
@inline function Tensor{N}(tensor::Ptr{Cvoid}) where {N}
    info = describe(tensor)
    dims = ntuple(axis -> unsafe_load(info.shape, axis), Val(N))
    strides = ntuple(axis -> unsafe_load(info.strides, axis), Val(N))
    return Tensor{N}(Handle(TSPAN_FFI_TENSOR, tensor), info.data, dims, strides, info.dtype,
                     info.flags, (info.device_type, info.device_id), info.stream,
                     info.stream_device_id)
end

HostTensor{T,N}(tensor::Ptr{Cvoid}) where {T,N} = HostTensor{T,N}(Tensor{N}(tensor))

const ENCODINGS = (byteswapped=TSPAN_BYTESWAPPED, conjugated=TSPAN_CONJUGATED,
                   negated=TSPAN_NEGATED)

"Builds a `T` from a C reference. Dispatch on an instance is several times faster than on a type."
struct Builder{T} end

(::Builder{T})(tensor::Ptr{Cvoid}) where {T} = T(tensor)

builder(::Nothing, N::Int) = Builder{Tensor{N}}()
builder(T::DataType, N::Int) = Builder{HostTensor{T,N}}()

# Applying a type's parameters at run time is slow too, so the usual ones are listed. 0 is `Tensor`.
const BUILDERS = Dict{Tuple{UInt32,Int32},Any}(
    (code, N) => builder(get(TYPE_OF_CODE, code, nothing), N)
    for code in (0, keys(TYPE_OF_CODE)...), N in 0:5
)

function wrap(tensor::Ptr{Cvoid})::AnyTensor
    info = describe(tensor)
    indexable = info.device_type in (TSPAN_CPU, TSPAN_PINNED, TSPAN_MANAGED) &&
                info.stream == TSPAN_STREAM_HOST && info.flags & |(ENCODINGS...) == 0
    code = indexable ? info.dtype : UInt32(0)
    build = get(BUILDERS, (code, info.ndim)) do
        builder(get(TYPE_OF_CODE, code, nothing), Int(info.ndim))
    end
    return build(tensor)
end

reference(t::AnyTensor) = reference(plain(t).handle)

"Calls `f` with a C reference to `x`."
@inline function with_reference(f::F, x::TensorLike) where {F}
    tensor = reference(x)
    try
        return f(tensor)
    finally
        release(tensor)
    end
end

"""
    close(t::AnyTensor)

Orders the producer's stream after the tensor's, and drops this handle. Closing again does nothing.
The memory is released once every other holder has let go too.
"""
Base.close(t::AnyTensor) = close(plain(t).handle)
Base.isopen(t::AnyTensor) = !plain(t).handle.closed

Base.size(t::Tensor) = t.dims
Base.size(t::Tensor, axis::Integer) = axis > ndims(t) ? 1 : t.dims[axis]
Base.ndims(::Tensor{N}) where {N} = N
Base.length(t::Tensor) = prod(t.dims)

"The address, on its device, of the tensor's first item."
function address(t::AnyTensor)
    (; handle, data) = plain(t)
    handle.closed && throw_closed(handle)
    return data
end

"The step along each axis, in bytes. It may be negative or zero."
byte_strides(t::AnyTensor) = plain(t).strides

"The item type's name, such as `\"float32\"`."
dtype(t::AnyTensor) = dtype_name(plain(t).dtype)

"Where the memory is: `\"cpu\"`, `\"pinned\"`, `\"managed\"` or `\"cuda:N\"`."
device(t::AnyTensor) = device_name(plain(t).device)

"Whether writing through the tensor is forbidden."
isreadonly(t::AnyTensor) = plain(t).flags & TSPAN_READONLY != 0

"Whether the items are `byteswapped`, `conjugated` or `negated` in memory, as a named tuple."
encoding(t::AnyTensor) = map(bit -> plain(t).flags & bit != 0, ENCODINGS)

"Whether the tensor lies in memory that another process can map."
function isshared(t::AnyTensor)
    return with_reference(t) do tensor
        0 != @quick tspan_tensor_is_shared(tensor::Ptr{Cvoid})::Int32
    end
end

"""
    stream(t) -> Stream

Where the memory may be used now. Only the tensor keeps a stream that is not a default one alive, so
the result then holds the tensor until it is closed or collected.
"""
function stream(t::AnyTensor)
    raw, gpu = plain(t).stream, plain(t).stream_device
    keeper = raw > TSPAN_STREAM_PER_THREAD ? Handle(TSPAN_FFI_TENSOR, reference(t)) : nothing
    return Stream(raw, gpu, keeper)
end

"""
    record_stream(t, stream::Stream)

Says that the memory is also used on `stream`, so that it is kept until that stream has passed the
last release. Orders nothing.
"""
function record_stream(t::AnyTensor, stream::Stream)
    source = reference(t)
    hand_over(Request(; stream), source) do raw, _
        @attempt tspan_tensor_record_stream(source::Ptr{Cvoid}, raw::Ref{tspan_request})
    end
    return nothing
end

function Base.show(io::IO, t::Tensor)
    print(io, "Tensor(", size(t), ", ", dtype(t), ", ", device(t))
    return print(io, isreadonly(t) ? ", read-only" : "", isopen(t) ? ")" : ", closed)")
end

"""
    require([f,] x; needs...) -> AnyTensor

A tensor over `x` that meets the needs, ordered after `x`'s pending work. With `f`, calls that with
the tensor and then closes it. Every hand-over takes these keywords:

- `copy`: `:never` (the default), `:if_needed` or `:always`.
- `stream`: the [`Stream`](@ref) on which the result will be used.
- `device`, `alignment`, `dtype`. Another item type is refused, unless `convert=true`. That also
  allows the copy, if `copy` is not given.
- `writable`, `row_major`, `column_major`, `dense`, `forward`, `item_strides`, `item_aligned`,
  `shared`.
- `non_blocking`: a copy to a GPU or to pinned memory is only queued.
- `ignore_readonly`, `keep_encoding`; and for [`from`](@ref), `detach` and `producer_stream`.

`x` may also be an [`Object`](@ref), or a tree: dicts, tuples, named tuples and vectors inside one
another. The result is then a tree of the same form, and `convert` keeps to `dtype`'s own kind.
"""
function require(x; needs...)
    is_tensor(x) && return c_require(Request(; needs...), reference(x))
    return hand_over_tree(x, nothing, Request(; same_kind=is_container(x), needs...))
end

require(f, x; needs...) = closing(f, require(x; needs...))

@noinline function c_require(request::Request, source::Ptr{Cvoid})
    return wrap(hand_over(request, source) do raw, output
        @attempt tspan_tensor_require(source::Ptr{Cvoid}, raw::Ref{tspan_request},
                                      output::Ptr{Ptr{Cvoid}})
    end)
end
