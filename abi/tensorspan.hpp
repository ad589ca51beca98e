/* tensorspan for C++17: owning handles, typed access to items, and exceptions. New in 1.1.
 *
 * This header only wraps the C functions, whose comments say what blocks and what can fail. A
 * failure throws tensorspan::Error. `get()` gives any handle to the C functions that are not here.
 */
#ifndef TENSORSPAN_HPP
#define TENSORSPAN_HPP

#include <array>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensorspan.h"
#include "tensorspan_share.h"

namespace tensorspan {

/* ---- Errors and types ---------------------------------------------------------------------- */

class Error : public std::runtime_error {
  public:
    Error(int32_t status, const std::string &message, int32_t code = 0)
        : std::runtime_error(message), status_(status), code_(code) {
    }
    /* TSPAN_REFUSED, TSPAN_TIMEOUT and so on. */
    int32_t status() const noexcept {
        return status_;
    }
    /* A TSPAN_REASON_*, an errno or a CUresult, as the status says. */
    int32_t code() const noexcept {
        return code_;
    }

  private:
    int32_t status_, code_;
};

/* Calls a C function whose last parameter is a tspan_error, and throws if it fails. */
template <class Function, class... Arguments> void call(Function function, Arguments... arguments) {
    tspan_error error;
    if (function(arguments..., &error) != TSPAN_OK) {
        throw Error(error.status, error.message, error.code);
    }
}

/* The dtype of a C++ type. Specialise it for a 16-bit float of your own. */
template <class T, class = void> struct DType;
template <tspan_dtype Value> using DTypeIs = std::integral_constant<tspan_dtype, Value>;
template <> struct DType<bool> : DTypeIs<TSPAN_BOOL> {};
template <> struct DType<float> : DTypeIs<TSPAN_FLOAT32> {};
template <> struct DType<double> : DTypeIs<TSPAN_FLOAT64> {};
template <> struct DType<std::complex<float>> : DTypeIs<TSPAN_COMPLEX64> {};
template <> struct DType<std::complex<double>> : DTypeIs<TSPAN_COMPLEX128> {};
template <class T>
struct DType<T, std::enable_if_t<std::is_integral_v<T>>>
    : DTypeIs<((std::is_signed_v<T> ? TSPAN_INT8 : TSPAN_UINT8) & ~0xFF00U) | sizeof(T) << 11> {};
template <class T> inline constexpr tspan_dtype dtype_of = DType<std::remove_cv_t<T>>::value;

using Shape = std::vector<int64_t>;

/* What a consumer needs, as in Request().row_major().copy_if_needed(). */
struct Request : tspan_request {
    Request() noexcept : tspan_request() {
        size = sizeof(tspan_request);
    }
    /* Adds TSPAN_NEED_* and option flags. */
    Request with(uint32_t more) const noexcept {
        return changed(&Request::flags, flags | more);
    }
    Request row_major() const noexcept {
        return with(TSPAN_NEED_ROW_MAJOR);
    }
    Request shared() const noexcept {
        return with(TSPAN_NEED_SHARED);
    }
    Request copy_if_needed() const noexcept {
        return changed(&Request::copy, TSPAN_COPY_IF_NEEDED);
    }
    /* Another type is converted to T if a copy is allowed, and otherwise refused. */
    template <class T> Request as() const noexcept {
        return with(TSPAN_CONVERT).changed(&Request::dtype, dtype_of<T>);
    }
    /* "cpu", "pinned", "managed", "cuda" or "cuda:N". */
    Request on_device(const std::string &name) const {
        Request result = *this;
        call(tspan_device_parse, name.c_str(), &result.device_type, &result.device_id);
        return result;
    }
    /* A CUstream or cudaStream_t, which must outlive the result. */
    Request on_stream(void *cuda_stream) const noexcept {
        return changed(&Request::stream, tspan_stream_from_cuda(cuda_stream));
    }

