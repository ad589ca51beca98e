# Host tensors as arrays, and arrays as tensors.

Base.size(t::HostTensor) = t.tensor.dims

@inline function item_pointer(t::HostTensor{T,N}, index::Dims{N}) where {T,N}
    offset = sum(map((at, stride) -> (at - 1) * stride, index, t.tensor.strides); init=0)
    return Ptr{T}(address(t) + offset)
end

load_item(item::Ptr) = unsafe_load(item)
load_item(item::Ptr{Bool}) = unsafe_load(Ptr{UInt8}(item)) != 0 # a foreign bool may be any byte

# The tests for a closed or read-only tensor stay under @inbounds, which Base's loops all use.
@inline function Base.getindex(t::HostTensor{T,N}, index::Vararg{Int,N}) where {T,N}
    @boundscheck checkbounds(t, index...)
    return GC.@preserve t load_item(item_pointer(t, index))
end

function check_writable(t::HostTensor)
    isreadonly(t) && throw(ArgumentError("the tensor is read-only; write to a copy of it"))
    return nothing
end

@inline function Base.setindex!(t::HostTensor{T,N}, value, index::Vararg{Int,N}) where {T,N}
    @boundscheck checkbounds(t, index...)
    check_writable(t)
    item = convert(T, value)
    GC.@preserve t unsafe_store!(item_pointer(t, index), item)
    return t
end

Base.elsize(::Type{<:HostTensor{T}}) where {T} = sizeof(T)
Base.pointer(t::HostTensor{T}) where {T} = Ptr{T}(address(t))

"Set while code that is known only to read asks for the address of a read-only tensor."
const IS_ONLY_READING = ScopedValue(false)

# BLAS and LAPACK write through the conversion below. So does a program's own `ccall` perhaps, but
# that is its author's to know. A `Ptr` cannot say which it is, so only the caller tells them apart.
function is_in_writing_routine()
    return any(stacktrace()) do frame
        endswith(String(frame.func), '!') && endswith(String(frame.file), r"/(blas|lapack)\.jl") &&
            occursin("LinearAlgebra", String(frame.file))
    end
end

function Base.unsafe_convert(::Type{Ptr{T}}, t::HostTensor{T}) where {T}
    if isreadonly(t) && !IS_ONLY_READING[] && is_in_writing_routine()
        throw(ArgumentError("the tensor is read-only, and this routine writes; pass Array(t)"))
    end
    return pointer(t)
end

function Base.strides(t::HostTensor{T}) where {T}
    return map(size(t), byte_strides(t)) do length, bytes
        if length > 1 && bytes % sizeof(T) != 0
            throw(ArgumentError("a stride of $bytes bytes is no whole number of $T; use a copy"))
        end
        bytes ÷ sizeof(T)
    end
end

"The addresses from the lowest item's first byte to the highest one's last."
function extent(array::AbstractArray)
    steps, data = array_strides(array)
    reaches = (size(array) .- 1) .* steps
    low, high = sum(min.(reaches, 0); init=0), sum(max.(reaches, 0); init=0)
    return (Int(data) + low):(Int(data) + high + Base.elsize(array) - 1)
end

overlap(a, b) = !isempty(a) && !isempty(b) && !isdisjoint(extent(a), extent(b))

# Broadcasting copies a source that may share memory with its destination. Tensors from anywhere can
# overlap each other and Julia's arrays, so addresses decide.
const Located = Union{HostTensor,StridedArray{<:Item}}

Base.mightalias(a::HostTensor, b::Located) = overlap(a, b)
Base.mightalias(a::Located, b::HostTensor) = overlap(a, b)
Base.mightalias(a::HostTensor, b::HostTensor) = overlap(a, b)
Base.dataids(t::HostTensor) = (UInt(t.tensor.data),)
Base.unaliascopy(t::HostTensor) = copy(t; device="cpu")::typeof(t)

function Base.show(io::IO, mime::MIME"text/plain", t::HostTensor)
    return isopen(t) ? (@invoke show(io, mime, t::AbstractArray)) : show(io, t.tensor)
end

function Base.show(io::IO, t::HostTensor)
    return isopen(t) ? (@invoke show(io, t::AbstractArray)) : show(io, t.tensor)
end

innermost(array::AbstractArray) = parent(array) === array ? array : innermost(parent(array))

# What must outlive a loan besides the array itself: the storage that a Vector has now, since
# `resize!` may give it another, or a reference to a tensor, since that may be closed.
storage(array::AbstractArray) = nothing
storage(array::Array{T}) where {T} = Base.cconvert(Ptr{T}, array)
storage(t::HostTensor) = Handle(TSPAN_FFI_TENSOR, reference(t))

function array_strides(array::AbstractArray{T}) where {T}
    try
        base = innermost(array)
        is_guarded = base isa HostTensor && isreadonly(base)
        data = is_guarded ? with(() -> pointer(array), IS_ONLY_READING => true) : pointer(array)
        return strides(array) .* Base.elsize(array), Ptr{Cvoid}(data)
    catch cause
        cause isa Union{MethodError,ErrorException,ArgumentError} || rethrow()
        throw(ArgumentError("a $(typeof(array)) is not strided memory; lend Array(x) instead"))
    end
end

array_strides(array::Array) = (strides(array) .* Base.elsize(array), Ptr{Cvoid}(pointer(array)))
array_strides(t::HostTensor) = (byte_strides(t), address(t))

@inline function lend_array(array::AbstractArray{T}, readonly::Bool) where {T}
    dtype, base = dtype_code(T), innermost(array)
    owner = (array, storage(base))
    steps, data = array_strides(array)
    readonly |= base isa HostTensor ? isreadonly(base) : base isa Base.CodeUnits
    return import_buffer(data, size(array), steps, dtype, CPU, Owner(; owner, readonly))
end

reference(array::AbstractArray) = lend_array(array, false)
reference(t::HostTensor) = reference(t.tensor)

"""
    lend([f,] array; readonly=false) -> HostTensor

A tensor over an `Array` or any strided view of one, with the same address, shape and strides. The
array stays alive until the tensor and everything made from it are gone. With `f`, calls that with
the tensor and then closes it.

A function that takes a tensor also takes such an array, and lends it.
"""
function lend(array::AbstractArray{T,N}; readonly::Bool=false) where {T,N}
    return HostTensor{T,N}(lend_array(array, readonly))
end

lend(f, array::AbstractArray; readonly::Bool=false) = closing(f, lend(array; readonly))
