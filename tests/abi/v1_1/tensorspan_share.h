/* Tensors between processes. Shareable memory is a file descriptor, so the kernel owns its
 * lifetime: there is no file to clean up, and the sender need not stay alive.
 *
 * The rules of tensorspan.h hold here too. Any function below can also give TSPAN_SYSTEM, and
 * TSPAN_DRIVER for GPU memory. A timeout is in nanoseconds: 0 does not wait, TSPAN_FOREVER has no
 * limit. A function that takes one blocks, and can give TSPAN_TIMEOUT and TSPAN_INTERRUPTED; then
 * nothing was sent or lost.
 */
#ifndef TENSORSPAN_SHARE_H
#define TENSORSPAN_SHARE_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TSPAN_FOREVER (-1)

/* ---- Descriptors --------------------------------------------------------------------------- */

#define TSPAN_DESCRIPTION_SIZE 2048 /* bytes that hold any description */

/* 1 if the tensor lies in shareable memory (see TSPAN_NEED_SHARED), however it was imported. */
TSPAN_API int32_t tspan_tensor_is_shared(const tspan_tensor *tensor);

/* Gives a new descriptor, which the caller closes, and writes a versioned description of at most
 * TSPAN_DESCRIPTION_SIZE bytes. Blocks for pending work. TSPAN_REFUSED: the memory is not shared.
 */
TSPAN_API int32_t tspan_tensor_to_fd(tspan_tensor *source, int32_t *fd, void *description,
                                     int64_t *description_size, tspan_error *error);

/* The reverse, in any process. `fd` is borrowed. TSPAN_PROTOCOL: the two are not a valid pair. */
TSPAN_API int32_t tspan_tensor_from_fd(int32_t fd, const void *description,
                                       int64_t description_size, tspan_tensor **tensor,
                                       tspan_error *error);

/* ---- Channels ------------------------------------------------------------------------------ */

typedef struct tspan_channel tspan_channel;
typedef struct tspan_listener tspan_listener;
typedef struct tspan_message tspan_message;

#define TSPAN_MAX_TENSORS 4096       /* in one message */
#define TSPAN_MAX_META_SIZE 16777216 /* bytes of metadata in one message */

/* A flag of tspan_channel_options: accept, or connect to, a process of another user. */
#define TSPAN_ANY_USER 0x1U

/* NULL counts as all zero. */
typedef struct tspan_channel_options {
    uint32_t size;
    uint32_t flags;
    /* Most that one process has sent on this end and the peer not received. Admits one message. */
    int64_t max_bytes;
} tspan_channel_options;

/* Two connected ends. The caller closes each channel that these functions give. */
TSPAN_API int32_t tspan_channel_pair(const tspan_channel_options *options, tspan_channel **first,
                                     tspan_channel **second, tspan_error *error);

TSPAN_API int32_t tspan_channel_connect(const char *path, const tspan_channel_options *options,
                                        tspan_channel **channel, tspan_error *error);

/* Takes a connected SOCK_SEQPACKET Unix socket, and will close it. */
TSPAN_API int32_t tspan_channel_adopt(int32_t fd, const tspan_channel_options *options,
                                      tspan_channel **channel, tspan_error *error);

/* Listens at `path`, in place of a socket file that nobody listens on. */
TSPAN_API int32_t tspan_listener_open(const char *path, const tspan_channel_options *options,
                                      tspan_listener **listener, tspan_error *error);

TSPAN_API int32_t tspan_listener_accept(tspan_listener *listener, int64_t timeout,
                                        tspan_channel **channel, tspan_error *error);

/* Borrowed descriptors, to poll for reading. */
TSPAN_API int32_t tspan_listener_fd(const tspan_listener *listener);
TSPAN_API int32_t tspan_channel_fd(const tspan_channel *channel);

/* Since 1.1. A borrowed descriptor, to poll for writing. It is ready while this process could send
 * a message as large as the last that it tried, with no wait. A forked child asks for its own. */
TSPAN_API int32_t tspan_channel_room_fd(tspan_channel *channel, int32_t *fd, tspan_error *error);

/* Each frees its argument, which no other thread may be using, and ignores NULL. Tensors that came
 * from a channel stay valid. A channel blocks for the GPU work of its non-blocking sends. */
TSPAN_API void tspan_listener_close(tspan_listener *listener);
TSPAN_API void tspan_channel_close(tspan_channel *channel);

/* Sends one message. With TSPAN_COPY_IF_NEEDED a shared tensor goes as it is, so that both sides
 * see each other's writes, and any other as a snapshot. Waits on the host for the tensors' pending
 * work. TSPAN_CLOSED, TSPAN_REFUSED, TSPAN_PROTOCOL. */
TSPAN_API int32_t tspan_channel_send(tspan_channel *channel, tspan_tensor *const *tensors,
                                     int64_t count, const void *meta, int64_t meta_size,
                                     int32_t copy, int64_t timeout, tspan_error *error);

/* Since 1.1. Blocks until this process's non-blocking sends (see tensorspan_tree.h) have left, so
 * that it may exit. Gives the error of one that failed, unless a later send already has. */
TSPAN_API int32_t tspan_channel_flush(tspan_channel *channel, int64_t timeout, tspan_error *error);

/* Receives one message, which the caller releases. Its GPU tensors are bound to the request's
 * stream; the request's other fields must be unspecified. TSPAN_CLOSED once the peer is gone and
 * all is read. TSPAN_PROTOCOL. */
TSPAN_API int32_t tspan_channel_recv(tspan_channel *channel, const tspan_request *request,
                                     int64_t timeout, tspan_message **message, tspan_error *error);

/* Since 1.1. From now on, CPU tensors arrive at this end, in this process, as TSPAN_PINNED: each
 * segment is registered once, in the context of this GPU or of TSPAN_ANY_GPU, for all GPUs. As with
 * any pinned memory, the sender gets it back only after the uploads that tensorspan knows of. What
 * the driver will not pin arrives as TSPAN_CPU. */
TSPAN_API int32_t tspan_channel_pin_memory(tspan_channel *channel, int32_t device_id,
                                           tspan_error *error);

/* tspan_tensor_empty in one of the channel's recycled segments: fill it, then send it with no copy.
 */
TSPAN_API int32_t tspan_channel_empty(tspan_channel *channel, const int64_t *shape, int32_t ndim,
                                      tspan_dtype dtype, const tspan_request *request,
                                      tspan_tensor **tensor, tspan_error *error);

TSPAN_API int64_t tspan_message_count(const tspan_message *message);

/* A new reference to one of the message's tensors. */
TSPAN_API int32_t tspan_message_tensor(const tspan_message *message, int64_t index,
                                       tspan_tensor **tensor, tspan_error *error);

/* The metadata, valid while the message is. */
TSPAN_API const void *tspan_message_meta(const tspan_message *message);
TSPAN_API int64_t tspan_message_meta_size(const tspan_message *message);

/* Ignores NULL. */
TSPAN_API void tspan_message_release(tspan_message *message);

#ifdef __cplusplus
}
#endif

#endif
