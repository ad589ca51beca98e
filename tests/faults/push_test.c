/* A push and a pull under every fault. They run on two threads, so a fault may hit either. */
#include <pthread.h>
#include <sys/socket.h>

#include "sweep.h"
#include "tensorspan_push.h"

#define PATIENCE INT64_C(10000000000)

enum { COUNT = 2, ROWS = 100, BUFFER_BYTES = 4096 };

/* The test's own calls, which must not fail. */
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __real_shutdown(int, int);

static const char *const names[COUNT] = {"weight", "tied"};

typedef struct side {
    scene *made;
    bool pushes;
    bool in_steps;
    int32_t status;
    tspan_error error;
} side;

static int32_t run_in_steps(side *one, tspan_channel *channel, tspan_tensor *const *tensors) {
    tspan_error *error = &one->error;
    tspan_update *update;
    TRY(one->pushes
            ? tspan_push_begin(names, COUNT, tensors, COUNT, BUFFER_BYTES, PATIENCE, &update, error)
            : tspan_pull_begin(names, COUNT, tensors, COUNT, PATIENCE, &update, error));
    int32_t status = TSPAN_OK;
    for (int32_t done = 0; status == TSPAN_OK && !done;) {
        status = tspan_update_step(update, channel, &done, error);
    }
    tspan_update_release(update);
    return status;
}

static void *run_side(void *argument) {
    side *one = argument;
    tspan_channel *channel = one->made->channels[one->pushes];
    tspan_tensor *const *tensors = one->made->tensors + (one->pushes ? 0 : COUNT);
    if (one->in_steps) {
        one->status = run_in_steps(one, channel, tensors);
    } else if (one->pushes) {
        one->status = tspan_channel_push(channel, names, COUNT, tensors, COUNT, BUFFER_BYTES,
                                         PATIENCE, &one->error);
    } else {
        one->status =
            tspan_channel_pull(channel, names, COUNT, tensors, COUNT, PATIENCE, &one->error);
    }
    if (one->status != TSPAN_OK) {
        __real_shutdown(tspan_channel_fd(channel), SHUT_RDWR); /* the peer may not have begun */
    }
    return NULL;
}

static int32_t push_and_pull(scene *made, tspan_error *error) {
    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(make_sample(made, ROWS, 0, &made->tensors[0], error));
    made->tensors[1] = tspan_tensor_retain(made->tensors[0]);
    for (int i = COUNT; i < 2 * COUNT; i++) {
        TRY(tspan_tensor_empty(INFO(made->tensors[0])->shape, 2, TSPAN_UINT8,
                               REQUEST(.device_type = made->device_type), &made->tensors[i],
                               error));
    }
    const bool on_cpu = made->device_type == TSPAN_CPU;
    side pusher = {.made = made, .pushes = true, .in_steps = on_cpu};
    side puller = {.made = made, .in_steps = !on_cpu};
    pthread_t thread;
    EXPECT(__real_pthread_create(&thread, NULL, run_side, &pusher) == 0);
    run_side(&puller);
    pthread_join(thread, NULL);
    if (pusher.status != TSPAN_OK || puller.status != TSPAN_OK) {
        *error = pusher.status != TSPAN_OK ? pusher.error : puller.error;
        return error->status;
    }
    TRY(check_sample(made->tensors[COUNT], error));
    return check_sample(made->tensors[COUNT + 1], error);
}

Test(faults, pushes) {
    ASSERT_SURVIVES(push_and_pull, TSPAN_CPU);
    ASSERT_SURVIVES(push_and_pull, TSPAN_CUDA);
}
