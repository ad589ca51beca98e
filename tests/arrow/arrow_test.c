#include "support/support.h"
#include "tensorspan_arrow.h"

static float items[64];
static int array_releases;

static void keep_schema(struct ArrowSchema *schema) {
    cr_assert_fail("the schema %s was only lent", schema->format);
}

static void count_array_release(struct ArrowArray *array) {
    array->release = NULL;
    array_releases++;
}

/* Two lists of six items each, as a producer would give them. */
static struct {
    struct ArrowSchema schema, item_schema, *schemas[1];
    struct ArrowArray array, item_array, *arrays[1];
    const void *buffers[1], *item_buffers[2];
} lists;

static void reset_lists(void) {
    memset(&lists, 0, sizeof lists);
    lists.schemas[0] = &lists.item_schema;
    lists.arrays[0] = &lists.item_array;
    lists.item_buffers[1] = items;
    lists.item_schema = (struct ArrowSchema){.format = "f", .release = keep_schema};
    lists.schema = (struct ArrowSchema){
        .format = "+w:6", .n_children = 1, .children = lists.schemas, .release = keep_schema};
    lists.item_array = (struct ArrowArray){.length = 40,
                                           .n_buffers = 2,
                                           .buffers = lists.item_buffers,
                                           .release = count_array_release};
    lists.array = (struct ArrowArray){.length = 2,
                                      .n_buffers = 1,
                                      .n_children = 1,
                                      .buffers = lists.buffers,
                                      .children = lists.arrays,
                                      .release = count_array_release};
}

static void set_extension(struct ArrowSchema *schema, const char *name, const char *parameters) {
    static char metadata[1024];
    const char *texts[] = {"ARROW:extension:metadata", parameters, "other", "",
                           "ARROW:extension:name",     name};
    char *out = mempcpy(metadata, &(int32_t){3}, sizeof(int32_t));
    for (int i = 0; i < 6; i++) {
        out =
            stpcpy(mempcpy(out, &(int32_t){(int32_t)strlen(texts[i])}, sizeof(int32_t)), texts[i]);
    }
    schema->metadata = metadata;
}

static void set_tensor(const char *json) {
    set_extension(&lists.schema, "arrow.fixed_shape_tensor", json);
}

static tspan_tensor *import_lists(void) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_from_arrow(&lists.schema, &lists.array, NULL, &tensor, &error));
    return tensor;
}

static void assert_layout(tspan_tensor *tensor, int32_t ndim, const int64_t *shape,
                          const int64_t *strides) {
    cr_assert_eq(INFO(tensor)->ndim, ndim);
    cr_assert_arr_eq(INFO(tensor)->shape, shape, (size_t)ndim * sizeof *shape);
    cr_assert_arr_eq(INFO(tensor)->strides, strides, (size_t)ndim * sizeof *strides);
    tspan_tensor_release(tensor);
}

TestSuite(arrow, .init = reset_lists, .fini = require_clean_driver);

Test(arrow, import_moves_the_array_and_releases_it_once) {
    int releases = 0;
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_from_arrow(&lists.item_schema, &lists.item_array,
                                      OWNER(COUNTED(&releases)), &tensor, &error));
    cr_assert(INFO(tensor)->data == items && INFO(tensor)->dtype == TSPAN_FLOAT32);
    cr_assert_eq(INFO(tensor)->flags, TSPAN_READONLY | TSPAN_ROW_MAJOR);
    ASSERT_FAILS(
        tspan_tensor_from_arrow(&lists.item_schema, &lists.item_array, NULL, &tensor, &error),
        TSPAN_INVALID, "moved");
    cr_assert(array_releases == 0 && releases == 0);
    assert_layout(tensor, 1, AXES(40), AXES(4));
    cr_assert(array_releases == 1 && releases == 1);
}

Test(arrow, offsets_add_up_over_the_levels) {
    lists.array.offset = 3;
    lists.item_array.offset = 5;
    tspan_tensor *tensor = import_lists();
    cr_assert_eq(INFO(tensor)->data, items + 23);
    assert_layout(tensor, 2, AXES(2, 6), AXES(24, 4));
}

