#include "sweep.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inject.h"

enum { COLUMNS = 64, MOST_ROWS = 1 << 17, PATIENCE_SECONDS = 60 };

/* Shared with the child. */
static struct outcome {
    bool fired;
    int64_t held[RESOURCE_KINDS];
    char finding[1200];
} * outcome;

static int loans;

static void give_up(const char *finding, const char *detail) {
    snprintf(outcome->finding, sizeof outcome->finding, "%s: %s", finding, detail);
    _exit(1);
}

void expect(bool holds, const char *what) {
    if (!holds) {
        give_up("not true", what);
    }
}

void end_loan(void *unused) {
    (void)unused;
    loans--;
}

int32_t start_loan(int32_t status) {
    loans += status == TSPAN_OK;
    return status;
}

/* Each byte is its row's number plus its column's, so the rows can overlap. */
static uint8_t *ramp(int64_t rows) {
    static uint8_t bytes[MOST_ROWS + COLUMNS];
    for (int64_t i = 0; i < rows + COLUMNS; i++) {
        bytes[i] = (uint8_t)(i % 251);
    }
    return bytes;
}

int32_t make_sample(const scene *made, int64_t rows, uint32_t flags, tspan_tensor **sample,
                    tspan_error *error) {
    tspan_tensor *source;
    TRY(tspan_tensor_from_buffer(BUFFER(.data = ramp(rows), .ndim = 2, .shape = AXES(rows, COLUMNS),
                                        .strides = AXES(1, 1), .dtype = TSPAN_UINT8),
                                 NULL, &source, error));
    const int32_t status = tspan_tensor_copy(
        source,
        REQUEST(.flags = flags, .device_type = made->device_type, .stream = made->streams[0]),
        sample, error);
    tspan_tensor_release(source);
    return status;
}

int32_t check_sample(tspan_tensor *sample, tspan_error *error) {
    tspan_tensor *copy;
    TRY(tspan_tensor_copy(sample, REQUEST(.device_type = TSPAN_CPU), &copy, error));
    const tspan_info *info = INFO(copy);
    const uint8_t *expected = ramp(info->shape[0]);
    EXPECT(info->ndim == 2 && info->shape[1] == COLUMNS);
    for (int64_t row = 0; row < info->shape[0]; row++) {
        EXPECT(memcmp((uint8_t *)info->data + row * COLUMNS, expected + row, COLUMNS) == 0);
    }
    tspan_tensor_release(copy);
    return TSPAN_OK;
}

static void clear(scene *made) {
    for (size_t i = 0; i < sizeof made->tensors / sizeof(void *); i++) {
        tspan_tensor_release(made->tensors[i]);
    }
    tspan_message_release(made->message);
    tspan_channel_close(made->channels[0]);
    tspan_channel_close(made->channels[1]);
    tspan_listener_close(made->listener);
    tspan_ffi_free(made->function);
    tspan_ffi_closure_free(made->closure);
    tspan_ffi_queue_close(made->queue);
    if (made->fd >= 0) {
        close(made->fd);
    }
    tspan_ffi_collect(1);
}

static int32_t play(scenario *run, scene made, tspan_error *error) {
    *error = (tspan_error){0};
    const int32_t status = run(&made, error);
    clear(&made);
    if (status != TSPAN_OK && (error->status != status || !error->message[0])) {
        give_up("an error with no message", tspan_status_name(status));
    }
    return status;
}

/* A failure may leave more in the library's pools than success does, and that is no leak. So before
 * anything is counted they are filled to a level that no scenario reaches. */
static int32_t fill_pools(scene *made, tspan_error *error) {
    enum { EACH = sizeof made->tensors / sizeof(void *) / 2 };
    static char bytes[1 << 20];
    for (int i = 0; i < EACH; i++) {
        TRY(tspan_tensor_empty(AXES(1), 1, TSPAN_UINT8, REQUEST(.device_type = TSPAN_PINNED),
                               &made->tensors[i], error));
    }
    for (int32_t gpu = 0; gpu < FAKE_GPUS; gpu++) {
        const tspan_stream stream = made->streams[1 + gpu];
        fake_cuda_fill(gpu, (void *)stream, INFO(made->tensors[0])->data, 0, 1);
        for (int i = 0; i < 16; i++) {
            tspan_tensor *parked;
            TRY(tspan_tensor_from_buffer(BUFFER(.data = bytes, .dtype = TSPAN_UINT8,
                                                .device_type = TSPAN_CUDA, .device_id = gpu),
                                         OWNER(.stream = stream), &parked, error));
            tspan_tensor_release(parked);
        }
    }
    TRY(tspan_tensor_from_buffer(
        BUFFER(.data = bytes, .ndim = 1, .shape = AXES(sizeof bytes), .dtype = TSPAN_UINT8), NULL,
        &made->tensors[EACH], error));
    return tspan_tensor_copy(made->tensors[EACH], REQUEST(.device_type = TSPAN_CUDA),
                             &made->tensors[EACH + 1], error);
}

static void run_child(scenario *run, int32_t device_type, enum fault kind, int64_t nth) {
    alarm(PATIENCE_SECONDS);
    scene blank = {.fd = -1, .device_type = device_type};
    for (int i = 0; i < 3; i++) {
        blank.streams[i] = stream_of(fake_cuda_stream_create(i / 2));
    }
    tspan_error error;
    tspan_option_set(TSPAN_OPTION_THREADS, 2, NULL);
    fault_arm(kind, nth);
    const int32_t status = play(run, blank, &error);
    outcome->fired = fault_disarm(kind) && nth > 0;
    if (status != TSPAN_OK && !outcome->fired) {
        give_up("it fails by itself", error.message);
    }
    if (play(run, blank, &error) != TSPAN_OK) {
        give_up("it does not recover", error.message);
    }
    EXPECT(play(fill_pools, blank, &error) == TSPAN_OK);
    EXPECT(tspan_collect(1) == 0);
    EXPECT(loans == 0);
    EXPECT(fake_cuda_count("misuses") == 0);
    count_resources(outcome->held);
    _exit(0);
}

static bool survives(scenario *run, int32_t device_type, enum fault kind, int64_t nth) {
    *outcome = (struct outcome){.finding = "it crashes or hangs"};
    const pid_t child = fork();
    if (child == 0) {
        run_child(run, device_type, kind, nth);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool holds_no_more(const struct outcome *usual) {
    for (int i = 0; i < RESOURCE_KINDS; i++) {
        if (outcome->held[i] > usual->held[i]) {
            snprintf(outcome->finding, sizeof outcome->finding, "it leaks %d %s",
                     (int)(outcome->held[i] - usual->held[i]), resource_names[i]);
            return false;
        }
    }
    return true;
}

const char *sweep(scenario *run, int32_t device_type) {
    static const char *const kinds[] = {"allocation", "system call", "driver call"};
    static char finding[1300];
    outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!survives(run, device_type, FAULT_ALLOCATION, 0)) {
        return outcome->finding;
    }
    const struct outcome usual = *outcome;
    int faults = 0;
    for (enum fault kind = 0; kind < FAULT_KINDS; kind++) {
        int nth = 0;
        do {
            if (!survives(run, device_type, kind, ++nth) || !holds_no_more(&usual)) {
                snprintf(finding, sizeof finding, "when %s %d fails, %s", kinds[kind], nth,
                         outcome->finding);
                return finding;
            }
            faults += outcome->fired;
        } while (outcome->fired);
    }
    return faults ? NULL : "nothing in it can fail";
}
