# The keywords that say what a consumer needs, and what a producer's format cannot say.

flag(wanted::Bool, bit::UInt32) = wanted ? bit : UInt32(0)

function copy_code(copy::Symbol)
    copy === :never && return TSPAN_COPY_NEVER
    copy === :if_needed && return TSPAN_COPY_IF_NEEDED
    copy === :always && return TSPAN_COPY_ALWAYS
    throw(ArgumentError("copy must be :never, :if_needed or :always, not $(repr(copy))"))
end

"The keywords of [`require`](@ref) as a C request, with a hold on its stream."
@inline function make_request(;
    copy::Symbol=:never, device=nothing, dtype=nothing, alignment::Integer=0,
    stream::Stream=UNSPECIFIED, producer_stream::Stream=UNSPECIFIED,
    writable::Bool=false, row_major::Bool=false, dense::Bool=false, forward::Bool=false,
    item_strides::Bool=false, item_aligned::Bool=false, shared::Bool=false,
    ignore_readonly::Bool=false, detach::Bool=false, keep_encoding::Bool=false,
)
    flags = flag(writable, TSPAN_NEED_WRITABLE) | flag(row_major, TSPAN_NEED_ROW_MAJOR) |
            flag(dense, TSPAN_NEED_DENSE) | flag(forward, TSPAN_NEED_FORWARD) |
            flag(item_strides, TSPAN_NEED_ITEM_STRIDES) | flag(shared, TSPAN_NEED_SHARED) |
            flag(item_aligned, TSPAN_NEED_ITEM_ALIGNED) | flag(detach, TSPAN_DETACH) |
            flag(ignore_readonly, TSPAN_IGNORE_READONLY) | flag(keep_encoding, TSPAN_KEEP_ENCODING)
    device_type, device_id = device_code(device)
    # The hold comes last, since any of the others may throw.
    return tspan_request(; flags, copy=copy_code(copy), alignment=Int32(alignment), device_type,
                         device_id, dtype=dtype_code(dtype), producer_stream=producer_stream.raw,
                         hold(stream)...)
end

"Runs `call(request, output)`, an `@attempt`. Gives the output pointer, or the failure."
@inline function attempt_request(call::F; needs...) where {F}
    request, output = make_request(; needs...), Ref{Ptr{Cvoid}}()
    failure = call(request, output)
    failure === nothing && return output[]
    release(request.stream_context)
    return failure
end

"`attempt_request`, but throws."
@inline function submit(call::F; needs...) where {F}
    result = attempt_request(call; needs...)
    return result isa Exception ? throw(result) : result
end

"Runs `call(owner, output)`, an `@attempt` of an import, with `owner` lent. Gives a C reference."
@inline function import_with(
    call::F; owner=nothing, stream::Stream=UNSPECIFIED, readonly::Bool=false,
    byteswapped::Bool=false, conjugated::Bool=false, negated::Bool=false,
) where {F}
    flags = flag(readonly, TSPAN_READONLY) | flag(byteswapped, TSPAN_BYTESWAPPED) |
            flag(conjugated, TSPAN_CONJUGATED) | flag(negated, TSPAN_NEGATED)
    held, loan, tensor = hold(stream), tspan_owner(), Ref{Ptr{Cvoid}}()
    try
        loan = start_loan(owner)
        raise(call(tspan_owner(; flags, loan.context, loan.release, held...), tensor))
    catch
        cancel_loan(loan)
        release(held.stream_context)
        rethrow()
    end
    return tensor[]
end

"`strides` is in bytes, or `nothing` for row-major. Gives `nothing` or an exception."
@inline function import_buffer(data::Ptr, dims::Dims{N}, strides::Union{Dims{N},Nothing},
                               dtype::UInt32, (device_type, device_id)::DeviceCode,
                               owner::tspan_owner, tensor::Ref{Ptr{Cvoid}}) where {N}
    axes = Ref((dims..., something(strides, dims)..., 0))
    return GC.@preserve axes begin
        shape = Ptr{Int64}(pointer_from_objref(axes))
        steps = strides === nothing ? Ptr{Int64}(0) : shape + N * sizeof(Int64)
        buffer = tspan_buffer(; ndim=N, data, shape, strides=steps, dtype, device_type, device_id)
        @attempt tspan_tensor_from_buffer(buffer::Ref{tspan_buffer}, owner::Ref{tspan_owner},
                                          tensor::Ptr{Ptr{Cvoid}})
    end
end
