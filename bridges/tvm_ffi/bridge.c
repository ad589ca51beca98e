/* Modules that are built for apache/tvm-ffi, through its C API. libtensorspan_ffi calls the three
 * functions that this publishes. It has no objects of its own. */
#include <dlfcn.h>
#include <string.h>

#include "runtime.h"
#include "support/library.h"

tvm_runtime tvm;
const tspan_core *core;

static bool is_text(TVMFFIByteArray bytes, const char *text) {
    return bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

int32_t tvm_check(int result, tspan_error *error) {
    if (result == 0) {
        return TSPAN_OK;
    }
    void *raised = NULL;
    tvm.ErrorMoveFromRaised(&raised);
    if (!raised) {
        return support_fail(error, TSPAN_FRAMEWORK, "it failed with %d and gave no reason", result);
    }
    const TVMFFIErrorCell *cell = TVM_CELL(TVMFFIErrorCell, raised);
    const int32_t status = is_text(cell->kind, "TypeError") || is_text(cell->kind, "ValueError")
                               ? TSPAN_INVALID
                           : is_text(cell->kind, "MemoryError") ? TSPAN_NO_MEMORY
                                                                : TSPAN_FRAMEWORK;
    support_error_set(error, status, 0, "%.*s: %.*s", (int)cell->kind.size, cell->kind.data,
                      (int)cell->message.size, cell->message.data);
    tvm.ObjectDecRef(raised);
    return status;
}

/* ---- Loading ------------------------------------------------------------------------------- */

static int32_t refuse_version(const char *missing, tspan_error *error) {
    return support_fail(error, TSPAN_FRAMEWORK,
                        "this tvm-ffi lacks %s; install apache-tvm-ffi 0.1.8 or later", missing);
}

static int32_t find_global(const char *name, void **function, tspan_error *error) {
    SUPPORT_TRY(
        tvm_check(tvm.FunctionGetGlobal(&(TVMFFIByteArray){name, strlen(name)}, function), error));
    return *function ? TSPAN_OK : refuse_version(name, error);
}

static int32_t bind(void *handle, tspan_error *error) {
#define TVM_BIND(name)                                                                             \
    if (!support_symbol_find(handle, "TVMFFI" #name, &tvm.name)) {                                 \
        return refuse_version("TVMFFI" #name, error);                                              \
    }
    TVM_FUNCTIONS(TVM_BIND)
#undef TVM_BIND
    /* A module need not link the library, and then looks for its symbols among the global ones. */
    Dl_info place;
    if (dladdr((void *)tvm.FunctionCall, &place)) {
        (void)dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    }
    SUPPORT_TRY(find_global("ffi.Module.load_from_file.so", &tvm.load_module, error));
    SUPPORT_TRY(find_global("ffi.ModuleGetFunction", &tvm.get_function, error));
    SUPPORT_TRY(find_global("ffi.Array", &tvm.make_array, error));
    SUPPORT_TRY(find_global("ffi.ArraySize", &tvm.array_size, error));
    return find_global("ffi.ArrayGetItem", &tvm.array_item, error);
}

static int32_t load(tspan_error *error) {
    static support_library library = {.title = "tvm-ffi",
                                      .soname = "libtvm_ffi.so",
                                      .symbol = "TVMFFIFunctionCall",
                                      .variable = "TENSORSPAN_TVM_FFI",
                                      .bind = bind,
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    return support_library_require(&library, error);
}

/* The function is never released, and it holds its module. */
static int32_t find(const char *path, const char *name, void **function, tspan_error *error) {
    if (!path || !name || !function) {
        return support_fail_null(error, !path ? "path" : !name ? "name" : "function");
    }
    SUPPORT_TRY(load(error));
    TVMFFIAny file[] = {{.type_index = kTVMFFIRawStr, .v_c_str = path},
                        {.type_index = kTVMFFIRawStr, .v_c_str = "so"}};
    TVMFFIAny query[] = {{.type_index = kTVMFFINone},
                         {.type_index = kTVMFFIRawStr, .v_c_str = name},
                         {.type_index = kTVMFFIBool, .v_int64 = true /* search its imports */}};
    TVMFFIAny found = {.type_index = kTVMFFINone};
    SUPPORT_TRY(tvm_check(tvm.FunctionCall(tvm.load_module, file, 2, &query[0]), error));
    const int32_t status = tvm_check(tvm.FunctionCall(tvm.get_function, query, 3, &found), error);
    tvm_release(&query[0]);
    SUPPORT_TRY(status);
    if (found.type_index != kTVMFFIFunction) {
        return support_fail(error, TSPAN_NOT_FOUND, "%.400s has no function \"%.200s\"", path,
                            name);
    }
    *function = found.v_obj;
    return TSPAN_OK;
}

/* ---- Calling ------------------------------------------------------------------------------- */

/* tvm-ffi's allocator hook has no context, and is set for one thread. */
static _Thread_local const support_tvm_call *current;

static int allocate(DLTensor *prototype, DLManagedTensorVersioned **managed, void *error_context,
                    void (*set_error)(void *, const char *kind, const char *message)) {
    tspan_tensor *tensor;
    tspan_error error;
    int32_t status = current->allocate(current->context, prototype, &tensor, &error);
    if (status == TSPAN_OK) {
        status = core->tensor_to_dlpack(tensor, NULL, managed, &error);
        core->tensor_release(tensor);
    }
    if (status != TSPAN_OK) {
        set_error(error_context, status == TSPAN_NO_MEMORY ? "MemoryError" : "RuntimeError",
                  error.message);
        return -1;
    }
    return 0;
}

static int32_t call_with_allocator(const support_tvm_call *call, TVMFFIAny *result,
                                   tspan_error *error) {
    DLPackManagedTensorAllocator previous;
    SUPPORT_TRY(tvm_check(tvm.EnvSetDLPackManagedTensorAllocator(allocate, 0, &previous), error));
    const support_tvm_call *outer = current;
    current = call;
    const int32_t status =
        tvm_call_with(call->function, call->arguments, call->argument_count, result, error);
    current = outer;
    tvm.EnvSetDLPackManagedTensorAllocator(previous, 0, NULL);
    return status;
}

static int32_t call_on_stream(const support_tvm_call *call, TVMFFIAny *result, tspan_error *error) {
    void *stream;
    void *previous;
    SUPPORT_TRY(core->stream_to_cuda(call->stream, &stream, error));
    SUPPORT_TRY(tvm_check(tvm.EnvSetStream(kDLCUDA, call->device_id, stream, &previous), error));
    const int32_t status = call_with_allocator(call, result, error);
    tvm.EnvSetStream(kDLCUDA, call->device_id, previous, NULL);
    return status;
}

static int32_t call(const support_tvm_call *request, tspan_error *error) {
    if (!request) {
        return support_fail_null(error, "call");
    }
    TVMFFIAny result = {.type_index = kTVMFFINone};
    SUPPORT_TRY(request->stream == TSPAN_STREAM_HOST ? call_with_allocator(request, &result, error)
                                                     : call_on_stream(request, &result, error));
    const int32_t status = tvm_give_result(request, &result, error);
    tvm_release(&result);
    return status;
}

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **table,
                           tspan_error *error) {
    static const tspan_function functions[SUPPORT_TVM_FUNCTIONS] = {
        [SUPPORT_TVM_LOAD] = {"load", "status(error)", "Loads tvm-ffi's library.",
                              (void (*)(void))load},
        [SUPPORT_TVM_FIND] = {"find", "status(str path, str name, out ptr function, error)",
                              "Finds a module's function, for libtensorspan_ffi.",
                              (void (*)(void))find},
        [SUPPORT_TVM_CALL] = {"call", "status(ptr<support_tvm_call> call, error)",
                              "Calls it, for libtensorspan_ffi.", (void (*)(void))call},
    };
    static const tspan_bridge_table bridge = {.size = sizeof bridge,
                                              .version_major = TSPAN_VERSION_MAJOR,
                                              .name = "tvm_ffi",
                                              .kind = "TVMFFIObject",
                                              .function_count = SUPPORT_TVM_FUNCTIONS,
                                              .functions = functions};
    (void)error;
    core = given;
    *table = &bridge;
    return TSPAN_OK;
}
