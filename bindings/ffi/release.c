/* Giving up owned values, at once or from a finalizer. */
#include <stdatomic.h>
#include <stdlib.h>

#include "internal.h"
#include "tensorspan_share.h"

typedef struct garbage {
    struct garbage *next;
    tspan_ffi_value value;
} garbage;

static _Atomic(garbage *) queued;

void tspan_ffi_value_release(tspan_ffi_value *value) {
    if (!value || !tsf_type_is(value->type, TSF_RESOURCE)) {
        return;
    }
    const tspan_ffi_value owned = *value;
    *value = (tspan_ffi_value){0};
    switch (owned.type) {
    case TSPAN_FFI_TENSOR:
        tspan_tensor_release(owned.pointer);
        break;
    case TSPAN_FFI_OBJECT:
        tspan_bridge_release(owned.bridge, owned.pointer);
        break;
    case TSPAN_FFI_CHANNEL:
        tspan_channel_close(owned.pointer);
        break;
    case TSPAN_FFI_LISTENER:
        tspan_listener_close(owned.pointer);
        break;
    default:
        tspan_message_release(owned.pointer);
    }
}

void tspan_ffi_value_release_later(tspan_ffi_value *value) {
    if (!value || !tsf_type_is(value->type, TSF_RESOURCE)) {
        return;
    }
    const tspan_ffi_value owned = *value;
    *value = (tspan_ffi_value){0};
    if (owned.type == TSPAN_FFI_TENSOR) {
        tspan_tensor_release_later(owned.pointer);
        return;
    }
    /* With no memory the value is leaked, since releasing it here could deadlock. */
    garbage *node = malloc(sizeof *node);
    if (node) {
        *node = (garbage){atomic_load(&queued), owned};
        while (!atomic_compare_exchange_weak(&queued, &node->next, node)) {
        }
    }
}

void tsf_release_queued(void) {
    if (!atomic_load_explicit(&queued, memory_order_relaxed)) {
        return;
    }
    garbage *node = atomic_exchange(&queued, NULL);
    while (node) {
        garbage *next = node->next;
        tspan_ffi_value_release(&node->value);
        free(node);
        node = next;
    }
}

int64_t tspan_ffi_collect(int32_t wait) {
    tsf_release_queued();
    return tspan_collect(wait);
}
