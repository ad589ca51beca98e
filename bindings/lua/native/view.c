/* Views of the tensor that is the first argument. Axes and positions count from 1. */
#include <inttypes.h>

#include "binding.h"

/* Pushes the view's handle. The source is read last, since this may run a finalizer. */
static tsl_handle *begin(lua_State *L) {
    tsl_tidy(L);
    tsl_handle *view = tsl_handle_new(L, TSL_TENSOR, 0);
    tsl_handle *source = tsl_handle_check(L, 1, TSL_TENSOR);
    if (!source->is_counted) {
        tsl_count_hidden_memory(L, tspan_tensor_info(source->value.pointer));
    }
    source->is_counted = view->is_counted = true;
    return view;
}

/* Sets `tensor` with `call`, and returns it. */
#define RETURN_VIEW(call)                                                                          \
    tsl_handle *view = begin(L);                                                                   \
    tspan_tensor *tensor;                                                                          \
    tspan_error error;                                                                             \
    tsl_check(L, call, &error);                                                                    \
    tsl_handle_set_tensor(view, tensor);                                                           \
    return 1

static int32_t check_axis(lua_State *L, int index) {
    const int32_t ndim = tspan_tensor_info(tsl_check_tensor(L, 1))->ndim;
    return (int32_t)tsl_check_integer(L, index, "the axis", 1, ndim) - 1;
}

static int64_t length_of(lua_State *L, int32_t axis) {
    return tspan_tensor_info(tsl_check_tensor(L, 1))->shape[axis];
}

int tsl_push_selection(lua_State *L, int32_t axis, int index) {
    const int64_t position = tsl_check_integer(L, index, "the index", 1, length_of(L, axis)) - 1;
    RETURN_VIEW(tspan_tensor_select(tsl_check_tensor(L, 1), axis, position, &tensor, &error));
}

static int view_select(lua_State *L) {
    return tsl_push_selection(L, check_axis(L, 2), 3);
}

/* (axis, first, last, step): the positions that a `for` loop with these bounds would visit. */
static int view_slice(lua_State *L) {
    lua_settop(L, 5);
    const int32_t axis = check_axis(L, 2);
    const int64_t length = length_of(L, axis);
    const int64_t step =
        lua_isnil(L, 5) ? 1 : tsl_check_integer(L, 5, "the step", -INT64_MAX, INT64_MAX);
    const bool is_back = step < 0;
    const int64_t first = tsl_check_integer(L, 3, "the first index", !is_back, length + !is_back);
    const int64_t last = lua_isnil(L, 4)
                             ? (is_back ? 1 : length)
                             : tsl_check_integer(L, 4, "the last index", is_back, length + is_back);
    const bool is_empty = step == 0 || (is_back ? last > first : last < first);
    const int64_t count = is_empty ? 0 : (last - first) / step + 1;
    const int64_t start = is_empty ? 0 : first - 1;
    RETURN_VIEW(
        tspan_tensor_slice(tsl_check_tensor(L, 1), axis, start, count, step, &tensor, &error));
}

static int view_reshape(lua_State *L) {
    int64_t shape[TSPAN_MAX_NDIM];
    const int32_t ndim = tsl_check_integers(L, 2, "the shape", shape);
    RETURN_VIEW(tspan_tensor_reshape(tsl_check_tensor(L, 1), shape, ndim, &tensor, &error));
}

static int view_permute(lua_State *L) {
    int64_t axes[TSPAN_MAX_NDIM];
    const int32_t count = tsl_check_integers(L, 2, "the axes", axes);
    const int32_t ndim = tspan_tensor_info(tsl_check_tensor(L, 1))->ndim;
    bool is_listed[TSPAN_MAX_NDIM] = {false};
    for (int32_t i = 0; i < count; i++) {
        if (axes[i] < 1 || axes[i] > ndim || is_listed[axes[i] - 1]) {
            tsl_fail(L, TSPAN_INVALID,
                     "`axes[%" PRId32 "]` is %" PRId64 "; list each axis from 1 to %" PRId32
                     " once",
                     i + 1, axes[i], ndim);
        }
        is_listed[--axes[i]] = true;
    }
    RETURN_VIEW(tspan_tensor_permute(tsl_check_tensor(L, 1), axes, count, &tensor, &error));
}

static int view_reinterpret(lua_State *L) {
    const tspan_dtype dtype = tsl_check_dtype(L, 2);
    RETURN_VIEW(tspan_tensor_reinterpret(tsl_check_tensor(L, 1), dtype, &tensor, &error));
}

/* (shape, dtype, options) */
static int view_as_strided(lua_State *L) {
    enum { STRIDES, OFFSET };
    static const char *const names[] = {"strides", "offset", NULL};
    lua_settop(L, 4);
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
    const int32_t ndim = tsl_check_integers(L, 2, "the shape", shape);
    const tspan_dtype dtype = tsl_check_dtype(L, 3);
    const int first = tsl_options_push(L, 4, names);
    const int32_t count = lua_isnil(L, first + STRIDES)
                              ? 0
                              : tsl_check_integers(L, first + STRIDES, "`strides`", strides);
    const int64_t offset =
        lua_isnil(L, first + OFFSET)
            ? 0
            : tsl_check_integer(L, first + OFFSET, "`offset`", INT64_MIN, INT64_MAX);
    RETURN_VIEW(tspan_tensor_as_strided(tsl_check_tensor(L, 1), shape, ndim, dtype,
                                        count ? strides : NULL, count, offset, &tensor, &error));
}

const luaL_Reg tsl_view_functions[] = {
    {"tensor_select", view_select},
    {"tensor_slice", view_slice},
    {"tensor_reshape", view_reshape},
    {"tensor_permute", view_permute},
    {"tensor_reinterpret", view_reinterpret},
    {"tensor_as_strided", view_as_strided},
    {0},
};
