/* Answers from libtorch itself, for what every hand-over asks.
 *
 * Each of torch's Python methods costs 50 to 100 ns, and is_neg also drops the GIL. The functions
 * under them cost a few. Some are C++, found by names that spell out their parameters; those only
 * touch a field, and are called only where they cannot throw. If a symbol is missing, or the Python
 * object is not laid out as expected, the shortcut declines and the caller asks through Python.
 */
#include "torch.h"

#include <stdio.h>

#include "support/library.h"

/* An at::Tensor is one pointer, to its c10::TensorImpl. The C shim's handle is its address. */
typedef struct aten_tensor {
    const void *impl;
} aten_tensor;

static bool (*requires_grad)(const void *impl);
static bool (*is_neg)(const aten_tensor *tensor);
static bool (*is_conj)(const aten_tensor *tensor);
static void *const *(*get_tracing_state)(
    void); /* a std::shared_ptr, which starts with its target */

/* The counter is one pointer too. That is NULL in an inference tensor, for which the last two of
 * these would throw. */
static void *const *(*get_version_counter)(const aten_tensor *tensor);
static void (*set_version_counter)(const aten_tensor *tensor, void *const *counter);
static void (*bump_version)(const aten_tensor *tensor);

/* These are of the stable C shim, and give 0 on success. */
static int32_t (*get_storage_size)(const aten_tensor *tensor, int64_t *bytes);
static int32_t (*get_storage_offset)(const aten_tensor *tensor, int64_t *items);
static int32_t (*empty_strided)(int64_t ndim, const int64_t *sizes, const int64_t *strides,
                                int32_t dtype, int32_t device_type, int32_t device_index,
                                aten_tensor **tensor);
static int32_t (*delete_tensor)(aten_tensor *tensor);

/* More of the shim, used from torch 2.14 on, which is known by its torch_tensor_to_pyobject.
 * Earlier ones print their failures, which here are no errors. */
static struct {
    bool is_usable;
    int32_t (*get_dim)(const aten_tensor *tensor, int64_t *ndim);
    int32_t (*get_sizes)(const aten_tensor *tensor, int64_t **sizes);
    int32_t (*get_strides)(const aten_tensor *tensor, int64_t **strides);
    int32_t (*get_dtype)(const aten_tensor *tensor, int32_t *dtype);
    int32_t (*get_device_type)(const aten_tensor *tensor, int32_t *type);
    int32_t (*get_device_index)(const aten_tensor *tensor, int32_t *index);
    int32_t (*get_data_ptr)(const aten_tensor *tensor, void **data);

    /* torch's numbers are not part of its ABI, so they are asked for. -1 if it does not say. */
    int32_t cpu;
    int32_t cuda;
    int32_t dtypes[TORCH_DTYPE_COUNT];
} shim;

static bool can_allocate;
static PyObject *parameter_class;

/* Which word after the Python object's head is its at::Tensor. The first import finds out. */
enum { WORDS_TRIED = 2, UNUSABLE = -1, UNKNOWN = -2 };
static _Atomic int tensor_word = UNUSABLE;

static int32_t read_number(void *library, const char *kind, const char *name) {
    char symbol[2 * TSPAN_NAME_SIZE];
    int32_t (*number)(void);
    snprintf(symbol, sizeof symbol, "aoti_torch_%s_%s", kind, name);
    return support_symbol_find(library, symbol, &number) ? number() : -1;
}

static void load_shim(void *library) {
    shim.cpu = read_number(library, "device_type", "cpu");
    shim.cuda = read_number(library, "device_type", "cuda");
    for (size_t i = 0; i < TORCH_DTYPE_COUNT; i++) {
        char name[TSPAN_NAME_SIZE] = "";
        tpy_core->dtype_name(torch_dtypes[i], name, NULL);
        shim.dtypes[i] = read_number(library, "dtype", name);
    }
    parameter_class = Py_XNewRef(tpy_find_loaded("torch.nn.parameter", "Parameter"));
    can_allocate = shim.cpu >= 0 && shim.dtypes[0] >= 0 &&
                   support_symbol_find(library, "aoti_torch_empty_strided", &empty_strided) &&
                   support_symbol_find(library, "aoti_torch_delete_tensor_object", &delete_tensor);
    void (*unused)(void);
    shim.is_usable =
        can_allocate && support_symbol_find(library, "torch_tensor_to_pyobject", &unused) &&
        support_symbol_find(library, "aoti_torch_get_dim", &shim.get_dim) &&
        support_symbol_find(library, "aoti_torch_get_sizes", &shim.get_sizes) &&
        support_symbol_find(library, "aoti_torch_get_strides", &shim.get_strides) &&
        support_symbol_find(library, "aoti_torch_get_dtype", &shim.get_dtype) &&
        support_symbol_find(library, "aoti_torch_get_device_type", &shim.get_device_type) &&
        support_symbol_find(library, "aoti_torch_get_device_index", &shim.get_device_index) &&
        support_symbol_find(library, "aoti_torch_get_data_ptr", &shim.get_data_ptr);
}

