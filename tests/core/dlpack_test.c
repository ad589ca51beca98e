#include <dlpack/dlpack.h>

#include "support/support.h"

static _Alignas(64) float items[64];
static int64_t shape[] = {2, 3};
static int deletions;

static void count_deletion(DLManagedTensorVersioned *managed) {
    (void)managed;
    deletions++;
}

static void count_legacy_deletion(DLManagedTensor *managed) {
    (void)managed;
    deletions++;
}

static DLManagedTensorVersioned sample(void) {
    return (DLManagedTensorVersioned){
        .version = {1, 0},
        .deleter = count_deletion,
        .dl_tensor = {items, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0},
    };
}

Test(dlpack, import_honours_offset_strides_and_read_only) {
    DLManagedTensorVersioned managed = sample();
    managed.version.minor = 99;
    managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    managed.dl_tensor.byte_offset = 32;
    managed.dl_tensor.strides = (int64_t[]){-4, 1};
    int releases = 0;
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_from_dlpack(&managed, OWNER(COUNTED(&releases)), &tensor, &error));
    cr_assert_eq(INFO(tensor)->data, items + 8);
    cr_assert_arr_eq(INFO(tensor)->strides, AXES(-16, 4), 2 * sizeof(int64_t));
    cr_assert_eq(INFO(tensor)->flags, TSPAN_READONLY);
    cr_assert(deletions == 0 && releases == 0);
    tspan_tensor_release(tensor);
    cr_assert(deletions == 1 && releases == 1);
}

Test(dlpack, legacy_import_with_and_without_a_deleter) {
    DLManagedTensor managed = {sample().dl_tensor, NULL, count_legacy_deletion};
    for (int round = 0; round < 2; round++) {
        tspan_tensor *tensor;
        ASSERT_OK(tspan_tensor_from_dlpack_legacy(&managed, NULL, &tensor, &error));
        cr_assert_arr_eq(INFO(tensor)->strides, AXES(12, 4), 2 * sizeof(int64_t));
        tspan_tensor_release(tensor);
        cr_assert_eq(deletions, 1);
        managed.deleter = NULL;
    }
}

#define ASSERT_REJECTED(change, status, words)                                                     \
    do {                                                                                           \
        DLManagedTensorVersioned managed = sample();                                               \
        tspan_tensor *tensor;                                                                      \
        change;                                                                                    \
        ASSERT_FAILS(tspan_tensor_from_dlpack(&managed, NULL, &tensor, &error), status, words);    \
    } while (0)

Test(dlpack, a_rejected_import_stays_with_the_caller) {
    int64_t overflowing[] = {INT64_MAX / 2, 1};
    ASSERT_REJECTED(managed.version.major = 2, TSPAN_REFUSED, "`version` is 2.0");
    ASSERT_REJECTED(managed.flags = 64, TSPAN_INVALID, "`flags`");
    ASSERT_REJECTED(managed.dl_tensor.dtype.code = 200, TSPAN_INVALID, "`dtype`");
    ASSERT_REJECTED(managed.dl_tensor.dtype.lanes = 0, TSPAN_INVALID, "`dtype`");
    ASSERT_REJECTED(managed.dl_tensor.dtype = ((DLDataType){kDLFloat4_e2m1fn, 4, 1}), TSPAN_REFUSED,
                    "whole bytes");
    ASSERT_REJECTED((managed.dl_tensor.dtype = (DLDataType){kDLFloat4_e2m1fn, 4, 2},
                     managed.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED),
                    TSPAN_REFUSED, "padded");
    ASSERT_REJECTED(managed.dl_tensor.device.device_type = kDLROCM, TSPAN_REFUSED, "`device_type`");
    ASSERT_REJECTED(managed.dl_tensor.device.device_type = 0, TSPAN_INVALID, "`device_type`");
    ASSERT_REJECTED(managed.dl_tensor.byte_offset = UINT64_MAX, TSPAN_INVALID, "`byte_offset`");
    ASSERT_REJECTED((managed.dl_tensor.data = NULL, managed.dl_tensor.byte_offset = 64),
                    TSPAN_INVALID, "`data` is NULL");
    ASSERT_REJECTED(managed.dl_tensor.strides = overflowing, TSPAN_INVALID, "`strides[0]`");
    ASSERT_REJECTED(managed.dl_tensor.ndim = 65, TSPAN_INVALID, "`ndim`");
    cr_assert_eq(deletions, 0);
}

Test(dlpack, export_keeps_the_owner_until_its_deleter_runs) {
    int releases = 0;
    tspan_tensor *tensor = host_vector(items + 8, 3, -8, OWNER(COUNTED(&releases)));
    DLManagedTensorVersioned *managed;
    ASSERT_OK(tspan_tensor_to_dlpack(tensor, NULL, &managed, &error));
    const DLTensor *out = &managed->dl_tensor;
    cr_assert(managed->version.major == 1 && managed->version.minor == 3 && managed->flags == 0);
    cr_assert(out->data == items + 8 && out->byte_offset == 0 && out->device.device_type == kDLCPU);
    cr_assert(out->shape[0] == 3 && out->strides[0] == -2);
    out->shape[0] = 99;
    cr_assert_eq(INFO(tensor)->shape[0], 3, "a consumer's write must not reach the tensor");
    tspan_tensor_release(tensor);
    cr_assert_eq(releases, 0);
    managed->deleter(managed);
    cr_assert_eq(releases, 1);
}

