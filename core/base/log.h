/* Tracing to stderr, for the topics that TENSORSPAN_LOG names. */
#ifndef TSI_BASE_LOG_H
#define TSI_BASE_LOG_H

#include "base/error.h"

enum tsi_topic { TSI_LOG_BRIDGE = 1, TSI_LOG_COPY = 2, TSI_LOG_WAIT = 4, TSI_LOG_SHARE = 8 };

extern unsigned tsi_log_topics; /* set once, when the library loads */

__attribute__((cold, format(printf, 2, 3))) void tsi_log_write(enum tsi_topic topic,
                                                               const char *format, ...);

#define TSI_LOG(topic, ...)                                                                        \
    do {                                                                                           \
        if (TSI_UNLIKELY(tsi_log_topics & (topic))) {                                              \
            tsi_log_write((topic), __VA_ARGS__);                                                   \
        }                                                                                          \
    } while (0)

#endif
