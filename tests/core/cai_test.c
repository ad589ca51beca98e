#include "support/support.h"

static char *memory;

static void allocate(void) {
    memory = fake_cuda_alloc(1, TSPAN_CUDA, 4096);
}

TestSuite(cai, .init = allocate, .fini = require_clean_driver);

static const int64_t shape[] = {2, 3, 4, 5};

static tspan_cai sample(void) {
    return (tspan_cai){.size = sizeof(tspan_cai),
                       .version = 2,
                       .data = memory,
                       .shape = shape,
                       .ndim = 2,
                       .typestr = "<f4"};
}

static tspan_tensor *must_read(tspan_cai cai, const tspan_owner *owner) {
    tspan_tensor *tensor = NULL;
    ASSERT_OK(tspan_tensor_from_cai(&cai, owner, &tensor, &error));
    return tensor;
}

/* Takes the tensor, so the result's axes must not be read. */
static tspan_cai written_by(tspan_tensor *tensor, int32_t version) {
    tspan_cai cai = {.size = sizeof cai};
    ASSERT_OK(tspan_tensor_to_cai(tensor, version, &cai, &error));
    tspan_tensor_release(tensor);
    return cai;
}

Test(cai, a_version_2_round_trip_changes_nothing) {
    static const char *const typestrs[] = {"<f4", "<f8", "<i4", "<i8", "|b1", "|u1", "<c16", "<f2"};
    for (size_t i = 0; i < sizeof typestrs / sizeof *typestrs; i++) {
        for (int32_t ndim = 0; ndim <= 4; ndim++) {
            tspan_cai in = sample();
            in.ndim = ndim;
            memcpy(in.typestr, typestrs[i], strlen(typestrs[i]) + 1);
            tspan_tensor *tensor = must_read(in, NULL);
            cr_assert(INFO(tensor)->device_type == TSPAN_CUDA && INFO(tensor)->device_id == 1);
            const tspan_cai out = written_by(tspan_tensor_retain(tensor), 0);
            cr_assert(out.version == 2 && out.data == memory && !out.strides && !out.readonly);
            cr_assert(out.ndim == ndim && !memcmp(out.shape, shape, ndim * sizeof *shape));
            cr_assert(out.stream == TSPAN_STREAM_UNSPECIFIED && !out.mask);
            cr_assert_str_eq(out.typestr, typestrs[i]);
            tspan_tensor_release(tensor);
        }
    }
}

Test(cai, keeps_odd_strides_and_read_only) {
    tspan_cai in = sample();
    in.strides = AXES(50, 5);
    in.readonly = 1;
    tspan_tensor *tensor = must_read(in, NULL);
    const tspan_cai out = written_by(tspan_tensor_retain(tensor), 3);
    cr_assert(out.readonly && out.strides[0] == 50 && out.strides[1] == 5);
    tspan_tensor_release(tensor);
}

Test(cai, an_empty_array_is_never_looked_up_and_is_written_with_pointer_0) {
    tspan_cai in = sample();
    in.shape = AXES(2, 0);
    in.data = &in;
    cr_assert_null(written_by(must_read(in, NULL), 2).data);
    cr_assert_eq(fake_cuda_count("cuPointerGetAttributes"), 0);
}

