/* One tensor as a descriptor and a description, which is a message with nothing else in it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "memory/shareable.h"
#include "share/message.h"

_Static_assert(sizeof(tsi_wire_header) + sizeof(tsi_wire_segment) + sizeof(tsi_wire_tensor) +
                       sizeof(int64_t) * 2 * TSPAN_MAX_NDIM <=
                   TSPAN_DESCRIPTION_SIZE,
               "every description fits");

static int32_t descriptor_of(const tsi_outgoing *outgoing, int *fd, tspan_error *error) {
    if (outgoing->fd_count == 0) {
        return tsi_memfd_create(0, fd, error); /* for an empty tensor, a mere placeholder */
    }
    const int copy = fcntl(outgoing->fds[TSI_OUTGOING_OWN_FDS], F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        return tsi_fail_errno(error, errno, "cannot duplicate the tensor's descriptor");
    }
    *fd = copy;
    return TSPAN_OK;
}

int32_t tspan_tensor_to_fd(tspan_tensor *source, int32_t *fd, void *description,
                           int64_t *description_size, tspan_error *error) {
    if (!source || !fd) {
        return tsi_fail_null(error, source ? "fd" : "source");
    }
    if (!description || !description_size) {
        return tsi_fail_null(error, description ? "description_size" : "description");
    }
    const tsi_contents contents = {.tensors = &source, .count = 1, .copy = TSPAN_COPY_NEVER};
    tsi_outgoing outgoing;
    int32_t status = tsi_outgoing_plan(&outgoing, &contents, error);
    if (status == TSPAN_OK) {
        status = tsi_outgoing_pack(&outgoing, NULL, error);
    }
    if (status == TSPAN_OK) {
        status = descriptor_of(&outgoing, fd, error);
    }
    if (status == TSPAN_OK) {
        memcpy(outgoing.packet, &outgoing.header, sizeof outgoing.header);
        *description_size = (int64_t)sizeof outgoing.header + outgoing.header.body_size;
        memcpy(description, outgoing.packet, (size_t)*description_size);
    }
    tsi_outgoing_free(&outgoing);
    return status;
}

int32_t tspan_tensor_from_fd(int32_t fd, const void *description, int64_t description_size,
                             tspan_tensor **tensor, tspan_error *error) {
    if (!description || !tensor) {
        return tsi_fail_null(error, tensor ? "description" : "tensor");
    }
    tsi_incoming incoming = {.fds = &fd, .pin_device_id = -1};
    const tsi_wire_header *header = &incoming.header;
    TSI_TRY(tsi_wire_read_header(description, description_size, &incoming.header, error));
    if (header->flags || header->tensor_count != 1 || header->meta_size || header->tree_size ||
        description_size > TSPAN_DESCRIPTION_SIZE) {
        return tsi_wire_fail(error, "it is not the description of one tensor");
    }
    int64_t aligned[TSPAN_DESCRIPTION_SIZE / sizeof(int64_t)];
    memcpy(aligned, (const char *)description + sizeof *header, (size_t)header->body_size);
    TSI_TRY(tsi_wire_read_body(header, aligned, &incoming.body, error));

    tspan_message *message;
    TSI_TRY(tsi_unpack(&incoming, &(tspan_request){0}, &message, error));
    *tensor = tspan_tensor_retain(message->tensors[0]);
    tspan_message_release(message);
    return TSPAN_OK;
}
