/* The bridge "ffi_test": a tiny framework, and functions that no binding has heard of.
 *
 * Its objects ("TestArray") each hold one tensor, and its current stream is what set_stream was
 * last given. The table at the end says what each function does.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensorspan_bridge.h"

static const tspan_core *core;

static int32_t refuse(tspan_error *error, int32_t status, const char *message) {
    error->status = status;
    error->code = 0;
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

/* ---- The framework ------------------------------------------------------------------------- */

typedef struct array {
    const void *mark;
    tspan_tensor *tensor;
} array;

static _Atomic(int64_t) object_count;
static _Atomic(int64_t) stream_hold_count;
static _Atomic(tspan_stream) current = TSPAN_STREAM_LEGACY;

static int32_t recognise(void *object) {
    return ((const array *)object)->mark == &core;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    if (!recognise(object)) {
        return refuse(error, TSPAN_NOT_A_TENSOR, "not a TestArray");
    }
    *tensor = core->tensor_retain(((array *)object)->tensor);
    return TSPAN_OK;
}

static int32_t hold(tspan_tensor *tensor, void **object, tspan_error *error) {
    array *made = malloc(sizeof *made);
    if (!made) {
        return refuse(error, TSPAN_NO_MEMORY, "out of memory");
    }
    *made = (array){&core, core->tensor_retain(tensor)};
    object_count++;
    *object = made;
    return TSPAN_OK;
}

static void release_object(void *object) {
    core->tensor_release(((array *)object)->tensor);
    free(object);
    object_count--;
}

static void drop_stream_hold(void *context) {
    (void)context;
    stream_hold_count--;
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    info->device_type = TSPAN_CUDA;
    info->device_id = info->device_id == TSPAN_ANY_GPU ? 0 : info->device_id;
    info->stream = current;
    info->release = drop_stream_hold;
    stream_hold_count++;
    return TSPAN_OK;
}

static void set_stream(tspan_stream stream) {
    current = stream;
}

static int64_t live_objects(void) {
    return object_count;
}

static int64_t stream_holds(void) {
    return stream_hold_count;
}

/* ---- Numbers, text and lists --------------------------------------------------------------- */

static int32_t subtract(int32_t left, int32_t right) {
    return (int32_t)((uint32_t)left - (uint32_t)right);
}

static uint32_t invert_u32(uint32_t value) {
    return ~value;
}

static int64_t invert_i64(int64_t value) {
    return ~value;
}

static uint64_t invert_u64(uint64_t value) {
    return ~value;
}

static double digits(int32_t a, double b, int64_t c, uint32_t d, double e, uint64_t f, int32_t g,
                     int64_t h, int32_t i, double j) {
    const double all[] = {a, b, (double)c, d, e, (double)f, g, (double)h, i, j};
    double number = 0;
    for (int k = 0; k < 10; k++) {
        number = number * 10 + all[k];
    }
    return number;
}

static int32_t divide(int64_t dividend, int64_t divisor, int64_t *quotient, int64_t *remainder,
                      tspan_error *error) {
    if (divisor <= 0) {
        return refuse(error, TSPAN_REFUSED, "the divisor must be positive");
    }
    *quotient = dividend / divisor;
    *remainder = dividend % divisor;
    return TSPAN_OK;
}

static int32_t give_status(int32_t status) {
    return status;
}

static const char *parity(int32_t value) {
    return value == 0 ? NULL : value % 2 ? "odd" : "even";
}

static int64_t text_length(const char *text) {
    return text ? (int64_t)strlen(text) : -1;
}

static int64_t total_length(const char *const *texts, int64_t count) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        total += text_length(texts[i]);
    }
    return total;
}

static double dot(const int32_t *left, int32_t left_count, const double *right,
                  int64_t right_count) {
    double total = 0;
    for (int32_t i = 0; i < left_count && i < right_count; i++) {
        total += left[i] * right[i];
    }
    return total;
}