Test(cai, streams_are_read_as_the_specification_says) {
    const tspan_stream side = stream_of(fake_cuda_stream_create(1));
    const struct {
        int32_t version;
        tspan_stream dict;
        tspan_stream owner;
        tspan_stream expected;
    } cases[] = {
        {0, 0, 0, TSPAN_STREAM_LEGACY},
        {1, 0, 0, TSPAN_STREAM_LEGACY},
        {2, 0, 0, TSPAN_STREAM_LEGACY},
        {2, 0, side, side},
        {3, 0, 0, TSPAN_STREAM_HOST},
        {3, TSPAN_STREAM_HOST, side, TSPAN_STREAM_HOST},
        {3, 1, 0, TSPAN_STREAM_LEGACY},
        {3, 2, 0, TSPAN_STREAM_LEGACY},
        {3, side, 0, side},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tspan_cai in = sample();
        in.version = cases[i].version;
        in.stream = cases[i].dict;
        const tspan_cai out = written_by(must_read(in, OWNER(.stream = cases[i].owner)), 3);
        cr_assert(out.version == 3 && out.stream == cases[i].expected, "case %zu", i);
    }
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

Test(cai, version_2_waits_on_the_host_only_while_work_is_pending) {
    tspan_tensor *tensor = must_read(sample(), NULL);
    fake_cuda_fill(1, NULL, memory, 7, 8);
    written_by(tspan_tensor_retain(tensor), 2);
    cr_assert_eq(memory[0], 7);
    written_by(tensor, 2);
    cr_assert_eq(fake_cuda_count("host waits"), 1);
}

Test(cai, bfloat16_is_never_labelled_float16) {
    tspan_cai in = sample();
    memcpy(in.typestr, "<f2", 4);
    in.dtype = TSPAN_BFLOAT16;
    const tspan_cai out = written_by(must_read(in, NULL), 2);
    cr_assert_str_eq(out.typestr, "<V2");
    cr_assert_eq(out.dtype, TSPAN_BFLOAT16);
}

Test(cai, pinned_and_managed_memory_are_told_apart) {
    static const int32_t kinds[] = {TSPAN_PINNED, TSPAN_MANAGED};
    for (int i = 0; i < 2; i++) {
        tspan_cai in = sample();
        in.data = fake_cuda_alloc(0, kinds[i], 64);
        tspan_tensor *tensor = must_read(in, NULL);
        cr_assert_eq(INFO(tensor)->device_type, kinds[i]);
        cr_assert_eq(written_by(tensor, 2).data, in.data);
    }
}

#define ASSERT_REJECTED(change, status, words)                                                     \
    do {                                                                                           \
        tspan_cai cai = sample();                                                                  \
        tspan_tensor *tensor;                                                                      \
        change;                                                                                    \
        ASSERT_FAILS(tspan_tensor_from_cai(&cai, owner, &tensor, &error), status, words);          \
    } while (0)

Test(cai, a_rejected_import_stays_with_the_caller) {
    int releases = 0;
    const tspan_owner *owner =
        OWNER(COUNTED(&releases), .stream_context = &releases, .stream_release = count_call);
    ASSERT_REJECTED(cai.version = 4, TSPAN_INVALID, "`version`");
    ASSERT_REJECTED(cai.version = -1, TSPAN_INVALID, "`version`");
    ASSERT_REJECTED(cai.mask = &cai, TSPAN_REFUSED, "`mask`");
    ASSERT_REJECTED(cai.stream = -1, TSPAN_INVALID, "`stream`");
    ASSERT_REJECTED(cai.reserved = 1, TSPAN_INVALID, "reserved");
    ASSERT_REJECTED(memset(cai.typestr, 'x', sizeof cai.typestr), TSPAN_INVALID, "`typestr`");
    ASSERT_REJECTED(memcpy(cai.typestr, "<V2", 4), TSPAN_REFUSED, "<V2");
    ASSERT_REJECTED(memcpy(cai.typestr, ">f8", 4), TSPAN_REFUSED, "byte order");
    ASSERT_REJECTED((memcpy(cai.typestr, ">V2", 4), cai.dtype = TSPAN_BFLOAT16), TSPAN_REFUSED,
                    "byte order");
    ASSERT_REJECTED(cai.data = NULL, TSPAN_INVALID, "`data` is NULL");
    ASSERT_REJECTED(cai.data = &releases, TSPAN_INVALID, "CUDA knows no memory");
    ASSERT_REJECTED(cai.size = 4, TSPAN_INVALID, "`cai.size`");
    cr_assert_eq(releases, 0);
}

Test(cai, exports_that_would_mislead_are_refused) {
    tspan_cai cai = sample();
    memcpy(cai.typestr, ">f4", 4);
    tspan_tensor *swapped = must_read(cai, OWNER(.flags = TSPAN_BYTESWAPPED));
    tspan_tensor *on_cpu = host_vector(&cai, 1, 4, NULL);
    ASSERT_FAILS(tspan_tensor_to_cai(swapped, 2, &cai, &error), TSPAN_REFUSED, "byte order");
    ASSERT_FAILS(tspan_tensor_to_cai(on_cpu, 2, &cai, &error), TSPAN_REFUSED, "device cpu");
    ASSERT_FAILS(tspan_tensor_to_cai(swapped, 1, &cai, &error), TSPAN_INVALID, "writes 2 or 3");
    cai.size = 0;
    ASSERT_FAILS(tspan_tensor_to_cai(swapped, 2, &cai, &error), TSPAN_INVALID, "`cai.size`");
    tspan_tensor_release(swapped);
    tspan_tensor_release(on_cpu);
}
