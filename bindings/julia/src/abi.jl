# The headers' constants and structs, under their C names. A test compares them with the headers.

const TSPAN_OK = Int32(0)
const TSPAN_INVALID = Int32(1)
const TSPAN_REFUSED = Int32(2)
const TSPAN_FRAMEWORK = Int32(8)

const TSPAN_REASON_READONLY = Int32(5)
const TSPAN_REASON_NOT_SHARED = Int32(6)
const TSPAN_REASON_DTYPE = Int32(8)
const TSPAN_REASON_NO_SUCH_DTYPE = Int32(9)
const TSPAN_REASON_GRADIENTS = Int32(10)

const TSPAN_BOOL = 0x00010806
const TSPAN_INT8 = 0x00010800
const TSPAN_INT16 = 0x00011000
const TSPAN_INT32 = 0x00012000
const TSPAN_INT64 = 0x00014000
const TSPAN_UINT8 = 0x00010801
const TSPAN_UINT16 = 0x00011001
const TSPAN_UINT32 = 0x00012001
const TSPAN_UINT64 = 0x00014001
const TSPAN_FLOAT16 = 0x00011002
const TSPAN_FLOAT32 = 0x00012002
const TSPAN_FLOAT64 = 0x00014002
const TSPAN_BFLOAT16 = 0x00011004
const TSPAN_COMPLEX32 = 0x00012005
const TSPAN_COMPLEX64 = 0x00014005
const TSPAN_COMPLEX128 = 0x00018005

const TSPAN_NAME_SIZE = 32
const TSPAN_DESCRIPTION_SIZE = 2048

const TSPAN_CPU = Int32(1)
const TSPAN_PINNED = Int32(3)
const TSPAN_MANAGED = Int32(13)
const TSPAN_ANY_GPU = Int32(-1)

const TSPAN_STREAM_UNSPECIFIED = 0
const TSPAN_STREAM_LEGACY = 1
const TSPAN_STREAM_PER_THREAD = 2
const TSPAN_STREAM_UNORDERED = -1
const TSPAN_STREAM_HOST = -2

const TSPAN_READONLY = 0x00000001
const TSPAN_BYTESWAPPED = 0x00000002
const TSPAN_CONJUGATED = 0x00000004
const TSPAN_NEGATED = 0x00000008

const TSPAN_COPY_NEVER = Int32(0)
const TSPAN_COPY_IF_NEEDED = Int32(1)
const TSPAN_COPY_ALWAYS = Int32(2)
const TSPAN_COPY_IF_CHANGED = Int32(3)

const TSPAN_NEED_WRITABLE = 0x00000001
const TSPAN_NEED_ROW_MAJOR = 0x00000002
const TSPAN_NEED_DENSE = 0x00000004
const TSPAN_NEED_FORWARD = 0x00000008
const TSPAN_NEED_ITEM_STRIDES = 0x00000010
const TSPAN_NEED_ITEM_ALIGNED = 0x00000020
const TSPAN_NEED_SHARED = 0x00000040
const TSPAN_NEED_COLUMN_MAJOR = 0x00000080
const TSPAN_IGNORE_READONLY = 0x00000100
const TSPAN_DETACH = 0x00000200
const TSPAN_KEEP_ENCODING = 0x00000400
const TSPAN_CONVERT = 0x00002000
const TSPAN_NON_BLOCKING = 0x00004000
const TSPAN_SAME_KIND = 0x00008000

const TSPAN_OPTION_THREADS = Int32(1)
const TSPAN_OPTION_STAGING_BYTES = Int32(2)
const TSPAN_REPORT_JSON = 0x00000001
const TSPAN_ANY_USER = 0x00000001

const TSPAN_FFI_NULL = Int32(0)
const TSPAN_FFI_I32 = Int32(1)
const TSPAN_FFI_U32 = Int32(2)
const TSPAN_FFI_I64 = Int32(3)
const TSPAN_FFI_U64 = Int32(4)
const TSPAN_FFI_STREAM = Int32(5)
const TSPAN_FFI_DTYPE = Int32(6)
const TSPAN_FFI_F64 = Int32(7)
const TSPAN_FFI_PTR = Int32(8)
const TSPAN_FFI_STR = Int32(9)
const TSPAN_FFI_TENSOR = Int32(10)
const TSPAN_FFI_OBJECT = Int32(11)
const TSPAN_FFI_BRIDGE = Int32(12)
const TSPAN_FFI_CHANNEL = Int32(13)
const TSPAN_FFI_LISTENER = Int32(14)
const TSPAN_FFI_MESSAGE = Int32(15)
const TSPAN_FFI_CALLBACK = Int32(16)
const TSPAN_FFI_BYTES = Int32(17)
const TSPAN_FFI_BUFFER = Int32(18)
const TSPAN_FFI_LIST = Int32(19)
const TSPAN_FFI_BOOL = Int32(20)
const TSPAN_FFI_ANY = Int32(26)
const TSPAN_FFI_OWNED = 0x00000002
const TSPAN_FFI_ARRAY = 0x00000004
const TSPAN_FFI_KERNEL = 0x00000001
const TSPAN_FFI_VARIADIC = 0x00000002
const TSPAN_FFI_MAX_PARAMETERS = 32

