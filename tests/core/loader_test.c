/* Finding, loading and refusing plugins. */
#include <stdlib.h>
#include <unistd.h>

#include "support/support.h"
#include "tensorspan_bridge.h"

static void set_path(void) {
    setenv("TENSORSPAN_BRIDGE_PATH", "/nonexistent::" PLUGIN_DIR, 1);
}

TestSuite(loader, .init = set_path);

Test(loader, a_name_and_a_path_give_the_same_bridge) {
    tspan_bridge *by_name;
    tspan_bridge *by_path;
    ASSERT_OK(tspan_bridge_open("good", &by_name, &error));
    ASSERT_OK(tspan_bridge_open(PLUGIN_DIR "/./tspan_bridge_good.so", &by_path, &error));
    cr_assert_eq(by_name, by_path);
    cr_assert_str_eq(tspan_bridge_name(by_name), "good");
    cr_assert_str_eq(tspan_bridge_kind(by_name), "string");
    cr_assert_eq(tspan_bridge_describe(by_name)->size, sizeof(tspan_bridge_table));
    cr_assert(!tspan_bridge_name(NULL) && !tspan_bridge_kind(NULL) && !tspan_bridge_describe(NULL));
}

Test(loader, a_failure_lists_the_places_tried) {
    tspan_bridge *bridge;
    ASSERT_FAILS(tspan_bridge_open("nothing", &bridge, &error), TSPAN_NOT_FOUND,
                 "/nonexistent, " PLUGIN_DIR ", /");
    ASSERT_FAILS(tspan_bridge_open("/nonexistent/x.so", &bridge, &error), TSPAN_NOT_FOUND,
                 "/nonexistent/x.so");
}

Test(loader, the_working_folder_is_never_searched) {
    cr_assert_eq(chdir(PLUGIN_DIR), 0);
    setenv("TENSORSPAN_BRIDGE_PATH", ":.:../plugins", 1);
    tspan_bridge *bridge;
    ASSERT_FAILS(tspan_bridge_open("good", &bridge, &error), TSPAN_NOT_FOUND, "absolute path");
    static const char *const names[] = {"./tspan_bridge_good.so", "../good", "", "%s%n"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        ASSERT_FAILS(tspan_bridge_open(names[i], &bridge, &error), TSPAN_INVALID, names[i]);
    }
}

Test(loader, a_broken_plugin_gives_a_message) {
    static const char *const cases[][2] = {
        {"no_entry", "does not export tspan_bridge_entry"},
        {"newer", "major version 2"},
        {"short", "`table.size` is 16"},
        {"longer", "upgrade the library"},
        {"failing", "it has its reasons"},
        {"no_table", "gave no table"},
        {"misnamed", "calls itself \"somebody\""},
        {"bad_field", "`table.current_stream`"},
    };
    tspan_bridge *bridge;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ASSERT_FAILS(tspan_bridge_open(cases[i][0], &bridge, &error), TSPAN_NOT_FOUND, cases[i][1]);
    }
}

static int32_t recognise_all(void *object) {
    return object != NULL;
}

static tspan_bridge_table fallback = {.size = sizeof fallback,
                                      .version_major = TSPAN_VERSION_MAJOR,
                                      .name = "fallback",
                                      .kind = "string",
                                      .flags = TSPAN_BRIDGE_FALLBACK,
                                      .recognise = recognise_all};

static int32_t fallback_entry(const tspan_core *core, const tspan_bridge_table **table,
                              tspan_error *error) {
    (void)error;
    void *const *members = (void *const *)&core->dtype_size;
    for (size_t i = 0; i < (core->size - offsetof(tspan_core, dtype_size)) / sizeof *members; i++) {
        cr_assert_not_null(members[i], "member %zu of the core's table", i);
    }
    *table = &fallback;
    return TSPAN_OK;
}

Test(loader, find_loads_plugins_asks_the_fallback_last_and_keeps_kinds_apart) {
    tspan_bridge *last;
    tspan_bridge *found;
    ASSERT_OK(tspan_bridge_register(fallback_entry, &last, &error));
    ASSERT_OK(tspan_bridge_find("string", "good", &found, &error));
    cr_assert_str_eq(tspan_bridge_name(found), "good");
    ASSERT_OK(tspan_bridge_find("string", "other", &found, &error));
    cr_assert_eq(found, last);
    ASSERT_FAILS(tspan_bridge_find("OrtValue", "good", &found, &error), TSPAN_NOT_A_TENSOR,
                 "OrtValue");
}

Test(loader, a_name_is_taken_once) {
    tspan_bridge *bridge;
    fallback.name = "good";
    ASSERT_OK(tspan_bridge_open("good", &bridge, &error));
    ASSERT_FAILS(tspan_bridge_register(fallback_entry, &bridge, &error), TSPAN_NOT_FOUND,
                 "already loaded");
}

Test(loader, names_are_listed_once_and_in_order) {
    setenv("TENSORSPAN_BRIDGE_PATH", PLUGIN_DIR ":" PLUGIN_DIR, 1);
    cr_assert_eq(tspan_bridge_count(), 9);
    cr_assert_eq(tspan_bridge_count(), 9);
    cr_assert_str_eq(tspan_bridge_name_at(0), "bad_field");
    cr_assert(!tspan_bridge_name_at(9) && !tspan_bridge_name_at(-1));
}

Test(loader, the_report_is_cut_as_snprintf_would) {
    char text[16];
    int64_t whole;
    int64_t cut;
    ASSERT_OK(tspan_report(0, NULL, 0, &whole, &error));
    ASSERT_OK(tspan_report(0, text, 11, &cut, &error));
    cr_assert(whole == cut && whole > 500);
    cr_assert_str_eq(text, "tensorspan");
    ASSERT_FAILS(tspan_report(2, text, 11, &cut, &error), TSPAN_INVALID, "`flags`");
}
