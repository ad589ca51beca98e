/* Forked peers for the Criterion suites. */
#ifndef TESTS_SHARE_PEERS_H
#define TESTS_SHARE_PEERS_H

#include <dirent.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"
#include "tensorspan_share.h"

#define PATIENCE INT64_C(60000000000) /* only a failing test waits this long */

/* An assertion that is safe in a child, which must not talk to Criterion. It may pass &error. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        tspan_error error = {0};                                                                   \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s %s\n", __FILE__, __LINE__, #condition, error.message);      \
            __builtin_trap();                                                                      \
        }                                                                                          \
    } while (0)

#define REQUIRE_OK(call) REQUIRE((call) == TSPAN_OK)

#define OPTIONS(...) (&(tspan_channel_options){.size = sizeof(tspan_channel_options), __VA_ARGS__})

typedef struct peer {
    pid_t pid;
    tspan_channel *channel;
} peer;

static inline peer peer_start(void (*run)(tspan_channel *channel),
                              const tspan_channel_options *options) {
    tspan_channel *near, *far;
    REQUIRE_OK(tspan_channel_pair(options, &near, &far, &error));
    const pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        tspan_channel_close(near);
        run(far);
        _exit(fake_cuda_count("misuses") != 0);
    }
    tspan_channel_close(far);
    return (peer){pid, near};
}

/* Its exit status, or minus the signal that ended it. The channel stays open. */
static inline int peer_wait(peer child) {
    int status;
    REQUIRE(waitpid(child.pid, &status, 0) == child.pid);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static inline int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    int count = 0;
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

static inline int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        count += strstr(line, "memfd:tensorspan") != NULL;
    }
    fclose(maps);
    return count;
}

static inline void send_one(tspan_channel *channel, tspan_tensor *tensor, int32_t copy) {
    REQUIRE_OK(
        tspan_channel_send(channel, &tensor, tensor != NULL, NULL, 0, copy, PATIENCE, &error));
}

/* The next message's first tensor, or NULL if it has none. */
static inline tspan_tensor *receive_one(tspan_channel *channel, const tspan_request *request) {
    tspan_message *message;
    tspan_tensor *tensor = NULL;
    REQUIRE_OK(tspan_channel_recv(channel, request, PATIENCE, &message, &error));
    if (tspan_message_count(message) > 0) {
        REQUIRE_OK(tspan_message_tensor(message, 0, &tensor, &error));
    }
    tspan_message_release(message);
    return tensor;
}

#endif