static uint32_t byte_sum(const uint8_t *bytes, int64_t count) {
    uint32_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        total += bytes[i];
    }
    return total;
}

static void fill_bytes(uint8_t *bytes, int64_t count, int32_t byte) {
    if (count > 0) {
        memset(bytes, byte, (size_t)count);
    }
}

static int64_t item_size(tspan_dtype dtype) {
    return core->dtype_size(dtype);
}

/* ---- Tensors and objects ------------------------------------------------------------------- */

static void *address_of(tspan_tensor *tensor) {
    return core->tensor_info(tensor)->data;
}

static int32_t iota(int64_t count, tspan_tensor **tensor, tspan_error *error) {
    const int32_t status = core->tensor_empty(&count, 1, TSPAN_FLOAT32, NULL, tensor, error);
    for (int64_t i = 0; status == TSPAN_OK && i < count; i++) {
        ((float *)address_of(*tensor))[i] = (float)i;
    }
    return status;
}

static int32_t total(tspan_tensor *const *tensors, int64_t count, double *sum, tspan_error *error) {
    const tspan_request request = {.size = sizeof request,
                                   .flags = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED,
                                   .copy = TSPAN_COPY_IF_NEEDED,
                                   .dtype = TSPAN_FLOAT32,
                                   .device_type = TSPAN_CPU};
    double so_far = 0;
    for (int64_t i = 0; i < count; i++) {
        tspan_tensor *dense;
        const int32_t status = core->tensor_require(tensors[i], &request, &dense, error);
        if (status != TSPAN_OK) {
            return status;
        }
        const tspan_info *info = core->tensor_info(dense);
        for (int64_t k = 0; k < info->count; k++) {
            so_far += ((const float *)info->data)[k];
        }
        core->tensor_release(dense);
    }
    *sum = so_far;
    return TSPAN_OK;
}

static int32_t object_total(array *object, double *sum, tspan_error *error) {
    return total(&object->tensor, 1, sum, error);
}

static int32_t run_on_thread(void *(*work)(void *), void *context, tspan_error *error) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, context) != 0) {
        return refuse(error, TSPAN_SYSTEM, "cannot start a thread");
    }
    pthread_join(thread, NULL);
    return TSPAN_OK;
}

static void *release_work(void *object) {
    release_object(object);
    return NULL;
}

static int32_t release_on_thread(array *object, tspan_error *error) {
    return run_on_thread(release_work, object, error);
}

static array *kept_until_exit;

static void release_at_exit(array *object) {
    if (kept_until_exit) {
        release_object(kept_until_exit);
    }
    kept_until_exit = object;
}

__attribute__((destructor)) static void at_exit(void) {
    tspan_error error;
    if (kept_until_exit && release_on_thread(kept_until_exit, &error) == TSPAN_OK) {
        puts("released at exit");
    }
}

/* ---- Callbacks and the driver -------------------------------------------------------------- */

typedef int64_t (*step_fn)(int64_t so_far, int64_t item);

static int64_t fold(const int64_t *items, int64_t count, step_fn step) {
    int64_t so_far = 0;
    for (int64_t i = 0; i < count; i++) {
        so_far = step(so_far, items[i]);
    }
    return so_far;
}

static int32_t visit(tspan_tensor *tensor,
                     int32_t (*visitor)(const char *, tspan_tensor *, double *, tspan_error *),
                     double *answer, tspan_error *error) {
    return visitor("visited", tensor, answer, error);
}

static void *call_work(void *callback) {
    (*(void (**)(void))callback)();
    return NULL;
}

static int32_t call_on_thread(void (*callback)(void), tspan_error *error) {
    return run_on_thread(call_work, &callback, error);
}

static void *driver_symbol(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? dlsym(driver, name) : NULL;
}

static void delay(void *unused) {
    (void)unused;
    usleep(500000);
}

static void *delay_address(void) {
    return (void *)delay;
}