const TSPAN_FOREVER = -1
const TSPAN_MAX_NODES = 1000000
const TSPAN_MAX_DEPTH = 64
const TSPAN_COUNT_FROM_ONE = 0x00000001

const TSPAN_NODE_NONE = Int32(1)
const TSPAN_NODE_BOOL = Int32(2)
const TSPAN_NODE_INT = Int32(3)
const TSPAN_NODE_BIG_INT = Int32(4)
const TSPAN_NODE_FLOAT = Int32(5)
const TSPAN_NODE_COMPLEX = Int32(6)
const TSPAN_NODE_STRING = Int32(7)
const TSPAN_NODE_BYTES = Int32(8)
const TSPAN_NODE_TENSOR = Int32(9)
const TSPAN_NODE_LIST = Int32(10)
const TSPAN_NODE_TUPLE = Int32(11)
const TSPAN_NODE_DICT = Int32(12)

struct tspan_error
    status::Int32
    code::Int32
    message::NTuple{1016,UInt8}
end

struct tspan_info
    size::UInt32
    flags::UInt32
    data::Ptr{Cvoid}
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    ndim::Int32
    dtype::UInt32
    device_type::Int32
    device_id::Int32
    item_size::Int64
    count::Int64
    nbytes::Int64
    stream::Int64
    stream_device_id::Int32
    lod_levels::Int32
    lod_sizes::Ptr{Int64}
    lod_offsets::Ptr{Int64}
end

@kwdef struct tspan_owner
    size::UInt32 = sizeof(tspan_owner)
    flags::UInt32 = 0
    context::Ptr{Cvoid} = C_NULL
    release::Ptr{Cvoid} = C_NULL
    stream::Int64 = 0
    stream_context::Ptr{Cvoid} = C_NULL
    stream_release::Ptr{Cvoid} = C_NULL
    record_stream::Ptr{Cvoid} = C_NULL
    written::Ptr{Cvoid} = C_NULL
end

@kwdef struct tspan_buffer
    size::UInt32 = sizeof(tspan_buffer)
    ndim::Int32
    data::Ptr{Cvoid}
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    dtype::UInt32
    device_type::Int32
    device_id::Int32
    reserved::Int32 = 0
end

@kwdef struct tspan_cai
    size::UInt32 = sizeof(tspan_cai)
    version::Int32 = 0
    data::Ptr{Cvoid} = C_NULL
    shape::Ptr{Int64} = C_NULL
    strides::Ptr{Int64} = C_NULL
    mask::Ptr{Cvoid} = C_NULL
    stream::Int64 = 0
    typestr::NTuple{16,UInt8} = ntuple(Returns(0x00), 16)
    ndim::Int32 = 0
    readonly::Int32 = 0
    dtype::UInt32 = 0
    reserved::Int32 = 0
end

@kwdef struct tspan_request
    size::UInt32 = sizeof(tspan_request)
    flags::UInt32
    copy::Int32
    alignment::Int32
    dtype::UInt32
    device_type::Int32
    device_id::Int32
    reserved::Int32 = 0
    stream::Int64 = 0
    stream_context::Ptr{Cvoid} = C_NULL
    stream_release::Ptr{Cvoid} = C_NULL
    producer_stream::Int64
    unlock::Ptr{Cvoid} = C_NULL
    relock::Ptr{Cvoid} = C_NULL
end

@kwdef struct tspan_stream_info
    size::UInt32 = sizeof(tspan_stream_info)
    device_type::Int32 = 0
    device_id::Int32 = 0
    reserved::Int32 = 0
    stream::Int64 = 0
    context::Ptr{Cvoid} = C_NULL
    release::Ptr{Cvoid} = C_NULL
end

@kwdef struct tspan_channel_options
    size::UInt32 = sizeof(tspan_channel_options)
    flags::UInt32
    max_bytes::Int64
end

@kwdef struct tspan_node
    kind::Int32
    reserved::Int32 = 0
    integer::Int64 = 0
    real::Float64 = 0
    imaginary::Float64 = 0
    data::Ptr{Cvoid} = C_NULL
    tensor::Ptr{Cvoid} = C_NULL
end

@kwdef struct tspan_ffi_value
    type::Int32
    reserved::Int32 = 0
    integer::Int64 = 0
    real::Float64 = 0
    pointer::Ptr{Cvoid} = C_NULL
    bridge::Ptr{Cvoid} = C_NULL
end

struct tspan_ffi_parameter
    name::Cstring
    detail::Cstring
    type::Int32
    item_type::Int32
    flags::UInt32
    least_size::Int32
end

struct tspan_ffi_info
    size::UInt32
    argument_count::Int32
    result_count::Int32
    reserved::Int32
    arguments::Ptr{tspan_ffi_parameter}
    results::Ptr{tspan_ffi_parameter}
    name::Cstring
    signature::Cstring
    summary::Cstring
    bridge::Ptr{Cvoid}
    argument_arrays::Ptr{Cvoid}
    result_arrays::Ptr{Cvoid}
    flags::UInt32
    padding::UInt32
end

@kwdef struct tspan_ffi_options
    size::UInt32 = sizeof(tspan_ffi_options)
    flags::UInt32 = 0
    outputs::Ptr{Cvoid} = C_NULL
    output_count::Int64 = 0
    unlock::Ptr{Cvoid} = C_NULL
    relock::Ptr{Cvoid} = C_NULL
end
