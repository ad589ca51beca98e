/* What each type of value is. */
#include "internal.h"

#define SCALAR (TSF_WORD | TSF_RESULT | TSF_CLOSURE_TAKES | TSF_CLOSURE_GIVES)
#define UNSIGNED (SCALAR | TSF_INTEGER)
#define SIGNED (UNSIGNED | TSF_SIGNED)
#define REAL (SCALAR | TSF_REAL)
#define HANDLE (TSF_WORD | TSF_RESULT | TSF_RESOURCE)
#define POINTER(name, traits)                                                                      \
    { name, traits, &ffi_type_pointer, 0, 0 }

const tsf_type tsf_types[TSF_TYPE_COUNT] = {
    [TSPAN_FFI_NULL] = POINTER("null", 0),
    [TSPAN_FFI_BOOL] = {"bool", UNSIGNED, &ffi_type_uint8, TSPAN_BOOL, 0},
    [TSPAN_FFI_I8] = {"i8", SIGNED, &ffi_type_sint8, TSPAN_INT8, TSPAN_FFI_I32},
    [TSPAN_FFI_U8] = {"u8", UNSIGNED, &ffi_type_uint8, TSPAN_UINT8, TSPAN_FFI_U32},
    [TSPAN_FFI_I16] = {"i16", SIGNED, &ffi_type_sint16, TSPAN_INT16, TSPAN_FFI_I32},
    [TSPAN_FFI_U16] = {"u16", UNSIGNED, &ffi_type_uint16, TSPAN_UINT16, TSPAN_FFI_U32},
    [TSPAN_FFI_I32] = {"i32", SIGNED, &ffi_type_sint32, TSPAN_INT32, 0},
    [TSPAN_FFI_U32] = {"u32", UNSIGNED, &ffi_type_uint32, TSPAN_UINT32, 0},
    [TSPAN_FFI_I64] = {"i64", SIGNED, &ffi_type_sint64, TSPAN_INT64, 0},
    [TSPAN_FFI_U64] = {"u64", UNSIGNED, &ffi_type_uint64, TSPAN_UINT64, 0},
    [TSPAN_FFI_F32] = {"f32", REAL, &ffi_type_float, TSPAN_FLOAT32, TSPAN_FFI_F64},
    [TSPAN_FFI_F64] = {"f64", REAL, &ffi_type_double, TSPAN_FLOAT64, 0},
    [TSPAN_FFI_STREAM] = {"stream", SIGNED, &ffi_type_sint64, 0, 0},
    [TSPAN_FFI_DTYPE] = {"dtype", UNSIGNED, &ffi_type_uint32, 0, 0},
    [TSPAN_FFI_PTR] = POINTER("ptr", SCALAR),
    [TSPAN_FFI_STR] = POINTER("str", TSF_WORD | TSF_RESULT | TSF_CLOSURE_TAKES),
    [TSPAN_FFI_TENSOR] = POINTER("tensor", HANDLE | TSF_CLOSURE_TAKES),
    [TSPAN_FFI_OBJECT] = POINTER("object", HANDLE),
    [TSPAN_FFI_BRIDGE] = POINTER("bridge", TSF_WORD | TSF_RESULT),
    [TSPAN_FFI_CHANNEL] = POINTER("channel", HANDLE),
    [TSPAN_FFI_LISTENER] = POINTER("listener", HANDLE),
    [TSPAN_FFI_MESSAGE] = POINTER("message", HANDLE),
    [TSPAN_FFI_CALLBACK] = POINTER("callback", TSF_WORD),
    [TSPAN_FFI_BYTES] = POINTER("bytes", TSF_SPAN | TSF_CLOSURE_TAKES),
    [TSPAN_FFI_BUFFER] = POINTER("buffer", TSF_SPAN),
    [TSPAN_FFI_LIST] = POINTER("list", TSF_SPAN),
    [TSPAN_FFI_ANY] = POINTER("any", 0),
};

const char *tspan_ffi_type_name(int32_t type) {
    return (uint32_t)type < TSF_TYPE_COUNT ? tsf_types[type].name : "unknown";
}
