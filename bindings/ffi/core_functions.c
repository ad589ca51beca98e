/* Every function of the core, with its signature. The test ffi.headers compares this table with the
 * headers, name by name and type by type. */
#include "internal.h"
#include "tensorspan_arrow.h"
#include "tensorspan_batch.h"
#include "tensorspan_push.h"
#include "tensorspan_tree.h"

#define FUNCTION(name, signature, summary)                                                         \
    { #name, signature, summary, (void (*)(void))(name) }

#define OWNER "ptr<tspan_owner> owner, "
#define REQUEST "ptr<tspan_request> request, "
#define OPTIONS "ptr<tspan_channel_options> options, "
#define NEW_TENSOR "out tensor tensor, error)"
#define DEVICE "i32 device_type, i32 device_id, "
#define OUT_DEVICE "out i32 device_type, out i32 device_id, "
#define SHAPE_AND_TYPE "i64[i32] shape, dtype dtype, "

_Static_assert(TSPAN_NAME_SIZE == 32 && TSPAN_DESCRIPTION_SIZE == 2048, "the sizes written below");

const tspan_function tsf_core_functions[] = {
#include "table/call.inc"
#include "table/push.inc"
#include "table/share.inc"
#include "table/tensor.inc"
};

const int32_t tsf_core_function_count = sizeof tsf_core_functions / sizeof tsf_core_functions[0];
