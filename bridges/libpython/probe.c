#include "probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/failure.h"

#define PROBE_SECONDS 60
#define QUOTED_BYTES 600
#define WAY_OUT "name an environment's python in the call or in TENSORSPAN_PYTHON"

static const char probe_source[] = {
#include "probe_source.inc"
};
static const char marker[] = "tensorspan-probe";

/* Returns 0 or an errno. */
static int child_spawn(const char *python, int output, pid_t *child) {
    char *const arguments[] = {(char *)python, "-c", (char *)probe_source, NULL};
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code != 0) {
        return code;
    }
    code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (code == 0) {
        code = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    }
    if (code == 0) {
        code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    if (code == 0) {
        code = posix_spawnp(child, python, &actions, NULL, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

/* True once every field has arrived. Start-up scripts may have printed anything before them. */
static bool answer_parse(probe_answer *answer) {
    const char *end = answer->output + answer->length;
    const char *next = memmem(answer->output, answer->length, marker, sizeof marker);
    if (next == NULL) {
        return false;
    }
    next += sizeof marker;
    const char **fields[] = {&answer->executable, &answer->code_points, &answer->libpython,
                             &answer->libstdcxx, &answer->torch_support};
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        const char *terminator = memchr(next, '\0', (size_t)(end - next));
        if (terminator == NULL) {
            return false;
        }
        *fields[i] = next;
        next = terminator + 1;
    }
    return true;
}

static time_t seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

typedef enum outcome { ANSWERED, ENDED, TIMED_OUT } outcome;

static outcome answer_read(int input, probe_answer *answer) {
    const size_t capacity = sizeof answer->output - 1;
    const time_t deadline = seconds_now() + PROBE_SECONDS;
    answer->length = 0;
    while (seconds_now() < deadline) {
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, 1000) <= 0) {
            continue;
        }
        if (answer->length == capacity) {
            answer->length /= 2;
            memmove(answer->output, answer->output + capacity - answer->length, answer->length);
        }
        const ssize_t got = read(input, answer->output + answer->length, capacity - answer->length);
        if (got == 0 || (got < 0 && errno != EINTR)) {
            return ENDED;
        }
        answer->length += got > 0 ? (size_t)got : 0;
        if (answer_parse(answer)) {
            return ANSWERED;
        }
    }
    return TIMED_OUT;
}

/* The end of what the child printed, where the reason is, as one line of ASCII. */
static const char *answer_quote(probe_answer *answer) {
    char *text = answer->output;
    size_t end = 0;
    for (size_t i = 0; i < answer->length; i++) {
        const unsigned char byte = (unsigned char)text[i];
        if (byte > ' ') {
            text[end++] = (char)(byte < 0x7F ? byte : '?');
        } else if (end > 0 && text[end - 1] != ' ') {
            text[end++] = ' ';
        }
    }
    end -= end > 0 && text[end - 1] == ' ';
    text[end] = '\0';
    return end == 0 ? "it gave no answer" : text + (end > QUOTED_BYTES ? end - QUOTED_BYTES : 0);
}

/* The status is of no use: a host that ignores SIGCHLD, or reaps every child, has taken it. */
static void child_reap(pid_t child, bool stop) {
    if (stop && waitpid(child, NULL, WNOHANG) == 0) {
        kill(child, SIGKILL);
    }
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
}

int32_t probe_run(const char *python, probe_answer *answer, tspan_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        const int code = errno;
        support_error_set(error, TSPAN_SYSTEM, code, "cannot make a pipe: %s", strerror(code));
        return TSPAN_SYSTEM;
    }
    pid_t child = 0;
    const int code = child_spawn(python, ends[1], &child);
    close(ends[1]);
    if (code != 0) {
        close(ends[0]);
        support_error_set(error, TSPAN_FRAMEWORK, code, "cannot run %s: %s; " WAY_OUT, python,
                          strerror(code));
        return TSPAN_FRAMEWORK;
    }
    const outcome result = answer_read(ends[0], answer);
    close(ends[0]);
    child_reap(child, result != ANSWERED);

    if (result == TIMED_OUT) {
        return support_fail(error, TSPAN_FRAMEWORK, "%s did not answer in %d seconds; " WAY_OUT,
                            python, PROBE_SECONDS);
    }
    if (result == ENDED) {
        return support_fail(error, TSPAN_FRAMEWORK, "cannot embed %s: %s; " WAY_OUT, python,
                            answer_quote(answer));
    }
    return TSPAN_OK;
}
