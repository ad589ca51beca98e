/* One tensor as a descriptor and a description, which is a message with nothing else in it.
 *
 * A long LoD does not fit in a description. That is then the header alone, and the descriptor is a
 * carrier of two: the body's memfd, and the one that would have been given otherwise.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/shareable.h"
#include "share/message.h"
#include "share/socket.h"

_Static_assert(sizeof(tsi_wire_header) + sizeof(tsi_wire_segment) + sizeof(tsi_wire_tensor) +
                       sizeof(int64_t) * 2 * TSPAN_MAX_NDIM <=
                   TSPAN_DESCRIPTION_SIZE,
               "every description without a LoD fits");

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

static int32_t carrier_of(tsi_outgoing *outgoing, int *fd, tspan_error *error) {
    TSI_TRY(tsi_outgoing_write_file(outgoing, error));
    int carried[] = {outgoing->body_fd, -1};
    TSI_TRY(descriptor_of(outgoing, &carried[1], error));
    tsi_fds carrier = {0};
    const int code = tsi_carrier_add(carried, 2, &carrier);
    close(carried[1]);
    if (code != 0) {
        tsi_fds_close(&carrier);
        return tsi_fail_errno(error, code, "cannot make a descriptor that carries a long LoD");
    }
    *fd = carrier.list[0];
    return TSPAN_OK;
}

static int32_t describe(tsi_outgoing *outgoing, int *fd, void *description, int64_t *size,
                        tspan_error *error) {
    const tsi_wire_header *header = &outgoing->header;
    const int64_t whole = (int64_t)sizeof *header + header->body_size;
    const bool fits = whole <= TSPAN_DESCRIPTION_SIZE;
    TSI_TRY(tsi_outgoing_pack(outgoing, NULL, error));
    TSI_TRY(fits ? descriptor_of(outgoing, fd, error) : carrier_of(outgoing, fd, error));
    memcpy(outgoing->packet, header, sizeof *header);
    *size = fits ? whole : (int64_t)sizeof *header;
    memcpy(description, outgoing->packet, (size_t)*size);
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
        status = describe(&outgoing, fd, description, description_size, error);
    }
    tsi_outgoing_free(&outgoing);
    return status;
}

static int32_t open_body(const tsi_wire_header *header, const void *body, int fd,
                         tspan_tensor **tensor, tspan_error *error) {
    tsi_incoming incoming = {.header = *header, .fds = &fd, .pin_device_id = -1};
    tspan_message *message;
    TSI_TRY(tsi_wire_read_body(header, body, &incoming.body, error));
    TSI_TRY(tsi_unpack(&incoming, &(tspan_request){0}, &message, error));
    *tensor = tspan_tensor_retain(message->tensors[0]);
    tspan_message_release(message);
    return TSPAN_OK;
}

static int32_t open_carrier(const tsi_wire_header *header, int carrier, tspan_tensor **tensor,
                            tspan_error *error) {
    tsi_fds carried;
    TSI_TRY(tsi_carrier_open(carrier, 2, &carried, error));
    char *body = NULL;
    int32_t status = tsi_body_read_file(carried.list[0], header->body_size, &body, error);
    if (status == TSPAN_OK) {
        status = open_body(header, body, carried.list[1], tensor, error);
    }
    free(body);
    tsi_fds_close(&carried);
    return status;
}

int32_t tspan_tensor_from_fd(int32_t fd, const void *description, int64_t description_size,
                             tspan_tensor **tensor, tspan_error *error) {
    if (!description || !tensor) {
        return tsi_fail_null(error, tensor ? "description" : "tensor");
    }
    tsi_wire_header header;
    TSI_TRY(tsi_wire_read_header(description, description_size, &header, error));
    if (header.flags & TSI_WIRE_HAS_LEDGER || header.tensor_count != 1 || header.meta_size ||
        header.tree_size || description_size > TSPAN_DESCRIPTION_SIZE) {
        return tsi_wire_fail(error, "it is not the description of one tensor");
    }
    if (header.flags & TSI_WIRE_BODY_IN_FILE) {
        return open_carrier(&header, fd, tensor, error);
    }
    int64_t aligned[TSPAN_DESCRIPTION_SIZE / sizeof(int64_t)];
    memcpy(aligned, (const char *)description + sizeof header, (size_t)header.body_size);
    return open_body(&header, aligned, fd, tensor, error);
}
