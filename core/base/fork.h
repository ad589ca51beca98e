#ifndef TSI_BASE_FORK_H
#define TSI_BASE_FORK_H

#include <stdint.h>

/* How many forks lie between the process that loaded the library and this one. State stamped with
 * another number belongs to an ancestor. */
extern uint32_t tsi_generation;

#endif
