# Calls by name, through libffi.

"""
    ForeignFunction([bridge,] name)
    ForeignFunction(library, name, signature=nothing)

A function that a bridge publishes, one of the C library's own, such as `"tspan_stream_query"`, or
one of any [`Library`](@ref). Call it without its `out` and `error` parameters. It gives `nothing`,
its one result, or a tuple. The keyword `out` supplies the `out array`s, and `detach=true` accepts
tensors that need gradients.

The count, types and ranges of the arguments are checked. What a `Ptr` points to, and a stream given
as a number, cannot be. An object or channel that the function takes over (`own`) is closed by the
call; a tensor stays open, since the function gets a reference of its own.
"""
struct ForeignFunction <: Function
    pointer::Ptr{Cvoid}
    info::tspan_ffi_info
end

function ForeignFunction(pointer::Ptr{Cvoid})
    info = @quick tspan_ffi_describe(pointer::Ptr{Cvoid})::Ptr{tspan_ffi_info}
    return ForeignFunction(pointer, unsafe_load(info))
end

const CORE = Bridge(C_NULL)

function ForeignFunction(bridge::Bridge, name::Union{AbstractString,Symbol})
    return ForeignFunction(@output Ptr{Cvoid} tspan_ffi_find(bridge::Ptr{Cvoid}, name::Cstring))
end

ForeignFunction(name::Union{AbstractString,Symbol}) = ForeignFunction(CORE, name)

"""
    functions([bridge]) -> Vector{ForeignFunction}

All that a bridge publishes, or all of the C library's own.
"""
function functions(bridge::Bridge=CORE)
    return map(0:(@blocking tspan_ffi_count(bridge::Ptr{Cvoid})::Int32)-1) do at
        ForeignFunction(@output Ptr{Cvoid} tspan_ffi_at(bridge::Ptr{Cvoid}, at::Int32))
    end
end

Base.getproperty(bridge::Bridge, name::Symbol) = ForeignFunction(bridge, name)
Base.propertynames(bridge::Bridge, ::Bool=false) = map(nameof, functions(bridge))

Base.nameof(f::ForeignFunction) = Symbol(unsafe_string(f.info.name))
Base.show(io::IO, f::ForeignFunction) = print(io, nameof(f), ": ", unsafe_string(f.info.signature))

function Base.show(io::IO, ::MIME"text/plain", f::ForeignFunction)
    show(io, f)
    return f.info.summary == C_NULL ? nothing : print(io, "\n", unsafe_string(f.info.summary))
end

# A call's frame lists what its arguments point to. Each entry is settled when the call is over.

"A C reference, which the function takes if `is_taken` and it succeeds."
struct Reference
    tensor::Ptr{Cvoid}
    is_taken::Bool
end

"A handle that the function takes if it succeeds."
struct Offer
    handle::Handle
end

settle(handle::Handle, ::Bool) = unpin(handle)
settle(offer::Offer, succeeded::Bool) = end_offer(offer.handle, succeeded)
settle(held::Reference, succeeded::Bool) = (held.is_taken && succeeded) || release(held.tensor)
settle(@nospecialize(_), ::Bool) = nothing

const Frame = Vector{Any}
const Parameter = tspan_ffi_parameter
const NULL = tspan_ffi_value(; type=TSPAN_FFI_NULL)

is_taken(parameter::Parameter) = parameter.flags & TSPAN_FFI_OWNED != 0

scalar(::Nothing) = NULL
scalar(x::Union{Bool,Base.BitSigned64}) = tspan_ffi_value(; type=TSPAN_FFI_I64, integer=x)
scalar(x::Base.BitUnsigned64) = tspan_ffi_value(; type=TSPAN_FFI_U64, integer=x % Int64)
scalar(x::Base.IEEEFloat) = tspan_ffi_value(; type=TSPAN_FFI_F64, real=x)
scalar(x::RawFD) = scalar(Base.cconvert(Cint, x))
scalar(x::Ptr) = tspan_ffi_value(; type=TSPAN_FFI_PTR, pointer=x)
scalar(x::Bridge) = tspan_ffi_value(; type=TSPAN_FFI_BRIDGE, pointer=c_pointer(x))
scalar(T::Type) = tspan_ffi_value(; type=TSPAN_FFI_DTYPE, integer=dtype_code(T))
scalar(x) = throw(ArgumentError("a $(typeof(x)) cannot be passed to or from C here"))

encode(::Frame, x, ::Parameter) = scalar(x)

function encode(::Frame, x::Bool, parameter::Parameter)
    parameter.type == TSPAN_FFI_ANY || return scalar(x)
    return tspan_ffi_value(; type=TSPAN_FFI_BOOL, integer=x)
end

function encode_span(frame::Frame, type::Int32, items)
    push!(frame, items)
    return tspan_ffi_value(; type, pointer=pointer(items), integer=length(items))
end

function encode(frame::Frame, text::Union{AbstractString,Symbol}, ::Parameter)
    return encode_span(frame, TSPAN_FFI_STR, codeunits(String(text)))
end

function encode(frame::Frame, box::Base.RefValue{T}, ::Parameter) where {T}
    push!(frame, box)
    return scalar(Base.unsafe_convert(Ptr{T}, box))
end

function encode_handle(frame::Frame, handle::Handle)
    pin(handle)
    push!(frame, handle)
    return ffi_value(handle)
end

function encode(frame::Frame, x::Union{Object,Socket}, parameter::Parameter)
    handle = handle_of(x)
    is_taken(parameter) || return encode_handle(frame, handle)
    start_offer(handle)
    push!(frame, Offer(handle))
    return ffi_value(handle)
end

function encode(frame::Frame, stream::Stream, ::Parameter)
    stream.keeper === nothing || encode_handle(frame, stream.keeper)
    return tspan_ffi_value(; type=TSPAN_FFI_STREAM, integer=stream.raw)
