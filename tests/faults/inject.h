/* Fails one allocation, system call or driver call, and counts what the library holds. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

enum fault { FAULT_ALLOCATION, FAULT_SYSTEM_CALL, FAULT_DRIVER_CALL, FAULT_KINDS };

/* Makes the nth such call from now fail, once. */
void fault_arm(enum fault kind, int64_t nth);

/* Says whether it came to that call. */
bool fault_disarm(enum fault kind);

enum { RESOURCE_KINDS = 5 };
extern const char *const resource_names[RESOURCE_KINDS];

void count_resources(int64_t counts[RESOURCE_KINDS]);

#endif