  private:
    template <class T> Request changed(T tspan_request::*field, T value) const noexcept {
        Request result = *this;
        result.*field = value;
        return result;
    }
};

/* ---- Tensors ------------------------------------------------------------------------------- */

template <class T, size_t N> class View;
template <class T> class Span;

/* One reference to a tspan_tensor. A copy of it is another reference to the same memory. */
class Tensor {
  public:
    Tensor() noexcept = default;
    Tensor(const Tensor &other) noexcept : handle_(tspan_tensor_retain(other.handle_)) {
    }
    Tensor(Tensor &&other) noexcept : handle_(other.release()) {
    }
    Tensor &operator=(Tensor other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Tensor() {
        tspan_tensor_release(handle_);
    }

    /* Takes over the caller's reference. */
    static Tensor adopt(tspan_tensor *handle) noexcept {
        Tensor result;
        result.handle_ = handle;
        return result;
    }
    /* The output of a C function whose last parameters are a tspan_tensor ** and a tspan_error. */
    template <class Function, class... Arguments>
    static Tensor from(Function function, Arguments... arguments) {
        Tensor result;
        call(function, arguments..., &result.handle_);
        return result;
    }
    static Tensor empty(const Shape &shape, tspan_dtype dtype, const Request &request = {}) {
        return from(tspan_tensor_empty, shape.data(), ndim_of(shape), dtype, &request);
    }
    template <class T> static Tensor empty(const Shape &shape, const Request &request = {}) {
        return empty(shape, dtype_of<T>, request);
    }
    /* CPU memory that `owner` keeps alive or, if that is null, the caller. It is read-only if T is
     * const. Strides are in bytes, and none means row-major. */
    template <class T>
    static Tensor over(T *data, const Shape &shape, const Shape &strides = {},
                       std::shared_ptr<const void> owner = nullptr) {
        if (!strides.empty() && strides.size() != shape.size()) {
            throw Error(TSPAN_INVALID, "the shape and the strides differ in length");
        }
        tspan_buffer buffer{};
        buffer.size = sizeof buffer;
        buffer.ndim = ndim_of(shape);
        buffer.data = const_cast<std::remove_const_t<T> *>(data);
        buffer.shape = shape.data();
        buffer.strides = strides.empty() ? nullptr : strides.data();
        buffer.dtype = dtype_of<T>;
        auto held = std::make_unique<std::shared_ptr<const void>>(std::move(owner));
        tspan_owner terms{};
        terms.size = sizeof terms;
        terms.flags = std::is_const_v<T> ? TSPAN_READONLY : 0;
        terms.context = held.get();
        terms.release = [](void *kept) { delete static_cast<std::shared_ptr<const void> *>(kept); };
        Tensor result = from(tspan_tensor_from_buffer, &buffer, &terms);
        static_cast<void>(held.release());
        return result;
    }
    /* Takes over a vector's memory, with no copy if the vector is moved in. */
    template <class T> static Tensor from_vector(std::vector<T> items, const Shape &shape) {
        const auto owner = std::make_shared<std::vector<T>>(std::move(items));
        Tensor result = over(owner->data(), shape, {}, owner);
        if (static_cast<size_t>(result.size()) != owner->size()) {
            throw Error(TSPAN_INVALID, "the shape has " + std::to_string(result.size()) +
                                           " items, and the vector " +
                                           std::to_string(owner->size()));
        }
        return result;
    }
    /* Takes `managed`, unless it throws. */
    static Tensor from_dlpack(DLManagedTensorVersioned *managed) {
        return from(tspan_tensor_from_dlpack, managed, nullptr);
    }

    explicit operator bool() const noexcept {
        return handle_ != nullptr;
    }
    tspan_tensor *get() const noexcept {
        return handle_;
    }
    /* Gives the reference to the caller. */
    [[nodiscard]] tspan_tensor *release() noexcept {
        return std::exchange(handle_, nullptr);
    }
    /* Orders the producer's stream after this tensor's, and drops the reference. */
    void close() {
        if (handle_) {
            call(tspan_tensor_close, handle_);
            handle_ = nullptr;
        }
    }

    const tspan_info &info() const {
        if (!handle_) {
            throw Error(TSPAN_INVALID, "the Tensor has been moved from, closed or never set");
        }
        return *tspan_tensor_info(handle_);
    }
    int32_t ndim() const {
        return info().ndim;
    }
    Shape shape() const {
        return {info().shape, info().shape + ndim()};
    }
    /* In bytes. */
    Shape strides() const {
        return {info().strides, info().strides + ndim()};
    }
    int64_t size() const {
        return info().count;
    }
    tspan_dtype dtype() const {
        return info().dtype;
    }
    std::string device() const {
        char name[TSPAN_NAME_SIZE];
        call(tspan_device_name, info().device_type, info().device_id, name);
        return name;
    }

    Tensor require(const Request &request) const {
        return from(tspan_tensor_require, handle_, &request);
    }
    Tensor copy(const Request &request = {}) const {
        return from(tspan_tensor_copy, handle_, &request);
    }
    void copy_into(const Tensor &destination, tspan_stream stream = 0) const {
        call(tspan_tensor_copy_into, handle_, destination.handle_, stream);
    }
    /* The caller calls its deleter once. */
    [[nodiscard]] DLManagedTensorVersioned *to_dlpack(const Request &request = {}) const {
        DLManagedTensorVersioned *managed = nullptr;
        call(tspan_tensor_to_dlpack, handle_, &request, &managed);
        return managed;
    }

    /* These share the memory. */
    Tensor reshape(const Shape &shape) const {
        return from(tspan_tensor_reshape, handle_, shape.data(), ndim_of(shape));
    }
    Tensor permute(const Shape &axes) const {
        return from(tspan_tensor_permute, handle_, axes.data(), ndim_of(axes));
    }
    /* `count` positions: `start`, `start + step` and so on. */
    Tensor slice(int32_t axis, int64_t start, int64_t count, int64_t step = 1) const {
        return from(tspan_tensor_slice, handle_, axis, start, count, step);
    }
    Tensor select(int32_t axis, int64_t index) const {
        return from(tspan_tensor_select, handle_, axis, index);
    }

    /* Access on the host, which waits for pending GPU work. Each throws unless the items are of
     * type T, aligned, in host memory, and writable if T is not const. Neither ever copies. */
    template <class T, size_t N> View<T, N> view() const {
        if (static_cast<size_t>(ndim()) != N) {
            throw Error(TSPAN_REFUSED, "the tensor has " + std::to_string(ndim()) + " axes, not " +
                                           std::to_string(N));
        }
        return View<T, N>(on_host<T>(0));
    }
    template <class T> Span<T> items() const {
        return Span<T>(on_host<T>(TSPAN_NEED_ROW_MAJOR));
    }

  private:
    static int32_t ndim_of(const Shape &axes) noexcept {
        return static_cast<int32_t>(axes.size() <= TSPAN_MAX_NDIM ? axes.size() : INT32_MAX);
    }

    template <class T> Tensor on_host(uint32_t needs) const {
        static_assert(sizeof(T) * 8 == (dtype_of<T> >> 8 & 0xFF) * (dtype_of<T> >> 16));
        Request request;
        request.flags = needs | TSPAN_NEED_ITEM_ALIGNED | TSPAN_NEED_ITEM_STRIDES |
                        (std::is_const_v<T> ? 0 : TSPAN_NEED_WRITABLE);
        request.dtype = dtype_of<T>;
        request.device_type = TSPAN_CPU;
        request.stream = TSPAN_STREAM_HOST;
        Tensor ready = require(request);
        if (!std::is_const_v<T>) {
            tspan_tensor_mark_written(handle_);
        }
        return ready;
    }

    tspan_tensor *handle_ = nullptr;
};

/* A tensor's items in any layout, by index. It keeps the memory alive. */
template <class T, size_t N> class View {
  public:
    T *data() const noexcept {
        return data_;
    }
    int64_t extent(size_t axis) const {
        return shape_.at(axis);
    }
    /* In items. It may be negative or zero. */
    int64_t stride(size_t axis) const {
        return strides_.at(axis);
    }
    /* Checks nothing. */
    template <class... Index> T &operator()(Index... index) const noexcept {
        const std::array<int64_t, N> indices = gather(index...);
        int64_t offset = 0;
        for (size_t axis = 0; axis != N; axis++) {
            offset += indices[axis] * strides_[axis];
        }
        return data_[offset];
    }
    /* Throws std::out_of_range. */
    template <class... Index> T &at(Index... index) const {
        const std::array<int64_t, N> indices = gather(index...);
        for (size_t axis = 0; axis != N; axis++) {
            if (indices[axis] < 0 || indices[axis] >= shape_[axis]) {
                throw std::out_of_range("axis " + std::to_string(axis) + " has " +
                                        std::to_string(shape_[axis]) + " items, so no index " +
                                        std::to_string(indices[axis]));
            }
        }
        return (*this)(index...);
    }

  private:
    friend class Tensor;
    explicit View(Tensor tensor)
        : tensor_(std::move(tensor)), data_(static_cast<T *>(tensor_.info().data)) {
        for (size_t axis = 0; axis != N; axis++) {
            shape_[axis] = tensor_.info().shape[axis];
            strides_[axis] = tensor_.info().strides[axis] / static_cast<int64_t>(sizeof(T));
        }
    }
    template <class... Index> static std::array<int64_t, N> gather(Index... index) noexcept {
        static_assert(sizeof...(Index) == N, "give one index for each axis");
        static_assert((std::is_integral_v<Index> && ...), "an index is an integer");
        return {static_cast<int64_t>(index)...};
    }

    Tensor tensor_;
    T *data_;
    std::array<int64_t, N> shape_{}, strides_{};
};

/* A row-major tensor's items as one range. It keeps the memory alive. */
template <class T> class Span {
  public:
    T *data() const noexcept {
        return data_;
    }
    size_t size() const noexcept {
        return size_;
    }
    T *begin() const noexcept {
        return data_;
    }
    T *end() const noexcept {
        return data_ + size_;
    }
    T &operator[](size_t index) const noexcept {
        return data_[index];
    }

  private:
    friend class Tensor;
    explicit Span(Tensor tensor)
        : tensor_(std::move(tensor)), data_(static_cast<T *>(tensor_.info().data)),
          size_(static_cast<size_t>(tensor_.size())) {
    }

    Tensor tensor_;
    T *data_;
    size_t size_;
};

/* ---- Frameworks ---------------------------------------------------------------------------- */

/* A plugin for one framework's objects, which lives as long as the process. */
class Bridge {
    struct Release {
        tspan_bridge *bridge;
        void operator()(void *object) const noexcept {
            tspan_bridge_release(bridge, object);
        }
    };

