/* tensorspan.hpp, on the fake driver. test_cpp.py builds it with sanitizers. */
#include <dlpack/dlpack.h>
#include <tensorspan.hpp>

#include <cstdio>
#include <cstdlib>
#include <numeric>

namespace ts = tensorspan;
using namespace std::chrono_literals;

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__LINE__))
#define THROWS(status, ...) CHECK(status_of([&] { (void)(__VA_ARGS__); }) == (status))

static_assert(ts::dtype_of<const long long> == TSPAN_INT64 && ts::dtype_of<bool> == TSPAN_BOOL);
static_assert(ts::dtype_of<uint16_t> == TSPAN_UINT16 && ts::dtype_of<int8_t> == TSPAN_INT8);
static_assert(std::is_nothrow_move_constructible_v<ts::Tensor>);
static_assert(!std::is_copy_constructible_v<ts::Channel>);

static void fail(int line) {
    std::fprintf(stderr, "line %d failed\n", line);
    std::exit(1);
}

template <class Function> static int32_t status_of(Function function) {
    try {
        function();
    } catch (const ts::Error &error) {
        return error.what()[0] ? error.status() : -1;
    } catch (const std::out_of_range &) {
        return -2;
    }
    return TSPAN_OK;
}

static ts::Tensor six() {
    return ts::Tensor::from_vector<float>({0, 1, 2, 3, 4, 5}, {2, 3});
}

static void test_ownership() {
    auto items = std::make_shared<std::array<int, 2>>();
    const std::weak_ptr<void> watched = items;
    THROWS(TSPAN_INVALID, ts::Tensor::over(items->data(), {-1}, {}, items));
    ts::Tensor first = ts::Tensor::over(items->data(), {2}, {}, items);
    items.reset();
    ts::Tensor second = ts::Tensor::from_dlpack(first.to_dlpack());
    {
        const auto view = second.view<int, 1>();
        const ts::Tensor moved = std::move(first);
        second.close();
        THROWS(TSPAN_INVALID, second.ndim());
        CHECK(!second && !watched.expired() && view(1) == 0);
    }
    CHECK(watched.expired());

    std::vector<double> vector(4);
    const double *address = vector.data();
    CHECK(ts::Tensor::from_vector(std::move(vector), {2, 2}).items<double>().data() == address);
    THROWS(TSPAN_INVALID, ts::Tensor::from_vector<int>({1, 2, 3}, {2, 2}));
}

static void test_access() {
    const ts::Tensor x = six();
    const ts::Tensor turned = x.permute({1, 0}).slice(0, 2, 3, -1);
    CHECK(turned.shape() == ts::Shape{3, 2} && turned.strides() == ts::Shape{-4, 12});
    const auto view = turned.view<float, 2>();
    CHECK(view(0, 1) == 5 && view.at(2U, 0) == 0 && view.extent(0) == 3 && view.stride(0) == -1);
    view(1, 1) = 40;
    const auto items = x.items<const float>();
    CHECK(std::accumulate(items.begin(), items.end(), 0.0F) == 51);
    CHECK(x.reshape({6}).select(0, 4).view<float, 0>()() == 40);

    THROWS(-2, view.at(3, 0));
    THROWS(-2, view.at(0, -1));
    THROWS(TSPAN_REFUSED, x.view<int32_t, 2>());
    THROWS(TSPAN_REFUSED, x.view<float, 1>());
    THROWS(TSPAN_REFUSED, turned.items<float>());
    THROWS(TSPAN_REFUSED, ts::Tensor::over(items.data(), {6}).items<float>());
    CHECK(turned.require(ts::Request().row_major().copy_if_needed()).items<float>()[1] == 5);
    CHECK(x.require(ts::Request().as<double>().copy_if_needed()).items<double>()[5] == 5);
    CHECK(ts::Tensor::empty<bool>({0, 2}).items<bool>().size() == 0);
}

static void test_gpu() {
    const ts::Tensor on_gpu = six().copy(ts::Request().on_device("cuda:0").on_stream(nullptr));
    CHECK(on_gpu.device() == "cuda:0");
    THROWS(TSPAN_REFUSED, on_gpu.items<const float>());
    THROWS(TSPAN_INVALID, ts::Request().on_device("tpu"));
    const auto pinned = ts::Tensor::empty<float>({2, 3}, ts::Request().on_device("pinned"));
    on_gpu.copy_into(pinned);
    CHECK(pinned.view<const float, 2>()(1, 2) == 5);
}

static void test_channels() {
    const ts::Listener listener("socket");
    ts::Channel sender = ts::Channel::connect("socket");
    const ts::Channel receiver = listener.accept(10s);
    THROWS(TSPAN_TIMEOUT, receiver.recv(1ms));
    const ts::Tensor filled = sender.empty<int64_t>({1000});
    filled.items<int64_t>()[999] = 7;
    sender.send({six(), filled}, std::string_view("a\0b", 3));
    sender.close();
    const auto [tensors, meta] = receiver.recv();
    CHECK(meta.size() == 3 && tensors.size() == 2 && tensors[0].items<float>()[5] == 5);
    CHECK(tensors[1].items<int64_t>()[999] == 7);
    THROWS(TSPAN_CLOSED, receiver.recv());
    THROWS(TSPAN_INVALID, sender.send({six()}));
    THROWS(TSPAN_INVALID, ts::Channel::pair().first.send({ts::Tensor()}));
}

static void test_bridges() {
    THROWS(TSPAN_NOT_FOUND, ts::Bridge("no-such-framework"));
    const ts::Bridge onnx("onnxruntime");
    const ts::Tensor x = six();
    const ts::Bridge::Object value = onnx.export_tensor(x);
    CHECK(onnx.import_object(value.get()).info().data == x.info().data);
}

int main() {
    test_ownership();
    test_access();
    test_gpu();
    test_channels();
    test_bridges();
}
