/* One tensor as a descriptor and a description, which is a message with nothing else in it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "share/memory.h"
#include "share/parcel.h"

_Static_assert(sizeof(tsi_wire_header) + sizeof(tsi_wire_segment) + sizeof(tsi_wire_tensor) +
                       sizeof(int64_t) * 2 * TSPAN_MAX_NDIM <=
                   TSPAN_DESCRIPTION_SIZE,
               "every description fits");

static int32_t descriptor_of(const tsi_parcel *parcel, int *fd, tspan_error *error) {
    if (parcel->fd_count == 0) {
        return tsi_memfd_create(0, fd, error); /* for an empty tensor, a mere placeholder */
    }
    const int copy = fcntl(parcel->fds[TSI_PARCEL_OWN_FDS], F_DUPFD_CLOEXEC, 0);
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
    tsi_parcel parcel;
    int32_t status = tsi_parcel_plan(&parcel, &source, 1, 0, TSPAN_COPY_NEVER, error);
    if (status == TSPAN_OK) {
        status = tsi_parcel_pack(&parcel, NULL, NULL, error);
    }
    if (status == TSPAN_OK) {
        status = descriptor_of(&parcel, fd, error);
    }
    if (status == TSPAN_OK) {
        memcpy(parcel.packet, &parcel.header, sizeof parcel.header);
        *description_size = (int64_t)sizeof parcel.header + parcel.header.body_size;
        memcpy(description, parcel.packet, (size_t)*description_size);
    }
    tsi_parcel_free(&parcel);
    return status;
}

int32_t tspan_tensor_from_fd(int32_t fd, const void *description, int64_t description_size,
                             tspan_tensor **tensor, tspan_error *error) {
    if (!description || !tensor) {
        return tsi_fail_null(error, tensor ? "description" : "tensor");
    }
    tsi_delivery delivery = {.fds = &fd};
    const tsi_wire_header *header = &delivery.header;
    TSI_TRY(tsi_wire_read_header(description, description_size, &delivery.header, error));
    if (header->flags || header->tensor_count != 1 || header->meta_size ||
        description_size > TSPAN_DESCRIPTION_SIZE) {
        return tsi_wire_fail(error, "it is not the description of one tensor");
    }
    int64_t aligned[TSPAN_DESCRIPTION_SIZE / sizeof(int64_t)];
    memcpy(aligned, (const char *)description + sizeof *header, (size_t)header->body_size);
    TSI_TRY(tsi_wire_read_body(header, aligned, &delivery.body, error));

    tspan_message *message;
    TSI_TRY(tsi_unpack(&delivery, &(tspan_request){0}, &message, error));
    *tensor = tspan_tensor_retain(message->tensors[0]);
    tspan_message_release(message);
    return TSPAN_OK;
}
