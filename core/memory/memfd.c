#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/shareable.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define MOST_RESERVED_FDS 256

/* The kernel grants a memfd of any size and kills the process that fills it. It also answers a size
 * over RLIMIT_FSIZE with a fatal signal. */
static int32_t check_size(int64_t size, tspan_error *error) {
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 &&
        (uint64_t)size / machine.mem_unit > (uint64_t)machine.totalram + machine.totalswap) {
        return tsi_fail(error, TSPAN_NO_MEMORY,
                        "%" PRId64 " bytes of shared memory are more than this machine has", size);
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)size > limit.rlim_cur) {
        return tsi_fail_errno(error, EFBIG,
                              "%" PRId64 " bytes of shared memory are over `ulimit -f`", size);
    }
    return TSPAN_OK;
}

int32_t tsi_memfd_create(int64_t size, int *fd, tspan_error *error) {
    TSI_TRY(check_size(size, error));
    const int created = memfd_create("tensorspan", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (created < 0) {
        return tsi_fail_errno(
            error, errno, "cannot create shared memory, which takes a descriptor (`ulimit -n`)");
    }
    if (ftruncate(created, size) != 0 || fcntl(created, F_ADD_SEALS, SEALS) != 0) {
        const int code = errno;
        close(created);
        return tsi_fail_errno(error, code, "cannot size and seal shared memory");
    }
    *fd = created;
    return TSPAN_OK;
}

int32_t tsi_memfd_check(int fd, int64_t size, tspan_error *error) {
    /* The seals come first: until they are known, the size means nothing. */
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 && errno != EINVAL && errno != EBADF) {
        return tsi_fail_errno(error, errno, "cannot read a descriptor's seals");
    }
    if (seals < 0 || (seals & SEALS) != SEALS) {
        return tsi_fail(error, TSPAN_PROTOCOL,
                        "the descriptor is not a memfd that is sealed against changes of size");
    }
    struct stat file;
    struct statfs system;
    if (fstat(fd, &file) != 0 || fstatfs(fd, &system) != 0) {
        return tsi_fail_errno(error, errno, "cannot examine shared memory");
    }
    if ((uint32_t)system.f_type == HUGETLBFS_MAGIC) {
        return tsi_fail(error, TSPAN_PROTOCOL,
                        "the descriptor holds huge pages, which can run out while they are read");
    }
    if (file.st_size != size) {
        return tsi_fail(error, TSPAN_PROTOCOL,
                        "the descriptor holds %" PRId64 " bytes, and its description says %" PRId64,
                        (int64_t)file.st_size, size);
    }
    return TSPAN_OK;
}

int32_t tsi_memfd_map(int fd, int64_t size, char **base, tspan_error *error) {
    void *mapped = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED) {
        *base = mapped;
        return TSPAN_OK;
    }
    if (errno == EPERM || errno == EACCES) {
        return tsi_fail(error, TSPAN_PROTOCOL, "the descriptor cannot be mapped for writing");
    }
    return tsi_fail_errno(
        error, errno, "cannot map %" PRId64 " bytes of shared memory (see vm.max_map_count)", size);
}

int32_t tsi_fd_inode(int fd, uint64_t *inode, tspan_error *error) {
    struct stat file;
    if (fstat(fd, &file) != 0) {
        return tsi_fail_errno(error, errno, "cannot examine descriptor %d", fd);
    }
    *inode = file.st_ino;
    return TSPAN_OK;
}

/* The kernel gives out the lowest free number, so the number tells how full the table is. */
bool tsi_fd_is_affordable(int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return false;
    }
    const rlim_t half = limit.rlim_cur / 2;
    return (rlim_t)fd < limit.rlim_cur - (half < MOST_RESERVED_FDS ? half : MOST_RESERVED_FDS);
}
