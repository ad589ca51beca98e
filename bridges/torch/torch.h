/* What the files of the torch bridge share. The rules of cpython.h hold here too. */
#ifndef TORCH_BRIDGE_H
#define TORCH_BRIDGE_H

#include "cpython.h"

/* Set by the bridge's `load`, which then calls each torch_*_load. */
extern PyObject *torch_module;
extern PyObject *torch_tensor_class;
extern DLDeviceType torch_gpu_type;             /* a ROCm build calls its GPUs "cuda" too */
extern const DLPackExchangeAPI *torch_exchange; /* NULL before torch 2.10 */

/* ---- Types and layouts (describe.c) -------------------------------------------------------- */

/* The types of the newest torch, ending with 0. */
enum { TORCH_DTYPE_COUNT = 22 };
extern const tspan_dtype torch_dtypes[TORCH_DTYPE_COUNT + 1];

static inline DLDataType torch_dlpack_dtype(tspan_dtype dtype) {
    return (DLDataType){(uint8_t)dtype, (uint8_t)(dtype >> 8), (uint16_t)(dtype >> 16)};
}

int32_t torch_describe_load(void);

/* The torch.dtype, borrowed for good; NULL, with no exception set, if this torch lacks it. */
PyObject *torch_dtype_object(tspan_dtype dtype);

/* `layout` points into `axes` or into the tensor, so it is valid only until Python code runs or the
 * GIL is dropped. */
typedef struct torch_description {
    DLTensor layout;
    int64_t axes[2][TSPAN_MAX_NDIM];
} torch_description;

/* Checks nothing. TPY_RAISED also for a type, layout or device that has no description. */
int32_t torch_describe(PyObject *object, torch_description *description, tspan_error *error);

/* ---- Quicker answers, where this torch has them (shortcuts.c) ------------------------------ */

/* What a description leaves out. */
typedef struct torch_marks {
    bool requires_grad;
    bool is_neg;
    bool is_conj;
} torch_marks;

void torch_shortcuts_load(void);

/* TSPAN_NOT_FOUND: ask through Python. */
int32_t torch_shortcut_marks(PyObject *object, torch_marks *marks);

/* The storage's size in bytes, and the tensor's offset in items. False: ask through Python. */
bool torch_shortcut_storage(PyObject *object, int64_t *size, int64_t *offset);

/* torch_describe, for the commonest types on the CPU and on CUDA. False: ask the exchange table. */
bool torch_shortcut_describe(PyObject *object, DLTensor *layout);

/* A tensor with no items and no Python object, which holds another's version counter. */
typedef struct aten_tensor torch_counter;

/* Gives `*counter`, which is made if it is NULL, the object's version counter. TSPAN_REFUSED: the
 * object is an inference tensor, and has none. TSPAN_NOT_FOUND: ask through Python. */
int32_t torch_shortcut_share_counter(PyObject *object, torch_counter **counter);

/* Increases the version. Needs no GIL, for which a copy of many tensors would wait once for each.
 */
void torch_shortcut_count_write(const torch_counter *counter);

/* `counter` may be NULL. */
void torch_shortcut_free_counter(torch_counter *counter);

/* False if torch.jit.trace is recording, or may be. */
bool torch_shortcut_is_not_tracing(void);

/* ---- Imports (import.c) and refusals (refusals.c) ------------------------------------------ */

int32_t torch_import_load(void);

/* tspan_bridge_table.import_object. */
int32_t torch_import(void *object, const tspan_request *request, tspan_tensor **tensor,
                     tspan_error *error);

int32_t torch_refusals_load(void);

/* For a failed import: if the object only stands in for a tensor, that replaces the cause in
 * `error`, since no other way out would help. Returns the final status, never TPY_RAISED. */
int32_t torch_explain_failure(PyObject *object, int32_t status, tspan_error *error);

/* Whether torch.jit.trace is recording on this thread. */
int32_t torch_is_tracing(bool *is_tracing);

/* Gives a TracerWarning if it is, as torch's own conversions do. */
int32_t torch_warn_if_tracing(void);

/* ---- CUDA (gpu.c) -------------------------------------------------------------------------- */

int32_t torch_gpu_load(void);

/* True once torch_require_gpu has succeeded. Needs no GIL. */
bool torch_gpu_is_started(void);

/* Starts torch's CUDA state. TSPAN_REFUSED: it cannot use CUDA. */
int32_t torch_require_gpu(tspan_error *error);

/* The calling thread's current GPU, for a torch that was built for CUDA. */
int32_t torch_current_gpu(int64_t *device_id);

/* The calling thread's current stream on a GPU. */
int32_t torch_stream_on(int32_t device_id, tspan_stream *stream);

/* If memory that torch calls the CPU's is pinned, corrects `layout`'s device and sets `stream`. */
int32_t torch_find_pinned(DLTensor *layout, tspan_stream *stream);

/* tspan_bridge_table.current_stream and list_streams. */
int32_t torch_current_stream(tspan_stream_info *info, tspan_error *error);
int32_t torch_list_streams(int32_t device_id, tspan_stream *streams, int32_t *count,
                           tspan_error *error);

/* ---- torch's allocators (allocator.c) ------------------------------------------------------ */

int32_t torch_allocator_load(void);

/* tspan_bridge_table.allocate. */
int32_t torch_allocate(const tspan_info *info, void **object, tspan_error *error);

/* tspan_owner.record_stream for GPU storage that torch has allocated. Takes the GIL itself. */
int32_t torch_record_stream(PyObject *storage, int32_t device_id, tspan_stream stream);

#endif
