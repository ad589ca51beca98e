#include "python.h"

#include <string.h>

int32_t (*start)(const char *, tspan_error *);

tspan_bridge *python;
int32_t (*import_module)(const char *, void **, tspan_error *);
int32_t (*get_attribute)(void *, const char *, void **, tspan_error *);
int32_t (*call_object)(void *, void *const *, int64_t, void **, tspan_error *);
int32_t (*make_string)(const char *, void **, tspan_error *);
int32_t (*read_string)(void *, tspan_tensor **, tspan_error *);

void python_prepare(void) {
    BIND(open_bridge("libpython"), start);
}

void python_start(void) {
    python_prepare();
    OK(start(NULL, &error));
    python = open_bridge("python");
    BIND(python, import_module);
    BIND(python, get_attribute);
    BIND(python, call_object);
    BIND(python, make_string);
    BIND(python, read_string);
}

void *python_find(const char *module, const char *name) {
    void *imported = NULL;
    void *found = NULL;
    OK(import_module(module, &imported, &error));
    OK(get_attribute(imported, name, &found, &error));
    python_release(imported);
    return found;
}

void *python_evaluate(const char *expression) {
    void *evaluate = python_find("builtins", "eval");
    void *arguments[] = {NULL, python_find("__main__", "__dict__")};
    void *result = NULL;
    OK(make_string(expression, &arguments[0], &error));
    OK(call_object(evaluate, arguments, COUNT(arguments), &result, &error));
    python_release(arguments[0]);
    python_release(arguments[1]);
    python_release(evaluate);
    return result;
}

void *python_call(void *callable, void *argument) {
    void *result = NULL;
    OK(call_object(callable, &argument, 1, &result, &error));
    return result;
}

void python_release(void *object) {
    tspan_bridge_release(python, object);
}

bool python_reads(void *object, const char *text) {
    tspan_tensor *string = NULL;
    OK(read_string(object, &string, &error));
    python_release(object);
    const tspan_info *info = tspan_tensor_info(string);
    const size_t length = strlen(text);
    const bool equal = info->dtype == TSPAN_UINT8 && (info->flags & TSPAN_READONLY) &&
                       (size_t)info->count == length &&
                       (length == 0 || memcmp(info->data, text, length) == 0);
    tspan_tensor_release(string);
    return equal;
}
