/* Between the values of libtensorspan_ffi and those of tvm-ffi. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { FEW_ARGUMENTS = 32 };

/* ---- Arguments ----------------------------------------------------------------------------- */

/* An owned tensor and not a borrowed DLTensor, since a function may ask for either. */
static int32_t tensor_to_tvm(tspan_tensor *tensor, TVMFFIAny *any, tspan_error *error) {
    DLManagedTensorVersioned *managed;
    SUPPORT_TRY(core->tensor_to_dlpack(tensor, NULL, &managed, error));
    const int32_t status =
        tvm_check(tvm.TensorFromDLPackVersioned(managed, 0, 0, &any->v_ptr), error);
    if (status == TSPAN_OK) {
        any->type_index = kTVMFFITensor;
    } else {
        managed->deleter(managed);
    }
    return status;
}

/* `any` arrives as None, and becomes an owned value. */
static int32_t to_tvm(const tspan_ffi_value *value, TVMFFIAny *any, tspan_error *error) {
    TVMFFIByteArray bytes = {value->pointer, (size_t)value->integer};
    switch (value->type) {
    case TSPAN_FFI_NULL:
        return TSPAN_OK;
    case TSPAN_FFI_BOOL:
        *any = (TVMFFIAny){.type_index = kTVMFFIBool, .v_int64 = value->integer != 0};
        return TSPAN_OK;
    case TSPAN_FFI_I8:
    case TSPAN_FFI_U8:
    case TSPAN_FFI_I16:
    case TSPAN_FFI_U16:
    case TSPAN_FFI_I32:
    case TSPAN_FFI_U32:
    case TSPAN_FFI_I64:
    case TSPAN_FFI_U64:
    case TSPAN_FFI_STREAM:
        *any = (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = value->integer};
        return TSPAN_OK;
    case TSPAN_FFI_F32:
    case TSPAN_FFI_F64:
        *any = (TVMFFIAny){.type_index = kTVMFFIFloat, .v_float64 = value->real};
        return TSPAN_OK;
    case TSPAN_FFI_DTYPE:
        any->type_index = kTVMFFIDataType;
        any->v_dtype = (DLDataType){(uint8_t)value->integer, (uint8_t)(value->integer >> 8),
                                    (uint16_t)(value->integer >> 16)};
        return TSPAN_OK;
    case TSPAN_FFI_PTR:
        *any = (TVMFFIAny){.type_index = kTVMFFIOpaquePtr, .v_ptr = value->pointer};
        return TSPAN_OK;
    case TSPAN_FFI_STR:
        bytes.size = bytes.size || !bytes.data ? bytes.size : strlen(bytes.data);
        return tvm_check(tvm.StringFromByteArray(&bytes, any), error);
    case TSPAN_FFI_BYTES:
    case TSPAN_FFI_BUFFER:
        return tvm_check(tvm.BytesFromByteArray(&bytes, any), error);
    case TSPAN_FFI_TENSOR:
        return tensor_to_tvm(value->pointer, any, error);
    case TSPAN_FFI_LIST:
        return tvm_call_with(tvm.make_array, value->pointer, value->integer, any, error);
    default:
        return support_fail(error, TSPAN_INVALID,
                            "an argument must be null, a number, a string, bytes, a dtype, a "
                            "pointer, a tensor or a list of those");
    }
}

int32_t tvm_call_with(void *function, const tspan_ffi_value *values, int64_t count,
                      TVMFFIAny *result, tspan_error *error) {
    TVMFFIAny few[FEW_ARGUMENTS];
    TVMFFIAny *arguments = count <= FEW_ARGUMENTS ? few : calloc((size_t)count, sizeof *arguments);
    if (!arguments) {
        return support_fail_memory(error, "a list argument");
    }
    int32_t status = TSPAN_OK;
    int32_t made = 0;
    for (; made < count && status == TSPAN_OK; made++) {
        arguments[made] = (TVMFFIAny){.type_index = kTVMFFINone};
        status = to_tvm(&values[made], &arguments[made], error);
    }
    if (status == TSPAN_OK) {
        status = tvm_check(tvm.FunctionCall(function, arguments, made, result), error);
    }
    while (made > 0) {
        tvm_release(&arguments[--made]);
    }
    if (arguments != few) {
        free(arguments);
    }
    return status;
}

/* ---- Results ------------------------------------------------------------------------------- */

/* The caller's room for results. Items are taken from its front, and strings from its back. */
typedef struct room {
    const support_tvm_call *call;
    int64_t front;
    int64_t back;
} room;

static int32_t refuse_size(tspan_error *error) {
    return support_fail(error, TSPAN_REFUSED,
                        "the function ran, but its result has more items or text than fit");
}

static int32_t give_text(room *space, int32_t type, TVMFFIByteArray text, tspan_ffi_value *value,
                         tspan_error *error) {
    const int64_t count = (int64_t)(text.size / sizeof *value) + 1;
    if (count > space->back - space->front) {
        return refuse_size(error);
    }
    space->back -= count;
    char *copy = memcpy(&space->call->results[space->back], text.data, text.size);
    copy[text.size] = '\0';
    *value = (tspan_ffi_value){.type = type, .pointer = copy, .integer = (int64_t)text.size};
    return TSPAN_OK;
}