Test(arrow, a_tensors_metadata_gives_its_axes) {
    set_tensor(" { \"dim_names\" : [\"a\\\"]\", \"\"], \"shape\":[ 2 ,3 ],\"permutation\":null}\n");
    assert_layout(import_lists(), 3, AXES(2, 2, 3), AXES(24, 12, 4));
    for (int plural = 0; plural < 2; plural++) {
        reset_lists();
        set_tensor(plural ? "{\"shape\":[1,2,3],\"dim_names\":null,\"permutations\":[2,0,1]}"
                          : "{\"shape\":[1,2,3],\"permutation\":[2,0,1]}");
        assert_layout(import_lists(), 4, AXES(2, 3, 1, 2), AXES(24, 4, 24, 12));
    }
    reset_lists();
    lists.schema.format = "+w:1";
    set_tensor("{\"shape\":[]}");
    assert_layout(import_lists(), 1, AXES(2), AXES(4));
}

Test(arrow, only_nulls_inside_the_range_are_refused) {
    for (int slot = 0; slot < 40; slot++) {
        uint8_t validity[] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
        validity[slot / 8] ^= 1 << slot % 8;
        reset_lists();
        lists.array.offset = 1;
        lists.array.length = 4;
        lists.item_array.null_count = slot % 2 ? 1 : -1;
        lists.item_buffers[0] = validity;
        tspan_tensor *tensor = NULL;
        const int32_t status =
            tspan_tensor_from_arrow(&lists.schema, &lists.array, NULL, &tensor, NULL);
        cr_assert_eq(status, slot >= 6 && slot < 30 ? TSPAN_REFUSED : TSPAN_OK, "slot %d", slot);
        tspan_tensor_release(tensor);
    }
}

static void assert_rejected(int32_t status, const char *words) {
    int releases = 0;
    tspan_tensor *tensor = NULL;
    const struct ArrowArray before = lists.array;
    ASSERT_FAILS(tspan_tensor_from_arrow(&lists.schema, &lists.array, OWNER(COUNTED(&releases)),
                                         &tensor, &error),
                 status, words);
    cr_assert(!tensor && !releases && !array_releases && lists.array.release == before.release);
    reset_lists();
}

#define ASSERT_REJECTED(change, status, words) ((change), assert_rejected(status, words))

Test(arrow, what_is_no_tensor_is_refused_and_left_with_the_caller) {
    ASSERT_REJECTED(lists.item_schema.format = "b", TSPAN_REFUSED, "uint8");
    ASSERT_REJECTED(lists.item_schema.format = "tsu:UTC", TSPAN_REFUSED, "date or time");
    ASSERT_REJECTED(lists.item_schema.format = "ff", TSPAN_REFUSED, "not an integer");
    ASSERT_REJECTED(lists.item_schema.format = "", TSPAN_REFUSED, "not an integer");
    ASSERT_REJECTED(lists.schema.format = "+l", TSPAN_REFUSED, "fixed-size list");
    ASSERT_REJECTED(lists.schema.format = "+s", TSPAN_REFUSED, "columns");
    ASSERT_REJECTED(lists.item_schema.dictionary = &lists.schema, TSPAN_REFUSED, "dictionary");
    ASSERT_REJECTED(set_extension(&lists.item_schema, "my.unit", ""), TSPAN_REFUSED, "my.unit");
    ASSERT_REJECTED((lists.buffers[0] = "\1", lists.array.null_count = 1), TSPAN_REFUSED, "nulls");
    ASSERT_REJECTED(lists.item_array.null_count = 1, TSPAN_REFUSED, "nulls");
}

Test(arrow, a_malformed_array_is_invalid) {
    ASSERT_REJECTED(lists.schema.format = NULL, TSPAN_INVALID, "missing");
    ASSERT_REJECTED(lists.schema.format = "+w:", TSPAN_INVALID, "no size");
    ASSERT_REJECTED(lists.schema.format = "+w:6x", TSPAN_INVALID, "no size");
    ASSERT_REJECTED(lists.schema.format = "+w:2147483648", TSPAN_INVALID, "no size");
    ASSERT_REJECTED(lists.schema.metadata = "\xFF\xFF\xFF\xFF", TSPAN_INVALID, "negative");
    ASSERT_REJECTED(lists.arrays[0] = NULL, TSPAN_INVALID, "missing");
    ASSERT_REJECTED(lists.array.children = NULL, TSPAN_INVALID, "one child");
    ASSERT_REJECTED(lists.item_array.n_buffers = 1, TSPAN_INVALID, "two buffers");
    ASSERT_REJECTED(lists.array.length = -1, TSPAN_INVALID, "`length` -1");
    ASSERT_REJECTED(lists.array.offset = INT64_MAX, TSPAN_INVALID, "`offset`");
    ASSERT_REJECTED(lists.array.offset = 5, TSPAN_INVALID, "too short");
    ASSERT_REJECTED(lists.array.length = INT64_MAX / 2, TSPAN_INVALID, "overflows");
    ASSERT_REJECTED(lists.item_array.offset = INT64_MAX - 40, TSPAN_INVALID, "address space");
    ASSERT_REJECTED(lists.item_buffers[1] = NULL, TSPAN_INVALID, "NULL");
}