end

function encode_tensor(frame::Frame, x::TensorLike, parameter::Parameter)
    tensor = reference(x)
    push!(frame, Reference(tensor, is_taken(parameter)))
    return tspan_ffi_value(; type=TSPAN_FFI_TENSOR, pointer=tensor)
end

function encode_list(frame::Frame, items, parameter::Parameter)
    (; name, detail, item_type, flags) = parameter
    each, values = Parameter(name, detail, item_type, item_type, flags, 0), tspan_ffi_value[]
    for item in items
        push!(values, encode(frame, item, each))
    end
    return encode_span(frame, TSPAN_FFI_LIST, values)
end

encode(frame::Frame, t::Tensor, parameter::Parameter) = encode_tensor(frame, t, parameter)
encode(frame::Frame, items::Tuple, parameter::Parameter) = encode_list(frame, items, parameter)

# An array can stand for a list, bytes, a pointer or a tensor, so the parameter decides.
function encode(frame::Frame, array::AbstractArray{T}, parameter::Parameter) where {T}
    parameter.type == TSPAN_FFI_LIST && return encode_list(frame, array, parameter)
    if parameter.type == TSPAN_FFI_ANY
        is_container(array) && return encode_list(frame, array, parameter)
        array isa Bytes && return encode_span(frame, TSPAN_FFI_BYTES, array)
    elseif parameter.type != TSPAN_FFI_TENSOR
        array isa Array{UInt8} && return encode_span(frame, TSPAN_FFI_BUFFER, array)
        array isa Bytes && return encode_span(frame, TSPAN_FFI_BYTES, array)
        array isa Array && isbitstype(T) && return encode_span(frame, TSPAN_FFI_PTR, array)
    end
    return encode_tensor(frame, array, parameter)
end

"The Julia form of a result, which takes over any handle in it."
function decode(value::tspan_ffi_value)
    (; type, integer, pointer) = value
    type in (TSPAN_FFI_I32, TSPAN_FFI_U32, TSPAN_FFI_I64, TSPAN_FFI_STREAM) && return integer
    type == TSPAN_FFI_U64 && return integer % UInt64
    type == TSPAN_FFI_BOOL && return integer != 0
    type == TSPAN_FFI_F64 && return value.real
    type == TSPAN_FFI_DTYPE && return integer == 0 ? nothing : dtype_name(integer % UInt32)
    type == TSPAN_FFI_NULL && return nothing
    type == TSPAN_FFI_STR && integer > 0 && return unsafe_string(Ptr{UInt8}(pointer), integer)
    type == TSPAN_FFI_STR && return unsafe_string(Ptr{UInt8}(pointer))
    type == TSPAN_FFI_BYTES && return copy_bytes(pointer, integer)
    type == TSPAN_FFI_TENSOR && return wrap(pointer)
    type == TSPAN_FFI_OBJECT && return Object(pointer, value.bridge)
    type == TSPAN_FFI_BRIDGE && return Bridge(pointer)
    type == TSPAN_FFI_CHANNEL && return Channel(pointer)
    type == TSPAN_FFI_LISTENER && return Listener(pointer)
    type == TSPAN_FFI_MESSAGE && return take_message(pointer)
    type == TSPAN_FFI_LIST && return decode_list(Ptr{tspan_ffi_value}(pointer), integer)
    return pointer
end

function decode_list(items::Ptr{tspan_ffi_value}, count::Int64)
    return Tuple(Any[decode(unsafe_load(items, at)) for at in 1:count])
end

function decode_all(values::AbstractVector{tspan_ffi_value})
    isempty(values) && return nothing
    length(values) == 1 && return decode(first(values))
    return Tuple(Any[decode(value) for value in values])
end

@inline encode_all!(values, ::Frame, ::tspan_ffi_info, ::Int) = nothing

@inline function encode_all!(values, frame::Frame, info::tspan_ffi_info, at::Int, argument, rest...)
    # One too many is left to the C library, which reports the count.
    is_extra = at > info.argument_count
    values[at] = is_extra ? NULL : encode(frame, argument, unsafe_load(info.arguments, at))
    return encode_all!(values, frame, info, at + 1, rest...)
end

function (f::ForeignFunction)(arguments::Vararg{Any,N}; keywords...) where {N}
    isempty(keywords) && f.info.flags == 0 || return call_with(f, Any[arguments...]; keywords...)
    frame, values = Frame(), Memory{tspan_ffi_value}(undef, N + f.info.result_count)
    try
        encode_all!(values, frame, f.info, 1, arguments...)
    catch
        settle_all(frame, false)
        rethrow()
    end
    return c_call(f, frame, values, N, tspan_ffi_options())
end

"`values` holds the `given` arguments, and then room for the results."
@noinline function c_call(f::ForeignFunction, frame::Frame, values::Memory{tspan_ffi_value},
                          given::Int, options::tspan_ffi_options)
    failure = GC.@preserve frame values @attempt tspan_ffi_call_with(
        f.pointer::Ptr{Cvoid}, pointer(values)::Ptr{Cvoid}, given::Int32,
        pointer(values, given + 1)::Ptr{Cvoid}, (length(values) - given)::Int32,
        options::Ref{tspan_ffi_options})
    try
        filled = view(values, given+1:given+f.info.result_count)
        results = failure === nothing ? (GC.@preserve values decode_all(filled)) : nothing
        raise_from_callbacks(frame)
        failure === nothing || throw(advise_a_copy(failure))
        return results
    finally
        settle_all(frame, failure === nothing)
    end
end

function settle_all(frame::Frame, succeeded::Bool)
    for entry in frame
        settle(entry, succeeded)
    end
end