static int32_t take_items(room *space, int64_t count, tspan_ffi_value *list, tspan_error *error) {
    if (count > space->back - space->front) {
        return refuse_size(error);
    }
    void *items = memset(&space->call->results[space->front], 0, (size_t)count * sizeof *list);
    space->front += count;
    *list = (tspan_ffi_value){.type = TSPAN_FFI_LIST, .pointer = items, .integer = count};
    return TSPAN_OK;
}

static int32_t give_shape(room *space, const TVMFFIShapeCell *shape, tspan_ffi_value *list,
                          tspan_error *error) {
    SUPPORT_TRY(take_items(space, (int64_t)shape->size, list, error));
    tspan_ffi_value *items = list->pointer;
    for (size_t i = 0; i < shape->size; i++) {
        items[i] = (tspan_ffi_value){.type = TSPAN_FFI_I64, .integer = shape->data[i]};
    }
    return TSPAN_OK;
}

static int32_t from_tvm(room *space, const TVMFFIAny *any, tspan_ffi_value *value,
                        tspan_error *error);

/* Each level of nesting uses some room, which bounds the recursion. */
static int32_t give_array(room *space, const TVMFFIAny *array, tspan_ffi_value *list,
                          tspan_error *error) {
    TVMFFIAny query[] = {*array, {.type_index = kTVMFFIInt}};
    TVMFFIAny count = {.type_index = kTVMFFINone};
    SUPPORT_TRY(tvm_check(tvm.FunctionCall(tvm.array_size, query, 1, &count), error));
    SUPPORT_TRY(take_items(space, count.v_int64, list, error));
    for (tspan_ffi_value *value = list->pointer; query[1].v_int64 < count.v_int64; value++) {
        TVMFFIAny item = {.type_index = kTVMFFINone};
        SUPPORT_TRY(tvm_check(tvm.FunctionCall(tvm.array_item, query, 2, &item), error));
        const int32_t status = from_tvm(space, &item, value, error);
        tvm_release(&item);
        SUPPORT_TRY(status);
        query[1].v_int64++;
    }
    return TSPAN_OK;
}

static int32_t give_tensor(const support_tvm_call *call, void *object, tspan_ffi_value *value,
                           tspan_error *error) {
    DLManagedTensorVersioned *managed;
    SUPPORT_TRY(tvm_check(tvm.TensorToDLPackVersioned(object, &managed), error));
    return call->adopt(call->context, managed, value, error);
}

static int32_t from_tvm(room *space, const TVMFFIAny *any, tspan_ffi_value *value,
                        tspan_error *error) {
    const int32_t index = any->type_index;
    switch (index) {
    case kTVMFFINone:
        return TSPAN_OK;
    case kTVMFFIInt:
    case kTVMFFIBool:
        *value = (tspan_ffi_value){.type = index == kTVMFFIInt ? TSPAN_FFI_I64 : TSPAN_FFI_BOOL,
                                   .integer = any->v_int64};
        return TSPAN_OK;
    case kTVMFFIFloat:
        *value = (tspan_ffi_value){.type = TSPAN_FFI_F64, .real = any->v_float64};
        return TSPAN_OK;
    case kTVMFFIOpaquePtr:
        *value = (tspan_ffi_value){.type = TSPAN_FFI_PTR, .pointer = any->v_ptr};
        return TSPAN_OK;
    case kTVMFFIDataType:
        value->type = TSPAN_FFI_DTYPE;
        value->integer =
            any->v_dtype.code | any->v_dtype.bits << 8 | (int64_t)any->v_dtype.lanes << 16;
        return TSPAN_OK;
    case kTVMFFISmallStr:
    case kTVMFFISmallBytes:
        return give_text(space, index == kTVMFFISmallStr ? TSPAN_FFI_STR : TSPAN_FFI_BYTES,
                         (TVMFFIByteArray){any->v_bytes, any->small_str_len}, value, error);
    case kTVMFFIStr:
    case kTVMFFIBytes:
        return give_text(space, index == kTVMFFIStr ? TSPAN_FFI_STR : TSPAN_FFI_BYTES,
                         *TVM_CELL(TVMFFIByteArray, any->v_obj), value, error);
    case kTVMFFIShape:
        return give_shape(space, TVM_CELL(TVMFFIShapeCell, any->v_obj), value, error);
    case kTVMFFIArray:
        return give_array(space, any, value, error);
    case kTVMFFITensor:
        return give_tensor(space->call, any->v_obj, value, error);
    default:
        return support_fail(error, TSPAN_REFUSED,
                            "the function ran, but gave an object of type index %" PRId32
                            ", which only tvm-ffi's own bindings can hold",
                            index);
    }
}

int32_t tvm_give_result(const support_tvm_call *call, const TVMFFIAny *result, tspan_error *error) {
    room space = {call, 1, call->result_capacity};
    call->results[0] = (tspan_ffi_value){0};
    const int32_t status = from_tvm(&space, result, call->results, error);
    if (status != TSPAN_OK) {
        for (int64_t i = 0; i < space.front; i++) {
            call->release(&call->results[i]);
        }
        call->results[0] = (tspan_ffi_value){0};
    }
    return status;
}
