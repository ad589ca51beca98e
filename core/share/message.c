#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "share/message.h"

tspan_message *tsi_message_create(int64_t capacity, const void *meta, int64_t meta_size) {
    const size_t meta_at = sizeof(tspan_message) + (size_t)capacity * sizeof(tspan_tensor *);
    tspan_message *message = malloc(meta_at + (size_t)meta_size);
    if (message) {
        message->count = 0;
        message->meta_size = meta_size;
        message->meta = memcpy((char *)message + meta_at, meta, (size_t)meta_size);
    }
    return message;
}

int64_t tspan_message_count(const tspan_message *message) {
    return message ? message->count : 0;
}

int32_t tspan_message_tensor(const tspan_message *message, int64_t index, tspan_tensor **tensor,
                             tspan_error *error) {
    if (!message || !tensor) {
        return tsi_fail_null(error, message ? "tensor" : "message");
    }
    if (index < 0 || index >= message->count) {
        return tsi_fail(error, TSPAN_INVALID,
                        "there is no tensor %" PRId64 " in a message of %" PRId64, index,
                        message->count);
    }
    *tensor = tspan_tensor_retain(message->tensors[index]);
    return TSPAN_OK;
}

const void *tspan_message_meta(const tspan_message *message) {
    return message ? message->meta : NULL;
}

int64_t tspan_message_meta_size(const tspan_message *message) {
    return message ? message->meta_size : 0;
}

void tspan_message_release(tspan_message *message) {
    for (int64_t index = 0; index < tspan_message_count(message); index++) {
        tspan_tensor_release(message->tensors[index]);
    }
    free(message);
}
