/* Why a bridge was not found: what was probably meant by its name, or that this is a second core.
 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/module.h"
#include "bridge/bridge.h"

/* The names under which frameworks are installed and imported. */
static const char *const other_names[][2] = {
    {"pytorch", "torch"},
    {"pt", "torch"},
    {"np", "numpy"},
    {"tf", "tensorflow"},
    {"pyarrow", "arrow"},
    {"pa", "arrow"},
    {"cp", "cupy"},
    {"jnp", "jax"},
    {"wp", "warp"},
    {"warp-lang", "warp"},
    {"paddlepaddle", "paddle"},
    {"pd", "paddle"},
    {"ort", "onnxruntime"},
    {"onnx", "onnxruntime"},
    {"numba-cuda", "numba"},
    {"ts", "tensorspan"},
};

/* Levenshtein's, ignoring case. Both are shorter than TSI_BRIDGE_NAME_SIZE. */
static int edit_distance(const char *first, const char *second) {
    const int length = (int)strlen(second);
    int row[TSI_BRIDGE_NAME_SIZE] = {0};
    for (int j = 0; j <= length; j++) {
        row[j] = j;
    }
    for (; *first; first++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const bool differs =
                tolower((unsigned char)*first) != tolower((unsigned char)second[j - 1]);
            const int by_gap = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            const int by_change = diagonal + differs;
            diagonal = row[j];
            row[j] = by_gap < by_change ? by_gap : by_change;
        }
    }
    return row[length];
}

static const char *nearest_name(const char *name) {
    for (size_t i = 0; i < sizeof other_names / sizeof *other_names; i++) {
        if (strcasecmp(name, other_names[i][0]) == 0) {
            return other_names[i][1];
        }
    }
    const char *nearest = NULL;
    int least = strlen(name) > 4 ? 3 : 2;
    for (int32_t count = tspan_bridge_count(), i = 0; i < count; i++) {
        const char *known = tspan_bridge_name_at(i);
        const int distance = edit_distance(name, known);
        if (distance < least && strcmp(name, known) != 0) {
            least = distance;
            nearest = known;
        }
    }
    return nearest;
}

bool tsi_bridge_blame_second_core(int32_t status, tspan_error *error) {
    if (tsi_module_is_bundled()) {
        tsi_error_set(error, status, 0,
                      "no bridge was found, because %.600s is a second copy of tensorspan, which "
                      "auditwheel has put in a wheel without the bridges; repair that wheel with "
                      "--exclude 'libtensorspan*', and import tensorspan before it",
                      tsi_module_path());
        return true;
    }
    const char *other = tsi_module_other_core();
    if (other && tspan_bridge_count() == 0) {
        const char *path = tsi_module_path();
        tsi_error_set(error, status, 0,
                      "no bridge was found, because %.400s has a second copy of tensorspan with no "
                      "bridges beside it; link it to %.400s, which the process has loaded too",
                      path ? path : "this program", other);
        return true;
    }
    return false;
}

int32_t tsi_bridge_suggest(const char *name, int32_t status, tspan_error *error) {
    if (status == TSPAN_NOT_FOUND && tsi_bridge_blame_second_core(status, error)) {
        return status;
    }
    int32_t device_type, device_id;
    if (tspan_device_parse(name, &device_type, &device_id, NULL) == TSPAN_OK) {
        return tsi_fail(error, status,
                        "\"%s\" is a device, not a framework; name a framework such as \"torch\", "
                        "and give \"%s\" as the device",
                        name, name);
    }
    const char *meant = error && tsi_bridge_name_is_valid(name) ? nearest_name(name) : NULL;
    return meant ? tsi_fail(error, status, "no bridge named \"%s\"; did you mean \"%s\"?", name,
                            meant)
                 : status;
}
