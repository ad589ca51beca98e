/* What glibc declares from 2.27 on. With an older one, the build includes this in the core's files.
 * The kernel must still be recent enough to have these calls. */
#ifndef TSI_OLD_GLIBC_H
#define TSI_OLD_GLIBC_H

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EM_CUDA 190

#define MFD_CLOEXEC 0x1U
#define MFD_ALLOW_SEALING 0x2U

#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 0x1
#define F_SEAL_SHRINK 0x2
#define F_SEAL_GROW 0x4
#define F_SEAL_WRITE 0x8

static inline int memfd_create(const char *name, unsigned flags) {
    return (int)syscall(__NR_memfd_create, name, flags);
}

#endif