Test(dlpack, every_whole_byte_type_comes_back_unchanged) {
    int carried = 0;
    for (tspan_dtype code_and_bits = 0; code_and_bits <= UINT16_MAX; code_and_bits++) {
        const tspan_dtype dtype = code_and_bits | 8U << 16;
        if (tspan_dtype_size(dtype)) {
            tspan_tensor *tensor = must_import(BUFFER(.data = items, .dtype = dtype), NULL);
            tspan_tensor *back;
            DLManagedTensor *managed;
            ASSERT_OK(tspan_tensor_to_dlpack_legacy(tensor, NULL, &managed, &error));
            ASSERT_OK(tspan_tensor_from_dlpack_legacy(managed, NULL, &back, &error));
            cr_assert_eq(INFO(back)->dtype, dtype);
            tspan_tensor_release(tensor);
            tspan_tensor_release(back);
            carried |= 1 << (dtype & 0xFF);
        }
    }
    cr_assert_eq(carried, (2 << kDLFloat4_e2m1fn) - 1, "a code of DLPack 1.3 is missing");
}

Test(dlpack, read_only_is_flagged_or_refused) {
    tspan_tensor *tensor = host_vector(items, 3, 4, OWNER(.flags = TSPAN_READONLY));
    DLManagedTensorVersioned *managed;
    ASSERT_OK(tspan_tensor_to_dlpack(tensor, NULL, &managed, &error));
    cr_assert_eq(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    managed->deleter(managed);

    DLManagedTensor *legacy;
    ASSERT_FAILS(tspan_tensor_to_dlpack_legacy(tensor, NULL, &legacy, &error), TSPAN_REFUSED,
                 "TSPAN_IGNORE_READONLY");
    ASSERT_OK(tspan_tensor_to_dlpack_legacy(tensor, REQUEST(.flags = TSPAN_IGNORE_READONLY),
                                            &legacy, &error));
    cr_assert_eq(legacy->dl_tensor.data, items);
    legacy->deleter(legacy);
    tspan_tensor_release(tensor);
}

Test(dlpack, a_stride_of_five_bytes_is_refused_or_copied_but_never_rounded) {
    char packed[15];
    for (size_t i = 0; i < 3; i++) {
        memcpy(packed + 5 * i, &(float){(float)i + 1}, sizeof(float));
    }
    tspan_tensor *tensor = host_vector(packed, 3, 5, NULL);
    DLManagedTensorVersioned *managed;
    ASSERT_FAILS(tspan_tensor_to_dlpack(tensor, NULL, &managed, &error), TSPAN_REFUSED,
                 "axis 0 (5 bytes)");
    ASSERT_OK(
        tspan_tensor_to_dlpack(tensor, REQUEST(.copy = TSPAN_COPY_IF_NEEDED), &managed, &error));
    cr_assert_eq(managed->flags, DLPACK_FLAG_BITMASK_IS_COPIED);
    cr_assert_arr_eq(managed->dl_tensor.data, ((float[]){1, 2, 3}), 3 * sizeof(float));
    managed->deleter(managed);
    tspan_tensor_release(tensor);
}

Test(dlpack, an_encoding_never_leaves_by_dlpack) {
    tspan_tensor *tensor = host_vector(items, 3, 4, OWNER(.flags = TSPAN_NEGATED));
    DLManagedTensorVersioned *managed;
    ASSERT_FAILS(
        tspan_tensor_to_dlpack(tensor, REQUEST(.flags = TSPAN_KEEP_ENCODING), &managed, &error),
        TSPAN_REFUSED, "negative bit");
    tspan_tensor_release(tensor);
}

Test(dlpack, a_deleter_can_be_made_to_only_queue) {
    int releases = 0;
    tspan_tensor *tensor = host_vector(items, 3, 4, OWNER(COUNTED(&releases)));
    DLManagedTensorVersioned *managed;
    ASSERT_OK(
        tspan_tensor_to_dlpack(tensor, REQUEST(.flags = TSPAN_RELEASE_LATER), &managed, &error));
    tspan_tensor_release(tensor);
    managed->deleter(managed);
    cr_assert_eq(releases, 0);
    cr_assert_eq(tspan_collect(0), 0);
    cr_assert_eq(releases, 1);
}

Test(dlpack, exports_of_one_tensor_do_not_disturb_each_other) {
    DLManagedTensorVersioned managed = sample();
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_from_dlpack(&managed, NULL, &tensor, &error));
    DLManagedTensorVersioned *exports[3];
    ASSERT_OK(tspan_tensor_to_dlpack(tensor, NULL, &exports[0], &error));
    ASSERT_OK(tspan_tensor_to_dlpack(tensor, NULL, &exports[1], &error));
    exports[0]->dl_tensor.shape[0] = 99;
    exports[0]->deleter(exports[0]);
    ASSERT_OK(tspan_tensor_to_dlpack(tensor, NULL, &exports[2], &error));
    tspan_tensor_release(tensor);
    for (int i = 1; i < 3; i++) {
        cr_assert_eq(deletions, 0);
        cr_assert_eq(exports[i]->dl_tensor.shape[0], 2);
        exports[i]->deleter(exports[i]);
    }
    cr_assert_eq(deletions, 1);
}
