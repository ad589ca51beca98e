/* Graph capture, one at a time, and the graphs that come of it. A graph replays its nodes in the
 * order in which they were captured, which is one of the orders that its dependencies allow. */
#include <stdlib.h>
#include <string.h>

#include "streams.h"

enum { MOST_GRAPHS = 256, MOST_USER_OBJECTS = 256 };

typedef struct node {
    struct node *next;
    void (*run)(void *argument);
    size_t size;
    max_align_t argument[];
} node;

struct CUuserObject_st {
    void *pointer;
    CUhostFn destroy;
    unsigned references;
};

struct CUgraph_st {
    node *nodes;
    uint64_t all_nodes; /* a bit for each, modulo 64 */
    int node_count;
    int unfreed_allocations;
    int launches;
    int object_count;
    CUuserObject objects[MOST_USER_OBJECTS];
};

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static struct CUgraph_st graphs[MOST_GRAPHS];
static CUgraph newest; /* being captured, or captured last */

bool fake_stream_is_capturing(CUstream stream) {
    return stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult fake_break_capture(CUstream stream) {
    if (fake_stream_is_capturing(stream)) {
        stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    }
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult fake_unsafe_in_capture(void) {
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = fake_streams(); stream; stream = stream->next) {
        if (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED && fake_stream_is_capturing(stream)) {
            result = fake_break_capture(stream);
        }
    }
    return result;
}

void fake_capture_node(CUstream stream, void (*run)(void *argument), const void *argument,
                       size_t size) {
    node **link = &newest->nodes;
    while (*link) {
        link = &(*link)->next;
    }
    *link = malloc(sizeof **link + size);
    **link = (node){.run = run, .size = size};
    memcpy((*link)->argument, argument, size);
    const uint64_t bit = UINT64_C(1) << newest->node_count++ % 64;
    newest->all_nodes |= bit;
    stream->depends_on |= bit;
}

void fake_capture_allocation(int change) {
    newest->unfreed_allocations += change;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    FAKE_CALL();
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *status = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **dependencies, size_t *count) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream || dependencies || count) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "capture information that it does not model");
    }
    *status = stream->capture;
    if (id && fake_stream_is_capturing(stream)) {
        *id = (cuuint64_t)(newest - graphs) + 1;
    }
    if (graph && fake_stream_is_capturing(stream)) {
        *graph = newest;
    }
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *pointer, CUhostFn destroy,
                            unsigned references, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    *object = malloc(sizeof **object);
    **object = (struct CUuserObject_st){pointer, destroy, references};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    FAKE_CALL();
    if ((object->references -= count) == 0) {
        fake_run_host_function(object->destroy, object->pointer);
        free(object);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    FAKE_CALL();
    if (count != 1 || flags || graph->object_count == MOST_USER_OBJECTS) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a user object that it does not model");
    }
    object->references++;
    graph->objects[graph->object_count++] = object;
    return CUDA_SUCCESS;
}

void *fake_cuda_capture_begin(void *stream) {
    FAKE_LOCK();
    newest = newest ? newest + 1 : graphs;
    if (newest == graphs + MOST_GRAPHS) {
        abort();
    }
    ((CUstream)stream)->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return newest;
}

int32_t fake_cuda_capture_end(void *handle) {
    FAKE_LOCK();
    CUstream stream = handle;
    bool is_valid = fake_stream_is_capturing(stream) && stream->depends_on == newest->all_nodes;
    for (CUstream each = fake_streams(); each; each = each->next) {
        is_valid &= each->capture != CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        each->capture = CU_STREAM_CAPTURE_STATUS_NONE;
        each->depends_on = 0;
    }
    return is_valid;
}

int32_t fake_cuda_graph_launch(void *handle, void *stream) {
    FAKE_LOCK();
    CUgraph graph = handle;
    if (graph->launches++ > 0 && graph->unfreed_allocations > 0) {
        return 0;
    }
    for (const node *each = graph->nodes; each; each = each->next) {
        fake_enqueue(stream, each->run, each->argument, each->size);
    }
    return 1;
}

void fake_cuda_graph_destroy(void *handle) {
    FAKE_LOCK();
    CUgraph graph = handle;
    while (graph->object_count > 0) {
        cuUserObjectRelease(graph->objects[--graph->object_count], 1);
    }
    for (node *next; graph->nodes; graph->nodes = next) {
        next = graph->nodes->next;
        free(graph->nodes);
    }
}
