/* cpp_host BRIDGE: has the system's libstdc++ loaded, as a C++ or Java program does. It hands a
 * tensor to the bridge, and prints how that went. */
#include <stdio.h>
#include <string.h>
#include <tensorspan_bridge.h>

static int32_t start_python(tspan_error *error) {
    tspan_bridge *bridge;
    const int32_t status = tspan_bridge_open("libpython", &bridge, error);
    if (status != TSPAN_OK) {
        return status;
    }
    const tspan_function *start = &tspan_bridge_describe(bridge)->functions[0];
    return ((int32_t(*)(const char *, tspan_error *))start->address)(NULL, error);
}

int main(int argc, char **argv) {
    tspan_error error = {.message = "name a bridge"};
    tspan_bridge *bridge;
    tspan_tensor *tensor;
    void *object;
    const int failed =
        argc != 2 || (strcmp(argv[1], "torch") == 0 && start_python(&error)) ||
        tspan_bridge_open(argv[1], &bridge, &error) ||
        tspan_tensor_empty((int64_t[]){4}, 1, TSPAN_FLOAT32, NULL, &tensor, &error) ||
        tspan_bridge_export(bridge, tensor, NULL, &object, &error);
    puts(failed ? error.message : "handed over");
}
