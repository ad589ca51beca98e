/* thread_tests NAME: several threads do one thing at once, to the same objects. Each race checks
 * its results, and ThreadSanitizer checks the rest. */
#include <dlpack/dlpack.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cuda.h"
#include "tensorspan_ffi.h"
#include "tensorspan_tree.h"

enum { THREADS = 4, ROUNDS = 500 };

static _Thread_local tspan_error error;

static void require(int holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s; last error: %s\n", line, what, error.message);
        abort();
    }
}

#define CHECK(condition) require((condition) != 0, #condition, __LINE__)
#define OK(call) CHECK((call) == TSPAN_OK)
#define REQUEST(...) (&(tspan_request){.size = sizeof(tspan_request), __VA_ARGS__})
#define DATA(tensor) ((char *)tspan_tensor_info(tensor)->data)

static pthread_barrier_t barrier;
static tspan_tensor *shared;
static atomic_int releases;

/* True on one of the threads. */
static int meet(void) {
    return pthread_barrier_wait(&barrier) != 0;
}

static void free_and_count(void *memory) {
    free(memory);
    releases++;
}

static tspan_tensor *lend_byte(char value) {
    char *byte = malloc(1);
    *byte = value;
    const tspan_buffer buffer = {.size = sizeof buffer, .data = byte, .dtype = TSPAN_INT8};
    const tspan_owner owner = {.size = sizeof owner, .context = byte, .release = free_and_count};
    tspan_tensor *tensor = NULL;
    OK(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    return tensor;
}

static tspan_tensor *filled(int64_t bytes, char value) {
    tspan_tensor *tensor = NULL;
    OK(tspan_tensor_empty(&bytes, 1, TSPAN_INT8, NULL, &tensor, &error));
    memset(DATA(tensor), value, bytes);
    return tensor;
}

static void race_handover(int thread) {
    if (thread == 0) {
        shared = lend_byte(7);
    }
    meet();
    for (int round = 0; round < 20 * ROUNDS; round++) {
        DLManagedTensorVersioned *managed;
        OK(tspan_tensor_to_dlpack(shared, round % 2 ? REQUEST(.flags = TSPAN_RELEASE_LATER) : NULL,
                                  &managed, &error));
        tspan_tensor *again;
        OK(tspan_tensor_from_dlpack(managed, NULL, &again, &error));
        CHECK(*DATA(again) == 7);
        tspan_tensor_release(again);
    }
    if (meet()) {
        CHECK(tspan_collect(0) == 0 && releases == 0);
        tspan_tensor_release(shared);
        CHECK(releases == 1);
    }
}

/* Whichever thread lets go last frees the memory that all have just read. */
static void race_release(int thread) {
    for (int round = 0; round < ROUNDS; round++) {
        if (thread == 0) {
            shared = lend_byte((char)round);
            for (int other = 1; other < THREADS; other++) {
                tspan_tensor_retain(shared);
            }
        }
        meet();
        tspan_tensor *mine = shared;
        meet();
        CHECK(*DATA(mine) == (char)round);
        ((round + thread) % 2 ? tspan_tensor_release : tspan_tensor_release_later)(mine);
        tspan_collect(0);
    }
    if (meet()) {
        CHECK(tspan_collect(0) == 0 && releases == ROUNDS);
    }
}

/* The threads start the driver together, and finish each other's parked releases. */
static void race_streams(int thread) {
    const int32_t gpu = thread % FAKE_GPUS;
    void *producer = fake_cuda_stream_create(gpu);
    const tspan_stream consumer = tspan_stream_from_cuda(fake_cuda_stream_create(gpu));
    for (int round = 0; round < ROUNDS / 2; round++) {
        tspan_tensor *made;
        tspan_tensor *used;
        OK(tspan_tensor_empty(NULL, 0, TSPAN_INT8,
                              REQUEST(.device_type = TSPAN_CUDA, .device_id = gpu,
                                      .stream = tspan_stream_from_cuda(producer)),
                              &made, &error));
        fake_cuda_fill(gpu, producer, DATA(made), round % 100, 1);
        OK(tspan_tensor_require(made, REQUEST(.stream = consumer), &used, &error));
        tspan_tensor_release(made);
        if (round % 8 == 0) {
            OK(tspan_stream_synchronize(gpu, consumer, &error));
            CHECK(*DATA(used) == round % 100);
        }
        tspan_tensor_release(used);
        tspan_collect(round % 16 == 0);
    }
    if (meet()) {
        CHECK(tspan_collect(1) == 0);
    }
    meet();
    fake_cuda_finish(gpu, producer); /* the frees are queued there */
    meet();
    CHECK(fake_cuda_count("allocations") == 0);
}

/* The threads compete for the workers and for the staging chunks. */
static void race_copies(int thread) {
    const int64_t bytes = 8 << 20;
    OK(tspan_option_set(TSPAN_OPTION_STAGING_BYTES, 4 << 20, &error));
    for (int round = 0; round < 2; round++) {
        tspan_tensor *source = filled(bytes, (char)(thread + round));
        tspan_tensor *copy;
        tspan_tensor *back;
        OK(tspan_tensor_copy(source, REQUEST(.device_type = round % 2 ? TSPAN_CUDA : TSPAN_CPU),
                             &copy, &error));
        OK(tspan_tensor_copy(copy, REQUEST(.device_type = TSPAN_CPU), &back, &error));
        CHECK(memcmp(DATA(back), DATA(source), bytes) == 0);
        tspan_tensor_release(source);
        tspan_tensor_release(copy);
        tspan_tensor_release(back);
    }
}

static void race_bridges(int thread) {
    static tspan_bridge *found[THREADS];
    meet();
    OK(thread % 2 ? tspan_bridge_open("good", &found[thread], &error)
                  : tspan_bridge_find("string", "good", &found[thread], &error));
    int listed = 0;
    for (int32_t i = tspan_bridge_count() - 1; i >= 0; i--) {
        listed += strcmp(tspan_bridge_name_at(i), "good") == 0;
    }
    meet();
    CHECK(listed == 1 && found[thread] == found[0]);
}

/* Two threads send on one end and two receive on the other, with little room between them. */
static void race_channels(int thread) {
    static tspan_channel *ends[2];
    static atomic_int total;
    if (thread == 0) {
        const tspan_channel_options options = {.size = sizeof options, .max_bytes = 1 << 18};
        OK(tspan_channel_pair(&options, &ends[0], &ends[1], &error));
    }
    meet();
    for (int round = 0; round < ROUNDS; round++) {
        tspan_tensor *tensor;
        if (thread % 2) {
            const char value = (char)(round % 100);
            tensor = filled(round % 2 ? 100000 : 16, value);
            OK(tspan_channel_send(ends[0], &tensor, 1, &value, 1, TSPAN_COPY_IF_NEEDED,
                                  TSPAN_FOREVER, &error));
            total += value;
        } else {
            tspan_message *message;
            OK(tspan_channel_recv(ends[1], NULL, TSPAN_FOREVER, &message, &error));
            OK(tspan_message_tensor(message, 0, &tensor, &error));
            const char value = *(const char *)tspan_message_meta(message);
            tspan_message_release(message);
            CHECK(DATA(tensor)[tspan_tensor_info(tensor)->nbytes - 1] == value);
            total -= value;
        }
        tspan_tensor_release(tensor);
    }
    if (meet()) {
        CHECK(total == 0);
        tspan_channel_close(ends[0]);
        tspan_channel_close(ends[1]);
    }
}

static void send_from_a_gpu(tspan_channel *channel, int thread) {
    void *stream = fake_cuda_stream_create(0);
    struct pollfd room = {.events = POLLOUT};
    tspan_node node = {.kind = TSPAN_NODE_TENSOR};
    OK(tspan_channel_room_fd(channel, &room.fd, &error));
    OK(tspan_tensor_empty(
        NULL, 0, TSPAN_INT8,
        REQUEST(.device_type = TSPAN_CUDA, .stream = tspan_stream_from_cuda(stream)), &node.tensor,
        &error));
    for (int round = 0; round < ROUNDS / 5; round++) {
        fake_cuda_fill(0, stream, DATA(node.tensor), round, 1);
        CHECK(round % 4 || poll(&room, 1, -1) == 1);
        OK(tspan_channel_send_tree(channel, &node, 1, &(char){(char)thread}, 1,
                                   TSPAN_COPY_IF_NEEDED, round % 7 ? TSPAN_NON_BLOCKING : 0,
                                   TSPAN_FOREVER, &error));
    }
    tspan_tensor_release(node.tensor);
}

/* Three threads queue GPU tensors on one end and poll it for room. Each one's arrive in order. */
static void race_non_blocking(int thread) {
    static tspan_channel *ends[2];
    if (thread == 0) {
        const tspan_channel_options options = {.size = sizeof options, .max_bytes = 32};
        OK(tspan_channel_pair(&options, &ends[0], &ends[1], &error));
    }
    meet();
    int next[THREADS] = {0};
    for (int count = 0; thread == 0 && count < (THREADS - 1) * ROUNDS / 5; count++) {
        tspan_message *message;
        OK(tspan_channel_recv(ends[1], NULL, TSPAN_FOREVER, &message, &error));
        const int sender = *(const unsigned char *)tspan_message_meta(message);
        CHECK(*DATA(tspan_message_nodes(message)->tensor) == next[sender]++);
        tspan_message_release(message);
    }
    if (thread > 0) {
        send_from_a_gpu(ends[0], thread);
    }
    if (meet()) {
        tspan_channel_close(ends[0]);
        tspan_channel_close(ends[1]);
    }
}

/* Calls are prepared on first use, and loans end on other threads than the host's. */
static void race_ffi(int thread) {
    static tspan_ffi_queue *queue;
    static tspan_owner loans[THREADS][ROUNDS];
    if (thread == 0) {
        OK(tspan_ffi_queue_new(&queue, &error));
        for (int i = ROUNDS; i < THREADS * ROUNDS; i++) {
            tspan_owner *loan = &loans[i / ROUNDS][i % ROUNDS];
            loan->size = sizeof *loan;
            OK(tspan_ffi_queue_lend(queue, 1, loan, &error));
        }
    }
    meet();
    const tspan_ffi_function *function;
    const tspan_ffi_value argument = {.type = TSPAN_FFI_DTYPE, .integer = TSPAN_FLOAT32};
    tspan_ffi_value result;
    OK(tspan_ffi_find(NULL, "tspan_dtype_size", &function, &error));
    OK(tspan_ffi_call(function, &argument, 1, &result, 1, &error));
    CHECK(result.integer == 4);
    int64_t token;
    int64_t drained = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (thread == 0) {
            drained += tspan_ffi_queue_drain(queue, &token, 1);
        } else {
            loans[thread][round].release(loans[thread][round].context);
        }
    }
    meet();
    if (thread == 0) {
        while (tspan_ffi_queue_drain(queue, &token, 1)) {
            drained++;
        }
        CHECK(drained == (int64_t)(THREADS - 1) * ROUNDS);
        tspan_ffi_queue_close(queue);
    }
}

static void (*chosen)(int thread);

static void *start(void *thread) {
    chosen((int)(intptr_t)thread);
    return NULL;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(int thread);
    } races[] = {{"handover", race_handover},         {"release", race_release},
                 {"streams", race_streams},           {"copies", race_copies},
                 {"bridges", race_bridges},           {"channels", race_channels},
                 {"non_blocking", race_non_blocking}, {"ffi", race_ffi}};
    for (size_t i = 0; argc == 2 && i < sizeof races / sizeof *races; i++) {
        chosen = strcmp(races[i].name, argv[1]) == 0 ? races[i].run : chosen;
    }
    CHECK(chosen != NULL);
    pthread_barrier_init(&barrier, NULL, THREADS);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, start, (void *)i) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    CHECK(fake_cuda_count("misuses") == 0);
    return 0;
}
