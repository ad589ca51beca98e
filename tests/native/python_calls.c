/* A C host starts Python and calls it, with no framework. */
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "python.h"
#include "tensorspan_tree.h"

static int32_t (*call_with_keywords)(void *, void *const *, int64_t, const char *const *, int64_t,
                                     void *const *, int64_t, void **, tspan_error *);
static int32_t (*make_none)(void **, tspan_error *);
static int32_t (*make_bool)(int32_t, void **, tspan_error *);
static int32_t (*make_int)(int64_t, void **, tspan_error *);
static int32_t (*make_float)(double, void **, tspan_error *);
static int32_t (*make_list)(void *const *, int64_t, void **, tspan_error *);
static int32_t (*make_tuple)(void *const *, int64_t, void **, tspan_error *);
static int32_t (*read_int)(void *, int64_t *, tspan_error *);
static int32_t (*read_float)(void *, double *, tspan_error *);
static int32_t (*get_length)(void *, int64_t *, tspan_error *);
static int32_t (*get_item)(void *, void *, void **, tspan_error *);

static void (*handler_of(int number))(int) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0);
    return action.sa_handler;
}

static void python_bridges_wait_for_the_start(void) {
    tspan_bridge *bridge = NULL;
    FAILS(tspan_bridge_open("python", &bridge, &error), TSPAN_NOT_FOUND, "needs Python");
}

static void a_bad_python_is_an_error(void) {
    python_prepare();
    FAILS(start("/no/such/python", &error), TSPAN_FRAMEWORK, "cannot run /no/such/python");
    FAILS(start("true", &error), TSPAN_FRAMEWORK, "gave no answer");
    FAILS(start("python3; true", &error), TSPAN_FRAMEWORK, "cannot run python3; true");
    CHECK(start("true", NULL) == TSPAN_FRAMEWORK);

    /* Python itself would exit on this one. */
    setenv("PYTHONHOME", "/no/such/home", 1);
    FAILS(start(NULL, &error), TSPAN_FRAMEWORK, "encodings");
    unsetenv("PYTHONHOME");
}

static void output_is_flushed_at_exit(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    const pid_t child = fork();
    if (child == 0) {
        unsetenv("PYTHONUNBUFFERED");
        dup2(ends[1], STDOUT_FILENO);
        python_start();
        python_release(python_evaluate("print('caf\\u00e9', end='')"));
        exit(0);
    }
    close(ends[1]);
    char text[16] = "";
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(read(ends[0], text, sizeof text - 1) > 0 && strcmp(text, "caf\xC3\xA9") == 0);
    close(ends[0]);
}

