/* The functions that the bridges `libpython` and `python` publish, and short ways to use them. */
#ifndef NATIVE_PYTHON_H
#define NATIVE_PYTHON_H

#include "harness.h"

extern int32_t (*start)(const char *, tspan_error *);

extern tspan_bridge *python;
extern int32_t (*import_module)(const char *, void **, tspan_error *);
extern int32_t (*get_attribute)(void *, const char *, void **, tspan_error *);
extern int32_t (*call_object)(void *, void *const *, int64_t, void **, tspan_error *);
extern int32_t (*make_string)(const char *, void **, tspan_error *);
extern int32_t (*read_string)(void *, tspan_tensor **, tspan_error *);

/* Binds `start`. */
void python_prepare(void);

/* Starts TENSORSPAN_PYTHON, and binds the rest. */
void python_start(void);

/* These give a new object. */
void *python_find(const char *module, const char *name);
void *python_evaluate(const char *expression);
void *python_call(void *callable, void *argument);

void python_release(void *object);

/* True if str(object) is `text`. Releases the object. */
bool python_reads(void *object, const char *text);

#endif
