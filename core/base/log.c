#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const topic_names[] = {"bridge", "copy", "wait", "share"};

unsigned tsi_log_topics;

__attribute__((constructor)) static void read_topics(void) {
    const char *wanted = secure_getenv("TENSORSPAN_LOG");
    if (!wanted) {
        return;
    }
    const int all = strcmp(wanted, "1") == 0 || strcmp(wanted, "all") == 0;
    for (unsigned i = 0; i < sizeof topic_names / sizeof *topic_names; i++) {
        if (all || strstr(wanted, topic_names[i])) {
            tsi_log_topics |= 1U << i;
        }
    }
}

void tsi_log_write(enum tsi_topic topic, const char *format, ...) {
    const int saved_errno = errno;
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tensorspan[%d] %s: %s\n", (int)getpid(), topic_names[__builtin_ctz(topic)],
            text);
    errno = saved_errno;
}