#define FUNCTION(name, signature, summary)                                                         \
    { #name, signature, summary, (void (*)(void))(name) }

static const tspan_function functions[] = {
    FUNCTION(subtract, "i32(i32 left, i32 right)", "left - right"),
    FUNCTION(invert_u32, "u32(u32 value)", "~value"),
    FUNCTION(invert_i64, "i64(i64 value)", "~value"),
    FUNCTION(invert_u64, "u64(u64 value)", "~value"),
    FUNCTION(digits, "f64(i32, f64, i64, u32, f64, u64, i32, i64, i32, f64)",
             "The number with these ten digits: more arguments than fit in registers"),
    FUNCTION(divide,
             "status(i64 dividend, i64 divisor, out i64 quotient, out i64 remainder, error)",
             "Refuses a divisor that is not positive"),
    FUNCTION(give_status, "status(i32 status)", "Returns this status, with no message"),
    FUNCTION(parity, "str(i32 value)", "\"odd\", \"even\", or NULL for 0"),
    FUNCTION(text_length, "i64(str? text)", "strlen, or -1 for NULL"),
    FUNCTION(total_length, "i64(str[] texts)", "The sum of their lengths"),
    FUNCTION(dot, "f64(i32[i32] left, f64[] right)", "The dot product"),
    FUNCTION(byte_sum, "u32(u8[] bytes)", "The sum of the bytes"),
    FUNCTION(fill_bytes, "void(mut u8[] bytes, i32 byte)", "memset"),
    FUNCTION(item_size, "i64(dtype dtype)", "Bytes in one item"),
    FUNCTION(address_of, "ptr(tensor tensor)", "The address that the framework sees"),
    FUNCTION(iota, "status(i64 count, out tensor tensor, error)", "0, 1, 2, ... as float32"),
    FUNCTION(total, "status(tensor[] tensors, out f64 sum, error)", "The sum of float32 tensors"),
    FUNCTION(hold, "status(tensor tensor, out object array, error)", "An object that holds it"),
    FUNCTION(object_total, "status(object array, out f64 sum, error)", "The sum of what it holds"),
    FUNCTION(live_objects, "i64()", "Objects that have not been released"),
    FUNCTION(release_on_thread, "status(own object array, error)", "Releases it on a new thread"),
    FUNCTION(release_at_exit, "void(own object array)",
             "Releases it on a new thread as the process ends, and prints \"released at exit\""),
    FUNCTION(fold, "i64(i64[] items, callback<i64(i64 so_far, i64 item)> step)", "Folds from 0"),
    FUNCTION(visit,
             "status(tensor tensor, callback<status(str label, tensor tensor, out f64 answer, "
             "error)> visitor, out f64 answer, error)",
             "visitor(\"visited\", tensor)"),
    FUNCTION(call_on_thread, "status(callback<void()> callback, error)",
             "Calls it on a new thread"),
    FUNCTION(set_stream, "void(stream stream)", "Sets the framework's current stream"),
    FUNCTION(stream_holds, "i64()", "Answers of current_stream that have not been released"),
    FUNCTION(driver_symbol, "ptr(str name)", "A symbol of libcuda.so.1, real or fake, or NULL"),
    FUNCTION(delay_address, "ptr()", "A CUDA host function that sleeps for half a second"),
};

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **table,
                           tspan_error *error) {
    static const tspan_bridge_table own = {
        .size = sizeof own,
        .version_major = TSPAN_VERSION_MAJOR,
        .name = "ffi_test",
        .kind = "TestArray",
        .streams = TSPAN_STREAMS_CURRENT,
        .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED,
        .needs = TSPAN_NEED_FORWARD,
        .function_count = sizeof functions / sizeof functions[0],
        .functions = functions,
        .recognise = recognise,
        .import_object = import_object,
        .export_tensor = hold,
        .release_object = release_object,
        .current_stream = current_stream,
    };
    (void)error;
    core = given;
    *table = &own;
    return TSPAN_OK;
}
