# Products of host tensors. LinearAlgebra takes only a StridedArray to BLAS, and a HostTensor cannot
# be one, since its type does not say how its memory is laid out.

const Ranges = Tuple{Vararg{Base.RangeIndex}}
const HostPart{T,N} = Union{HostTensor{T,N},SubArray{T,N,<:HostTensor,<:Ranges}}

# The operands of a product, by their number of axes.
const OurVector = HostPart{<:BlasFloat,1}
const OurPlainMatrix = HostPart{<:BlasFloat,2}
const OurMatrix = Union{OurPlainMatrix,Adjoint{<:Any,<:OurPlainMatrix},
                        Transpose{<:Any,<:OurPlainMatrix}}
const TheirMatrix = Union{StridedMatrix,Adjoint{<:Any,<:StridedMatrix},
                          Transpose{<:Any,<:StridedMatrix}}

"An `Array` over this memory if it is aligned and column-major, else `nothing`."
function alias(::Type{T}, data::Ptr, dims::Dims, steps::Dims) where {T}
    dense = Base.size_to_strides(sizeof(T), dims...)
    is_dense = all(map((n, step, wanted) -> n <= 1 || step == wanted, dims, steps, dense))
    is_aligned = UInt(data) % Base.datatype_alignment(T) == 0
    return is_dense && is_aligned && data != C_NULL ? unsafe_wrap(Array, Ptr{T}(data), dims) :
           nothing
end

"`x` as an array that BLAS takes: over the same memory if it can be. The caller keeps `x` open."
function operand(x::HostPart{T}) where {T}
    steps, data = array_strides(x)
    columns = alias(T, data, size(x), steps)
    columns === nothing || return columns
    rows = ndims(x) == 2 && T <: Real ? alias(T, data, reverse(size(x)), reverse(steps)) : nothing
    return rows === nothing ? copy!(Array{T}(undef, size(x)), x) : transpose(rows)
end

operand(x::Adjoint) = adjoint(operand(parent(x)))
operand(x::Transpose) = transpose(operand(parent(x)))
operand(x::StridedArray) = x

@noinline function multiply!(c, a, b, alpha::Number, beta::Number)
    base = innermost(c)
    base isa HostTensor && check_writable(base)
    GC.@preserve a b c begin
        target = Base.inferencebarrier(operand(c))
        result = target isa Transpose ? Array(target) : target
        # Each operand has two possible types, and only the pair in use is worth compiling.
        left, right = Base.inferencebarrier(operand(a)), Base.inferencebarrier(operand(b))
        mul!(result, left, right, alpha, beta)
        result === c && return c
        pointer(result) == pointer(c) ? mark_written(base) : copy!(c, result)
    end
    return c
end

function mark_written(x::TensorLike)
    return with_reference(t -> (@blocking tspan_tensor_mark_written(t::Ptr{Cvoid})::Cvoid), x)
end

# For each number of axes, three disjoint methods cover the products that involve a host tensor.
for (OurResult, TheirResult, Ours, Theirs) in (
    (OurVector, StridedVector, OurVector, StridedVector),
    (OurPlainMatrix, StridedMatrix, OurMatrix, TheirMatrix),
), (C, A, B) in (
    (OurResult, Union{OurMatrix,TheirMatrix}, Union{Ours,Theirs}),
    (TheirResult, OurMatrix, Union{Ours,Theirs}),
    (TheirResult, TheirMatrix, Ours),
)
    @eval function LinearAlgebra.mul!(c::$C, a::$A, b::$B, alpha::Number, beta::Number)
        return multiply!(c, a, b, alpha, beta)
    end
end

# BLAS asks a vector for its `pointer`, which a read-only tensor gives, and passes `check` for every
# vector that it may write.
function BLAS.vec_pointer_stride(t::HostTensor, check::Exception)
    IS_ONLY_READING[] || check_writable(t)
    return @invoke BLAS.vec_pointer_stride(t::AbstractArray, check::Any)
end

# These two pass it too, and only read.
for f in (:asum, :nrm2)
    @eval function BLAS.$f(t::HostTensor)
        return with(() -> (@invoke BLAS.$f(t::AbstractArray)), IS_ONLY_READING => true)
    end
end
