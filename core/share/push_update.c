/* What both sides of an update do: run stages against the clock, wait for the peer, and give up. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "share/channel.h"
#include "share/push.h"

#define STEP_TIME (100 * TSI_MILLISECOND)
#define LEAST_TIMEOUT_ONCE_BEGUN TSI_SECOND

/* A futex does not hear of the peer's death, so a wait looks at the socket this often. */
#define SLEEP_TIME (10 * TSI_MILLISECOND)

/* A GPU finishes a round in about the time that it takes to wake a process, so with GPU buffers a
 * wait polls for this long before it sleeps. */
#define GPU_SPIN_TIME TSI_MILLISECOND

static tsi_side_state *own_state(const tspan_update *update) {
    return update->pushes ? &update->control->pusher : &update->control->puller;
}

static tsi_side_state *peer_state(const tspan_update *update) {
    return update->pushes ? &update->control->puller : &update->control->pusher;
}

static const char *peer_name(const tspan_update *update) {
    return update->pushes ? "receiver" : "sender";
}

int32_t tsi_update_create(const char *const *names, int64_t name_count,
                          tspan_tensor *const *tensors, int64_t tensor_count, int64_t timeout,
                          tspan_update **update, tspan_error *error) {
    int64_t deadline;
    TSI_TRY(tsi_deadline(timeout, &deadline, error));
    tspan_update *created = calloc(1, sizeof *created);
    if (!created) {
        return tsi_fail_memory(error, "an update");
    }
    created->timeout = timeout;
    created->deadline = deadline;
    const int32_t status =
        tsi_list_make(&created->list, names, name_count, tensors, tensor_count, error);
    if (status != TSPAN_OK) {
        tspan_update_release(created);
        return status;
    }
    *update = created;
    return TSPAN_OK;
}

void tsi_update_drop_buffers(tspan_update *update) {
    while (update->buffer_count > 0) {
        tspan_tensor_release(update->buffers[--update->buffer_count]);
    }
}

void tsi_update_drop_control(tspan_update *update) {
    tspan_tensor_release(update->control_tensor);
    update->control_tensor = NULL;
    update->control = NULL;
}

/* ---- Talking to the peer ------------------------------------------------------------------- */

