/* The header that glibc has from 2.25 on. */
#ifndef TSI_OLD_GLIBC_SYS_RANDOM_H
#define TSI_OLD_GLIBC_SYS_RANDOM_H

#include <sys/syscall.h>
#include <unistd.h>

#define GRND_NONBLOCK 0x1

static inline ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    return syscall(__NR_getrandom, buffer, size, flags);
}

#endif