void torch_shortcuts_load(void) {
    void *library = support_library_resident("libtorch_cpu.so", "aoti_torch_get_storage_size");
    if (!library) {
        return;
    }
    load_shim(library);
    support_symbol_find(library, "_ZN5torch3jit6tracer15getTracingStateEv", &get_tracing_state);
    if (can_allocate &&
        support_symbol_find(library,
                            "_ZN5torch8autograd4impl19set_version_counterERKN2at6TensorE"
                            "RKN3c1015VariableVersionE",
                            &set_version_counter) &&
        support_symbol_find(library, "_ZNK3c1010TensorImpl13requires_gradEv", &requires_grad) &&
        support_symbol_find(library, "_ZN2at6native6is_negERKNS_6TensorE", &is_neg) &&
        support_symbol_find(library, "_ZN2at6native7is_conjERKNS_6TensorE", &is_conj) &&
        support_symbol_find(library, "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
                            &get_version_counter) &&
        support_symbol_find(library, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
                            &bump_version) &&
        support_symbol_find(library, "aoti_torch_get_storage_size", &get_storage_size) &&
        support_symbol_find(library, "aoti_torch_get_storage_offset", &get_storage_offset)) {
        tensor_word = UNKNOWN;
    }
}

static const aten_tensor *word_of(PyObject *object, int word) {
    return (const aten_tensor *)(object + 1) + word;
}

/* `_cdata` is the TensorImpl's address. A subclass could say anything, so it settles nothing. */
static int32_t find_tensor_word(PyObject *object) {
    void *impl;
    if (tpy_take_address(tpy_get(object, "_cdata"), &impl) != TSPAN_OK) {
        return tpy_clear_error();
    }
    for (int word = 0; impl && word < WORDS_TRIED; word++) {
        if (word_of(object, word)->impl == impl) {
            tensor_word = word;
            return TSPAN_OK;
        }
    }
    if (Py_IS_TYPE(object, (PyTypeObject *)torch_tensor_class)) {
        tensor_word = UNUSABLE;
    }
    return TSPAN_OK;
}

int32_t torch_shortcut_marks(PyObject *object, torch_marks *marks) {
    if (tensor_word == UNKNOWN) {
        SUPPORT_TRY(find_tensor_word(object));
    }
    if (tensor_word < 0) {
        return TSPAN_NOT_FOUND;
    }
    const aten_tensor *tensor = word_of(object, tensor_word);
    *marks = (torch_marks){requires_grad(tensor->impl), is_neg(tensor), is_conj(tensor)};
    return TSPAN_OK;
}

bool torch_shortcut_storage(PyObject *object, int64_t *size, int64_t *offset) {
    return tensor_word >= 0 && get_storage_size(word_of(object, tensor_word), size) == 0 &&
           get_storage_offset(word_of(object, tensor_word), offset) == 0;
}

static bool read_dtype(const aten_tensor *tensor, DLDataType *dtype) {
    int32_t number;
    if (shim.get_dtype(tensor, &number) != 0) {
        return false;
    }
    for (size_t i = 0; i < TORCH_DTYPE_COUNT; i++) {
        if (shim.dtypes[i] == number) {
            *dtype = torch_dlpack_dtype(torch_dtypes[i]);
            return true;
        }
    }
    return false;
}

static bool read_device(const aten_tensor *tensor, DLDevice *device) {
    int32_t type;
    if (shim.get_device_type(tensor, &type) != 0) {
        return false;
    }
    *device = (DLDevice){type == shim.cpu ? kDLCPU : torch_gpu_type, 0};
    return type == shim.cpu ||
           (type == shim.cuda && shim.get_device_index(tensor, &device->device_id) == 0);
}

/* Another subclass may compute its layout in Python, whose exceptions the shim would swallow. */
bool torch_shortcut_describe(PyObject *object, DLTensor *layout) {
    const PyObject *type = (PyObject *)Py_TYPE(object);
    if (!shim.is_usable || tensor_word < 0 ||
        (type != torch_tensor_class && type != parameter_class)) {
        return false;
    }
    const aten_tensor *tensor = word_of(object, tensor_word);
    int64_t ndim;
    if (!read_dtype(tensor, &layout->dtype) || !read_device(tensor, &layout->device) ||
        shim.get_dim(tensor, &ndim) != 0) {
        return false;
    }
    layout->ndim = (int32_t)ndim;
    layout->byte_offset = 0;
    return shim.get_sizes(tensor, &layout->shape) == 0 &&
           shim.get_strides(tensor, &layout->strides) == 0 &&
           shim.get_data_ptr(tensor, &layout->data) == 0;
}

/* NULL in inference mode, where a new tensor cannot have a counter. */
static torch_counter *make_counter(void) {
    aten_tensor *made;
    if (empty_strided(1, &(int64_t){0}, &(int64_t){1}, shim.dtypes[0], shim.cpu, 0, &made) != 0) {
        return NULL;
    }
    if (!*get_version_counter(made)) {
        delete_tensor(made);
        return NULL;
    }
    return made;
}

int32_t torch_shortcut_share_counter(PyObject *object, torch_counter **counter) {
    if (tensor_word < 0) {
        return TSPAN_NOT_FOUND;
    }
    void *const *version = get_version_counter(word_of(object, tensor_word));
    if (!*version) {
        return TSPAN_REFUSED;
    }
    if (!*counter && !(*counter = make_counter())) {
        return TSPAN_NOT_FOUND;
    }
    set_version_counter(*counter, version);
    return TSPAN_OK;
}

void torch_shortcut_count_write(const torch_counter *counter) {
    bump_version(counter);
}

void torch_shortcut_free_counter(torch_counter *counter) {
    if (counter) {
        delete_tensor(counter);
    }
}

bool torch_shortcut_is_not_tracing(void) {
    return get_tracing_state && !*get_tracing_state();
}
