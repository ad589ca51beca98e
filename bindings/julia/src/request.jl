# The keywords that say what a consumer needs, and what a producer's format cannot say.
#
# Julia compiles a method again for each array type and set of keywords. So public functions only
# turn those into the structs here, and leave the rest to a `@noinline` method with fixed types.

flag(wanted::Bool, bit::UInt32) = wanted ? bit : UInt32(0)

function copy_code(copy::Symbol)
    copy === :never && return TSPAN_COPY_NEVER
    copy === :if_needed && return TSPAN_COPY_IF_NEEDED
    copy === :always && return TSPAN_COPY_ALWAYS
    throw(ArgumentError("copy must be :never, :if_needed or :always, not $(repr(copy))"))
end

"The keywords of [`require`](@ref). `raw` lacks the stream, which is held only while C runs."
struct Request
    raw::tspan_request
    stream::Stream
end

@inline function Request(;
    copy::Union{Symbol,Nothing}=nothing, device=nothing, dtype=nothing, alignment::Integer=0,
    stream::Stream=UNSPECIFIED, producer_stream::Stream=UNSPECIFIED,
    writable::Bool=false, row_major::Bool=false, dense::Bool=false, forward::Bool=false,
    item_strides::Bool=false, item_aligned::Bool=false, shared::Bool=false,
    ignore_readonly::Bool=false, detach::Bool=false, keep_encoding::Bool=false,
    column_major::Bool=false, convert::Bool=false, same_kind::Bool=false, non_blocking::Bool=false,
)
    flags = flag(writable, TSPAN_NEED_WRITABLE) | flag(row_major, TSPAN_NEED_ROW_MAJOR) |
            flag(dense, TSPAN_NEED_DENSE) | flag(forward, TSPAN_NEED_FORWARD) |
            flag(item_strides, TSPAN_NEED_ITEM_STRIDES) | flag(shared, TSPAN_NEED_SHARED) |
            flag(item_aligned, TSPAN_NEED_ITEM_ALIGNED) | flag(detach, TSPAN_DETACH) |
            flag(ignore_readonly, TSPAN_IGNORE_READONLY) | flag(convert, TSPAN_CONVERT) |
            flag(keep_encoding, TSPAN_KEEP_ENCODING) | flag(non_blocking, TSPAN_NON_BLOCKING) |
            flag(column_major, TSPAN_NEED_COLUMN_MAJOR) | flag(convert & same_kind, TSPAN_SAME_KIND)
    mode = copy !== nothing ? copy_code(copy) : convert ? TSPAN_COPY_IF_CHANGED : TSPAN_COPY_NEVER
    device_type, device_id = device_code(device)
    raw = tspan_request(; flags, copy=mode, alignment, device_type, device_id,
                        dtype=dtype_code(dtype), producer_stream=producer_stream.raw)
    return Request(raw, stream)
end

"Runs `call(raw, output)`, an `@attempt`. Gives the output pointer, or the failure."
@inline function attempt_request(call::F, request::Request) where {F}
    (; flags, copy, alignment, dtype, device_type, device_id, producer_stream) = request.raw
    raw = tspan_request(; flags, copy, alignment, dtype, device_type, device_id, producer_stream,
                        hold(request.stream)...)
    output = Ref{Ptr{Cvoid}}()
    failure = call(raw, output)
    failure === nothing && return output[]
    release(raw.stream_context)
    return failure
end

"`attempt_request`, but throws."
@inline function submit(call::F, request::Request) where {F}
    result = attempt_request(call, request)
    return result isa Exception ? throw(result) : result
end

"`submit`, for a hand-over from `source`. That is a C reference, which this drops."
@inline function hand_over(call::F, request::Request, source::Ptr{Cvoid}) where {F}
    try
        return submit(call, request)
    finally
        release(source)
    end
end

"The keywords that every import takes."
struct Owner
    object::Any
    stream::Stream
    flags::UInt32
end

@inline function Owner(; owner=nothing, stream::Stream=UNSPECIFIED, readonly::Bool=false,
                       byteswapped::Bool=false, conjugated::Bool=false, negated::Bool=false)
    flags = flag(readonly, TSPAN_READONLY) | flag(byteswapped, TSPAN_BYTESWAPPED) |
            flag(conjugated, TSPAN_CONJUGATED) | flag(negated, TSPAN_NEGATED)
    return Owner(owner, stream, flags)
end

"Runs `call(raw, output)`, an `@attempt` of an import, with the owner lent. Gives a C reference."
@inline function import_with(call::F, owner::Owner) where {F}
    held, loan, tensor = hold(owner.stream), tspan_owner(), Ref{Ptr{Cvoid}}()
    try
        loan = start_loan(owner.object)
        raise(call(tspan_owner(; owner.flags, loan.context, loan.release, held...), tensor))
    catch
        cancel_loan(loan)
        release(held.stream_context)
        rethrow()
    end
    return tensor[]
end

@noinline function import_buffer(buffer::tspan_buffer, owner::Owner)
    return import_with(owner) do raw, tensor
        @attempt tspan_tensor_from_buffer(buffer::Ref{tspan_buffer}, raw::Ref{tspan_owner},
                                          tensor::Ptr{Ptr{Cvoid}})
    end
end

"`strides` is in bytes, or `nothing` for row-major."
@inline function import_buffer(data::Ptr, dims::Dims{N}, strides::Union{Dims{N},Nothing},
                               dtype::UInt32, (device_type, device_id)::DeviceCode,
                               owner::Owner) where {N}
    axes = Ref((dims..., something(strides, dims)..., 0))
    return GC.@preserve axes begin
        shape = Ptr{Int64}(pointer_from_objref(axes))
        steps = strides === nothing ? Ptr{Int64}(0) : shape + N * sizeof(Int64)
        buffer = tspan_buffer(; ndim=N, data, shape, strides=steps, dtype, device_type, device_id)
        import_buffer(buffer, owner)
    end
end
