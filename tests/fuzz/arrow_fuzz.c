/* Any tree of Arrow structs is refused and left with its owner, or gives a tensor that lies inside
 * its items and survives a round trip. */
#include "input.h"
#include "tensorspan_arrow.h"

enum { LEVELS = 3, MOST_SLOTS = 1024 };

typedef struct level {
    struct ArrowSchema schema, *schemas[1];
    struct ArrowArray array, *arrays[1];
    const void *buffers[2];
} level;

static void keep_schema(struct ArrowSchema *schema) {
    (void)schema;
    abort();
}

static void release_array(struct ArrowArray *array) {
    count_release(array->private_data);
    array->release = NULL;
}

/* One line of the input, so that seeds can be written as text. */
static char *draw_line(input *in) {
    const uint8_t *end = memchr(in->next, '\n', in->left);
    const size_t length = end ? (size_t)(end - in->next) : in->left;
    char *line = calloc(1, length + 1);
    draw(in, line, length + (end != NULL));
    line[length] = '\0';
    return line;
}

/* Lengths in metadata cannot be checked by any reader, so these are true. */
static char *draw_metadata(input *in) {
    char *json = draw_line(in);
    const char *texts[] = {"ARROW:extension:name", "arrow.fixed_shape_tensor",
                           "ARROW:extension:metadata", json};
    size_t size = sizeof(int32_t);
    for (int i = 0; i < 4; i++) {
        size += sizeof(int32_t) + strlen(texts[i]);
    }
    char *metadata = json[0] ? malloc(size) : NULL;
    char *out = metadata ? mempcpy(metadata, &(int32_t){2}, sizeof(int32_t)) : NULL;
    for (int i = 0; metadata && i < 4; i++) {
        const int32_t length = (int32_t)strlen(texts[i]);
        out = mempcpy(mempcpy(out, &length, sizeof length), texts[i], (size_t)length);
    }
    free(json);
    return metadata;
}

/* An array's `offset` and `length` vouch for the size of its bitmap. */
static uint8_t *draw_validity(input *in, const struct ArrowArray *array) {
    if (array->offset < 0 || array->offset > MOST_SLOTS || array->length <= 0 ||
        array->length > MOST_SLOTS || draw_number(in) == 0) {
        return NULL;
    }
    const size_t size = (size_t)(array->offset + array->length + 7) / 8;
    uint8_t *validity = memset(malloc(size), 0xFF, size);
    draw(in, &validity[(uint64_t)draw_number(in) % size], 1);
    return validity;
}

static void draw_level(input *in, level *self, level *child, int *releases) {
    struct ArrowSchema *schema = &self->schema;
    struct ArrowArray *array = &self->array;
    *schema = (struct ArrowSchema){.children = self->schemas, .release = keep_schema};
    *array = (struct ArrowArray){.buffers = self->buffers,
                                 .children = self->arrays,
                                 .release = release_array,
                                 .private_data = releases};
    schema->format = draw_line(in);
    schema->metadata = draw_metadata(in);
    array->length = draw_number(in);
    array->offset = draw_number(in);
    array->null_count = draw_number(in);
    array->n_buffers = draw_number(in);
    array->n_children = schema->n_children = draw_number(in);
    self->buffers[0] = draw_validity(in, array);
    self->buffers[1] = (const void *)(uintptr_t)(draw_number(in) & ~INT64_C(7));
    self->schemas[0] = &child->schema;
    self->arrays[0] = &child->array;
}

static void require_inside(const tspan_info *info, const level *items) {
    while (items->array.n_children) {
        items = (const level *)items->schemas[0];
    }
    const __int128 start =
        (uintptr_t)items->buffers[1] + (__int128)items->array.offset * info->item_size;
    const __int128 end = start + (__int128)items->array.length * info->item_size;
    REQUIRE(!info->count || ((uintptr_t)info->data >= start &&
                             (__int128)(uintptr_t)info->data + info->nbytes <= end));
}

static void round_trip(tspan_tensor *tensor) {
    struct ArrowSchema schema;
    struct ArrowArray array;
    tspan_tensor *back;
    if (tspan_tensor_to_arrow(tensor, NULL, &schema, &array, NULL) == TSPAN_OK) {
        REQUIRE(tspan_tensor_from_arrow(&schema, &array, NULL, &back, NULL) == TSPAN_OK);
        schema.release(&schema);
        require_same(tspan_tensor_info(tensor), tspan_tensor_info(back));
        tspan_tensor_release(back);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {data, size};
    int releases = 0;
    level levels[LEVELS];
    for (int i = 0; i < LEVELS; i++) {
        draw_level(&in, &levels[i], &levels[(i + 1) % LEVELS], &releases);
    }
    tspan_tensor *tensor;
    tspan_error error = {0};
    const int32_t status =
        tspan_tensor_from_arrow(&levels[0].schema, &levels[0].array, NULL, &tensor, &error);
    if (status == TSPAN_OK) {
        require_sound(tspan_tensor_info(tensor));
        require_inside(tspan_tensor_info(tensor), levels);
        round_trip(tensor);
        tspan_tensor_release(tensor);
    }
    REQUIRE(status == TSPAN_OK ? releases == 1 && !levels[0].array.release
                               : releases == 0 && levels[0].array.release && error.message[0]);
    for (int i = 0; i < LEVELS; i++) {
        free((void *)levels[i].schema.format);
        free((void *)levels[i].schema.metadata);
        free((void *)levels[i].buffers[0]);
    }
    return 0;
}
