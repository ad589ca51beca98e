/* ONNX Runtime's C API, found at run time. */
#ifndef ONNXRUNTIME_RUNTIME_H
#define ONNXRUNTIME_RUNTIME_H

#include <stdlib.h>
#include <string.h>

#include "api.h"
#include "support/failure.h"
#include "tensorspan_bridge.h"

/* 1.22 is the first that takes memory together with its deleter. Use no later member. */
#define RUNTIME_API_VERSION 22

extern const tspan_core *core;

/* These are set once runtime_require has succeeded. */
extern const OrtApi *ort;
extern OrtMemoryInfo *runtime_cpu;
extern OrtAllocator *runtime_allocator;

int32_t runtime_require(tspan_error *error);

/* Turns a call's result into a status, and frees it. `task` reads after "cannot". */
int32_t runtime_check(OrtStatus *result, const char *task, tspan_error *error);

/* Another owner of a tensor's memory. The C API cannot copy an OrtValue, but a sequence shares
 * its elements. runtime_require refuses a library in which it does not. */
OrtStatus *runtime_value_hold(const OrtValue *value, OrtValue **holder);

#endif
