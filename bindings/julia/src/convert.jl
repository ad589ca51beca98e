# Native buffers, DLPack and the CUDA Array Interface.

"""
    unsafe_from_buffer(data::Ptr, dtype, dims; byte_strides=nothing, device="cpu", owner...)

A tensor over any memory; `byte_strides=nothing` means row-major. Every import takes these keywords:

- `owner`: an object that keeps the memory valid. It is kept alive for as long as that is needed.
- `stream`: where the producer's work is queued. For GPU memory the default is the legacy stream.
- `readonly`, `byteswapped`, `conjugated`, `negated`.
"""
function unsafe_from_buffer(data::Ptr, dtype, dims::Dims{N};
                            byte_strides::Union{Dims{N},Nothing}=nothing,
                            device::AbstractString="cpu", owner...) where {N}
    code, (type, id) = dtype_code(dtype), device_code(device)
    place = (type, id == TSPAN_ANY_GPU ? last(locate(data)) : id)
    return wrap(import_buffer(data, dims, byte_strides, code, place, Owner(; owner...)))
end

"DLPack's struct, as the target of a `Ptr`."
abstract type DLManagedTensorVersioned end

"DLPack's legacy struct, which cannot say \"read-only\", as the target of a `Ptr`."
abstract type DLManagedTensor end

for (Managed, exporter, suffix) in ((DLManagedTensorVersioned, :to_dlpack, ""),
                                    (DLManagedTensor, :to_legacy_dlpack, "_legacy"))
    to_c = Symbol(:tspan_tensor_to_dlpack, suffix)
    from_c = Symbol(:tspan_tensor_from_dlpack, suffix)

    @eval $exporter(x::TensorLike; needs...) = c_export($Managed, Request(; needs...), reference(x))

    @eval @noinline function c_export(::Type{$Managed}, request::Request, source::Ptr{Cvoid})
        return Ptr{$Managed}(hand_over(request, source) do raw, output
            @attempt $to_c(source::Ptr{Cvoid}, raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
        end)
    end

    @eval function unsafe_from_dlpack(managed::Ptr{$Managed}; owner...)
        return c_import(managed, Owner(; owner...))
    end

    @eval @noinline function c_import(managed::Ptr{$Managed}, owner::Owner)
        return wrap(import_with(owner) do raw, tensor
            @attempt $from_c(managed::Ptr{Cvoid}, raw::Ref{tspan_owner}, tensor::Ptr{Ptr{Cvoid}})
        end)
    end
end

"""
    to_dlpack(x; needs...) -> Ptr{DLManagedTensorVersioned}

A hand-over, as by [`require`](@ref), to a struct whose deleter the receiver calls once.
"""
to_dlpack

"[`to_dlpack`](@ref), giving a `Ptr{DLManagedTensor}`. Read-only memory is refused."
to_legacy_dlpack

"""
    unsafe_from_dlpack(managed::Ptr{DLManagedTensorVersioned}; owner...)
    unsafe_from_dlpack(managed::Ptr{DLManagedTensor}; owner...)

A tensor that takes over the struct and will call its deleter. If this throws, the caller still owns
the struct. The keywords are those of [`unsafe_from_buffer`](@ref).
"""
unsafe_from_dlpack

"""
    to_cai(t; version=2) -> NamedTuple

The entries of a `__cuda_array_interface__` dict, valid while `t` is open, and `dtype`, the real
type behind a typestr such as `"<V2"`. Version 2 names no stream, so it waits for pending work.
"""
function to_cai(t::AnyTensor; version::Integer=2)
    return with_reference(t) do source
        filled = Ref(tspan_cai())
        @check tspan_tensor_to_cai(source::Ptr{Cvoid}, version::Int32, filled::Ptr{tspan_cai})
        cai = filled[]
        entries = (
            version=Int(cai.version), data=(UInt(cai.data), cai.readonly != 0), shape=size(t),
            strides=cai.strides == C_NULL ? nothing : byte_strides(t), typestr=c_text(cai.typestr),
            dtype=dtype(t),
        )
        cai.version < 3 ? entries : (; entries..., stream=cai.stream > 0 ? cai.stream : nothing)
    end
end

function cai_stream(@nospecialize cai::NamedTuple)
    haskey(cai, :stream) || return TSPAN_STREAM_UNSPECIFIED
    cai.stream === nothing && return TSPAN_STREAM_HOST
    cai.stream > 0 && return cai.stream
    throw(ArgumentError("the stream $(cai.stream) is not allowed; the legacy default stream is 1"))
end

function cai_typestr(text::AbstractString)
    bytes = codeunits(String(text))
    length(bytes) < 16 && !(0x00 in bytes) || throw(ArgumentError("$(repr(text)) is not a typestr"))
    return ntuple(at -> get(bytes, at, 0x00), Val(16))
end

"""
    unsafe_from_cai(cai::NamedTuple; owner...)

A tensor over the memory that the entries of a `__cuda_array_interface__` dict describe. The
keywords are those of [`unsafe_from_buffer`](@ref).
"""
unsafe_from_cai(cai::NamedTuple; owner...) = c_import(cai, Owner(; owner...))

Base.@nospecializeinfer @noinline function c_import(@nospecialize(cai::NamedTuple), owner::Owner)
    data, readonly = cai.data
    strides = get(cai, :strides, nothing)
    shape, steps = Int64[cai.shape...], Int64[something(strides, cai.shape)...]
    length(steps) == length(shape) ||
        throw(ArgumentError("the shape $(cai.shape) needs one stride for each axis, not $strides"))
    description = tspan_cai(;
        cai.version, data=Ptr{Cvoid}(UInt(something(data, 0))), readonly, ndim=length(shape),
        shape=pointer(shape), strides=strides === nothing ? C_NULL : pointer(steps),
        mask=Ptr{Cvoid}(Int(get(cai, :mask, nothing) !== nothing)), stream=cai_stream(cai),
        typestr=cai_typestr(cai.typestr), dtype=dtype_code(get(cai, :dtype, nothing)),
    )
    return wrap(GC.@preserve shape steps import_with(owner) do raw, tensor
        @attempt tspan_tensor_from_cai(description::Ref{tspan_cai}, raw::Ref{tspan_owner},
                                       tensor::Ptr{Ptr{Cvoid}})
    end)
end
