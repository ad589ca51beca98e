/* Streams whose work runs only when something waits for it. */
#include "streams.h"

#include <stdlib.h>
#include <string.h>

struct fake_work {
    fake_work *next;
    fake_point after;
    void (*run)(void *argument);
    max_align_t argument[];
};

static CUstream streams;
static _Thread_local CUstream per_thread[FAKE_GPUS];

CUstream fake_streams(void) {
    return streams;
}

static CUstream create(CUcontext context, bool is_blocking) {
    CUstream stream = calloc(1, sizeof *stream);
    *stream = (struct CUstream_st){.context = context, .is_blocking = is_blocking, .next = streams};
    return streams = stream;
}

static CUstream resolve(CUcontext context, CUstream handle) {
    if (handle == NULL || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        if (!context) {
            fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "a default stream, with no current context");
            return NULL;
        }
        const bool is_legacy = handle != CU_STREAM_PER_THREAD;
        CUstream *slot = is_legacy ? &context->legacy : &per_thread[context->gpu];
        return *slot && !(*slot)->is_destroyed ? *slot : (*slot = create(context, !is_legacy));
    }
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream == handle && !stream->is_destroyed) {
            return stream;
        }
    }
    fake_misuse(CUDA_ERROR_INVALID_HANDLE, "a stream that does not exist");
    return NULL;
}

CUstream fake_stream(CUstream handle) {
    if ((uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD && fake_current() &&
        fake_current()->is_destroyed) {
        fake_misuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the default stream of a destroyed context");
        return NULL;
    }
    return resolve(fake_current(), handle);
}

CUcontext fake_stream_context(CUstream stream) {
    return stream->context;
}

static void append(CUstream stream, fake_point after, void (*run)(void *), const void *argument,
                   size_t size) {
    fake_work *work = malloc(sizeof *work + size);
    *work = (fake_work){.after = after, .run = run};
    if (size) {
        memcpy(work->argument, argument, size);
    }
    *(stream->last ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
}

/* The legacy stream and the blocking streams of its context take turns. */
static void join_implicitly(CUstream stream) {
    CUstream legacy = stream->context->legacy;
    if (stream != legacy && !stream->is_blocking) {
        return;
    }
    for (CUstream other = streams; other; other = other->next) {
        const bool is_ordered = stream == legacy
                                    ? other->is_blocking && other->context == stream->context
                                    : other == legacy;
        if (is_ordered && other->done < other->queued) {
            append(stream, (fake_point){other, other->queued}, NULL, NULL, 0);
        }
    }
}

fake_point fake_point_now(CUstream stream) {
    join_implicitly(stream);
    return (fake_point){stream, stream->queued};
}

void fake_enqueue(CUstream stream, void (*run)(void *argument), const void *argument, size_t size) {
    if (fake_stream_is_capturing(stream)) {
        fake_capture_node(stream, run, argument, size);
    } else {
        join_implicitly(stream);
        append(stream, (fake_point){0}, run, argument, size);
    }
}

void fake_enqueue_wait(CUstream stream, fake_point point) {
    if (point.stream && point.stream->done < point.position) {
        append(stream, point, NULL, NULL, 0);
    }
}

void fake_point_reach(fake_point point) {
    CUstream stream = point.stream;
    while (stream && stream->done < point.position) {
        fake_work *work = stream->first;
        if (!work) {
            abort(); /* a point past the end of its stream */
        }
        stream->first = work->next;
        stream->last = stream->first ? stream->last : NULL;
        fake_point_reach(work->after);
        stream->done++;
        if (work->run) {
            work->run(work->argument);
        }
        free(work);
    }
}

void fake_drain(CUstream stream) {
    fake_point_reach(fake_point_now(stream));
}

/* Waits whose point has passed take no time, so they must not make a stream look busy. */
bool fake_point_is_passed(fake_point point) {
    CUstream stream = point.stream;
    while (stream && stream->done < point.position) {
        if (stream->first->run || !fake_point_is_passed(stream->first->after)) {
            return false;
        }
        fake_point_reach((fake_point){stream, stream->done + 1});
    }
    return true;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    FAKE_CALL();
    if (!fake_current()) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "a new stream, with no current context");
    }
    *stream = create(fake_current(), !(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
    FAKE_CALL();
    fake_cuda_stream_destroy(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *context = stream->is_green ? NULL : stream->context;
    return stream->is_green ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

/* A green context is modelled as its GPU's primary one, under another type. */
CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *context, CUgreenCtx *green) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *context = stream->context;
    *green = stream->is_green ? (CUgreenCtx)stream->context : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green) {
    FAKE_CALL();
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

typedef struct host_call {
    CUhostFn function;
    void *argument;
} host_call;

static void run_host_call(void *argument) {
    const host_call *call = argument;
    fake_run_host_function(call->function, call->argument);
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    fake_enqueue(stream, run_host_call, &(host_call){function, argument}, sizeof(host_call));
    return CUDA_SUCCESS;
}

void fake_device_wait(void) {
    bool is_busy = false;
    for (CUstream stream = streams; stream; stream = stream->next) {
        is_busy |= !fake_point_is_passed((fake_point){stream, stream->queued});
    }
    fake_tally("device waits", is_busy);
}

void fake_streams_reset(CUcontext context) {
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context) {
            fake_point_reach((fake_point){stream, stream->queued});
            stream->is_destroyed = true;
        }
    }
}

static CUresult check_host_access(CUstream stream) {
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return fake_stream_is_capturing(stream) ? fake_break_capture(stream) : fake_unsafe_in_capture();
}

CUresult cuStreamQuery(CUstream handle) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    const CUresult result = check_host_access(stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    return fake_point_is_passed(fake_point_now(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream handle) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    const CUresult result = check_host_access(stream);
    if (result == CUDA_SUCCESS) {
        fake_tally("host waits", 1);
        fake_drain(stream);
        fake_pools_synchronize();
    }
    return result;
}

CUresult cuCtxSynchronize(void) {
    FAKE_CALL();
    const CUresult result = fake_current() ? fake_unsafe_in_capture() : CUDA_ERROR_INVALID_CONTEXT;
    if (result != CUDA_SUCCESS) {
        return result;
    }
    fake_tally("host waits", 1);
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == fake_current()) {
            fake_drain(stream);
        }
    }
    fake_pools_synchronize();
    return CUDA_SUCCESS;
}