  public:
    /* Owns one of the framework's objects, such as a PyObject or an OrtValue. */
    using Object = std::unique_ptr<void, Release>;

    explicit Bridge(const std::string &name) {
        call(tspan_bridge_open, name.c_str(), &handle_);
    }
    tspan_bridge *get() const noexcept {
        return handle_;
    }
    Tensor import_object(void *object, const Request &request = {}) const {
        return Tensor::from(tspan_bridge_import, handle_, object, &request);
    }
    Object export_tensor(const Tensor &tensor, const Request &request = {}) const {
        void *object = nullptr;
        call(tspan_bridge_export, handle_, tensor.get(), &request, &object);
        return Object(object, Release{handle_});
    }

  private:
    tspan_bridge *handle_ = nullptr;
};

/* ---- Between processes --------------------------------------------------------------------- */

/* None waits for ever. When it passes, the Error's status is TSPAN_TIMEOUT. */
using Timeout = std::optional<std::chrono::nanoseconds>;

namespace detail {

template <auto Function> struct Deleter {
    template <class T> void operator()(T *handle) const noexcept {
        Function(handle);
    }
};

inline int64_t nanoseconds(Timeout timeout) noexcept {
    return !timeout ? TSPAN_FOREVER : timeout->count() < 0 ? 0 : timeout->count();
}

inline tspan_channel_options options(int64_t max_bytes) noexcept {
    tspan_channel_options result{};
    result.size = sizeof result;
    result.max_bytes = max_bytes;
    return result;
}

} // namespace detail

struct Message {
    std::vector<Tensor> tensors;
    std::string meta;
};

/* Owns one end of a channel. A `max_bytes` of 0 is the default limit on what is unreceived. */
class Channel {
  public:
    /* Takes over the handle. */
    explicit Channel(tspan_channel *handle = nullptr) noexcept : handle_(handle) {
    }
    static std::pair<Channel, Channel> pair(int64_t max_bytes = 0) {
        const tspan_channel_options options = detail::options(max_bytes);
        tspan_channel *first = nullptr, *second = nullptr;
        call(tspan_channel_pair, &options, &first, &second);
        return {Channel(first), Channel(second)};
    }
    static Channel connect(const std::string &path, int64_t max_bytes = 0) {
        const tspan_channel_options options = detail::options(max_bytes);
        tspan_channel *handle = nullptr;
        call(tspan_channel_connect, path.c_str(), &options, &handle);
        return Channel(handle);
    }

