# Item types and devices, between Julia's spelling and the C library's numbers.

const ELEMENT_TYPES = (
    Float32 => TSPAN_FLOAT32, Float64 => TSPAN_FLOAT64, Float16 => TSPAN_FLOAT16,
    Core.BFloat16 => TSPAN_BFLOAT16, Bool => TSPAN_BOOL,
    Int8 => TSPAN_INT8, Int16 => TSPAN_INT16, Int32 => TSPAN_INT32, Int64 => TSPAN_INT64,
    UInt8 => TSPAN_UINT8, UInt16 => TSPAN_UINT16, UInt32 => TSPAN_UINT32, UInt64 => TSPAN_UINT64,
    ComplexF16 => TSPAN_COMPLEX32, ComplexF32 => TSPAN_COMPLEX64, ComplexF64 => TSPAN_COMPLEX128,
)
const Item = Union{map(first, ELEMENT_TYPES)...}
const ItemType = Union{Type,AbstractString}
const TYPE_OF_CODE = Dict{UInt32,DataType}(code => T for (T, code) in ELEMENT_TYPES)

for (T, code) in ELEMENT_TYPES
    @eval dtype_code(::Type{$T}) = $code
end

function dtype_code(T::Type)
    throw(ArgumentError("$T is not an item type; use Bool, or a fixed-width real or complex type"))
end

dtype_code(name::AbstractString) = @output UInt32 tspan_dtype_parse(name::Cstring)
dtype_code(::Nothing) = UInt32(0)

const Name = NTuple{TSPAN_NAME_SIZE,UInt8}

dtype_name(code::UInt32) = c_text(@output Name tspan_dtype_name(code::UInt32))

const DeviceCode = Tuple{Int32,Int32}
const CPU = (TSPAN_CPU, Int32(0))

function device_code(name::AbstractString)
    type = Ref{Int32}()
    id = @output Int32 tspan_device_parse(name::Cstring, type::Ptr{Int32})
    return (type[], id)
end

device_code(::Nothing) = (Int32(0), Int32(0))

device_name((type, id)::DeviceCode) = c_text(@output Name tspan_device_name(type::Int32, id::Int32))

"""
    device_of(address::Ptr) -> String

Asks the driver where an address is. One that it does not know is `"cpu"`.
"""
device_of(address::Ptr) = device_name(locate(address))

function locate(address::Ptr)
    type = Ref{Int32}()
    id = @output Int32 tspan_device_of(address::Ptr{Cvoid}, type::Ptr{Int32})
    return (type[], id)
end
