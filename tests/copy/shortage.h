/* Makes the library's calls to malloc and pthread_create fail. The linker sends them here. */
#ifndef TESTS_COPY_SHORTAGE_H
#define TESTS_COPY_SHORTAGE_H

#include <stdint.h>

/* From now on only so many calls succeed. */
void shortage_grant_blocks(int64_t count);
void shortage_grant_threads(int64_t count);

/* Returns how many calls were refused. */
int64_t shortage_end(void);

/* Since the process began. */
int64_t shortage_threads_started(void);

#endif