    tspan_channel *get() const noexcept {
        return handle_.get();
    }
    /* Borrowed, to poll for reading. */
    int fd() const noexcept {
        return tspan_channel_fd(get());
    }
    void close() noexcept {
        handle_.reset();
    }

    /* A shared tensor goes as it is, and any other as a snapshot. */
    void send(const std::vector<Tensor> &tensors, std::string_view meta = {},
              Timeout timeout = {}) const {
        std::vector<tspan_tensor *> handles;
        handles.reserve(tensors.size());
        for (const Tensor &tensor : tensors) {
            handles.push_back(tensor.get());
        }
        call(tspan_channel_send, get(), handles.data(), static_cast<int64_t>(handles.size()),
             meta.data(), static_cast<int64_t>(meta.size()), TSPAN_COPY_IF_NEEDED,
             detail::nanoseconds(timeout));
    }
    /* GPU tensors are bound to the request's stream. The status is TSPAN_CLOSED at the end. */
    Message recv(Timeout timeout = {}, const Request &request = {}) const {
        tspan_message *received = nullptr;
        call(tspan_channel_recv, get(), &request, detail::nanoseconds(timeout), &received);
        const std::unique_ptr<tspan_message, detail::Deleter<tspan_message_release>> held(received);
        Message message;
        for (int64_t i = 0; i < tspan_message_count(received); i++) {
            message.tensors.push_back(Tensor::from(tspan_message_tensor, received, i));
        }
        if (const int64_t size = tspan_message_meta_size(received)) {
            message.meta.assign(static_cast<const char *>(tspan_message_meta(received)),
                                static_cast<size_t>(size));
        }
        return message;
    }
    /* Memory to fill and then send with no copy. */
    template <class T> Tensor empty(const Shape &shape, const Request &request = {}) const {
        return Tensor::from(tspan_channel_empty, get(), shape.data(),
                            static_cast<int32_t>(shape.size()), dtype_of<T>, &request);
    }

  private:
    std::unique_ptr<tspan_channel, detail::Deleter<tspan_channel_close>> handle_;
};

class Listener {
  public:
    explicit Listener(const std::string &path, int64_t max_bytes = 0) {
        const tspan_channel_options options = detail::options(max_bytes);
        tspan_listener *handle = nullptr;
        call(tspan_listener_open, path.c_str(), &options, &handle);
        handle_.reset(handle);
    }
    tspan_listener *get() const noexcept {
        return handle_.get();
    }
    Channel accept(Timeout timeout = {}) const {
        tspan_channel *handle = nullptr;
        call(tspan_listener_accept, get(), detail::nanoseconds(timeout), &handle);
        return Channel(handle);
    }

  private:
    std::unique_ptr<tspan_listener, detail::Deleter<tspan_listener_close>> handle_;
};

} // namespace tensorspan

#endif
