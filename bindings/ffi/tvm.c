/* Functions that are built for tvm-ffi. This file imports, orders and allocates as for any other
 * function, and the plugin "tvm_ffi" speaks their calling convention. */
#include <inttypes.h>
#include <string.h>

#include "../../common/support/tvm_call.h"
#include "frame.h"

enum { DEEPEST_LIST = 8 };

static _Atomic(const tspan_function *) plugin;

#define PLUGIN(name, NAME)                                                                         \
    ((support_tvm_##name##_fn *)atomic_load(&plugin)[SUPPORT_TVM_##NAME].address)

int32_t tsf_tvm_load(tspan_error *error) {
    tspan_bridge *bridge;
    TSF_TRY(tspan_bridge_open("tvm_ffi", &bridge, error));
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    if (table->function_count != SUPPORT_TVM_FUNCTIONS) {
        return tsf_fail(error, TSPAN_NOT_FOUND, "the bridge tvm_ffi is from another release");
    }
    atomic_store(&plugin, table->functions);
    return PLUGIN(load, LOAD)(error);
}

/* ---- What the function allocates and gives ------------------------------------------------- */

typedef struct session {
    tsf_frame *frame;
    tspan_stream stream;
} session;

static tspan_dtype dtype_of(const DLTensor *description) {
    const DLDataType type = description->dtype;
    return type.code | (uint32_t)type.bits << 8 | (uint32_t)type.lanes << 16;
}

/* The frame keeps the first allocations, in case they are results. The function gets a handle that
 * is bound to the call's stream, so that its release waits for the function's work. */
static int32_t allocate(void *context, const DLTensor *prototype, tspan_tensor **tensor,
                        tspan_error *error) {
    const session *s = context;
    tsf_frame *f = s->frame;
    const int32_t device_type = (int32_t)prototype->device.device_type;
    const bool is_callers_gpu =
        device_type == TSPAN_CUDA && f->device_type == TSPAN_CUDA &&
        prototype->device.device_id == tspan_tensor_info(f->tensors[0])->device_id;
    tspan_request request = {.size = sizeof request};
    if (!is_callers_gpu && (device_type != TSPAN_CPU || f->device_type != TSPAN_CPU)) {
        request.device_type = device_type;
        request.device_id = prototype->device.device_id;
        return tspan_tensor_empty(prototype->shape, prototype->ndim, dtype_of(prototype), &request,
                                  tensor, error);
    }
    tsf_output output;
    TSF_TRY(tsf_output_allocate(f, device_type, prototype->shape, prototype->ndim,
                                dtype_of(prototype), &output, error));
    request.stream = s->stream;
    const int32_t status = tspan_tensor_require(output.tensor, &request, tensor, error);
    if (f->made_count < TSPAN_FFI_MAX_PARAMETERS) {
        f->made[f->made_count++] = output;
    } else {
        tspan_tensor_release(output.tensor);
        tspan_bridge_release(f->bridge, output.object);
    }
    return status;
}

static bool is_all_of(const DLTensor *description, const tspan_info *info) {
    bool is_same = (char *)description->data + description->byte_offset == info->data &&
                   description->ndim == info->ndim && dtype_of(description) == info->dtype &&
                   (int32_t)description->device.device_type == info->device_type;
    for (int32_t axis = 0; is_same && axis < info->ndim; axis++) {
        is_same = description->shape[axis] == info->shape[axis] &&
                  (!description->strides ||
                   description->strides[axis] * info->item_size == info->strides[axis]);
    }
    return is_same;
}

static void release_tensor(void *tensor) {
    tspan_tensor_release(tensor);
}

/* Memory that is not ours holds the call's first tensor, which keeps the stream alive. */
static int32_t import_result(const session *s, DLManagedTensorVersioned *managed,
                             tspan_tensor **tensor, tspan_error *error) {
    tspan_owner owner = {.size = sizeof owner};
    if (managed->dl_tensor.device.device_type != kDLCPU && s->stream > 0) {
        owner.stream = s->stream;
    }
    if (owner.stream > TSPAN_STREAM_PER_THREAD) {
        owner.stream_context = tspan_tensor_retain(s->frame->tensors[0]);
        owner.stream_release = release_tensor;
    }
    const int32_t status = tspan_tensor_from_dlpack(managed, &owner, tensor, error);
    if (status != TSPAN_OK) {
        tspan_tensor_release(owner.stream_context);
        managed->deleter(managed);
    }
    return status;
}

/* Its own stream waits for the function's work, if it has another than the call's. */
static int32_t give_allocation(const session *s, tsf_output *output, tspan_ffi_value *value,
                               tspan_error *error) {
    const tsf_frame *f = s->frame;
    if (tspan_tensor_info(output->tensor)->stream != s->stream) {
        tspan_tensor *const both[] = {f->tensors[0], output->tensor};
        const tspan_call nothing = {
            .size = sizeof nothing, .device_type = TSPAN_CUDA, .tensors = both, .tensor_count = 2};
        TSF_TRY(tspan_call_run(&nothing, error));
    }
    return tsf_output_give(f, output, value, error);
}

static int32_t adopt(void *context, DLManagedTensorVersioned *managed, tspan_ffi_value *value,
                     tspan_error *error) {
    const session *s = context;
    tsf_frame *f = s->frame;
    for (int32_t i = 0; i < f->made_count; i++) {
        if (is_all_of(&managed->dl_tensor, tspan_tensor_info(f->made[i].tensor))) {
            managed->deleter(managed);
            return give_allocation(s, &f->made[i], value, error);
        }
    }
    for (int32_t i = 0; i < f->tensor_count; i++) { /* so that a read-only argument stays so */
        if (is_all_of(&managed->dl_tensor, tspan_tensor_info(f->tensors[i]))) {
            managed->deleter(managed);
            return tsf_output_give(f, &(tsf_output){f->tensors[i], NULL}, value, error);
        }
    }
    tsf_output foreign = {0};
    TSF_TRY(import_result(s, managed, &foreign.tensor, error));
    const int32_t status = tsf_output_give(f, &foreign, value, error);
    tspan_tensor_release(foreign.tensor);
    return status;
}

/* Completes `call`, which has its arguments and room for results. */
static int32_t call_plugin(tsf_frame *f, support_tvm_call *call, tspan_error *error) {
    session s = {f, call->stream};
    call->function = f->function->tvm_function;
    call->context = &s;
    call->allocate = allocate;
    call->adopt = adopt;
    call->release = tspan_ffi_value_release;
    const int32_t status = PLUGIN(call, CALL)(call, error);
    return status == TSPAN_OK ? status
                              : tsf_error_prefix(error, status, f->function->info.name, "tvm-ffi");
}

static void release_result(tspan_ffi_value *result) {
    for (int64_t i = 0; result->type == TSPAN_FFI_LIST && i < result->integer; i++) {
        release_result((tspan_ffi_value *)result->pointer + i);
    }
    tspan_ffi_value_release(result);
}

/* ---- With a signature ---------------------------------------------------------------------- */

static tspan_ffi_value value_of(const tsf_operand *operand) {
    return (tspan_ffi_value){.type = TSPAN_FFI_TENSOR, .pointer = operand->tensor};
}

/* The arguments and the `out` arrays, in the signature's order. Returns how many there are. */
static int32_t list_declared(const tsf_frame *f, tspan_ffi_value *values) {
    const tspan_ffi_function *function = f->function;
    int32_t count = 0;
    int32_t argument = 0;
    int32_t result = function->c_result != &ffi_type_void;
    for (int32_t index = 0; index < function->c_count; index++) {
        if (argument < function->declared_count &&
            function->argument_places[argument].index == index) {
            const int32_t type = function->arguments[argument].type;
            values[count++] = type == TSPAN_FFI_TENSOR
                                  ? value_of(&f->arrays[argument])
                                  : tsf_value_load(type, &f->cells[index], NULL);
            argument++;
        } else if (result < function->info.result_count &&
                   function->result_places[result].index == index) {
            values[count++] = value_of(&f->out_arrays[result++]);
        }
    }
    return count;
}

static int32_t invoke_declared(void *frame, int32_t device_id, tspan_stream stream,
                               tspan_error *error) {
    tsf_frame *f = frame;
    const tspan_ffi_function *function = f->function;
    tspan_ffi_value arguments[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_value results[TSPAN_FFI_MAX_PARAMETERS + 1];
    support_tvm_call call = {.arguments = arguments,
                             .argument_count = list_declared(f, arguments),
                             .device_id = device_id,
                             .stream = stream,
                             .results = results,
                             .result_capacity = TSPAN_FFI_MAX_PARAMETERS + 1};
    TSF_TRY(call_plugin(f, &call, error));
    const tsf_site site = {function, &function->results[0], "result", 0, -1, NULL};
    int32_t status = TSPAN_OK;
    if (function->c_result != &ffi_type_void) {
        status = tsf_value_store(results, site.parameter->type, &site, &f->outputs[0], error);
    }
    release_result(results);
    return status;
}

static bool suits_tvm(const tspan_ffi_function *function) {
    bool suits = !function->returns_status;
    for (int32_t i = 0; i < function->declared_count; i++) {
        const tspan_ffi_parameter *argument = &function->arguments[i];
        suits &= tsf_type_is(argument->type, TSF_NUMBER) || argument->type == TSPAN_FFI_PTR ||
                 argument->type == TSPAN_FFI_STR || (argument->flags & TSPAN_FFI_ARRAY);
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        suits &= function->result_places[i].index == TSF_RETURNED
                     ? tsf_type_is(function->results[i].type, TSF_NUMBER)
                     : function->result_arrays[i].dtype != 0;
    }
    return suits;
}

/* ---- With none ----------------------------------------------------------------------------- */

static tsf_site variadic_site(const tsf_frame *f, int32_t position) {
    static const tspan_ffi_parameter unnamed = {.name = "", .detail = ""};
    return (tsf_site){f->function, &unnamed, "argument", position, -1, NULL};
}

/* Where a tensor came from, and where the function will get it. */
typedef struct slot {
    tspan_ffi_value *value;
    int32_t position;
    tsf_operand operand;
} slot;

/* One for each of the frame's tensors, in the order of their import. */
typedef struct slot_list {
    slot items[TSPAN_CALL_MAX_TENSORS];
    int32_t count;
} slot_list;

/* Copies a list into the frame, with its objects imported. `position` is -1 for the outermost. */
static int32_t import_list(tsf_frame *f, tspan_ffi_value *list, int32_t position, int32_t depth,
                           slot_list *slots, tspan_error *error) {
    const int64_t count = list->integer;
    const int64_t cells = sizeof(tspan_ffi_value) / sizeof(tsf_cell);
    if (count < 0 || count > INT32_MAX || (count > 0 && !list->pointer) || depth > DEEPEST_LIST) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%s: a list is malformed, or nested more than %d deep",
                        f->function->info.name, DEEPEST_LIST);
    }
    const tspan_ffi_value *given = list->pointer;
    tspan_ffi_value *items = list->pointer = tsf_frame_allocate(f, count * cells);
    if (!items) {
        return tsf_fail_memory(error, "a list argument");
    }
    for (int32_t i = 0; i < count; i++) {
        const tsf_site site = variadic_site(f, position < 0 ? i : position);
        items[i] = given[i];
        if (given[i].type == TSPAN_FFI_LIST) {
            TSF_TRY(import_list(f, &items[i], site.position, depth + 1, slots, error));
        } else if (given[i].type == TSPAN_FFI_TENSOR || given[i].type == TSPAN_FFI_OBJECT) {
            tsf_operand operand;
            TSF_TRY(tsf_operand_import(f, &given[i], &site, &operand, error));
            slots->items[slots->count++] = (slot){&items[i], site.position, operand};
        }
    }
    return TSPAN_OK;
}

/* The call runs where its first GPU tensor is, which is moved to the front. */
static void choose_device(tsf_frame *f, slot *slots, int32_t count) {
    for (int32_t i = 0; i < count && f->device_type == TSPAN_CPU; i++) {
        if (tsf_is_on_gpu(slots[i].operand.info)) {
            f->tensors[i] = f->tensors[0];
            f->tensors[0] = slots[i].operand.tensor;
            slots[0].operand.index = i;
            slots[i].operand.index = 0;
            f->device_type = TSPAN_CUDA;
        }
    }
    if (f->device_type == TSPAN_CUDA && f->bridge &&
        !(tspan_bridge_describe(f->bridge)->devices & TSPAN_ON_CUDA)) {
        f->bridge = NULL;
    }
}

/* The function checks its own layouts, and may take CPU tensors beside a GPU's. */
static int32_t place(tsf_frame *f, slot *where, tspan_error *error) {
    const tsf_site site = variadic_site(f, where->position);
    const tspan_info *info = where->operand.info;
    if (tsf_is_on_gpu(info)) {
        TSF_TRY(tsf_check_device(f, info, &site, error));
    }
    const uint32_t needs = TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED |
                           (info->flags & TSPAN_READONLY ? 0 : TSPAN_NEED_WRITABLE);
    TSF_TRY(tsf_operand_require(f, needs, &site, &where->operand, error));
    *where->value = value_of(&where->operand);
    return TSPAN_OK;
}

static int32_t invoke_variadic(void *frame, int32_t device_id, tspan_stream stream,
                               tspan_error *error) {
    tsf_frame *f = frame;
    support_tvm_call call = {.arguments = f->tvm_arguments.pointer,
                             .argument_count = (int32_t)f->tvm_arguments.integer,
                             .device_id = device_id,
                             .stream = stream,
                             .results = f->results,
                             .result_capacity = f->result_capacity};
    return call_plugin(f, &call, error);
}

int32_t tsf_tvm_call(tsf_frame *f, tspan_error *error) {
    f->tvm_arguments = f->arguments[0];
    if (f->tvm_arguments.type != TSPAN_FFI_LIST) {
        return tsf_fail(error, TSPAN_INVALID, "%s takes its arguments as one list, not %s",
                        f->function->info.name, tspan_ffi_type_name(f->tvm_arguments.type));
    }
    slot_list slots;
    slots.count = 0;
    TSF_TRY(import_list(f, &f->tvm_arguments, -1, 0, &slots, error));
    if (f->options->flags & TSPAN_FFI_CHECK_ONLY) {
        return TSPAN_OK;
    }
    choose_device(f, slots.items, slots.count);
    for (int32_t i = 0; i < slots.count; i++) {
        TSF_TRY(place(f, &slots.items[i], error));
    }
    f->results[0] = (tspan_ffi_value){0};
    const int32_t status = tsf_frame_run(f, error);
    if (status != TSPAN_OK) {
        release_result(f->results); /* the ordering after the function may be what failed */
    }
    return status;
}

int32_t tsf_tvm_bind(tspan_ffi_function *function, const char *path, bool is_variadic,
                     tspan_error *error) {
    tspan_ffi_info *info = &function->info;
    if (!suits_tvm(function)) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%s: a tvm-ffi function with a signature takes numbers, str, ptr and "
                        "arrays, and gives void or a number, so it cannot be %s",
                        info->name, info->signature);
    }
    TSF_TRY(tsf_tvm_load(error));
    TSF_TRY(PLUGIN(find, FIND)(path, info->name, &function->tvm_function, error));
    function->device_type = function->stream_mask ? TSPAN_CUDA : 0;
    function->invoke = is_variadic ? invoke_variadic : invoke_declared;
    if (is_variadic) {
        function->arguments[info->argument_count++] =
            (tspan_ffi_parameter){"arguments", "", TSPAN_FFI_LIST, TSPAN_FFI_ANY, 0, 0};
        function->results[info->result_count++] =
            (tspan_ffi_parameter){"", "", TSPAN_FFI_ANY, 0, TSPAN_FFI_OWNED, 0};
        info->signature = "";
        info->flags |= TSPAN_FFI_VARIADIC;
    }
    return TSPAN_OK;
}
