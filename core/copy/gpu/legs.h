/* How one copy crosses the link between the host and a GPU. */
#ifndef TSI_COPY_GPU_LEGS_H
#define TSI_COPY_GPU_LEGS_H

#include "copy/gpu/links.h"

enum tsi_crossing {
    TSI_DIRECT, /* the driver copies from or to the host's memory as it is */
    TSI_STAGED, /* the CPU copies between that memory and pinned memory of ours */
    TSI_MAPPED, /* a kernel reads or writes that memory, and does the whole copy */
};

/* A transfer, or a slab of one. */
typedef struct tsi_leg {
    enum tsi_crossing crossing;
    bool is_buffered;      /* the GPU's side goes through the packer's buffer */
    int64_t buffer_offset; /* if so */
    int64_t staged_offset; /* where it would lie if all the staged legs were in one block */
    char *device;          /* where the link takes or leaves it */
    tsi_transfer transfer; /* if it is mapped, a tidy plan with addresses that the GPU can use */
} tsi_leg;

/* What the choice depends on, besides the job. */
typedef struct tsi_leg_setting {
    enum tsi_side host;
    bool non_blocking;
    bool is_alone; /* the job is its group's only one */
    bool packs;    /* the group has enough small jobs to pack them together */
} tsi_leg_setting;

/* True if a transfer of its own would cost the job more than its bytes do. */
bool tsi_job_is_small(const tsi_copy_job *job);

/* Fills in the crossing, `is_buffered` and the transfer. */
void tsi_leg_plan(const tsi_copy_job *job, const tsi_leg_setting *setting, tsi_leg *leg);

#endif