void tsi_update_report(tspan_update *update, uint32_t progress) {
    own_state(update)->progress = progress;
    syscall(SYS_futex, &own_state(update)->progress, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* A mismatch is the fault of neither side, so both report it alike. */
static int32_t fail_as_peer_did(const tspan_update *update, uint32_t progress, tspan_error *error) {
    const tsi_side_state *peer = peer_state(update);
    char message[800] = "";
    memcpy(message, peer->message, sizeof message - 1);
    if (update->pushes && progress == TSI_GAVE_UP && peer->status == TSPAN_INVALID) {
        return tsi_fail(error, TSPAN_INVALID, "%s", message);
    }
    return tsi_fail(error, TSPAN_CLOSED, "the %s gave up: %s", peer_name(update), message);
}

/* Sleeps until the peer's progress is no longer `seen`, or for a short time. */
static int32_t sleep_on(const tspan_update *update, uint32_t seen, int64_t until,
                        tspan_error *error) {
    const struct timespec span = {0, tsi_time_left(tsi_sooner(until, SLEEP_TIME))};
    if (syscall(SYS_futex, &peer_state(update)->progress, FUTEX_WAIT, seen, &span, NULL, 0) != 0 &&
        errno == EINTR) {
        return tsi_fail(error, TSPAN_INTERRUPTED, "interrupted by a signal");
    }
    return TSPAN_OK;
}

int32_t tsi_update_await(tspan_update *update, tspan_channel *channel, uint32_t progress,
                         int64_t until, tspan_error *error) {
    const bool spins =
        update->buffer_count > 0 && update->buffers[0]->info.device_type == TSPAN_CUDA;
    const int64_t spin_until = spins ? tsi_sooner(until, GPU_SPIN_TIME) : 0;
    /* The progress is read once more after the socket closes: the peer may have finished first. */
    for (short gone = 0;;) {
        const uint32_t seen = peer_state(update)->progress;
        if (seen & TSI_GAVE_UP) {
            return fail_as_peer_did(update, seen, error);
        }
        if (seen >= progress) {
            return TSPAN_OK;
        }
        if (gone) {
            return tsi_fail(error, TSPAN_CLOSED, "the %s has ended or closed the channel",
                            peer_name(update));
        }
        if (tsi_now() < spin_until) {
            continue;
        }
        TSI_TRY(sleep_on(update, seen, until, error));
        if (peer_state(update)->progress == seen) {
            TSI_TRY(tsi_socket_wait(tspan_channel_fd(channel), 0, 0, &gone, error));
            if (!gone && tsi_now() >= until) {
                return tsi_fail(error, TSPAN_TIMEOUT, "the peer has made no progress");
            }
        }
    }
}

/* ---- Ending -------------------------------------------------------------------------------- */

/* The buffers go first, so that a pusher which tries again at once can reuse them. */
void tsi_update_give_up(tspan_update *update, int32_t status, const char *message) {
    tsi_update_drop_buffers(update);
    if (update->control) {
        tsi_side_state *state = own_state(update);
        state->status = status;
        snprintf(state->message, sizeof state->message, "%s", message);
        tsi_update_report(update, state->progress | TSI_GAVE_UP);
    }
    tsi_update_drop_control(update);
    update->stage = NULL;
    update->failed = true;
}

static void explain_timeout(const tspan_update *update, tspan_error *cause) {
    if (update->begun) {
        tsi_error_set(cause, TSPAN_TIMEOUT, 0, "the %s made no progress within the timeout",
                      peer_name(update));
    } else {
        tsi_error_set(cause, TSPAN_TIMEOUT, 0, "the peer did not %s within the timeout",
                      update->pushes ? "pull" : "push");
    }
}

static int32_t fail(tspan_update *update, tspan_channel *channel, tspan_error *cause,
                    tspan_error *error) {
    if (cause->status == TSPAN_TIMEOUT) {
        explain_timeout(update, cause);
    }
    tsi_update_give_up(update, cause->status, cause->message);
    short gone = 0;
    if (tsi_socket_wait(tspan_channel_fd(channel), 0, 0, &gone, NULL) == TSPAN_OK && gone) {
        tsi_channel_drain(channel);
    }
    const char *outcome = !update->has_written ? "Nothing was written"
                          : update->pushes     ? "The receiver's `out` may be partly written"
                                               : "`out` is partly written: do not use it until "
                                                 "another pull has succeeded";
    tsi_error_set(error, cause->status, cause->code, "%.900s. %s", cause->message, outcome);
    return cause->status;
}

void tspan_update_release(tspan_update *update) {
    if (update) {
        if (update->stage) {
            tsi_update_give_up(update, TSPAN_INTERRUPTED, "its call was interrupted");
        }
        tsi_list_free(&update->list);
        free(update);
    }
}

int32_t tspan_update_is_partial(const tspan_update *update) {
    return update && update->has_written && (update->stage || update->failed);
}

/* ---- Running ------------------------------------------------------------------------------- */

static void restart_timeout(tspan_update *update) {
    const bool too_short =
        update->timeout != TSPAN_FOREVER && update->timeout < LEAST_TIMEOUT_ONCE_BEGUN;
    (void)tsi_deadline(too_short ? LEAST_TIMEOUT_ONCE_BEGUN : update->timeout, &update->deadline,
                       NULL);
}

static int32_t run_stages(tspan_update *update, tspan_channel *channel, tspan_error *error) {
    const int64_t pause_at = tsi_now() + STEP_TIME;
    do {
        const int64_t until = update->deadline < pause_at ? update->deadline : pause_at;
        const int32_t status = update->stage(update, channel, until, error);
        if (status == TSPAN_INTERRUPTED || (status == TSPAN_TIMEOUT && until < update->deadline)) {
            return TSPAN_OK;
        }
        TSI_TRY(status);
        if (update->begun) {
            restart_timeout(update);
        }
    } while (update->stage && tsi_now() < pause_at);
    return TSPAN_OK;
}

int32_t tspan_update_step(tspan_update *update, tspan_channel *channel, int32_t *done,
                          tspan_error *error) {
    if (!update || !channel || !done) {
        return tsi_fail_null(error, !update ? "update" : !channel ? "channel" : "done");
    }
    if (update->failed) {
        return tsi_fail(error, TSPAN_INVALID, "this update has failed; release it, and begin anew");
    }
    tspan_error cause;
    if (update->stage && run_stages(update, channel, &cause) != TSPAN_OK) {
        return fail(update, channel, &cause, error);
    }
    *done = !update->stage;
    return TSPAN_OK;
}

int32_t tsi_update_run(tspan_update *update, tspan_channel *channel, tspan_error *error) {
    int32_t status = TSPAN_OK;
    for (int32_t done = 0; status == TSPAN_OK && !done;) {
        status = tspan_update_step(update, channel, &done, error);
    }
    tspan_update_release(update);
    return status;
}