Test(arrow, malformed_metadata_is_invalid) {
    const char *const texts[] = {
        "",
        "{}",
        "{\"shape\":[6]",
        "{\"shape\":[6,]}",
        "{\"shape\":[2 3]}",
        "{\"shape\":[-6]}",
        "{\"shape\":[6.0]}",
        "{\"shape\":[9223372036854775808]}",
        "{\"shape\":[6]}x",
        "{\"shape\":[6],\"strides\":[2]}",
        "{\"dim_names\":[\"\\",
        "{\"permutation\":[0]}",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        ASSERT_REJECTED(set_tensor(texts[i]), TSPAN_INVALID, "JSON");
    }
    ASSERT_REJECTED(set_tensor("{\"shape\":[2,4]}"), TSPAN_INVALID, "8 items");
    ASSERT_REJECTED(set_tensor("{\"shape\":[2,3],\"permutation\":[1,1]}"), TSPAN_INVALID, "once");
    ASSERT_REJECTED(set_tensor("{\"shape\":[2,3],\"permutation\":[0,2]}"), TSPAN_INVALID, "once");
    ASSERT_REJECTED(set_tensor("{\"shape\":[2,3],\"permutation\":[0]}"), TSPAN_INVALID, "once");
    ASSERT_REJECTED((set_tensor("{\"shape\":[1]}"), lists.schema.format = "f"), TSPAN_INVALID,
                    "fixed-size list");
}

Test(arrow, a_list_that_holds_itself_is_refused) {
    for (int adds_axes = 0; adds_axes < 2; adds_axes++) {
        lists.schema.format = "+w:1";
        lists.schemas[0] = &lists.schema;
        lists.arrays[0] = &lists.array;
        set_tensor(adds_axes ? "{\"shape\":[1]}" : "{\"shape\":[]}");
        assert_rejected(TSPAN_REFUSED, adds_axes ? "64 axes" : "64 levels");
    }
}

static tspan_tensor *block(int32_t ndim, const int64_t *shape, tspan_dtype dtype,
                           const tspan_owner *owner) {
    return must_import(BUFFER(.data = items, .ndim = ndim, .shape = shape, .dtype = dtype), owner);
}

Test(arrow, exports_come_back_as_they_were) {
    int64_t many[TSPAN_MAX_NDIM];
    for (int axis = 0; axis < TSPAN_MAX_NDIM; axis++) {
        many[axis] = axis == 1 ? 0 : axis == 2 ? INT64_C(1) << 60 : 1;
    }
    tspan_tensor *sources[] = {
        block(1, AXES(5), TSPAN_UINT16, NULL),     block(1, AXES(0), TSPAN_FLOAT16, NULL),
        block(3, AXES(2, 3, 4), TSPAN_INT8, NULL), block(3, AXES(2, 0, 3), TSPAN_INT32, NULL),
        block(2, AXES(0, 3), TSPAN_UINT32, NULL),  block(TSPAN_MAX_NDIM, many, TSPAN_UINT8, NULL),
    };
    for (size_t i = 0; i < sizeof sources / sizeof(tspan_tensor *); i++) {
        const tspan_info *info = INFO(sources[i]);
        struct ArrowSchema schema;
        struct ArrowArray array;
        tspan_tensor *back;
        ASSERT_OK(tspan_tensor_to_arrow(sources[i], NULL, &schema, &array, &error));
        ASSERT_OK(tspan_tensor_from_arrow(&schema, &array, NULL, &back, &error));
        schema.release(&schema);
        cr_assert(!schema.release && INFO(back)->data == info->data);
        cr_assert_eq(INFO(back)->dtype, info->dtype);
        assert_layout(back, info->ndim, info->shape, info->strides);
        tspan_tensor_release(sources[i]);
    }
}

