/* The file that the core is part of: its own library, a program, or a plugin that links it. */
#ifndef TSI_BASE_MODULE_H
#define TSI_BASE_MODULE_H

#include <stdbool.h>

/* The loader's name for that file. NULL if it is the program. */
const char *tsi_module_path(void);

/* Makes dlclose leave the file loaded. Call it before giving the address of the core's code to
 * something that cannot be told to forget it: a bridge, the driver or a detached thread. */
void tsi_module_pin(void);

/* The path of another libtensorspan in the process, or NULL. */
const char *tsi_module_other_core(void);

/* Whether this is a copy that auditwheel has renamed and put into another package's wheel. */
bool tsi_module_is_bundled(void);

#endif