void *fake_cuda_stream_create(int32_t gpu) {
    FAKE_LOCK();
    return create(fake_primary(gpu), false);
}

void *fake_cuda_green_stream_create(int32_t gpu) {
    FAKE_LOCK();
    CUstream stream = create(fake_primary(gpu), false);
    stream->is_green = true;
    return stream;
}

void fake_cuda_stream_destroy(void *handle) {
    FAKE_LOCK();
    CUstream stream = resolve(NULL, handle);
    if (stream) {
        stream->is_destroyed = true;
    }
}

typedef struct transfer {
    void *to;
    const void *from;
    int byte;
    size_t bytes;
} transfer;

static void run_transfer(void *argument) {
    const transfer *job = argument;
    if (job->from) {
        memmove(job->to, job->from, job->bytes);
    } else {
        memset(job->to, job->byte, job->bytes);
    }
}

static void launch(int32_t gpu, void *handle, transfer job) {
    FAKE_LOCK();
    CUstream stream = resolve(fake_primary(gpu), handle);
    if (stream) {
        fake_enqueue(stream, run_transfer, &job, sizeof job);
    }
}

void fake_cuda_fill(int32_t gpu, void *stream, void *address, int32_t byte, int64_t bytes) {
    launch(gpu, stream, (transfer){address, NULL, byte, (size_t)bytes});
}

void fake_cuda_copy(int32_t gpu, void *stream, void *to, const void *from, int64_t bytes) {
    launch(gpu, stream, (transfer){to, from, 0, (size_t)bytes});
}

void fake_cuda_finish(int32_t gpu, void *handle) {
    FAKE_LOCK();
    CUstream stream = resolve(fake_primary(gpu), handle);
    if (stream) {
        fake_drain(stream);
        fake_pools_synchronize();
    }
}
