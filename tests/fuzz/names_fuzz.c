/* Any text that is read as a type or a device has a name that reads as the same. */
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(1, size + 1);
    memcpy(text, data, size);
    char name[TSPAN_NAME_SIZE];
    tspan_error error;
    tspan_dtype dtypes[2];
    uint32_t flags;
    if (tspan_dtype_parse(text, &dtypes[0], &error) == TSPAN_OK ||
        tspan_dtype_parse_typestr(text, &dtypes[0], &flags, &error) == TSPAN_OK) {
        REQUIRE(tspan_dtype_name(dtypes[0], name, &error) == TSPAN_OK);
        REQUIRE(tspan_dtype_parse(name, &dtypes[1], &error) == TSPAN_OK && dtypes[0] == dtypes[1]);
    }
    int32_t types[2];
    int32_t ids[2];
    if (tspan_device_parse(text, &types[0], &ids[0], &error) == TSPAN_OK) {
        REQUIRE(tspan_device_name(types[0], ids[0], name, &error) == TSPAN_OK);
        REQUIRE(tspan_device_parse(name, &types[1], &ids[1], &error) == TSPAN_OK);
        REQUIRE(types[0] == types[1] && ids[0] == ids[1]);
    }
    free(text);
    return 0;
}
