/* The bridge's objects that are not OrtValues: models, and the outputs of a run.
 *
 * A host passes all three as `void *`. Handles are therefore listed while they live, so that one
 * can be told from an OrtValue, and a wrong or released one is an error instead of a crash.
 */
#ifndef ONNXRUNTIME_HANDLE_H
#define ONNXRUNTIME_HANDLE_H

#include <stdatomic.h>
#include <stdbool.h>

/* The first member of its object. `destroy` also says which type that is. */
typedef struct handle {
    void (*destroy)(struct handle *);
    atomic_int references;
} handle;

/* Lists a handle, with one reference. False if out of memory. */
bool handle_open(handle *self, void (*destroy)(handle *));

bool handle_is_open(const void *object);

/* A new reference, which outlasts handle_close; NULL unless `object` is open and of this type. */
handle *handle_borrow(void *object, void (*destroy)(handle *));
void handle_return(handle *self);

/* Unlists a handle and drops its first reference. False if `object` is not open. */
bool handle_close(void *object);

#endif
