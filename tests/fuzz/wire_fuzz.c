/* A packet from a hostile peer, through a real socket and as a description. The first byte says how
 * many descriptors come with it, and the second how many pages each holds. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/input.h"
#include "share/socket.h"
#include "tensorspan_tree.h"

enum { MOST_FDS = 4, PAGE = 4096 };

static int sealed_memfd(int64_t size) {
    const int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    REQUIRE(fd >= 0 && ftruncate(fd, size) == 0);
    REQUIRE(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    return fd;
}

/* Among the low numbers, which are the ones that a run takes. */
static int count_descriptors(void) {
    struct pollfd entries[64];
    int count = 0;
    for (int fd = 0; fd < 64; fd++) {
        entries[fd] = (struct pollfd){.fd = fd};
    }
    REQUIRE(poll(entries, 64, 0) >= 0);
    for (int fd = 0; fd < 64; fd++) {
        count += !(entries[fd].revents & POLLNVAL);
    }
    return count;
}

/* A consumer indexes with these offsets, so each must lie within what it cuts up. */
static void require_sound_lod(const tspan_info *info) {
    const int64_t *offset = info->lod_offsets;
    for (int32_t level = 0; level < info->lod_levels; level++) {
        REQUIRE(info->ndim > 0);
        const int64_t end =
            level + 1 < info->lod_levels ? info->lod_sizes[level + 1] - 1 : info->shape[0];
        int64_t previous = 0;
        for (int64_t index = 0; index < info->lod_sizes[level]; index++) {
            REQUIRE(*offset >= previous);
            previous = *offset++;
        }
        REQUIRE(previous == end);
    }
}

/* Reads the lowest and the highest byte, which must lie within one descriptor's memory. */
static void touch(tspan_tensor *tensor, int64_t segment_size) {
    const tspan_info *info = tspan_tensor_info(tensor);
    require_sound(info);
    require_sound_lod(info);
    if (info->count > 0) {
        int64_t low, high;
        tsi_layout_span(info, &low, &high);
        const volatile char *data = info->data;
        (void)data[low], (void)data[high - 1];
        const int64_t offset = (int64_t)((uintptr_t)(data + low) % PAGE);
        REQUIRE(!tspan_tensor_is_shared(tensor) || offset + high - low <= segment_size);
    }
    tspan_tensor_release(tensor);
}

static void receive(const input *packet, const int *fds, int32_t count, int64_t segment_size) {
    int ends[2];
    tspan_channel *channel;
    tspan_message *message = NULL;
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    REQUIRE(tspan_channel_adopt(ends[1], NULL, &channel, NULL) == TSPAN_OK);
    if (tsi_socket_send(ends[0], packet->next, (int64_t)packet->left, fds, 0, count) == 0) {
        REQUIRE(tspan_channel_recv(channel, NULL, 0, &message, NULL) != TSPAN_TIMEOUT);
    }
    close(ends[0]);
    tspan_channel_close(channel);
    const tspan_node *nodes = tspan_message_nodes(message);
    for (int64_t index = 0; index < tspan_message_node_count(message); index++) {
        if (nodes[index].kind == TSPAN_NODE_TENSOR) {
            REQUIRE(nodes[index].integer < tspan_message_count(message));
            touch(tspan_tensor_retain(nodes[index].tensor), segment_size);
        }
    }
    tspan_message_release(message);
}

/* On a copy of the exact size, so that a read past its end is seen. */
static bool parses(const input *packet) {
    tsi_wire_header header;
    tsi_wire_body body;
    if (tsi_wire_read_header(packet->next, (int64_t)packet->left, &header, NULL) != TSPAN_OK) {
        return false;
    }
    if (packet->left == sizeof header) {
        return true;
    }
    void *bytes = malloc((size_t)header.body_size);
    memcpy(bytes, packet->next + sizeof header, (size_t)header.body_size);
    const int32_t status = tsi_wire_read_body(&header, bytes, &body, NULL);
    free(bytes);
    return status == TSPAN_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {data, size};
    uint8_t choices[2];
    draw(&in, choices, sizeof choices);
    if (!parses(&in)) {
        return 0; /* what follows is slow, and would refuse it in the same place */
    }
    const int32_t count = choices[0] % (MOST_FDS + 1);
    const int64_t segment_size = (int64_t)choices[1] * PAGE;
    const int descriptors = count_descriptors();
    int fds[MOST_FDS] = {-1};
    for (int32_t index = 0; index < count; index++) {
        fds[index] = sealed_memfd(segment_size);
    }

    receive(&in, fds, count, segment_size);
    tspan_tensor *tensor;
    if (tspan_tensor_from_fd(fds[0], in.next, (int64_t)in.left, &tensor, NULL) == TSPAN_OK) {
        touch(tensor, segment_size);
    }

    for (int32_t index = 0; index < count; index++) {
        close(fds[index]);
    }
    REQUIRE(count_descriptors() == descriptors);
    return 0;
}
