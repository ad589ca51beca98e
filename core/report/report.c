/* What `tensorspan info` prints, as text or as JSON. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "bridge/bridge.h"
#include "cuda/gpu.h"

typedef struct writer {
    char *text;
    int64_t capacity;
    int64_t length;
    bool is_json;
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *out, const char *format, ...) {
    const int64_t room = out->capacity - out->length;
    va_list arguments;
    va_start(arguments, format);
    out->length += vsnprintf(room > 0 ? out->text + out->length : NULL, room > 0 ? (size_t)room : 0,
                             format, arguments);
    va_end(arguments);
}

/* The length of the UTF-8 sequence at `text`, or 0 if there is none: a path can hold any bytes. */
static int utf8_length(const unsigned char *text) {
    const int length = text[0] < 0x80   ? 1
                       : text[0] < 0xC2 ? 0
                       : text[0] < 0xE0 ? 2
                       : text[0] < 0xF0 ? 3
                       : text[0] < 0xF5 ? 4
                                        : 0;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) {
            return 0;
        }
    }
    return length;
}

/* Writes `"key": "value"` after a separator; a NULL value is null. */
static void put_member(writer *out, const char *separator, const char *key, const char *value) {
    put(out, "%s\"%s\": %s", separator, key, value ? "\"" : "null");
    for (const unsigned char *next = (const unsigned char *)value; next && *next;) {
        const int length = utf8_length(next);
        if (length == 0 || *next < 0x20 || *next == '"' || *next == '\\') {
            put(out, "\\u%04x", length ? *next : 0xFFFD);
            next++;
        } else {
            put(out, "%.*s", length, next);
            next += length;
        }
    }
    put(out, "%s", value ? "\"" : "");
}

static void put_gpu(writer *out, int32_t device_id) {
    tsi_gpu_facts gpu = {.name = "unknown"};
    tsi_gpu_describe(device_id, &gpu, NULL);
    if (out->is_json) {
        put(out, "%s{\"device\": \"cuda:%d\"", device_id ? ", " : "", device_id);
        put_member(out, ", ", "name", gpu.name);
        put(out, ", \"compute_capability\": \"%d.%d\", \"memory\": %" PRId64 "}", gpu.major,
            gpu.minor, gpu.memory);
    } else {
        put(out, "  cuda:%d  %s, compute capability %d.%d, %" PRId64 " MiB\n", device_id, gpu.name,
            gpu.major, gpu.minor, gpu.memory >> 20);
    }
}

static void put_driver(writer *out) {
    int32_t version = 0;
    int32_t count = 0;
    tspan_error error;
    const bool works = tsi_gpu_census(&version, &count, &error) == TSPAN_OK;
    char number[32];
    snprintf(number, sizeof number, "%d.%d", version / 1000, version % 1000 / 10);
    if (out->is_json) {
        put_member(out, ", \"driver\": {", "cuda_version", works ? number : NULL);
        put_member(out, ", ", "error", works ? NULL : error.message);
        put(out, "}, \"gpus\": [");
    } else {
        put(out, "driver: %s%s\n", works ? "CUDA " : "", works ? number : error.message);
    }
    for (int32_t device_id = 0; works && device_id < count; device_id++) {
        put_gpu(out, device_id);
    }
    put(out, "%s", out->is_json ? "]" : "");
}

/* A bridge to one of Python's frameworks loads only beside an interpreter, which is no fault. */
static bool waits_for_python(const tspan_error *error) {
    return strstr(error->message, "it needs Python") && !dlsym(RTLD_DEFAULT, "Py_IsInitialized");
}

/* In text, a bridge that waits for Python is only added to the list `waiting`. */
static void put_bridge(writer *out, int32_t index, writer *waiting) {
    const char *name = tspan_bridge_name_at(index);
    tspan_bridge *bridge = NULL;
    tspan_error error;
    const bool works = tspan_bridge_open(name, &bridge, &error) == TSPAN_OK;
    const char *path = works && bridge->path[0] ? bridge->path : NULL;
    if (out->is_json) {
        put_member(out, index ? ", {" : "{", "name", name);
        put_member(out, ", ", "kind", tspan_bridge_kind(bridge));
        put_member(out, ", ", "path", path);
        put_member(out, ", ", "error",
                   works                      ? NULL
                   : waits_for_python(&error) ? "it loads once the process runs Python"
                                              : error.message);
        put(out, "}");
    } else if (works) {
        put(out, "  %-12s %s\n", name, path ? path : "built in");
    } else if (waits_for_python(&error)) {
        put(waiting, "%s%s", waiting->length ? ", " : "", name);
    } else {
        put(out, "  %-12s unavailable: %s\n", name, error.message);
    }
}

int32_t tspan_report(uint32_t flags, char *text, int64_t capacity, int64_t *length,
                     tspan_error *error) {
    if (!length || (!text && capacity > 0)) {
        return tsi_fail_null(error, length ? "text" : "length");
    }
    if ((flags & ~TSPAN_REPORT_JSON) || capacity < 0) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`flags` has unknown bits, or `capacity` is negative");
    }
    writer out = {text, capacity, 0, flags & TSPAN_REPORT_JSON};
    put(&out, out.is_json ? "{\"version\": \"%s\"" : "tensorspan %s\n", tspan_version());
    put_driver(&out);
    const int32_t count = tspan_bridge_count();
    put(&out, "%s",
        out.is_json ? ", \"bridges\": ["
        : count     ? "bridges:\n"
                    : "bridges: none found\n");
    char names[1024];
    writer waiting = {names, sizeof names, 0, false};
    for (int32_t index = 0; index < count; index++) {
        put_bridge(&out, index, &waiting);
    }
    if (waiting.length) {
        put(&out, "  for use once the process runs Python: %s\n", names);
    }
    put(&out, "%s", out.is_json ? "]}\n" : "");
    *length = out.length;
    return TSPAN_OK;
}
