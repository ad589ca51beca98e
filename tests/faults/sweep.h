/* Runs a scenario once for every call in it that can fail, with that call failing.
 *
 * Each run is a new process, so one-time set-up is swept too. It must end in success with the right
 * values, or in an error with a message. After that the scenario must succeed, and the library must
 * hold no more than if nothing had ever failed.
 */
#ifndef FAULTS_SWEEP_H
#define FAULTS_SWEEP_H

#include <stdbool.h>

#include "support/support.h"
#include "tensorspan_ffi.h"
#include "tensorspan_share.h"

/* What a scenario has made. The sweep releases it all, so a scenario may return at any point. */
typedef struct scene {
    tspan_tensor *tensors[12];
    tspan_channel *channels[2];
    tspan_listener *listener;
    tspan_message *message;
    tspan_ffi_function *function;
    tspan_ffi_closure *closure;
    tspan_ffi_queue *queue;
    int32_t fd;
    int32_t device_type;     /* the sweep's argument */
    tspan_stream streams[3]; /* two on GPU 0, one on GPU 1 */
} scene;

typedef int32_t scenario(scene *made, tspan_error *error);

/* The first thing that went wrong, or NULL. */
const char *sweep(scenario *run, int32_t device_type);

#define ASSERT_SURVIVES(run, device_type)                                                          \
    do {                                                                                           \
        const char *finding = sweep(run, device_type);                                             \
        cr_assert_null(finding, "on device type %d: %s", device_type, finding);                    \
    } while (0)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int32_t status_ = (call);                                                            \
        if (status_ != TSPAN_OK) {                                                                 \
            return status_;                                                                        \
        }                                                                                          \
    } while (0)

/* A result that is wrong, as opposed to an error. */
void expect(bool holds, const char *what);
#define EXPECT(condition) expect(condition, #condition)

/* For a call that takes `end_loan` as a release function: it must run once if the call succeeds,
 * and never otherwise. */
void end_loan(void *unused);
int32_t start_loan(int32_t status);

/* A rows x 64 uint8 tensor with known values, on GPU 0's first stream where it has one. */
int32_t make_sample(const scene *made, int64_t rows, uint32_t flags, tspan_tensor **sample,
                    tspan_error *error);
int32_t check_sample(tspan_tensor *sample, tspan_error *error);

#endif
