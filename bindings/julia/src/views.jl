# Tensors over another's memory, on any device. None of these copies.

"Wraps the C reference that `make` gives for a reference to `x`."
derive(make, x::TensorLike) = wrap(with_reference(make, x))

function c_permute(source::Ptr{Cvoid}, axes::Vector{Int64})
    return @output Ptr{Cvoid} tspan_tensor_permute(source::Ptr{Cvoid}, axes::Ptr{Int64},
                                                   length(axes)::Int32)
end

function c_reshape(source::Ptr{Cvoid}, shape::Vector{Int64})
    return @output Ptr{Cvoid} tspan_tensor_reshape(source::Ptr{Cvoid}, shape::Ptr{Int64},
                                                   length(shape)::Int32)
end

c_reverse_axes(source::Ptr{Cvoid}) = c_permute(source, Int64[describe(source).ndim-1:-1:0;])

"Gives `make(source)`, and drops the C reference `source`."
function consume(make, source::Ptr{Cvoid})
    try
        return make(source)
    finally
        release(source)
    end
end

"""
    permute(x, axes) -> AnyTensor

A view whose axis `i` is axis `axes[i]` of `x`, as in `permutedims`.
"""
function permute(x::TensorLike, axes)
    length(axes) == ndims(x) && isperm(axes) ||
        throw(ArgumentError("$axes is not a permutation of 1:$(ndims(x))"))
    return derive(source -> c_permute(source, Int64[axis - 1 for axis in axes]), x)
end

"""
    reshape(x, dims; column_major=false) -> AnyTensor

A view of the same items under another shape, of which one extent may be `:`. Items are counted in
row-major order, as in the frameworks, or with `column_major` as in `Base.reshape`. If no strides
can express the result, it is refused.
"""
function reshape(x::TensorLike, dims::Tuple{Vararg{Union{Integer,Colon}}}; column_major::Bool=false)
    shape = Int64[extent isa Colon ? -1 : extent for extent in dims]
    return derive(x) do source
        column_major || return c_reshape(source, shape)
        consume(c_reverse_axes, consume(t -> c_reshape(t, reverse(shape)), c_reverse_axes(source)))
    end
end

function c_index(source::Ptr{Cvoid}, axis::Int, index::Integer)
    return @output Ptr{Cvoid} tspan_tensor_select(source::Ptr{Cvoid}, (axis - 1)::Int32,
                                                  (index - 1)::Int64)
end

function c_index(source::Ptr{Cvoid}, axis::Int, range::AbstractRange)
    start = isempty(range) ? 0 : first(range) - 1
    return @output Ptr{Cvoid} tspan_tensor_slice(source::Ptr{Cvoid}, (axis - 1)::Int32,
                                                 start::Int64, length(range)::Int64,
                                                 step(range)::Int64)
end

c_index(source::Ptr{Cvoid}, ::Int, ::Colon) = retain(source)

const AxisIndex = Union{Int,AbstractRange{Int},Colon}

"""
    slice(x, indices...) -> AnyTensor

A view with one index for each axis, as in `view`: a position, a range or `:`. On a
[`Tensor`](@ref), `view` and `@view` do the same.
"""
function slice(x::TensorLike, indices::AxisIndex...)
    length(indices) == ndims(x) && Base.checkbounds_indices(Bool, axes(x), indices) ||
        throw(BoundsError(x, indices))
    tensor = reference(x)
    for axis in length(indices):-1:1
        tensor = consume(source -> c_index(source, axis, indices[axis]), tensor)
    end
    return wrap(tensor)
end

Base.view(t::Tensor, indices::AxisIndex...) = slice(t, indices...)
Base.firstindex(::Tensor, ::Integer=1) = 1
Base.lastindex(t::Tensor) = length(t)
Base.lastindex(t::Tensor, axis::Integer) = size(t, axis)

"""
    reinterpret(dtype, x) -> AnyTensor

A view of the same bytes as another type. Another item size changes the length of the last axis,
which must then be dense.
"""
function reinterpret(dtype::ItemType, x::TensorLike)
    code = dtype_code(dtype)
    return derive(x) do source
        @output Ptr{Cvoid} tspan_tensor_reinterpret(source::Ptr{Cvoid}, code::UInt32)
    end
end

"""
    from_buffer(buffer, dtype, dims; byte_strides=nothing, offset=0) -> AnyTensor

A tensor over the bytes of a dense array or tensor, such as a `Vector{UInt8}` from `read` or `mmap`.
`offset` is in bytes, and `byte_strides=nothing` means row-major. A layout that reaches outside the
buffer is an `ArgumentError`.
"""
function from_buffer(buffer::TensorLike, dtype::ItemType, dims::Dims{N};
                     byte_strides::Union{Dims{N},Nothing}=nothing, offset::Integer=0) where {N}
    code, shape, steps = dtype_code(dtype), Int64[dims...], Int64[something(byte_strides, ())...]
    try
        close(require(buffer; dense=true, stream=UNORDERED, keep_encoding=true))
    catch failure
        throw(failure isa TensorspanError ? advise_a_copy(failure) : failure)
    end
    return derive(buffer) do source
        @output Ptr{Cvoid} tspan_tensor_as_strided(
            source::Ptr{Cvoid}, shape::Ptr{Int64}, N::Int32, code::UInt32, steps::Ptr{Int64},
            length(steps)::Int32, offset::Int64)
    end
end

"""
    lod(t) -> Vector{Vector{Int}}

The offsets that cut the first axis into sequences, level by level: Paddle's "level of detail". They
count the rows before each cut, so sequence `i` is `offsets[i]+1:offsets[i+1]`.
"""
function lod(t::AnyTensor)
    return with_reference(t) do tensor
        info, levels, done = describe(tensor), Vector{Int}[], 0
        for level in 1:info.lod_levels
            count = unsafe_load(info.lod_sizes, level)
            push!(levels, Int[unsafe_load(info.lod_offsets, at) for at in done+1:done+count])
            done += count
        end
        levels
    end
end

"""
    with_lod(x, levels) -> AnyTensor

A view with another [`lod`](@ref), such as `[[0, 1, 3]]`, or with none if `levels` is empty.
"""
function with_lod(x::TensorLike, levels)
    all(level -> level isa Union{AbstractVector,Tuple}, levels) ||
        throw(ArgumentError("a LoD is a list of levels, such as [[0, 1, 3]], not $levels"))
    sizes = Int64[length(level) for level in levels]
    offsets = Int64[offset for level in levels for offset in level]
    return derive(x) do source
        @output Ptr{Cvoid} tspan_tensor_with_lod(
            source::Ptr{Cvoid}, sizes::Ptr{Int64}, length(sizes)::Int32, offsets::Ptr{Int64},
            length(offsets)::Int64)
    end
end