Test(arrow, a_child_that_was_moved_out_keeps_the_memory) {
    int releases = 0;
    tspan_tensor *source = block(2, AXES(2, 3), TSPAN_FLOAT32, OWNER(COUNTED(&releases)));
    struct ArrowSchema schema;
    struct ArrowArray array;
    ASSERT_OK(tspan_tensor_to_arrow(source, REQUEST(.flags = TSPAN_RELEASE_LATER), &schema, &array,
                                    &error));
    tspan_tensor_release(source);
    struct ArrowSchema child_schema = *schema.children[0];
    struct ArrowArray child = *array.children[0];
    schema.children[0]->release = NULL;
    array.children[0]->release = NULL;
    schema.release(&schema);
    array.release(&array);
    tspan_collect(0);
    cr_assert(!array.release && releases == 0 && child.length == 6 && child.buffers[1] == items);
    cr_assert_str_eq(child_schema.format, "f");
    child_schema.release(&child_schema);
    child.release(&child);
    cr_assert(!child.release && releases == 0);
    tspan_collect(0);
    cr_assert_eq(releases, 1);
}

static void assert_not_exported(tspan_tensor *source, const tspan_request *request,
                                const char *words) {
    struct ArrowSchema schema = {0};
    struct ArrowArray array = {0};
    ASSERT_FAILS(tspan_tensor_to_arrow(source, request, &schema, &array, &error), TSPAN_REFUSED,
                 words);
    cr_assert(!schema.release && !array.release);
    tspan_tensor_release(source);
}

Test(arrow, exports_refuse_what_arrow_cannot_represent) {
    const tspan_request *copy = REQUEST(.copy = TSPAN_COPY_IF_NEEDED);
    assert_not_exported(block(0, NULL, TSPAN_FLOAT32, NULL), copy, "no axis");
    assert_not_exported(block(1, AXES(2), TSPAN_BOOL, NULL), copy, "bool");
    assert_not_exported(block(1, AXES(2), TSPAN_BFLOAT16, NULL), copy, "bfloat16");
    assert_not_exported(block(2, AXES(0, INT64_C(1) << 31), TSPAN_INT8, NULL), copy, "limit");
    assert_not_exported(block(1, AXES(2), TSPAN_INT8, NULL), REQUEST(.device_type = TSPAN_CUDA),
                        "cuda:0");
    assert_not_exported(block(2, AXES(2, 2), TSPAN_INT16, OWNER(.flags = TSPAN_BYTESWAPPED)),
                        REQUEST(.flags = TSPAN_KEEP_ENCODING), "byte order");
    assert_not_exported(host_vector(items, 3, 8, NULL), NULL, "row-major");
    assert_not_exported(host_vector((char *)items + 1, 3, 4, NULL), NULL, "aligned");
}

Test(arrow, an_export_waits_for_the_gpu_and_copies_only_if_allowed) {
    const int32_t places[] = {TSPAN_CUDA, TSPAN_PINNED, TSPAN_MANAGED};
    for (int i = 0; i < 3; i++) {
        void *memory = fake_cuda_alloc(0, places[i], GPU_BYTES);
        void *stream = fake_cuda_stream_create(0);
        fake_cuda_fill(0, stream, memory, 7, GPU_BYTES);
        tspan_tensor *source = gpu_vector(memory, places[i], 0, OWNER(.stream = stream_of(stream)));
        if (places[i] == TSPAN_CUDA) {
            assert_not_exported(tspan_tensor_retain(source), NULL, "cuda:0");
        }
        struct ArrowSchema schema;
        struct ArrowArray array;
        ASSERT_OK(tspan_tensor_to_arrow(source, REQUEST(.copy = TSPAN_COPY_IF_NEEDED), &schema,
                                        &array, &error));
        cr_assert_eq(array.buffers[1] == memory, places[i] != TSPAN_CUDA);
        cr_assert_eq(((const uint8_t *)array.buffers[1])[GPU_BYTES - 1], 7);
        schema.release(&schema);
        array.release(&array);
        tspan_tensor_release(source);
    }
    cr_assert_eq(tspan_collect(1), 0);
}
