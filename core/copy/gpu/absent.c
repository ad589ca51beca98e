#include "copy/copy.h"

int32_t tsi_gpu_copy(const tsi_copy_job *job, tspan_error *error) {
    (void)job;
    return tsi_gpu_absent(error);
}
