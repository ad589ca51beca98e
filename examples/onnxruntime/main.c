/* Runs an ONNX model on this program's own arrays, with no copy and no Python. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan_bridge.h"

typedef int32_t open_model_fn(const char *path, void **model, tspan_error *error);
typedef int32_t run_model_into_fn(void *model, tspan_tensor *const *inputs, int64_t input_count,
                                  tspan_tensor *const *outputs, int64_t output_count,
                                  tspan_error *error);

static tspan_error error;

static void check(int32_t status) {
    if (status != TSPAN_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void (*function_named(tspan_bridge *bridge, const char *name))(void) {
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    for (int32_t i = 0; i < table->function_count; i++) {
        if (strcmp(table->functions[i].name, name) == 0) {
            return table->functions[i].address;
        }
    }
    fprintf(stderr, "the bridge has no function %s\n", name);
    exit(1);
}

/* With no owner, the array must outlive the tensor. */
static tspan_tensor *lend_matrix(void *data, int64_t rows, int64_t columns) {
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 2,
                                 .data = data,
                                 .shape = (int64_t[]){rows, columns},
                                 .dtype = TSPAN_FLOAT32};
    tspan_tensor *tensor;
    check(tspan_tensor_from_buffer(&buffer, NULL, &tensor, &error));
    return tensor;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL, where write_model.py has written MODEL\n", argv[0]);
        return 2;
    }
    tspan_bridge *onnx;
    check(tspan_bridge_open("onnxruntime", &onnx, &error));
    open_model_fn *open_model = (open_model_fn *)function_named(onnx, "open_model");
    run_model_into_fn *run_model_into = (run_model_into_fn *)function_named(onnx, "run_model_into");

    float x[2][3] = {{1, 2, 3}, {0, 1, 5}};
    float y[2][2] = {0};
    tspan_tensor *input = lend_matrix(x, 2, 3);
    tspan_tensor *output = lend_matrix(y, 2, 2);
    void *model;
    check(open_model(argv[1], &model, &error));
    check(run_model_into(model, &input, 1, &output, 1, &error));
    tspan_bridge_release(onnx, model);
    tspan_tensor_release(output);
    tspan_tensor_release(input);

    printf("y = [[%g, %g], [%g, %g]]\n", y[0][0], y[0][1], y[1][0], y[1][1]);
    return y[0][0] == 14.5F && y[0][1] == 0 && y[1][0] == 17.5F && y[1][1] == 2 ? 0 : 1;
}
