# `deepcopy` and `serialize`. Left to themselves, both would duplicate a C pointer with no reference
# behind it. A tensor's items are copied instead, and what cannot be copied is refused.

function refuse_duplicate(what::AbstractString, verb::String)
    throw(ArgumentError("the $what belongs to this process and cannot be $verb; pass the same " *
                        "one on, or make another"))
end

Base.deepcopy_internal(handle::Handle, ::IdDict) = refuse_duplicate(type_name(handle), "copied")

# A HostTensor is rebuilt around the copy of its Tensor, so that must have nothing pending either.
function duplicate(x::TensorLike, device::String, is_ready::Bool, column_major::Bool)
    device == "managed" && (device = "pinned") # the nearest that tensorspan allocates
    return plain(copy(x; device, column_major, stream=is_ready ? HOST : UNSPECIFIED))
end

is_column_major(t::Tensor) = ndims(t) > 1 && first(t.strides) < last(t.strides)

function Base.deepcopy_internal(t::Tensor, copies::IdDict)
    return get!(copies, t.handle) do
        duplicate(t, device(t), t.stream == TSPAN_STREAM_HOST, is_column_major(t))
    end::typeof(t)
end

function Base.deepcopy_internal(stream::Stream, ::IdDict)
    stream.keeper === nothing && return stream
    return Stream(stream.raw, stream.gpu, Handle(TSPAN_FFI_TENSOR, reference(stream.keeper)))
end

function Serialization.serialize(s::AbstractSerializer, t::Tensor)
    bytes = copy(t; device="cpu") do rows
        copy_bytes(address(rows), with_reference(tensor -> describe(tensor).nbytes, rows))
    end
    Serialization.serialize_type(s, typeof(t))
    is_ready = t.stream == TSPAN_STREAM_HOST
    return serialize(s, (bytes, dtype(t), size(t), lod(t), device(t), is_ready, is_column_major(t)))
end

function Serialization.deserialize(s::AbstractSerializer, ::Type{Tensor{N}}) where {N}
    bytes, dtype, dims, levels, device, is_ready, column_major = deserialize(s)
    return closing(from_buffer(bytes, dtype, dims)) do rows
        closing(t -> duplicate(t, device, is_ready, column_major), with_lod(rows, levels))
    end::Tensor{N}
end

function Serialization.serialize(s::AbstractSerializer, bridge::Bridge)
    Serialization.serialize_type(s, Bridge)
    return serialize(s, name(bridge))
end

Serialization.deserialize(s::AbstractSerializer, ::Type{Bridge}) = Bridge(deserialize(s)::String)

function Serialization.serialize(s::AbstractSerializer, stream::Stream)
    stream.raw > TSPAN_STREAM_PER_THREAD && refuse_duplicate("stream", "serialized")
    return @invoke serialize(s, stream::Any)
end

function Serialization.serialize(::AbstractSerializer, x::Union{Handle,ForeignFunction,Library})
    what = x isa Handle ? type_name(x) : x isa Library ? "library" : "function"
    return refuse_duplicate(what, "serialized")
end