static void the_start_leaves_the_host_as_it_was(void) {
    setenv("LC_ALL", "C.UTF-8", 1);
    signal(SIGINT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    python_start();
    python_release(python_find("signal", "SIGINT"));
    CHECK(strcmp(setlocale(LC_CTYPE, NULL), "C") == 0);
    CHECK(handler_of(SIGINT) == SIG_DFL && handler_of(SIGPIPE) == SIG_DFL);
    CHECK(python_reads(python_evaluate("__import__('sys').prefix + '/bin/python'"),
                       getenv("TENSORSPAN_PYTHON")));
}

static void a_second_start_attaches(void) {
    OK(start("/no/such/python", &error));
}

static void values_go_both_ways(void) {
    void *items[5];
    OK(make_none(&items[0], &error));
    OK(make_bool(7, &items[1], &error));
    OK(make_int(INT64_MIN, &items[2], &error));
    OK(make_float(-1.0, &items[3], &error));
    OK(make_string("%s \xE2\x82\xAC", &items[4], &error));

    void *list = NULL;
    void *tuple = NULL;
    void *last = NULL;
    void *index = python_evaluate("-1");
    int64_t integer = 0;
    double real = 0;
    OK(make_list(items, COUNT(items), &list, &error));
    OK(make_tuple(NULL, 0, &tuple, &error));
    OK(get_item(list, index, &last, &error));
    CHECK(last == items[4]);
    OK(get_length(list, &integer, &error));
    CHECK(integer == COUNT(items));
    OK(read_int(items[2], &integer, &error));
    CHECK(integer == INT64_MIN);
    OK(read_int(index, &integer, &error));
    CHECK(integer == -1);
    OK(read_float(items[3], &real, &error));
    CHECK(real == -1.0);

    FAILS(read_int(items[3], &integer, &error), TSPAN_FRAMEWORK, "TypeError");
    FAILS(read_float(items[4], &real, &error), TSPAN_FRAMEWORK, "TypeError");
    FAILS(get_length(index, &integer, &error), TSPAN_FRAMEWORK, "TypeError");
    FAILS(get_item(tuple, index, &last, &error), TSPAN_FRAMEWORK, "IndexError");
    FAILS(make_string("\xFF", &last, &error), TSPAN_FRAMEWORK, "UnicodeDecodeError");
    CHECK(integer == -1 && real == -1.0 && last == items[4]);

    for (int i = 0; i < COUNT(items); i++) {
        python_release(items[i]);
    }
    CHECK(python_reads(list, "[None, True, -9223372036854775808, -1.0, '%s \xE2\x82\xAC']"));
    CHECK(python_reads(tuple, "()"));
    CHECK(python_reads(python_evaluate("''"), ""));
    python_release(last);
    python_release(index);
}

static void keywords_are_passed(void) {
    void *parse = python_find("builtins", "int");
    void *text = python_evaluate("'ff'");
    void *base = python_evaluate("16");
    const char *const names[] = {"base", "base"};
    void *const values[] = {base, base};
    void *result = NULL;
    OK(call_with_keywords(parse, &text, 1, names, 1, values, 1, &result, &error));
    CHECK(python_reads(result, "255"));
    FAILS(call_with_keywords(parse, &text, 1, names, 2, values, 2, &result, &error),
          TSPAN_FRAMEWORK, "given twice");
    FAILS(call_with_keywords(parse, &text, 1, names, 1, values, 2, &result, &error), TSPAN_INVALID,
          "1 `names` and 2 `values`");
    python_release(parse);
    python_release(text);
    python_release(base);
}

static void exceptions_and_bad_arguments_are_errors(void) {
    void *leave = python_find("sys", "exit");
    void *nothing = NULL;
    void *result = NULL;
    FAILS(call_object(leave, NULL, 0, &result, &error), TSPAN_FRAMEWORK, "SystemExit");
    FAILS(import_module("os; os._exit(3)", &result, &error), TSPAN_FRAMEWORK, "ModuleNotFound");
    FAILS(get_attribute(leave, "__name__.nope", &result, &error), TSPAN_FRAMEWORK, "'nope'");
    FAILS(get_attribute(leave, "", &result, &error), TSPAN_INVALID, "`name` is empty");
    FAILS(get_attribute(NULL, "x", &result, &error), TSPAN_INVALID, "`owner` is NULL");
    FAILS(import_module("os", NULL, &error), TSPAN_INVALID, "`module` is NULL");
    FAILS(call_object(leave, &nothing, 1, &result, &error), TSPAN_INVALID, "`arguments[0]`");
    FAILS(call_object(leave, NULL, 1, &result, &error), TSPAN_INVALID, "`arguments` is NULL");
    FAILS(make_list(&leave, -1, &result, &error), TSPAN_INVALID, "count -1");
    CHECK(call_object(leave, NULL, 0, &result, NULL) == TSPAN_FRAMEWORK && result == NULL);
    python_release(leave);
}

static void *call_often(void *callable) {
    for (int i = 0; i < 200; i++) {
        void *item = NULL;
        OK(make_int(i, &item, &error));
        python_release(python_call(callable, item));
        python_release(item);
    }
    return NULL;
}

static void any_thread_may_call(void) {
    void *append = python_evaluate("(seen := []).append");
    on_threads(4, call_often, append);
    python_release(append);
    CHECK(python_reads(python_evaluate("len(seen), sum(seen)"), "(800, 79600)"));
}

static void calls_keep_no_reference(void) {
    void *object = python_evaluate("(probe := object())");
    void *count = python_evaluate("lambda _: __import__('sys').getrefcount(probe)");
    void *before = python_call(count, count);
    void *result = NULL;
    OK(make_tuple(&object, 1, &result, &error));
    python_release(result);
    OK(call_with_keywords(count, NULL, 0, (const char *[]){"_"}, 1, &object, 1, &result, &error));
    python_release(result);
    FAILS(call_object(object, &object, 1, &result, &error), TSPAN_FRAMEWORK, "not callable");
    void *after = python_call(count, count);

    int64_t counts[2];
    OK(read_int(before, &counts[0], &error));
    OK(read_int(after, &counts[1], &error));
    CHECK(counts[0] == counts[1]);
    python_release(before);
    python_release(after);
    python_release(count);
    python_release(object);
}

static void functions_bind(void) {
    BIND(python, call_with_keywords);
    BIND(python, make_none);
    BIND(python, make_bool);
    BIND(python, make_int);
    BIND(python, make_float);
    BIND(python, make_list);
    BIND(python, make_tuple);
    BIND(python, read_int);
    BIND(python, read_float);
    BIND(python, get_length);
    BIND(python, get_item);
}

static int32_t kind_of(const char *expression) {
    int32_t (*read_kind)(void *, int32_t *, tspan_error *);
    BIND(python, read_kind);
    void *object = python_evaluate(expression);
    int32_t kind = -1;
    OK(read_kind(object, &kind, &error));
    python_release(object);
    return kind;
}

static void bytes_and_dicts_go_both_ways(void) {
    int32_t (*make_bytes)(const char *, int64_t, void **, tspan_error *);
    int32_t (*make_text)(const char *, int64_t, void **, tspan_error *);
    int32_t (*make_dict)(void *const *, int64_t, void *const *, int64_t, void **, tspan_error *);
    int32_t (*read_bytes)(void *, tspan_tensor **, tspan_error *);
    int32_t (*list_items)(void *, void **, tspan_error *);
    BIND(python, make_bytes);
    BIND(python, make_text);
    BIND(python, make_dict);
    BIND(python, read_bytes);
    BIND(python, list_items);
    void *key, *value, *dict, *keys;
    tspan_tensor *bytes;
    FAILS(make_text("\xFF", 1, &key, &error), TSPAN_FRAMEWORK, "UnicodeDecodeError");
    OK(make_text("a\0b", 3, &key, &error));
    OK(make_bytes("\xFF", 2, &value, &error));
    FAILS(make_dict(&key, 1, NULL, 0, &dict, &error), TSPAN_INVALID, "1 `keys`");
    OK(make_dict(&key, 1, &value, 1, &dict, &error));
    OK(list_items(dict, &keys, &error));
    OK(read_bytes(value, &bytes, &error));
    python_release(key);
    python_release(value);
    CHECK(python_reads(keys, "['a\\x00b']") && python_reads(dict, "{'a\\x00b': b'\\xff\\x00'}"));
    CHECK(tspan_tensor_info(bytes)->count == 2 &&
          *(char *)tspan_tensor_info(bytes)->data == '\xFF');
    tspan_tensor_release(bytes);
    CHECK(kind_of("False") == TSPAN_NODE_BOOL && kind_of("2**70") == TSPAN_NODE_BIG_INT);
    CHECK(kind_of("{}") == TSPAN_NODE_DICT && kind_of("bytearray(1)") == TSPAN_NODE_TENSOR);
    CHECK(kind_of("len") == 0);
}

int main(void) {
    RUN(python_bridges_wait_for_the_start);
    RUN(a_bad_python_is_an_error);
    RUN(output_is_flushed_at_exit);
    RUN(the_start_leaves_the_host_as_it_was);
    RUN(a_second_start_attaches);
    RUN(functions_bind);
    RUN(values_go_both_ways);
    RUN(bytes_and_dicts_go_both_ways);
    RUN(keywords_are_passed);
    RUN(exceptions_and_bad_arguments_are_errors);
    RUN(any_thread_may_call);
    RUN(calls_keep_no_reference);
    return 0;
}
