/* The state of one call, which lives on its caller's stack. In the functions here `error` is never
 * NULL. */
#ifndef TSF_FRAME_H
#define TSF_FRAME_H

#include "internal.h"

/* Enough for any shape, so that only long lists go to the heap. */
#define TSF_SCRATCH_CELLS (2 * TSPAN_MAX_NDIM)

/* One of the frame's tensors. */
typedef struct tsf_operand {
    tspan_tensor *tensor;
    const tspan_info *info;
    int32_t index; /* in `tensors` */
} tsf_operand;

/* New memory for a result. The frame holds a reference to each. */
typedef struct tsf_output {
    tspan_tensor *tensor;
    void *object; /* of the frame's bridge, or NULL if that has no allocator */
} tsf_output;

struct tsf_frame {
    const tspan_ffi_function *function;
    const tspan_ffi_value *arguments;
    const tspan_ffi_options *options; /* never NULL */
    tspan_ffi_value *results;
    int32_t result_capacity;

    tsf_cell cells[TSPAN_FFI_MAX_PARAMETERS];             /* by C parameter */
    tsf_cell outputs[TSPAN_FFI_MAX_PARAMETERS + 1];       /* by result */
    tsf_operand arrays[TSPAN_FFI_MAX_PARAMETERS];         /* by argument */
    tsf_operand out_arrays[TSPAN_FFI_MAX_PARAMETERS + 1]; /* by result */
    tspan_launch launch;                                  /* of a kernel */
    tspan_ffi_value tvm_arguments;                        /* of a variadic call: a list */

    /* As in tspan_call. The frame holds a reference to each tensor. */
    tspan_tensor *tensors[TSPAN_CALL_MAX_TENSORS];
    int32_t tensor_count;
    int32_t device_type;
    uint64_t written;

    tspan_bridge *bridge; /* of the first tensor, and so of the outputs; may be NULL */
    tsf_output made[TSPAN_FFI_MAX_PARAMETERS];
    int32_t made_count;

    tsf_cell scratch[TSF_SCRATCH_CELLS];
    int64_t scratch_used;
    tsf_cell *blocks; /* on the heap; the first cell of each points to the next */
};

static inline bool tsf_is_on_gpu(const tspan_info *info) {
    return info->device_type == TSPAN_CUDA || info->device_type == TSPAN_MANAGED;
}

/* ---- call.c -------------------------------------------------------------------------------- */

/* Memory that lasts until the call ends, or NULL. */
void *tsf_frame_allocate(tsf_frame *f, int64_t cells);

/* Invokes the function, in order with the frame's tensors. */
int32_t tsf_frame_run(tsf_frame *f, tspan_error *error);

tsf_invoker tsf_invoke_function;

/* ---- operands.c: the frame's tensors ------------------------------------------------------- */

/* Adds a tensor to the frame, which takes the reference, on failure too. */
int32_t tsf_operand_add(tsf_frame *f, tspan_tensor *tensor, tsf_operand *operand,
                        tspan_error *error);

/* Adds a tensor or an object to the frame, as it is. The first one chooses the frame's bridge. */
int32_t tsf_operand_import(tsf_frame *f, const tspan_ffi_value *value, const tsf_site *site,
                           tsf_operand *operand, tspan_error *error);

/* The slow part of tsf_operand_require. */
int32_t tsf_operand_replace(tsf_frame *f, uint32_t needs, const tsf_site *site,
                            tsf_operand *operand, tspan_error *error);

/* Makes the operand a tensor that has plain values and these TSPAN_NEED_*, for use where the call
 * runs. With TSPAN_NEED_WRITABLE it is never a copy, and counts as written. */
static inline int32_t tsf_operand_require(tsf_frame *f, uint32_t needs, const tsf_site *site,
                                          tsf_operand *operand, tspan_error *error) {
    const tspan_info *info = operand->info;
    const bool is_written = needs & TSPAN_NEED_WRITABLE;
    const uint32_t matter = TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED | TSPAN_ROW_MAJOR |
                            (is_written ? TSPAN_READONLY : 0);
    const uint64_t size = (uint64_t)info->item_size;
    if ((info->flags & matter) != TSPAN_ROW_MAJOR || info->device_type != f->device_type ||
        ((uintptr_t)info->data & ((size & -size) - 1))) {
        TSF_TRY(tsf_operand_replace(f, needs, site, operand, error));
    }
    f->written |= (uint64_t)is_written << operand->index;
    return TSPAN_OK;
}

/* New memory from the frame's bridge, on the CPU or on the first tensor's GPU. */
int32_t tsf_output_allocate(const tsf_frame *f, int32_t device_type, const int64_t *shape,
                            int32_t ndim, tspan_dtype dtype, tsf_output *output,
                            tspan_error *error);

/* An owned value for a tensor that has been written. It takes the output's object. */
int32_t tsf_output_give(const tsf_frame *f, tsf_output *output, tspan_ffi_value *value,
                        tspan_error *error);

void tsf_operands_release(tsf_frame *f);

/* ---- arrays.c ------------------------------------------------------------------------------ */

/* Imports each array argument, checks its type and shape, and fills in the dims. */
int32_t tsf_arrays_import(tsf_frame *f, tspan_error *error);

/* Checks where they are, copies what has to be, allocates the outputs and fills in the addresses.
 */
int32_t tsf_arrays_place(tsf_frame *f, tspan_error *error);

/* Fails unless the tensor can be used where the frame's first tensor makes the call run. */
int32_t tsf_check_device(const tsf_frame *f, const tspan_info *info, const tsf_site *site,
                         tspan_error *error);

/* ---- kernel.c ------------------------------------------------------------------------------ */

/* Makes a parsed function launch the module's kernel of that name. */
int32_t tsf_kernel_bind(tspan_ffi_function *function, tspan_module *module, tspan_error *error);

/* Fills in `launch` from the last three arguments. */
int32_t tsf_kernel_read_launch(tsf_frame *f, tspan_error *error);

/* ---- tvm.c --------------------------------------------------------------------------------- */

/* Loads tvm-ffi's own library, so that a module which needs it can be opened. */
int32_t tsf_tvm_load(tspan_error *error);

/* Makes a parsed function, or with `is_variadic` one of no parameters, call the function of that
 * name in the tvm-ffi module at `path`. */
int32_t tsf_tvm_bind(tspan_ffi_function *function, const char *path, bool is_variadic,
                     tspan_error *error);

/* The whole of a variadic call. */
int32_t tsf_tvm_call(tsf_frame *f, tspan_error *error);

#endif
